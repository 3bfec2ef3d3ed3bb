package org.apache.spark.shuffle.faro.monitor

import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.TimeUnit.MILLISECONDS

import scala.concurrent.Future
import scala.concurrent.duration.{Deadline, DurationInt}
import scala.util.Try

import org.apache.spark.{SparkConf, SparkContext, SparkEnv}
import org.apache.spark.internal.{config, Logging}
import org.apache.spark.rpc.{RpcCallContext, RpcEndpoint, RpcEndpointRef, RpcEnv}
import org.apache.spark.shuffle.faro.discovery.Registry
import org.apache.spark.util.{RpcUtils, ThreadUtils, Utils}

/**
 * Collects the executors' reports on the driver, for the tab, the metrics and the summary at exit.
 * It asks as often as they send heartbeats, and whenever the tab is opened.
 */
private final class Monitor(env: SparkEnv) extends RpcEndpoint with Logging {
  import Monitor._

  override val rpcEnv: RpcEnv = env.rpcEnv
  val ledger = new Ledger(env.conf.get(config.Status.MAX_RETAINED_DEAD_EXECUTORS))

  private val source = new CounterSource(() => ledger.totals)
  private val timer = ThreadUtils.newDaemonSingleThreadScheduledExecutor("faro-monitor")

  /** The latest for each executor. One that hangs is not asked again meanwhile. */
  private var questions = Map.empty[String, Question]

  override def receiveAndReply(context: RpcCallContext): PartialFunction[Any, Unit] = {
    case (Farewell, executor: String, report: Report.Wire @unchecked) =>
      ledger.leave(executor, read(report))
      context.reply(true)
  }

  /** Brings the ledger up to date, and returns the executors that did not answer in time. */
  def refresh(): Set[String] = ask().filterNot { case (_, Question(answer, deadline)) =>
    answer.isCompleted || Try(ThreadUtils.awaitReady(answer, deadline.timeLeft)).isSuccess
  }.keySet

  private def ask(): Map[String, Question] = synchronized {
    val endpoints = Registry.endpoints(env)
    def question(executor: String) = {
      val answer = endpoints(executor).ask[Report.Wire](AskReport)
      val noted = answer.map(it => ledger.update(executor, read(it)))(ThreadUtils.sameThread)
      Question(noted, Patience.fromNow)
    }
    val asked = ledger.rollCall(endpoints.keySet).toList.map { executor =>
      executor -> questions
        .get(executor)
        .filterNot(_.answer.isCompleted)
        .getOrElse(question(executor))
    }
    questions = asked.toMap
    questions
  }

  private def read(wire: Report.Wire): Report = {
    val report = Report.fromWire(wire)
    source.include(report.counters.keys)
    report
  }

  /** Spark 4 gives a shuffle manager no hook that has the context, so this looks out for it. */
  private def attachSoon(): Unit = {
    val attach: Runnable = () =>
      SparkContext.getActive.filter(_.env eq env).fold(attachSoon())(this.attach)
    timer.schedule(attach, 20, MILLISECONDS)
  }

  private def attach(sc: SparkContext): Unit = if (!sc.isStopped) {
    val period = env.conf.get(config.EXECUTOR_HEARTBEAT_INTERVAL)
    val poll: Runnable = () => if (!sc.isStopped) Utils.tryLogNonFatalError(ask())
    timer.scheduleWithFixedDelay(poll, 0, period, MILLISECONDS)
    Utils.tryLogNonFatalError {
      source.include(ledger.totals.keys)
      env.metricsSystem.registerSource(source)
      sc.ui.foreach(ui => ui.attachTab(new FaroTab(ui, this)))
    }
  }

  /** Spark has told the executors to stop by now, and their last reports are on the way. */
  private def finish(): Unit = {
    timer.shutdown()
    val deadline = Patience.fromNow
    def awaited = synchronized(ledger.rollCall(Registry.endpoints(env).keySet))
    while (awaited.nonEmpty && deadline.hasTimeLeft()) Thread.sleep(5)
    val late = Some(awaited.size).filter(_ > 0)
    logInfo(Counters.summary(ledger.totals) + late.fold("")(n => s" Executors yet to report: $n."))
  }
}

private[faro] object Monitor {
  private[monitor] val AskReport = "report"
  private[monitor] val Farewell = "farewell"

  private val Name = "FaroMonitor"

  /** The longest that a hung executor holds up the page, or the driver's exit. */
  private val Patience = 2.seconds

  private val running = new ConcurrentHashMap[SparkConf, Monitor]

  private final case class Question(answer: Future[Unit], deadline: Deadline)

  def start(env: SparkEnv): Unit = {
    val monitor = new Monitor(env)
    env.rpcEnv.setupEndpoint(Name, monitor)
    running.put(env.conf, monitor)
    monitor.attachSoon()
  }

  /** Logs the summary, if this is the configuration of a driver. */
  def stop(conf: SparkConf): Unit = Option(running.remove(conf)).foreach { monitor =>
    try Utils.tryLogNonFatalError(monitor.finish())
    catch { case _: InterruptedException => Thread.currentThread.interrupt() }
  }

  private[monitor] def ref(env: SparkEnv): RpcEndpointRef =
    RpcUtils.makeDriverRef(Name, env.conf, env.rpcEnv)
}
