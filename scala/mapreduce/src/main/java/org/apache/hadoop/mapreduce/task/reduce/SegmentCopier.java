package org.apache.hadoop.mapreduce.task.reduce;

import faro.BlockReader;
import faro.FetchException;
import java.io.IOException;
import java.io.InputStream;
import org.apache.hadoop.io.IOUtils;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin.Context;
import org.apache.hadoop.mapreduce.CryptoUtils;
import org.apache.hadoop.mapreduce.TaskAttemptID;
import org.apache.hadoop.util.Time;

/** Moves one fetcher's segments into the merger's memory or files, each only if it is intact. */
final class SegmentCopier<K, V> {
  /** How soon to look again when memory is full of other fetchers' unfinished segments. */
  private static final long MEMORY_WAIT_MILLIS = 10;

  private final JobConf job;
  private final Reporter reporter;
  private final FaroScheduler<K, V> scheduler;
  private final MergeManager<K, V> merger;
  private final ShuffleClientMetrics metrics;
  private final int fetcher;
  private final boolean compressed;

  /** What encrypted intermediate data has before each segment, or 0 if it is not encrypted. */
  private final int padding;

  /** Made on first use, for its buffer. */
  private Segments segments;

  /** Each copy starts when the last one ended: Hadoop would keep every gap, and walk them all. */
  private long lastEnd;

  SegmentCopier(
      Context<K, V> context,
      FaroScheduler<K, V> scheduler,
      MergeManager<K, V> merger,
      ShuffleClientMetrics metrics,
      int fetcher)
      throws IOException {
    this.job = context.getJobConf();
    this.reporter = context.getReporter();
    this.scheduler = scheduler;
    this.merger = merger;
    this.metrics = metrics;
    this.fetcher = fetcher;
    this.compressed = context.getCodec() != null;
    this.padding = CryptoUtils.cryptoPadding(job);
  }

  /** Starts on another request. */
  void readFrom(BlockReader reader) {
    segments = segments == null ? new Segments() : segments;
    segments.readFrom(reader);
    lastEnd = Time.monotonicNow();
  }

  /** What the engine has failed this request with, or null. */
  FetchException failure() {
    return segments.failure();
  }

  /**
   * Returns false if the engine has given the daemon up.
   *
   * @throws IOException if the fault is this reducer's own
   */
  boolean copyNext(MapHost host, TaskAttemptID map)
      throws BadSegment, IOException, InterruptedException {
    try {
      if (!segments.next(map, padding)) {
        return false;
      }
    } catch (IOException cause) {
      throw new BadSegment(map, cause);
    }
    long stored = segments.storedLength() - padding;
    long raw = segments.rawLength() - padding;
    MapOutput<K, V> output;
    while ((output = merger.reserve(map, raw, fetcher)) == null) {
      merger.waitForResource();
      Thread.sleep(MEMORY_WAIT_MILLIS);
    }
    try {
      fill(output, host, stored, raw);
    } catch (IOException | RuntimeException | InternalError cause) {
      output.abort();
      throw new BadSegment(map, cause);
    }
    long start = lastEnd;
    lastEnd = Time.monotonicNow();
    scheduler.copied(host, stored, start, lastEnd, output);
    metrics.successFetch();
    return true;
  }

  private void fill(MapOutput<K, V> output, MapHost host, long stored, long raw)
      throws IOException {
    InputStream plain =
        padding == 0 ? segments : CryptoUtils.wrapIfNecessary(job, segments, stored + padding);
    if (!(output instanceof InMemoryMapOutput)) {
      // On its way to disk the segment is not decoded, and Hadoop checks all of it.
      output.shuffle(host, plain, stored, raw, metrics, reporter);
      return;
    }
    CheckedSegment checked = new CheckedSegment(plain, stored);
    try {
      if (compressed) {
        output.shuffle(host, checked, stored, raw, metrics, reporter);
      } else if (stored == raw + CheckedSegment.CRC_BYTES) {
        IOUtils.readFully(checked, ((InMemoryMapOutput<K, V>) output).getMemory(), 0, (int) raw);
        metrics.inputBytes(raw);
      } else {
        throw new IOException("its index gives lengths that no uncompressed segment has");
      }
    } finally {
      // A codec may take a checksum error for the end, or a damaged length for memory to allocate.
      checked.verify();
    }
  }
}
