package org.apache.spark.shuffle.faro.monitor

import scala.collection.mutable
import scala.concurrent.duration.DurationInt
import scala.util.Try

import _root_.faro.Engine

import org.apache.spark.{SparkContext, SparkEnv}
import org.apache.spark.rpc.{RpcCallContext, RpcEndpointRef, RpcTimeout}
import org.apache.spark.util.ShutdownHookManager

/** An executor's side of the [[Monitor]]: it keeps the JVM's figures, and adds the engine's. */
private[faro] final class Reporter(env: SparkEnv, engine: () => Option[Engine]) {
  import Reporter._

  private val monitor: RpcEndpointRef = Monitor.ref(env)
  private val source = new CounterSource(() => counters)
  private val counts = mutable.Map.empty[String, Long].withDefaultValue(0L)
  private val fallbacks = mutable.LinkedHashMap.empty[String, Long]

  def count(name: String, amount: Long): Unit = counts.synchronized(counts(name) += amount)

  def noteFallback(reason: String): Unit = counts.synchronized {
    count("fallbacks", 1)
    val shown = reason.take(LongestReason)
    fallbacks -= shown
    fallbacks(shown) = System.currentTimeMillis()
    if (fallbacks.size > ReasonsKept) fallbacks -= fallbacks.head._1
  }

  def counters: Map[String, Long] = report().counters

  def fallbackReasons: List[String] = report().fallbacks.keys.toList

  /** The driver's own figures reach the sinks in the monitor's totals. */
  def start(): Unit = if (env.executorId != SparkContext.DRIVER_IDENTIFIER) {
    source.include(Counters.total(Seq(counters)).keys)
    env.metricsSystem.registerSource(source)
    // A cluster manager's signal may end the JVM while another thread is still stopping Spark.
    ShutdownHookManager.addShutdownHook(() => leave())
  }

  def answer(context: RpcCallContext): PartialFunction[Any, Unit] = { case Monitor.AskReport =>
    val now = report()
    source.include(now.counters.keys)
    context.reply(now.toWire)
  }

  /** Gives the driver the last figures, if it is still there. */
  def leave(): Unit = farewell

  private lazy val farewell: Unit =
    Try(monitor.askSync[Boolean]((Monitor.Farewell, env.executorId, report().toWire), Patience))

  private def report(): Report = {
    val (all, reasons) = counts.synchronized((counts.clone(), fallbacks.clone()))
    val latencies = List.newBuilder[Latency]
    engine().map(_.report()).foreach { native =>
      native.counters.forEach((name, value) => all(name) = value)
      native.downgrades.forEach((reason, at) => reasons(reason.take(LongestReason)) = at)
      native.latencies.forEach { it =>
        import it._
        latencies += Latency(executor, address, answers, failures, recentMicros, worstMicros)
      }
    }
    val transport = engine().fold("Spark's own")(_.description)
    val host = env.blockManager.blockManagerId.host
    Report(host, transport, all.toMap, latencies.result(), reasons.toMap)
  }
}

private object Reporter {
  private val ReasonsKept = 16
  private val LongestReason = 1000
  private val Patience = new RpcTimeout(5.seconds, "Faro's last report")
}
