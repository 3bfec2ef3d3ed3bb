package faro;

/**
 * The blocks that one reduce task wants: a range of partitions from each of a range of maps.
 *
 * <p>A source's blocks are numbered from zero through its maps in range, with all the partitions of
 * one map before those of the next.
 */
public final class FetchPlan {
  private final Message ranges = new Message();
  private final Message sources = new Message();
  private int sourceCount;

  /** Spark's name for the map-side checksums to verify, or null if they cannot be relied on. */
  public String checksum = "ADLER32";

  /** Spark's name for the codec to decompress with, or null for the stored bytes. */
  public String codec = null;

  /** How many bytes may be in flight. A longer block is delivered before it is verified. */
  public long windowBytes = 48L << 20;

  public int maxRequests = Integer.MAX_VALUE;

  /** Whether an unreachable source is listed in {@link BlockReader#handedBack}, or is an error. */
  public boolean handBack = false;

  /** Whether a peer is also handed back at a block too long to hold, in case the peer leaves. */
  public boolean handBackLongBlocks = false;

  /** Both ranges are half-open. The maps' is of indexes, not ids. */
  public FetchPlan(int shuffle, int startMap, int endMap, int startPartition, int endPartition) {
    ranges.putInt(shuffle).putInt(startMap).putInt(endMap);
    ranges.putInt(startPartition).putInt(endPartition);
  }

  /**
   * Adds one executor's share. Sources are numbered from zero in the order of these calls.
   *
   * @param peer who serves it, or null if this engine has the executor's directories
   * @param mapIndexes all of the shuffle's maps on that executor, in range or not, ascending
   * @param mapIds their ids
   * @param blocks for each of those in range, how many of its wanted blocks are not empty
   * @param estimatedBytes roughly how long those blocks are in all
   */
  public FetchPlan addSource(
      String executor,
      Peer peer,
      int[] mapIndexes,
      long[] mapIds,
      int[] blocks,
      long estimatedBytes) {
    sources.putString(executor).putBoolean(peer != null);
    if (peer != null) {
      sources.putPeer(peer);
    }
    sources.putInt(mapIndexes.length);
    for (int i = 0; i < mapIndexes.length; i++) {
      sources.putInt(mapIndexes[i]).putLong(mapIds[i]);
    }
    sources.putInt(blocks.length);
    for (int count : blocks) {
      sources.putInt(count);
    }
    sources.putLong(estimatedBytes);
    sourceCount++;
    return this;
  }

  byte[] encode() {
    Message message = new Message().putAll(ranges).putNullable(checksum).putNullable(codec);
    message
        .putLong(windowBytes)
        .putInt(maxRequests)
        .putBoolean(handBack)
        .putBoolean(handBackLongBlocks);
    return message.putInt(sourceCount).putAll(sources).toArray();
  }
}
