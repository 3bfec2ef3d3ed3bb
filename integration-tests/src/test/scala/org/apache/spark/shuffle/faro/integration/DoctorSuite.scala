package org.apache.spark.shuffle.faro.integration

import com.fasterxml.jackson.databind.ObjectMapper
import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.shuffle.faro.integration.Applications._
import org.apache.spark.shuffle.faro.integration.Programs._

/** The doctor as a Spark job. */
class DoctorSuite extends AnyFunSuite {

  private def doctor(master: String, chosen: Settings, arguments: String*): Outcome = {
    val spark = Seq(s"${sys.env("SPARK_HOME")}/bin/spark-submit", "--master", master)
    val main = Seq("--class", "org.apache.spark.shuffle.faro.Doctor", Jar)
    val all = chosen + ("spark.ui.enabled" -> "false") - "spark.shuffle.manager"
    launch(spark ++ settings(all) ++ main ++ arguments)
  }

  test("every executor reports, after a shuffle by the transport that it names", Slow) {
    val outcome =
      doctor(Cluster, Executors - "spark.executor.extraClassPath" ++ over("fabric"), "--json")
    assert(outcome.status == 0, outcome)
    val report = new ObjectMapper().readTree(outcome.lines.find(_.startsWith("{\"healthy")).get)
    for (id <- 0 to 1) {
      assert(report.at(s"/executors/$id/id").asText == id.toString, report)
      assert(report.at(s"/executors/$id/report/transport").asText == "fabric", report)
    }
    assert(report.at("/shuffle/fabric.bytes").asLong > 0 && report.at("/healthy").asBoolean, report)
  }

  test("healthy executors that cannot use the fabric between them fail the job", Slow) {
    // The second option overrides the first on executor 0 alone.
    val options = QuickJvm ++ Seq("-Dtransport0=fabric", "-Dtransport{{EXECUTOR_ID}}=socket")
    val mixed = Executors ++ over("$" + "{system:transport0}") ++ Lenient ++ Map(
      "spark.driver.extraJavaOptions" -> "-Dtransport0=fabric",
      "spark.executor.extraJavaOptions" -> options.mkString(" "))
    val outcome = doctor(Cluster, mixed)
    assert(outcome.status != 0 && outcome.mentions("PROBLEM") == 1, outcome)
    assert(outcome("PROBLEM").startsWith("Sockets stood in for the fabric"), outcome)
    assert(outcome.lines.exists(_.matches("  fetching from .* is set to use sockets")), outcome)
  }

  test("an executor's problem is printed with its fix, and fails the job") {
    val absent = Map("transport" -> "fabric", "provider" -> "efa")
    val outcome = doctor("local", absent.map { case (key, it) => s"spark.shuffle.faro.$key" -> it })
    assert(
      outcome.status != 0 && outcome("Transport") == "socket (the fabric is unusable)",
      outcome)
    assert(outcome.lines.exists(_.matches(" +.*or use the socket transport")), outcome)
  }
}
