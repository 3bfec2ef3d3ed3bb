package org.apache.spark.shuffle.faro.integration

import java.lang.management.ManagementFactory
import java.net.URI
import javax.management.ObjectName

import scala.io.Source

import org.scalatest.Assertions

import org.apache.spark.{SparkContext, SparkEnv}
import org.apache.spark.shuffle.faro.integration.Applications.total
import org.apache.spark.shuffle.faro.integration.Tasks.soon
import org.apache.spark.util.Utils.tryWithResource

/** Looks at an application as an operator does: through its UI and its metrics sinks. */
private object Monitoring extends Assertions {

  val Settings: Applications.Settings = Map(
    "spark.ui.enabled" -> "true",
    "spark.ui.port" -> "0",
    "spark.metrics.conf.executor.sink.jmx.class" -> "org.apache.spark.metrics.sink.JmxSink",
    "spark.metrics.conf.driver.sink.prometheusServlet.class" ->
      "org.apache.spark.metrics.sink.PrometheusServlet",
    "spark.metrics.conf.driver.sink.prometheusServlet.path" -> "/metrics/prometheus"
  )

  def get(sc: SparkContext, path: String): String =
    tryWithResource(Source.fromURL(new URI(sc.uiWebUrl.get + path).toURL, "UTF-8"))(_.mkString)

  /** The text of each cell in one of the tab's tables, as the browser is sent it. */
  def rows(sc: SparkContext, table: String, query: String = ""): Seq[Seq[String]] = {
    val body = s"""(?s)id="faro-$table".*?<tbody>(.*?)</tbody>""".r
    body.findAllMatchIn(get(sc, s"/faro/$query")).toList.flatMap { found =>
      "(?s)<tr>.*?</tr>".r.findAllIn(found.group(1)).map { row =>
        row.split("</td>").init.map(_.replaceAll("<[^>]*>", "").trim).toSeq
      }
    }
  }

  /** A counter as Prometheus gets it from the driver. */
  def scraped(sc: SparkContext, counter: String): Option[Long] =
    s"""_driver_faro_${counter.replace('.', '_')}_Value\\S* (\\d+)""".r
      .findFirstMatchIn(get(sc, "/metrics/prometheus/"))
      .map(_.group(1).toLong)

  /** For two executors that have fetched from each other by socket. One of them is removed. */
  def checkCluster(sc: SparkContext): Unit = {
    val ids = sc.getExecutorIds().sorted
    def shuffle() =
      new Pinned(new Pinned(sc.parallelize(1 to 1000, 2), ids).repartition(2), ids).count()
    soon {
      shuffle()
      assert(rows(sc, "executors").map(_.slice(2, 4)) == Seq.fill(2)(Seq("Running", "socket")))
      assert(rows(sc, "latency").map(_.head.takeWhile(_ != ' ')).sorted == ids)
      assert(rows(sc, "latency", s"?executor=${ids.head}").map(_.head.split(' ').head) == ids.tail)
      val byJmx = new Pinned(sc.parallelize(ids, 2), ids).map(_ => ownGauge("socket.bytes"))
      assert(byJmx.collect().sum == total("socket.bytes"))
    }

    val frozen = soon(ExecutorProcess.of(sc, ids).find(_.id == ids.head).get)
    frozen.signal("STOP")
    try soon(assert(rows(sc, "executors").map(_(2)) == Seq("Not answering", "Running")))
    finally frozen.signal("CONT")

    // Only its last report is likely to tell the driver of this job.
    shuffle()
    val (readers, budget) = (total("reader.native"), total("memory.budget"))
    assert(sc.killExecutor(ids.last))
    soon {
      assert(rows(sc, "executors").map(_(2)) == Seq("Running", "Left"))
      assert(rows(sc, "counters").contains(Seq("reader.native", readers.toString)))
      assert(scraped(sc, "reader.native").contains(readers))
      assert(scraped(sc, "memory.budget").contains(budget / 2))
    }
  }

  private def ownGauge(counter: String): Long = {
    val env = SparkEnv.get
    val name = s"metrics:name=${env.conf.getAppId}.${env.executorId}.faro.$counter,type=gauges"
    val server = ManagementFactory.getPlatformMBeanServer
    server.getAttribute(new ObjectName(name), "Value").asInstanceOf[Long]
  }
}
