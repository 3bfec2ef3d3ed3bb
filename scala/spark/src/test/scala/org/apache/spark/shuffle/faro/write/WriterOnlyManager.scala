package org.apache.spark.shuffle.faro.write

import java.util.concurrent.ConcurrentLinkedQueue

import org.apache.spark.{SparkConf, TaskContext}
import org.apache.spark.scheduler.MapStatus
import org.apache.spark.shuffle._
import org.apache.spark.shuffle.sort.SortShuffleManager

/** Faro's writer with Spark's reader, noting what each map task wrote and which writer it had. */
private[spark] final class WriterOnlyManager(conf: SparkConf) extends SortShuffleManager(conf) {
  WriterOnlyManager.current = this

  val outputs = new ConcurrentLinkedQueue[MapOutput]

  @volatile var useStock = false

  override def getWriter[K, V](
      handle: ShuffleHandle,
      mapId: Long,
      context: TaskContext,
      metrics: ShuffleWriteMetricsReporter): ShuffleWriter[K, V] = {
    val base = handle.asInstanceOf[BaseShuffleHandle[K, V, _]]
    val native =
      if (useStock) None
      else FaroShuffleWriter.forTask(base, mapId, context, metrics, shuffleBlockResolver).toOption
    val writer = native.getOrElse(super.getWriter[K, V](handle, mapId, context, metrics))
    new ShuffleWriter[K, V] {
      override def write(records: Iterator[Product2[K, V]]): Unit = writer.write(records)

      override def getPartitionLengths(): Array[Long] = writer.getPartitionLengths()

      override def stop(success: Boolean): Option[MapStatus] = writer.stop(success).map { status =>
        val task = context.taskMetrics()
        outputs.add(
          MapOutput(
            native.isDefined,
            handle.shuffleId,
            status,
            getPartitionLengths(),
            task.shuffleWriteMetrics.recordsWritten,
            task.shuffleWriteMetrics.bytesWritten,
            task.diskBytesSpilled,
            task.memoryBytesSpilled,
            task.peakExecutionMemory,
            context.taskMemoryManager().getMemoryConsumptionForThisTask
          ))
        status
      }
    }
  }
}

private[spark] object WriterOnlyManager {
  @volatile var current: WriterOnlyManager = _
}

private[spark] final case class MapOutput(
    native: Boolean,
    shuffleId: Int,
    status: MapStatus,
    lengths: Array[Long],
    records: Long,
    bytes: Long,
    diskSpilled: Long,
    memorySpilled: Long,
    peakMemory: Long,
    memoryKept: Long)
