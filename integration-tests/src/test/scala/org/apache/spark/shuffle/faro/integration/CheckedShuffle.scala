package org.apache.spark.shuffle.faro.integration

import java.io.File
import java.util.Arrays
import java.util.concurrent.ConcurrentLinkedQueue

import scala.concurrent.duration.DurationInt

import org.scalatest.Assertions

import org.apache.spark._
import org.apache.spark.rdd.RDD
import org.apache.spark.scheduler.{SparkListener, SparkListenerTaskEnd}
import org.apache.spark.shuffle.faro.integration.CheckedShuffle._
import org.apache.spark.shuffle.faro.integration.Noise.noise
import org.apache.spark.util.ThreadUtils

/**
 * A shuffle of 8 MB whose every byte is checked. Its maps and its two reducers take turns on
 * `executors`, so each reducer reads half of its rows from the other's executor.
 */
private final class CheckedShuffle(sc: SparkContext, executors: Seq[String], val maps: Int)
    extends Assertions {

  val rows: RDD[Row] = {
    val input = new Pinned(sc.parallelize(0 until Rows, maps), executors)
    new Pinned(input.map(key => (key, value(key))).partitionBy(Reducers), executors)
  }

  private val dependency =
    rows.firstParent[Row].dependencies.head.asInstanceOf[ShuffleDependency[Int, Array[Byte], Any]]
  private val failed = new ConcurrentLinkedQueue[FetchFailed]
  private val thrown = new ConcurrentLinkedQueue[String]
  private val listener = new SparkListener {
    override def onTaskEnd(task: SparkListenerTaskEnd): Unit = task.reason match {
      // Without an address, it is the driver that has lost the output.
      case it: FetchFailed if it.shuffleId == dependency.shuffleId && it.bmAddress != null =>
        failed.add(it)
      case it: ExceptionFailure => thrown.add(it.toErrorString)
      case _ =>
    }
  }
  sc.addSparkListener(listener)

  def runMaps(): Unit = await(sc.submitMapStage(dependency))

  /** What the names of a finished map's files start with. */
  def stem(map: Int): String = {
    val tracker = sc.env.mapOutputTracker.asInstanceOf[MapOutputTrackerMaster]
    val status = tracker.shuffleStatuses(dependency.shuffleId).withMapStatuses(_(map))
    s"shuffle_${dependency.shuffleId}_${status.mapId}_0"
  }

  /** Starts the reducers. Each leaves its name in `gate` after one row, and waits for it to go. */
  def startPausingAt(gate: File): FutureAction[Seq[Int]] = {
    val pausing = rows.mapPartitions(_.zipWithIndex.map { case (row, index) =>
      if (index == 0) pause(gate)
      row
    })
    pausing.map(checked).collectAsync()
  }

  /** Waits for the reducers, and checks that no row is missing, changed or repeated. */
  def finish(job: FutureAction[Seq[Int]] = rows.map(checked).collectAsync()): Unit = {
    val keys = await(job)
    val (changed, distinct, all) = (keys.count(_ < 0), keys.distinct.size, keys.size)
    assert(changed == 0 && distinct == Rows && all == Rows)
  }

  /** The blocks that tasks have failed to fetch so far. */
  def failures: Seq[FetchFailed] = {
    sc.listenerBus.waitUntilEmpty()
    failed.toArray(Array.empty[FetchFailed]).toSeq
  }

  /** What tasks have thrown so far, besides fetch failures. */
  def errors: Seq[String] = {
    sc.listenerBus.waitUntilEmpty()
    thrown.toArray(Array.empty[String]).toSeq
  }

  def remove(): Unit = {
    sc.removeSparkListener(listener)
    sc.cleaner.get.doCleanupShuffle(dependency.shuffleId, blocking = true)
  }
}

private object CheckedShuffle {
  type Row = (Int, Array[Byte])

  val Rows = 8000
  val Reducers = new HashPartitioner(2)

  /** With a window of 1 MiB, so many maps make blocks that fit it, and so few make longer ones. */
  val ManyMaps = 8
  val FewMaps = 2

  /** It compresses, but only a little. */
  def value(key: Int): Array[Byte] = Arrays.copyOf(noise(850, key), 1000)

  /** The row's key, or -1 if the row is wrong. */
  def checked(row: Row): Int = {
    val (key, bytes) = row
    val belongs =
      key >= 0 && key < Rows && Reducers.getPartition(key) == TaskContext.getPartitionId()
    if (belongs && Arrays.equals(bytes, value(key))) key else -1
  }

  def await[T](job: FutureAction[T]): T = ThreadUtils.awaitResult(job, 2.minutes)

  private def pause(gate: File): Unit = {
    val (task, name) = (TaskContext.get(), new File(gate, SparkEnv.get.executorId))
    if (scala.util.Try(name.createNewFile()).isSuccess) {
      while (name.exists && !task.isInterrupted()) Thread.sleep(2)
    }
  }
}
