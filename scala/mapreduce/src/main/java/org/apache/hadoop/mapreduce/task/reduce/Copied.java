package org.apache.hadoop.mapreduce.task.reduce;

import java.io.InputStream;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.mapreduce.TaskAttemptID;

/** The record of a copy that has been merged or dropped, as an output with nothing left to do. */
final class Copied<K, V> extends MapOutput<K, V> {
  final MapHost host;
  final long start;
  final long end;

  Copied(TaskAttemptID map, MapHost host, long bytes, long start, long end) {
    super(map, bytes, true);
    this.host = host;
    this.start = start;
    this.end = end;
  }

  @Override
  public void shuffle(
      MapHost from, InputStream in, long stored, long raw, ShuffleClientMetrics sums, Reporter to) {
    throw new IllegalStateException(getMapId() + " has been copied");
  }

  @Override
  public void commit() {}

  @Override
  public void abort() {}

  @Override
  public String getDescription() {
    return "COPIED";
  }
}
