package org.apache.spark.shuffle.faro.broadcast

import java.util.concurrent.TimeUnit.{MINUTES, SECONDS}
import java.util.concurrent.atomic.AtomicInteger

import scala.collection.mutable
import scala.concurrent.Promise
import scala.concurrent.duration._
import scala.util.Try
import scala.util.control.NonFatal

import org.apache.spark.SparkEnv
import org.apache.spark.internal.Logging
import org.apache.spark.rpc.{RpcCallContext, RpcEndpoint, RpcEnv, RpcTimeout}
import org.apache.spark.scheduler.FaroScheduling
import org.apache.spark.shuffle.faro.{FaroConf, FaroExecutor}
import org.apache.spark.shuffle.faro.broadcast.Distributor._
import org.apache.spark.shuffle.faro.discovery.Registry
import org.apache.spark.util.ThreadUtils

/**
 * The driver's side of broadcasts. When a task first wants a large value, it multicasts the pieces
 * to the executors that are running that task's stage and lack them. A small value goes in the
 * answer, where Spark's way would take three more round trips.
 *
 * Like the registry's, its messages hold no class of Faro's.
 */
private[faro] final class Distributor(env: SparkEnv) extends RpcEndpoint with Logging {
  override val rpcEnv: RpcEnv = env.rpcEnv
  private val settings = new FaroConf(env.conf)
  private val catalog = Try(new Catalog(env, settings.broadcastMinBytes))
  private val threads = ThreadUtils.newDaemonCachedThreadPool("faro-multicast")
  private val numbers = new AtomicInteger

  /** Each round's promise is kept once its members have been invited, or with why they were not. */
  private val rounds = mutable.Map.empty[Long, Promise[Option[String]]]
  private var pause = Option.empty[Pause]

  catalog.failed.foreach(e => logWarning(s"Faro cannot multicast on this Spark: $e"))

  override def receiveAndReply(context: RpcCallContext): PartialFunction[Any, Unit] = {
    case (Want, id: Long, executor: String, task: Long) =>
      catalog.toOption.flatMap(_.find(id)) match {
        case None => context.reply(None)
        case Some(entry) if !entry.isLarge =>
          // Spark has its own words for a value that has been destroyed.
          val piece = Try(Pieces.read(env.blockManager, entry.pieces.block(0))).toOption
          context.reply(piece.map(bytes => (entry.pieces.toWire, Left(bytes))): Answer)
        case Some(entry) =>
          def answer(obstacle: Option[String]): Unit =
            context.reply(Some((entry.pieces.toWire, Right(obstacle))): Answer)
          synchronized {
            if (!rounds.contains(id) && rounds.size < MaxRounds) begin(entry, task)
            entry.torrents(executor) = task
            rounds.get(id).fold(answer(None))(_.future.foreach(answer)(ThreadUtils.sameThread))
          }
      }
  }

  override def onStop(): Unit = threads.shutdownNow()

  private def begin(entry: Catalog.Entry, task: Long): Unit = {
    val (pieces, torrents) = (entry.pieces, entry.torrents.toMap)
    val invited = Promise[Option[String]]()
    val obstacle = pause.filter(_.isOn).map(_.cause)
    rounds(pieces.id) = invited
    threads.execute { () =>
      val began = System.nanoTime()
      try {
        val executors = lacking(pieces, task, torrents)
        if (executors.size < settings.broadcastMinExecutors) ()
        else if (obstacle.isDefined) invited.success(obstacle)
        else multicast(pieces, executors, invited)
      } catch {
        case NonFatal(e) if !isDestroyed(pieces) && !env.isStopped =>
          rest(e.getMessage, System.nanoTime() - began)
          invited.trySuccess(Some(e.getMessage))
        case NonFatal(_) | _: InterruptedException =>
      } finally {
        synchronized(rounds -= pieces.id)
        invited.trySuccess(None)
      }
    }
  }

  /** The executors of the task's stage that neither have the pieces nor are fetching them. */
  private def lacking(pieces: Pieces, task: Long, torrents: Map[String, Long]): Seq[String] = {
    val running = FaroScheduling.runningBeside(task)
    val holders = env.blockManager.master.getLocations(pieces.block(0)).map(_.executorId)
    val fetching = torrents.filter { case (_, reader) => running.contains(reader) }.keys
    (running.values.toSet -- holders -- fetching).toList.sorted
  }

  private def multicast(
      pieces: Pieces,
      executors: Seq[String],
      invited: Promise[Option[String]]): Unit = {
    val node = FaroExecutor(env).requireNode()
    val endpoints = Registry.endpoints(env)
    val found = node.executor.membership.lookUp(executors.filter(endpoints.contains))
    val members = executors.flatMap(found.get).toList
    if (members.size >= settings.broadcastMinExecutors) {
      val patience = Round.patienceMillis(env.conf)
      val round = new Round(numbers.getAndIncrement(), pieces, node.member :: members, patience)
      val timeout = new RpcTimeout(patience.millis, "spark.shuffle.io.connectionCreationTimeout")
      val invitation = round.toWire
      val answers = members.zipWithIndex.map { case (member, index) =>
        endpoints(member.executor).ask[Boolean]((Invite, invitation, index + 1), timeout)
      }
      // An executor that does not answer fails the round, which tells those that have.
      answers.foreach(answer => Try(timeout.awaitResult(answer)))
      node.executor.count("broadcast.rounds", 1)
      invited.success(None)
      try
        round.run(node.engine, 0)(i => Pieces.read(env.blockManager, pieces.block(i)), (_, _) => ())
      finally if (isDestroyed(pieces)) removeFromExecutors(pieces)
      synchronized { pause = None }
    }
  }

  private def isDestroyed(pieces: Pieces): Boolean = pieces.bytesMissingFrom(env.blockManager) > 0

  /** Spark's own word to remove them may have come before the invitation. */
  private def removeFromExecutors(pieces: Pieces): Unit =
    env.blockManager.master.removeBroadcast(pieces.id, removeFromMaster = false, blocking = false)

  /** Leaves broadcasts to Spark for ten times the time wasted, and longer after each failure. */
  private def rest(cause: String, wastedNanos: Long): Unit = synchronized {
    val least = pause.fold(ShortestPause)(last => if (last.isOn) last.nanos else 2 * last.nanos)
    val nanos = (10 * wastedNanos).max(least).min(LongestPause)
    pause = Some(new Pause(cause, nanos))
    FaroExecutor.of(env.conf).foreach(_.count("broadcast.failures", 1))
    logWarning(s"Using Spark's torrent for ${nanos.nanos.toSeconds} s: a multicast failed: $cause")
  }
}

private[faro] object Distributor {
  val Name = "FaroDistributor"

  private[broadcast] val Want = "want broadcast"
  private[broadcast] val Invite = "join multicast"

  /**
   * None for a value that is left to Spark. Otherwise its pieces, and either the bytes of the only
   * one or whatever has kept them from being multicast.
   */
  private[broadcast] type Answer = Option[(Pieces.Wire, Either[Array[Byte], Option[String]])]

  /** With the window of each, this bounds the memory that multicasts take. */
  private val MaxRounds = 4
  private val ShortestPause = SECONDS.toNanos(5)
  private val LongestPause = MINUTES.toNanos(20)

  private final class Pause(val cause: String, val nanos: Long) {
    private val began = System.nanoTime()

    def isOn: Boolean = System.nanoTime() - began < nanos
  }
}
