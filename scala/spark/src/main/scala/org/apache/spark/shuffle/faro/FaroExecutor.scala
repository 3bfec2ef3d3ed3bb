package org.apache.spark.shuffle.faro

import java.util.concurrent.ConcurrentHashMap

import scala.util.control.NonFatal

import _root_.faro.NativeLibrary

import org.apache.spark.{SparkConf, SparkContext, SparkEnv, SparkException}
import org.apache.spark.internal.Logging
import org.apache.spark.rpc.RpcCallContext
import org.apache.spark.shuffle.faro.broadcast.Receiver
import org.apache.spark.shuffle.faro.discovery.Membership
import org.apache.spark.shuffle.faro.monitor.Reporter
import org.apache.spark.util.ThreadUtils

/**
 * What Faro has on one executor: the library, the engine, and a place in the driver's registry.
 *
 * Whatever fails to start is reported when a task needs it, so that the cause reaches the driver
 * as a task's failure and not as a dead executor.
 */
private[faro] final class FaroExecutor private (val env: SparkEnv) extends Logging {
  val settings = new FaroConf(env.conf)
  private val reporter = new Reporter(env, () => started.toOption.flatten.map(_.engine))
  private val reported = ConcurrentHashMap.newKeySet[String]()
  val membership = new Membership(env, () => reporter.counters)
  private val secret = membership.secret()

  private val began = System.nanoTime()
  private val library: Either[String, Unit] =
    attempt("Using Spark's own shuffle")(
      if (settings.nativeWriter || settings.nativeReader) NativeLibrary.load())
  private val started: Either[String, Option[Node]] = library.flatMap { _ =>
    attempt("Using Spark's reader")(
      if (settings.nativeReader) Some(new Node(this, secret)) else None)
  }
  count("start.micros", (System.nanoTime() - began) / 1000)

  running.foreach(node =>
    logInfo(s"Faro serves at ${node.engine.peer} by ${node.engine.description}"))

  private val receiver = running.filter(_ => settings.broadcast && !isDriver).flatMap { node =>
    val made = attempt("Using Spark's torrent for broadcasts")(new Receiver(node))
    made.left.foreach(logWarning(_))
    made.toOption
  }

  /** The driver has an engine in local mode, and on a cluster once it has multicast a broadcast. */
  def isDriver: Boolean = env.executorId == SparkContext.DRIVER_IDENTIFIER

  def hasLibrary: Boolean = orFallBack(library).isDefined

  /** The engine, unless readers are to be Spark's. */
  def node: Option[Node] = if (settings.nativeReader) orFallBack(started).flatten else None

  /** The engine, for work that has no other way to be done here. */
  def requireNode(): Node = started.toOption.flatten.getOrElse {
    val cause = started.swap.getOrElse(s"${FaroConf.Reader.key} is stock")
    throw new IllegalStateException(s"Faro's engine is not running on ${env.executorId}. $cause")
  }

  /** Logs `what` the first time, or fails the task if falling back is forbidden. */
  def fallBack(what: String): Unit =
    if (!settings.fallback) {
      throw new SparkException(s"${FaroConf.Fallback.key} is false, which forbids this: $what")
    } else {
      noteFallback(what)
      if (reported.add(what)) logWarning(what)
    }

  /** Only shows `what` in the UI. */
  def noteFallback(what: String): Unit = reporter.noteFallback(what)

  /** The latest, with those for leaving the fabric. */
  def fallbackReasons: List[String] = reporter.fallbackReasons

  def count(name: String, amount: Long): Unit = reporter.count(name, amount)

  def forget(shuffleId: Int): Unit = running.foreach(_.engine.forget(shuffleId))

  private def answer(context: RpcCallContext): PartialFunction[Any, Unit] =
    receiver.map(_.answer(context)).foldLeft(reporter.answer(context))(_.orElse(_))

  private def running: Option[Node] = started.toOption.flatten.filterNot(_.engine.isClosed)

  private def attempt[T](otherwise: String)(start: => T): Either[String, T] =
    try Right(start)
    catch { case e @ (NonFatal(_) | _: LinkageError) => Left(s"$otherwise: ${e.getMessage}") }

  private def orFallBack[T](outcome: Either[String, T]): Option[T] = {
    outcome.left.foreach(fallBack)
    outcome.toOption
  }
}

private[faro] object FaroExecutor {

  /** Not a field of the manager, which Spark 4 makes only after it has started the plugins. */
  @volatile private var current: Option[FaroExecutor] = None

  /** The environment's, started if need be: on another thread, in case the task is interrupted. */
  def apply(env: SparkEnv): FaroExecutor =
    of(env.conf).getOrElse(ThreadUtils.runInNewThread("faro-start")(start(env)))

  private def start(env: SparkEnv): FaroExecutor = synchronized {
    of(env.conf).getOrElse {
      if (env.isStopped) throw new IllegalStateException("Spark has been stopped")
      current.foreach(earlier => stop(earlier.env.conf))
      val executor = new FaroExecutor(env)
      current = Some(executor)
      executor.reporter.start()
      executor.membership.join(executor.running.map(_.member))(executor.answer)
      executor
    }
  }

  /** The one that has been started for the environment with this configuration. */
  def of(conf: SparkConf): Option[FaroExecutor] = current.filter(_.env.conf eq conf)

  def stop(conf: SparkConf): Unit = synchronized {
    of(conf).foreach { executor =>
      current = None
      executor.running.foreach(_.engine.close())
      executor.reporter.leave()
    }
  }
}
