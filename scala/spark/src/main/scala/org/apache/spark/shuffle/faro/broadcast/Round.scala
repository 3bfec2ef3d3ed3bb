package org.apache.spark.shuffle.faro.broadcast

import java.io.IOException
import java.util.Arrays
import java.util.concurrent.TimeUnit.MILLISECONDS

import scala.collection.mutable

import _root_.faro.{Communicator, Engine, Request}

import org.apache.spark.SparkConf
import org.apache.spark.shuffle.faro.SparkSettings
import org.apache.spark.shuffle.faro.discovery.Member

/**
 * One multicast of a value's pieces, as every member runs it. The first member is the driver.
 *
 * @param patienceMillis how long the members may take to reach each other
 */
private final class Round(
    val number: Int,
    val pieces: Pieces,
    members: List[Member],
    patienceMillis: Long) {
  import Round._

  /** The driver gives each piece, and the others take it. Returns when all have had all. */
  def run(engine: Engine, rank: Int)(
      give: Int => Array[Byte],
      take: (Int, Array[Byte]) => Unit): Unit = {
    val slowness = (pieces.sizes.max / UsualPieceBytes).max(1)
    val timeout = (Window + 1) * patienceMillis * slowness
    // Barrier stages have the contexts that are not negative.
    val context = -1L - number
    val peers = Arrays.asList(members.map(_.peer): _*)
    val group = new Communicator(engine, context, peers, rank, timeout, null, () => ())
    try {
      if (!group.startBarrier().await(patienceMillis, MILLISECONDS)) {
        throw new IOException(
          s"the driver's engine at ${members.head.peer} and the executors' did not all reach " +
            s"each other in $patienceMillis ms")
      }
      val started = mutable.Queue.empty[Request[Array[Byte]]]
      pieces.indices.foreach { index =>
        val next = index + started.size until (index + Window).min(pieces.sizes.length)
        next.foreach(piece => started.enqueue(group.startBroadcast(0, give(piece))))
        take(index, started.dequeue().get())
      }
      group.barrier()
    } catch {
      case e: Throwable =>
        group.abort(e.toString)
        throw e
    } finally group.close()
  }

  def toWire: Wire = (number, pieces.toWire, members.map(_.withoutFiles.toWire), patienceMillis)
}

private object Round {
  type Wire = (Int, Pieces.Wire, List[Member.Wire], Long)

  /** Pieces in flight: enough to keep the links busy, whatever the size of the value. */
  private val Window = 3
  private val UsualPieceBytes = 4 << 20

  def fromWire(wire: Wire): Round = {
    val (number, pieces, members, patienceMillis) = wire
    new Round(number, Pieces.fromWire(pieces), members.map(Member.fromWire), patienceMillis)
  }

  /** Spark's default of two minutes is too long to wait, with Spark's own way at hand. */
  def patienceMillis(conf: SparkConf): Long =
    SparkSettings.ConnectSeconds.in(conf).filter(_ > 0).getOrElse(5L) * 1000
}
