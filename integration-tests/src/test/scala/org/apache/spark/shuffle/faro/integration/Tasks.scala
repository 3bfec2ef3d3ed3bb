package org.apache.spark.shuffle.faro.integration

import java.io.File
import java.util.concurrent.ConcurrentLinkedQueue

import scala.reflect.ClassTag

import org.scalatest.Assertions
import org.scalatest.concurrent.Eventually.{eventually, interval, timeout}
import org.scalatest.time.SpanSugar._

import org.apache.spark.{SparkContext, SparkEnv}
import org.apache.spark.rdd.RDD
import org.apache.spark.scheduler.{SparkListener, SparkListenerTaskEnd, SparkListenerTaskStart}
import org.apache.spark.util.Utils

/** Watches tasks, steers where they run, and waits for what they do. */
object Tasks extends Assertions {

  /** How each task that `body` starts has ended. It waits for those that outlive their jobs. */
  def of(sc: SparkContext)(body: => Any): Seq[SparkListenerTaskEnd] = {
    val started = new ConcurrentLinkedQueue[Long]
    val ended = new ConcurrentLinkedQueue[SparkListenerTaskEnd]
    val listener = new SparkListener {
      override def onTaskStart(task: SparkListenerTaskStart): Unit =
        started.add(task.taskInfo.taskId)
      override def onTaskEnd(task: SparkListenerTaskEnd): Unit =
        if (started.remove(task.taskInfo.taskId)) ended.add(task)
    }
    sc.listenerBus.waitUntilEmpty()
    sc.addSparkListener(listener)
    try {
      body
      sc.listenerBus.waitUntilEmpty()
      await(assert(started.isEmpty))
    } finally sc.removeSparkListener(listener)
    ended.toArray(Array.empty[SparkListenerTaskEnd]).toSeq
  }

  /** The same rows, from tasks that wait until two executors have each begun one. */
  def onTwoExecutors[T: ClassTag](rows: RDD[T]): RDD[T] = {
    val arrivals = Utils.createTempDir()
    rows.mapPartitions { partition =>
      new File(arrivals, SparkEnv.get.executorId).createNewFile()
      await(assert(arrivals.list().length >= 2))
      partition
    }
  }

  /** The same rows, from a stage whose tasks all start at once. */
  def together[T: ClassTag](rows: RDD[T]): RDD[T] = rows.barrier().mapPartitions(identity)

  /** What each task of a barrier stage makes of `task`. */
  def atOnce[T: ClassTag](sc: SparkContext, tasks: Int)(task: => T): Seq[T] =
    sc.parallelize(1 to tasks, tasks).barrier().mapPartitions(_ => Iterator(task)).collect().toSeq

  /** Patient enough for an executor to start on a busy machine. */
  def await[T](condition: => T): T = eventually(timeout(3.minutes), interval(100.millis))(condition)

  /** Half of Spark's default timeout, so that nothing passes by waiting for that. */
  def soon[T](condition: => T): T = eventually(timeout(60.seconds), interval(50.millis))(condition)
}
