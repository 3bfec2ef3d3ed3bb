package org.apache.spark.shuffle.faro.broadcast

import java.io.{ByteArrayInputStream, InputStream}
import java.util.concurrent.ConcurrentHashMap

import scala.collection.mutable
import scala.util.Success

import org.apache.spark.TaskContext
import org.apache.spark.broadcast.FaroTorrent
import org.apache.spark.rpc.RpcCallContext
import org.apache.spark.shuffle.faro.{Node, TaskWait}
import org.apache.spark.shuffle.faro.broadcast.Distributor.{Answer, Invite, Want}
import org.apache.spark.storage.{BlockData, BlockId, BroadcastBlockId, StorageLevel}
import org.apache.spark.util.{RpcUtils, ThreadUtils, Utils}

/**
 * An executor's side of broadcasts. It holds a task back while a multicast brings the value's
 * pieces. If some are then missing, Spark reads those that are here and fetches the others.
 */
private[faro] final class Receiver(node: Node) {
  import node.executor
  import executor.env

  private val driver = RpcUtils.makeDriverRef(Distributor.Name, env.conf, env.rpcEnv)
  private val threads = ThreadUtils.newDaemonCachedThreadPool("faro-multicast")
  private val receipts = new ConcurrentHashMap[Long, Receipt]

  ReadHook.install(env)(id => Option(TaskContext.get()).flatMap(supply(id, _)))

  def answer(context: RpcCallContext): PartialFunction[Any, Unit] = {
    case (Invite, wire: Round.Wire @unchecked, rank: Int) =>
      val round = Round.fromWire(wire)
      val receipt = new Receipt(node, round)
      val earlier = Option(receipts.put(round.pieces.id, receipt))
      threads.execute { () =>
        // Spark ends an executor in which an exception leaves a thread.
        try {
          Utils.tryLogNonFatalError(earlier.foreach(_.settle()))
          Utils.tryLogNonFatalError(receipt.run(rank))
        } finally receipts.remove(round.pieces.id, receipt)
      }
      context.reply(true)
  }

  private def supply(id: Long, task: TaskContext): Option[AnyRef] =
    if (env.blockManager.getStatus(BroadcastBlockId(id)).isDefined) None
    else {
      // What is left of an unpersisted value must go before the task fetches it anew.
      Option(receipts.get(id)).filter(_.isWithdrawn).foreach(_.settle())
      ask(id, task).flatMap {
        case (wire, Left(piece)) => fromAnswer(Pieces.fromWire(wire), piece)
        case (wire, Right(obstacle)) => fromMulticast(Pieces.fromWire(wire), obstacle, task)
      }
    }

  private def fromAnswer(pieces: Pieces, piece: Array[Byte]): Option[AnyRef] =
    if (pieces.isIntact(0, piece)) {
      executor.count("broadcast.direct.bytes", pieces.bytes)
      store(pieces.id, Array(new ByteArrayInputStream(piece)))
    } else {
      executor.count("broadcast.damaged", 1)
      giveWay("a piece did not match its checksum")
      None
    }

  private def fromMulticast(
      pieces: Pieces,
      obstacle: Option[String],
      task: TaskContext): Option[AnyRef] = {
    val failure = Option(receipts.get(pieces.id)).flatMap(it => TaskWait(task, it.failure))
    val missing = pieces.bytesMissingFrom(env.blockManager)
    if (missing == 0) assemble(pieces)
    else {
      failure.orElse(obstacle).foreach(giveWay)
      executor.count("broadcast.stock.bytes", missing)
      None
    }
  }

  /** The driver may be waiting for another executor for longer than an RPC may take. */
  private def ask(id: Long, task: TaskContext): Answer = {
    val asked = driver.ask[Answer]((Want, id, env.executorId, task.taskAttemptId()))
    val outcome = TaskWait(task, asked.transform(Success(_))(ThreadUtils.sameThread))
    outcome.failed.foreach(e => giveWay(s"the driver did not answer: ${e.getMessage}"))
    outcome.getOrElse(None)
  }

  private def giveWay(cause: String): Unit =
    executor.fallBack(s"Using Spark's torrent for a broadcast: $cause")

  /**
   * Makes the value and stores it, unless a piece has just gone. Spark would lock the pieces that
   * it finds here until the task ends, and a blocking `unpersist` would wait that long, or fail.
   */
  private def assemble(pieces: Pieces): Option[AnyRef] = {
    val blocks = env.blockManager
    val locked = mutable.Buffer.empty[(BlockId, BlockData)]
    try {
      val all = pieces.indices.map(pieces.block)
      all.foreach(block => blocks.getLocalBytes(block).foreach(data => locked += block -> data))
      if (locked.size < all.size) None
      else store(pieces.id, locked.map(_._2.toInputStream()).toArray)
    } finally locked.foreach { case (block, data) => blocks.releaseLockAndDispose(block, data) }
  }

  private def store(id: Long, pieces: Array[InputStream]): Option[AnyRef] = {
    val (whole, value) = (BroadcastBlockId(id), FaroTorrent.decode(env, pieces))
    if (!env.blockManager.putSingle(whole, value, StorageLevel.MEMORY_AND_DISK, tellMaster = false))
      sys.error(s"the block manager did not store $whole")
    Option(value)
  }
}
