package org.apache.spark.shuffle.faro.integration

import org.scalatest.Assertions

import org.apache.spark.SparkContext
import org.apache.spark.shuffle.faro.discovery.{Detour, Registry}
import org.apache.spark.shuffle.faro.integration.Applications._
import org.apache.spark.shuffle.faro.integration.FaultyCluster._
import org.apache.spark.shuffle.faro.integration.Tasks.soon
import org.apache.spark.util.Utils.tryWithResource

/**
 * Two executors for [[Faults]] to happen to. The first is reached through `detour` and is never
 * killed, so that whatever leaks piles up there.
 */
private final class FaultyCluster private (
    val sc: SparkContext,
    val transport: String,
    val detour: Detour)
    extends Assertions {

  private var known = ExecutorProcess.of(sc, ids)

  def executors: Seq[ExecutorProcess] = known

  /** Runs `body` on a new shuffle, removes that, and checks that none of its files is left. */
  def withShuffle[T](maps: Int)(body: CheckedShuffle => T): T = {
    val shuffle = new CheckedShuffle(sc, known.map(_.id), maps)
    val result = body(shuffle)
    awaitIdle()
    // After a fetch failure, the driver tells the blamed executor nothing until it registers again.
    val master = sc.env.blockManager.master
    soon(assert(known.forall(it => master.getExecutorEndpointRef(it.id).isDefined)))
    shuffle.remove()
    soon(assert(known.flatMap(_.files).isEmpty))
    result
  }

  /** Waits for the tasks of failed and cancelled stages to end, and for two executors. */
  def awaitIdle(): Unit = known = ExecutorProcess.of(sc, ids)

  private def ids: Seq[String] = soon {
    val alive = sc.getExecutorIds()
    assert(alive.size == 2 && Registry.counters(sc.env).keySet == alive.toSet)
    alive.sortBy(_.toInt)
  }

  private def descriptors: Seq[Seq[String]] = {
    val ports = known.map(_.port) :+ sc.env.blockManager.blockManagerId.port
    known.map(_.descriptors(ports))
  }

  private def checkingLevels(body: => Unit): Unit = {
    withShuffle(CheckedShuffle.ManyMaps)(_.finish())
    val (start, counters) = (descriptors, Registry.counters(sc.env))
    val level = start.zip(known).map { case (all, it) => all.size - counters(it.id)("links") }.max
    body
    soon {
      assert(Held.map(name => name -> total(name)).filter(_._2 != 0).isEmpty)
      descriptors.foreach(now => assert(now.size <= level, s"\nbefore: $start\nafter: $now"))
    }
    assertFetchedBy(transport)
    assert(total("writer.stock") == 0)
  }
}

private object FaultyCluster {

  /** The counters of what an engine holds. */
  private val Held =
    Seq("readers", "links", "slots.inUse", "files.open", "index.bytes", "mapSets.cached")

  private val Settings = Pinned.Settings ++ Map(
    "spark.shuffle.io.connectionTimeout" -> "2s",
    "spark.shuffle.io.maxRetries" -> "1",
    "spark.shuffle.io.retryWait" -> "0s",
    "spark.reducer.maxSizeInFlight" -> "1m",
    // So that a shuffle of few maps has spill files.
    "spark.shuffle.spill.numElementsForceSpillThreshold" -> "3000",
    "spark.unsafe.exceptionOnMemoryLeak" -> "true"
  )

  /** Afterwards, descriptors and buffers must be back at the level that one sound job left. */
  def run(transport: String, compress: Boolean)(body: FaultyCluster => Unit): Unit = {
    val settings = over(transport) ++ Settings ++ ExecutorProcess.settings() +
      ("spark.shuffle.compress" -> compress.toString)
    withSpark(Cluster, settings) { spark =>
      tryWithResource(new Detour("0")) { detour =>
        val cluster = new FaultyCluster(spark.sparkContext, transport, detour)
        cluster.checkingLevels(body(cluster))
      }
    }
  }
}
