package org.apache.spark.shuffle.faro.read

import _root_.faro.BlockReader

import org.apache.spark.shuffle.ShuffleReadMetricsReporter

/** Passes a reader's totals on to its task's metrics. Each time costs a native call. */
private final class Progress(reader: BlockReader, metrics: ShuffleReadMetricsReporter) {
  private var reported = new Array[Long](BlockReader.REQUEST_MILLIS + 1)
  private var unreportedBytes = 0L

  /** Notes that the task has read so many bytes more, and reports now and then. */
  def advance(bytes: Int): Unit = {
    unreportedBytes += bytes
    if (unreportedBytes > Progress.BytesPerReport) report()
  }

  def report(): Unit = {
    val now = reader.progress()
    def added(field: Int) = now(field) - reported(field)
    metrics.incRemoteBytesRead(added(BlockReader.REMOTE_BYTES))
    metrics.incRemoteBlocksFetched(added(BlockReader.REMOTE_BLOCKS))
    metrics.incLocalBytesRead(added(BlockReader.LOCAL_BYTES))
    metrics.incLocalBlocksFetched(added(BlockReader.LOCAL_BLOCKS))
    metrics.incFetchWaitTime(added(BlockReader.WAITED_MILLIS))
    metrics.incRemoteReqsDuration(added(BlockReader.REQUEST_MILLIS))
    reported = now
    unreportedBytes = 0
  }
}

private object Progress {
  private val BytesPerReport = 4L << 20
}
