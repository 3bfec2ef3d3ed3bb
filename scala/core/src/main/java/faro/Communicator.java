package faro;

import java.io.IOException;
import java.util.List;
import java.util.Objects;
import java.util.Optional;

/**
 * One rank's end of a group that exchanges messages. Any thread may use it.
 *
 * <p>A sender's messages are matched in the order in which it sent them. Every rank must call
 * {@link #barrier}, {@link #broadcast} and {@link #allGather} in the same order. Arrays are copied
 * before a call returns, so the caller may change them at once. A call that needs a rank that has
 * failed, or has left, throws an {@link IOException}.
 */
public final class Communicator {
  public static final int ANY_SOURCE = -1;
  public static final int ANY_TAG = -1;

  final long handle;
  final Runnable whileWaiting;
  volatile boolean hasLeft;
  private final int rank;
  private final int size;

  /**
   * Joins a group, without waiting for the other ranks. It must be closed or aborted.
   *
   * @param context names the group, and may be used only once
   * @param members each rank's engine
   * @param timeoutMillis how long an operation may take
   * @param eagerLimit the longest message that is sent before it is asked for, or null
   * @param whileWaiting run every so often while a call waits; it may throw to end the wait
   */
  public Communicator(
      Engine engine,
      long context,
      List<Peer> members,
      int rank,
      long timeoutMillis,
      Integer eagerLimit,
      Runnable whileWaiting)
      throws IOException {
    this.rank = rank;
    this.size = members.size();
    this.whileWaiting = whileWaiting;
    Message message = new Message().putLong(context).putInt(size);
    members.forEach(message::putPeer);
    message.putInt(rank).putLong(timeoutMillis).putNullable(eagerLimit);
    handle = join(engine.handle, message.toArray());
  }

  public int rank() {
    return rank;
  }

  public int size() {
    return size;
  }

  /** Returns once the message is on its way. A long one waits for a matching receive. */
  public void send(int target, int tag, byte[] bytes) throws IOException {
    startSend(target, tag, bytes).get();
  }

  public Request<Void> startSend(int target, int tag, byte[] bytes) {
    return plain(send(handle, checkRank(target), checkTag(tag), checkBytes(bytes), false));
  }

  /** Returns once a receive has matched the message. */
  public void sendSync(int target, int tag, byte[] bytes) throws IOException {
    startSendSync(target, tag, bytes).get();
  }

  public Request<Void> startSendSync(int target, int tag, byte[] bytes) {
    return plain(send(handle, checkRank(target), checkTag(tag), checkBytes(bytes), true));
  }

  /** Takes the first message that matches. {@link #ANY_SOURCE} and {@link #ANY_TAG} match all. */
  public Received receive(int source, int tag) throws IOException {
    return startReceive(source, tag).getOrCancel();
  }

  public Request<Received> startReceive(int source, int tag) {
    checkPattern(source, tag);
    long request = match(handle, source, tag, true);
    return new Request<>(this, request, (fields, bytes) -> new Received(fields, (byte[]) bytes));
  }

  /** Waits for a message that {@link #receive} would take, and leaves it. */
  public Envelope probe(int source, int tag) throws IOException {
    checkPattern(source, tag);
    long request = match(handle, source, tag, false);
    return new Request<>(this, request, (fields, none) -> new Envelope(fields)).getOrCancel();
  }

  /** As {@link #probe}, but does not wait. */
  public Optional<Envelope> tryProbe(int source, int tag) throws IOException {
    checkPattern(source, tag);
    // A task that polls must end when it is killed, like one that waits.
    whileWaiting.run();
    int[] fields = Envelope.blank();
    return peek(handle, source, tag, fields) ? Optional.of(new Envelope(fields)) : Optional.empty();
  }

  /** Returns once every rank has called it. */
  public void barrier() throws IOException {
    startBarrier().get();
  }

  public Request<Void> startBarrier() {
    return plain(enterBarrier(handle));
  }

  /** Gives every rank the root's bytes. What the others pass is ignored, and may be null. */
  public byte[] broadcast(int root, byte[] bytes) throws IOException {
    return startBroadcast(root, bytes).get();
  }

  public Request<byte[]> startBroadcast(int root, byte[] bytes) {
    byte[] own = checkRank(root) == rank ? checkBytes(bytes) : new byte[0];
    return new Request<>(this, multicast(handle, root, own), (none, all) -> (byte[]) all);
  }

  /** Gives every rank the bytes of all, by rank. Their lengths may differ. */
  public byte[][] allGather(byte[] bytes) throws IOException {
    long request = gather(handle, checkBytes(bytes));
    return new Request<>(this, request, (none, parts) -> (byte[][]) parts).get();
  }

  /** Leaves the group. What has been sent still arrives. It can be called again. */
  public void close() {
    hasLeft = true;
    leave(handle, null);
  }

  /** Leaves the group, and fails the other ranks' calls with this reason. */
  public void abort(String reason) {
    hasLeft = true;
    leave(handle, String.valueOf(reason));
  }

  private Request<Void> plain(long request) {
    return new Request<>(this, request, (envelope, bytes) -> null);
  }

  private void checkPattern(int source, int tag) {
    checkRank(source == ANY_SOURCE ? 0 : source);
    checkTag(tag == ANY_TAG ? 0 : tag);
  }

  private int checkRank(int other) {
    if (other < 0 || other >= size) {
      throw new IllegalArgumentException("there is no rank " + other + " in a group of " + size);
    }
    return other;
  }

  private static int checkTag(int tag) {
    if (tag < 0) {
      throw new IllegalArgumentException("the tag is " + tag + ", but must not be negative");
    }
    return tag;
  }

  private static byte[] checkBytes(byte[] bytes) {
    return Objects.requireNonNull(bytes, "the bytes to send are null");
  }

  private static native long join(long engine, byte[] membership) throws IOException;

  private static native long send(
      long handle, int target, int tag, byte[] bytes, boolean synchronous);

  private static native long match(long handle, int source, int tag, boolean take);

  private static native boolean peek(long handle, int source, int tag, int[] envelope)
      throws IOException;

  private static native long enterBarrier(long handle);

  private static native long multicast(long handle, int root, byte[] bytes);

  private static native long gather(long handle, byte[] bytes);

  private static native void leave(long handle, String reason);
}
