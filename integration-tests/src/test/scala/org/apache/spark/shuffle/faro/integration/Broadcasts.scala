package org.apache.spark.shuffle.faro.integration

import java.util.Arrays

import org.scalatest.Assertions

import org.apache.spark.{SparkContext, SparkEnv}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.shuffle.faro.integration.Applications._
import org.apache.spark.shuffle.faro.integration.Tasks.atOnce
import org.apache.spark.storage.{BlockId, BroadcastBlockId}

/** Sees how broadcast values reach executors, and what they leave there. */
object Broadcasts extends Assertions {

  /** Two executors are enough, and a busy machine is not taken for a blocked port. */
  val Eager: Settings = Map(
    "spark.shuffle.faro.broadcast.minSize" -> "1m",
    "spark.shuffle.faro.broadcast.minExecutors" -> "2",
    "spark.shuffle.io.connectionCreationTimeout" -> "120s",
    "spark.broadcast.blockSize" -> "1m"
  )

  def assertRead(sc: SparkContext, value: Broadcast[Array[Byte]], tasks: Int): Unit = {
    val hashes = atOnce(sc, tasks) {
      // Spark holds a value weakly even after it has been unpersisted.
      System.gc()
      Arrays.hashCode(value.value)
    }
    assert(hashes == Seq.fill(tasks)(Arrays.hashCode(value.value)))
  }

  /** How many copies of `value` moved by multicast during `body`, and how many by torrent. */
  def copiesMoved(value: Broadcast[_])(body: => Any): (Long, Long) = {
    val blocks = SparkEnv.get.blockManager
    val pieces = blocksOf(value.id).filter(_.name.contains("piece")).flatMap(blocks.getStatus)
    val copy = pieces.map(piece => piece.memSize.max(piece.diskSize)).sum
    val moved = change("broadcast.multicast.bytes", "broadcast.stock.bytes")(body)
    (moved(0) / copy, moved(1) / copy)
  }

  /** By how much counters have risen, once `body` has run and its groups have closed. */
  def change(counters: String*)(body: => Any): Seq[Long] = {
    val before = counters.map(total)
    body
    awaitIdle()
    counters.map(total).zip(before).map { case (now, earlier) => now - earlier }
  }

  def awaitIdle(): Unit = Tasks.await {
    val held = Seq("messages.groups", "messages.requests", "messages.unmatched.bytes")
    assert(held.map(total).forall(_ == 0), held.zip(held.map(total)))
  }

  /** A broadcast's blocks in this process. */
  def blocksOf(id: Long): Seq[BlockId] = SparkEnv.get.blockManager.getMatchingBlockIds {
    case block: BroadcastBlockId => block.broadcastId == id
    case _ => false
  }.toList

  def awaitGone(sc: SparkContext, id: Long, tasks: Int): Unit = {
    awaitIdle()
    Tasks.await(assert(atOnce(sc, tasks)(blocksOf(id).map(_.name)).flatten.isEmpty))
  }

  def assertMessagesWentBy(transport: String): Unit =
    assert(total(s"messages.$transport.bytes") > total("broadcast.multicast.bytes") / 2)
}
