package org.apache.spark.shuffle.faro

import scala.util.Try

import com.fasterxml.jackson.databind.ObjectMapper

import org.apache.spark.{HashPartitioner, SparkConf, SparkContext, SparkEnv, SparkException}
import org.apache.spark.internal.config
import org.apache.spark.rdd.RDD
import org.apache.spark.scheduler.ExecutorCacheTaskLocation
import org.apache.spark.shuffle.faro.monitor.Counters

/** A Spark job that runs `faro doctor` inside every executor, after a shuffle among them all. */
object Doctor {
  private val Json = new ObjectMapper
  private val ReasonsShown = 5

  /** The counters that mean trouble although the shuffle's answer is right. */
  private val StepsDown = Seq(
    "reader.stock" -> "Spark's own reader had to run.",
    "stock.blocks" -> ("Spark's own fetcher had to run: check that the executors can reach each " +
      s"other's Faro port, and ${FaroConf.Interface.key}."),
    "downgrades" -> "Sockets stood in for the fabric: try `faro doctor --peer` between two hosts."
  )

  private final case class Visit(
      executor: String,
      host: String,
      healthy: Boolean,
      text: String,
      json: String,
      fallbacks: List[String])

  /** @param bytes what each path moved in the shuffle, with which there may be a `problem` */
  private final class Findings(
      visits: Seq[Visit],
      bytes: Seq[(String, Long)],
      problem: Option[String]) {
    val healthy: Boolean = problem.isEmpty && visits.forall(_.healthy)

    def text: String = {
      val reports = visits.map(it => s"Executor ${it.executor} on ${it.host}\n${it.text}\n")
      val moved = bytes.map { case (path, count) => s"$path $count" }.mkString(", ")
      val shuffle = s"Bytes of a shuffle among them: $moved" +: problem.map("PROBLEM: " + _).toSeq
      (reports ++ shuffle).mkString("\n")
    }

    def json: String = {
      val report = Json.createObjectNode().put("healthy", healthy)
      val all = report.putArray("executors")
      visits.foreach { it =>
        val entry = all.addObject().put("id", it.executor).put("host", it.host)
        entry.replace("report", Json.readTree(it.json))
      }
      val moved = report.putObject("shuffle").put("problem", problem.orNull)
      bytes.foreach { case (path, count) => moved.put(s"$path.bytes", count) }
      report.toString
    }
  }

  def main(arguments: Array[String]): Unit = {
    require(arguments.forall(_ == "--json"), "the only option is --json")
    val conf = new SparkConf()
      .setAppName("Faro doctor")
      .set(config.SHUFFLE_MANAGER, classOf[FaroShuffleManager].getName)
      .set("spark.locality.wait.process", "1h")
      .set("spark.shuffle.reduceLocality.enabled", "false")
      .setIfMissing("spark.scheduler.minRegisteredResourcesRatio", "1")
    val sc = new SparkContext(conf)
    try {
      val findings = examine(sc)
      println(if (arguments.isEmpty) findings.text else findings.json)
      if (!findings.healthy)
        throw new SparkException("Faro's doctor found problems: see its report")
    } finally sc.stop()
  }

  private def examine(sc: SparkContext): Findings = {
    // With dynamic allocation, there may be no executor until a task wants one.
    sc.parallelize(Seq(0), 1).count()
    val executors = if (sc.isLocal) Seq(SparkContext.DRIVER_IDENTIFIER) else sc.getExecutorIds()
    val onEach = sc.makeRDD(executors.sortBy(id => (id.length, id)).map { id =>
      id -> Seq(ExecutorCacheTaskLocation("any", id).toString).filterNot(_ => sc.isLocal)
    })
    val failure = Try(shuffle(onEach)).failed.toOption.map(_.getMessage)
    val totals = FaroStatus.totals()
    val bytes = Counters.Paths.map(path => path -> totals.get(s"$path.bytes").longValue)
    val visits = onEach.map(visit).collect().toSeq
    val stepsDown = StepsDown.collect {
      case (counter, what) if totals.getOrDefault(counter, 0L) > 0 => what
    }
    val reasons = visits.flatMap(_.fallbacks).distinct.take(ReasonsShown)
    val fallback = if (stepsDown.isEmpty) None else Some((stepsDown ++ reasons).mkString("\n  "))
    new Findings(visits, bytes, failure.orElse(fallback))
  }

  /** Every executor reads a block from every other. */
  private def shuffle(onEach: RDD[String]): Unit = {
    val count = onEach.getNumPartitions
    val senders = onEach
      .flatMap(sender => (0 until count).map(_ -> sender))
      .groupByKey(new HashPartitioner(count))
      .zipPartitions(onEach)((groups, _) => groups.map(_._2.toSet.size))
    if (senders.collect().toSeq != Seq.fill(count)(count)) {
      throw new SparkException("the shuffle's answer is wrong")
    }
  }

  private def visit(executor: String): Visit = {
    val env = SparkEnv.get
    val host = env.blockManager.blockManagerId.host
    def failed(error: Throwable) = {
      val json = Json.createObjectNode().put("healthy", false).put("reason", error.getMessage)
      Visit(executor, host, healthy = false, s"PROBLEM: ${error.getMessage}", json.toString, Nil)
    }
    Try {
      if (env.executorId != executor) throw new SparkException("it has gone, or takes no tasks")
      val faro = FaroExecutor(env)
      val found = faro.requireNode().engine.examine()
      Visit(executor, host, found.healthy, found.text, found.json, faro.fallbackReasons)
    }.fold(failed, identity)
  }
}
