package org.apache.spark.shuffle.faro.integration

import java.io.Closeable
import java.nio.file.Files

import org.scalatest.Assertions

import org.apache.spark.shuffle.faro.integration.Applications.{Executors, Jar, Settings}
import org.apache.spark.shuffle.faro.integration.Programs.{mainClass, temporary, Root}

/** A [[ServiceJob]] under `spark-submit`, whose writers have gone. */
private final class ServiceClient(run: Seq[String] => Program, master: String, settings: Settings)
    extends Closeable
    with Assertions {

  private val driver = {
    val quick = Executors("spark.executor.extraJavaOptions")
    val usual = Executors - "spark.cores.max" ++ Map(
      "spark.shuffle.service.enabled" -> "true",
      "spark.dynamicAllocation.enabled" -> "true",
      "spark.dynamicAllocation.shuffleTracking.enabled" -> "false",
      "spark.dynamicAllocation.initialExecutors" -> "1",
      "spark.dynamicAllocation.maxExecutors" -> "1",
      "spark.dynamicAllocation.executorIdleTimeout" -> "2s",
      "spark.scheduler.minRegisteredResourcesRatio" -> "0",
      "spark.executor.cores" -> ServiceJob.Readers.toString,
      "spark.executor.memory" -> "512m",
      "spark.reducer.maxSizeInFlight" -> "1m",
      "spark.ui.enabled" -> "false",
      "spark.log.level" -> "WARN",
      "spark.driver.extraClassPath" -> Executors("spark.executor.extraClassPath"),
      "spark.driver.extraJavaOptions" -> quick,
      "spark.yarn.am.extraJavaOptions" -> quick,
      "spark.yarn.jars" -> s"local:${sys.env("SPARK_HOME")}/jars/*",
      "spark.yarn.stagingDir" -> s"file:${temporary()}",
      "spark.yarn.report.interval" -> "200ms",
      "spark.yarn.scheduler.heartbeat.interval-ms" -> "200ms"
    )
    run(
      Seq(s"${sys.env("SPARK_HOME")}/bin/spark-submit", "--master", master) ++
        Seq("--properties-file", s"$Root/conf/spark-defaults.conf") ++
        Programs.settings(usual ++ settings) ++
        Seq("--class", mainClass(ServiceJob), s"local:$Jar"))
  }
  driver.await("^written")

  /** Reads, and checks the rows and that no map ran again. Returns what the read has counted. */
  def read(): Map[String, Long] = {
    driver.say("")
    result()
  }

  /** The same, with one thing done while every task is in mid-read, and one as they go on. */
  def readAround(paused: => Any)(resumed: => Any): Map[String, Long] = {
    val gate = temporary()
    driver.say(gate.toString)
    Tasks.await(assert(gate.toFile.list().length == ServiceJob.Readers, driver))
    paused
    Files.move(gate, temporary().resolve("passed"))
    resumed
    result()
  }

  override def close(): Unit = {
    val outcome = driver.finish()
    assert(outcome.status == 0, outcome)
  }

  private def result(): Map[String, Long] = {
    val pairs = driver.await("^read: ").split(' ').tail.map(_.split('='))
    val counts = pairs.map(pair => pair(0) -> pair(1).toLong).toMap.withDefaultValue(0L)
    assert(counts("digest") == ServiceJob.expected && counts("tasks.map") == 0, driver)
    counts
  }
}
