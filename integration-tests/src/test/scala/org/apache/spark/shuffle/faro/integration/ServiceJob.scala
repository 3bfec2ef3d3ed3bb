package org.apache.spark.shuffle.faro.integration

import java.io.File
import java.util.Arrays

import scala.collection.mutable
import scala.io.Source

import org.apache.spark._
import org.apache.spark.rdd.RDD
import org.apache.spark.scheduler.{SparkListener, SparkListenerTaskEnd}
import org.apache.spark.shuffle.faro.discovery.Registry
import org.apache.spark.shuffle.faro.integration.Noise.noise

/**
 * An application that writes two shuffles, one of short blocks and one of long ones, and waits until
 * dynamic allocation has removed their writers. It then reads both for each line of its input.
 *
 * A line that is not empty names a directory. Each task then stops after its first row, leaves a
 * file there, and goes on once the directory is gone.
 */
object ServiceJob {
  private val Rows = 24000
  private val Maps = Seq(48, 2)
  private val Reducers = 2
  val Readers: Int = Maps.size * Reducers

  /** What a read should find, worked out without a shuffle. */
  def expected: Long = Maps.size * (0 until Rows).map(n => digest(n % Reducers, row(n))).sum

  def main(arguments: Array[String]): Unit = {
    val sc = new SparkContext(new SparkConf().setAppName("faro-test"))
    val shuffles = Maps.map { maps =>
      sc.parallelize(0 until Rows, maps).map(row).partitionBy(new HashPartitioner(Reducers))
    }
    val writing = shuffles.map(_.dependencies.head.asInstanceOf[ShuffleDependency[_, _, _]])
    writing.map(sc.submitMapStage(_)).foreach(_.get())
    while (sc.getExecutorIds().nonEmpty) Thread.sleep(100)
    sc.listenerBus.waitUntilEmpty(60000)
    val tasks = new TaskCounts
    sc.addSparkListener(tasks)
    println("written")

    Source.stdin.getLines().foreach { gate =>
      val before = tasks.counts(sc)
      val found = read(shuffles, Some(gate).filter(_.nonEmpty))
      val added = tasks.counts(sc).map { case (key, n) => key -> (n - before.getOrElse(key, 0L)) }
      val figures = added + ("digest" -> found)
      println(figures.map { case (key, n) => s"$key=$n" }.mkString("read: ", " ", ""))
    }
    sc.stop()
  }

  private def read(shuffles: Seq[RDD[(Int, Array[Byte])]], gate: Option[String]): Long = {
    val digests = shuffles.map(_.mapPartitionsWithIndex { (reducer, rows) =>
      val first = digest(reducer, rows.next())
      gate.map(new File(_)).filter(_.exists).foreach { directory =>
        File.createTempFile("task", null, directory)
        while (directory.exists) Thread.sleep(50)
      }
      Iterator(first + rows.map(digest(reducer, _)).sum)
    })
    // An executor with a cached block is not removed, so its counters can still be asked for.
    digests.reduce(_ ++ _).cache().collect().sum
  }

  private def row(n: Int): (Int, Array[Byte]) = n -> noise(1000, n)

  private def digest(reducer: Int, row: (Int, Array[Byte])): Long =
    (reducer, row._1, Arrays.hashCode(row._2)).hashCode.toLong

  private final class TaskCounts extends SparkListener {
    private val ended = mutable.Map("tasks.map" -> 0L, "tasks.failed" -> 0L)

    override def onTaskEnd(task: SparkListenerTaskEnd): Unit = synchronized {
      if (task.taskType == "ShuffleMapTask") ended("tasks.map") += 1
      if (task.reason != Success) ended("tasks.failed") += 1
    }

    /** These, and Faro's counters if it runs. */
    def counts(sc: SparkContext): Map[String, Long] = {
      sc.listenerBus.waitUntilEmpty(60000)
      val hasFaro = sc.conf.get("spark.shuffle.manager", "sort") != "sort"
      val faro = if (hasFaro) Registry.counters(sc.env).values.flatten else Nil
      faro.groupBy(_._1).map { case (key, all) => key -> all.map(_._2).sum } ++
        synchronized(ended.toMap)
    }
  }
}
