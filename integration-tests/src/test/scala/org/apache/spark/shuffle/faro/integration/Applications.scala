package org.apache.spark.shuffle.faro.integration

import java.io.File

import org.scalatest.Assertions
import org.scalatest.concurrent.Eventually.{eventually, timeout}
import org.scalatest.time.SpanSugar._

import org.apache.spark.SparkConf
import org.apache.spark.deploy.TwoHosts
import org.apache.spark.shuffle.faro.FaroStatus
import org.apache.spark.shuffle.faro.discovery.Registry
import org.apache.spark.sql.SparkSession
import org.apache.spark.util.Utils.tryWithResource

/** Starts Spark applications in this JVM, and checks which paths moved their bytes. */
object Applications extends Assertions {
  type Settings = Map[String, String]

  val Jar: String = sys.props("faro.jar")
  val TestClasses: String = sys.props("faro.test.classes")
  private val TestLibraries = sys
    .props("java.class.path")
    .split(File.pathSeparator)
    .filter(_.matches(".*(scalatest|scalactic|-tests.jar).*"))
  val Cluster = "local-cluster[2,1,1024]"

  /** Nothing may fall back, and executors fetch from each other although they share a host. */
  val Strict: Settings = Map(
    "spark.shuffle.manager" -> "org.apache.spark.shuffle.faro.FaroShuffleManager",
    "spark.shuffle.faro.fallback" -> "false",
    "spark.shuffle.readHostLocalDisk" -> "false"
  )

  val Lenient: Settings = Strict + ("spark.shuffle.faro.fallback" -> "true")

  val Transports: Seq[String] = Seq("socket", "fabric")

  def over(transport: String): Settings = Strict ++ Map(
    "spark.shuffle.faro.transport" -> transport,
    "spark.shuffle.faro.provider" -> sys.env.getOrElse("FARO_TEST_PROVIDER", "tcp"))

  /** Spark's secret, and its encryption of the wire and of disks. */
  val Secure: Settings = Map(
    "spark.authenticate" -> "true",
    "spark.authenticate.secret" -> "not for logs",
    "spark.network.crypto.enabled" -> "true",
    "spark.io.encryption.enabled" -> "true"
  )

  /** Options with which a JVM starts quickly, and takes little of a small machine. */
  val QuickJvm: Seq[String] = Seq("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")

  /** What executors need to run the tests' classes, and to start quickly. */
  val Executors: Settings = Map(
    "spark.executor.extraClassPath" -> (Seq(Jar, TestClasses) ++ TestLibraries).mkString(
      File.pathSeparator),
    "spark.executor.extraJavaOptions" -> QuickJvm.mkString(" "),
    "spark.scheduler.minRegisteredResourcesRatio" -> "1",
    "spark.scheduler.maxRegisteredResourcesWaitingTime" -> "600s",
    "spark.cores.max" -> "2"
  )

  def withSpark[T](master: String, settings: Settings)(body: SparkSession => T): T = {
    val conf = new SparkConf().setMaster(master).setAppName("faro-test")
    conf.set("spark.sql.shuffle.partitions", "8").set("spark.log.level", "WARN")
    conf.setAll(Executors ++ settings)
    val spark = SparkSession.builder().config(conf).getOrCreate()
    try {
      if (master == Cluster)
        eventually(timeout(2.minutes))(assert(Registry.counters(spark.sparkContext.env).size == 2))
      body(spark)
    } finally {
      spark.stop()
      SparkSession.clearActiveSession()
      SparkSession.clearDefaultSession()
    }
  }

  def withCluster[T](executors: Int, cores: Int, settings: Settings)(body: SparkSession => T): T = {
    val all = settings + ("spark.cores.max" -> s"${executors * cores}")
    withSpark(s"local-cluster[$executors,$cores,1024]", all) { spark =>
      Tasks.await(assert(Registry.counters(spark.sparkContext.env).size == executors))
      // Executors join the registry a moment before they are offered tasks.
      Tasks.atOnce(spark.sparkContext, executors * cores)(())
      body(spark)
    }
  }

  /** Tasks go to whichever host is free, so that they fetch from the other. */
  def withTwoHosts[T](settings: Settings)(body: SparkSession => T): T = {
    val spread = Map("spark.executor.cores" -> "1", "spark.locality.wait" -> "0")
    tryWithResource(new TwoHosts)(hosts => withSpark(hosts.url, spread ++ settings)(body))
  }

  def total(counter: String): Long = FaroStatus.totals().getOrDefault(counter, 0L)

  /** The paths that executors have used, besides reading their own files. */
  def fetchPaths(totals: java.util.Map[String, java.lang.Long]): Set[String] =
    Set("socket", "fabric", "stock").filter(path => totals.get(s"$path.bytes") > 0)

  /** Executors used these paths and no others, and only Faro's reader. */
  def assertFetchedBy(paths: String*): Unit = {
    val totals = FaroStatus.totals()
    assert(fetchPaths(totals) == paths.toSet, totals)
    assert(totals.get("reader.stock") == 0 && totals.get("reader.native") > 0, totals)
  }
}
