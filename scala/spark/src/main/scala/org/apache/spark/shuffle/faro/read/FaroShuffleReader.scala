package org.apache.spark.shuffle.faro.read

import java.io.{InputStream, SequenceInputStream}
import java.util.Enumeration

import scala.util.control.NonFatal

import org.apache.spark.TaskContext
import org.apache.spark.shuffle.{BaseShuffleHandle, ShuffleReadMetricsReporter, ShuffleReader}
import org.apache.spark.shuffle.faro.{Node, SqlSerializer}
import org.apache.spark.shuffle.faro.reduce.{Reduction, ShuffleInput}

/** Reads a reduce task's records through the engine. */
private[faro] final class FaroShuffleReader[K, C](
    node: Node,
    handle: BaseShuffleHandle[K, _, C],
    maps: Range,
    partitions: Range,
    context: TaskContext,
    metrics: ShuffleReadMetricsReporter)
    extends ShuffleReader[K, C] {

  private val serializer = handle.dependency.serializer
  private val shares =
    Share.all(node.executor.env.mapOutputTracker, handle.shuffleId, maps, partitions)

  override def read(): Iterator[Product2[K, C]] = {
    val input = new Input
    val records =
      try Reduction(handle.dependency, context, input)
      catch { case Symptom(e) => throw input.blocks.explain(e) }
    if (Reduction.isNeeded(handle.dependency)) input.blocks.requireEnd()
    if (Reduction.isSerialized(records)) node.executor.count("reader.sorted", 1)
    records
  }

  private final class Input extends ShuffleInput {
    val blocks = new Blocks(node, handle, shares, maps, partitions, context, metrics)

    override def estimatedBytes: Long = shares.map(_.estimatedBytes).sum

    override def countRecords(count: Long): Unit = {
      metrics.incRecordsRead(count)
      context.taskMetrics().mergeShuffleReadMetrics()
    }

    override def serialized(): InputStream = new SequenceInputStream(new Enumeration[InputStream] {
      private val streams = blocks.streams(joined = true)
      override def hasMoreElements: Boolean = streams.hasNext
      override def nextElement(): InputStream = streams.next()
    })

    override def records(): Iterator[(Any, Any)] = {
      val records =
        if (SqlSerializer.is(serializer)) new RowIterator(serializer, serialized(), estimatedBytes)
        else {
          val instance = serializer.newInstance()
          val streams = blocks.streams(joined = serializer.supportsRelocationOfSerializedObjects)
          streams.flatMap(instance.deserializeStream(_).asKeyValueIterator)
        }
      new Counted(records)
    }

    /** Counts records in batches, because each update of a SQL task's metrics is several calls. */
    private final class Counted(records: Iterator[(Any, Any)]) extends Iterator[(Any, Any)] {
      private var unreported = 0L
      private val end = new AtTaskEnd(context, () => report())

      override def hasNext: Boolean = {
        context.killTaskIfInterrupted()
        val more =
          try records.hasNext
          catch { case Symptom(e) => throw blocks.explain(e) }
        if (!more) end.run() else if (unreported >= 16384) report()
        more
      }

      override def next(): (Any, Any) = {
        val record = records.next()
        unreported += 1
        record
      }

      private def report(): Unit = if (unreported > 0) {
        countRecords(unreported)
        unreported = 0
      }
    }
  }
}

/** What damaged bytes can make a deserializer throw. A length may ask for more than the heap. */
private object Symptom {
  def unapply(error: Throwable): Option[Throwable] =
    Some(error).filter(it => NonFatal(it) || it.isInstanceOf[OutOfMemoryError])
}
