package org.apache.spark.shuffle.faro.integration

import java.nio.file.{Files, Paths}

import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.SPARK_VERSION
import org.apache.spark.shuffle.faro.integration.Applications.{Cluster, Executors, Jar, Strict}
import org.apache.spark.shuffle.faro.integration.Programs._

/** Faro as users start it: a jar and a flag on `spark-submit`, with a PySpark job. */
class SubmitSuite extends AnyFunSuite {

  private val Local = Seq("--master", "local[2]")
  private val Minor = SPARK_VERSION.split('.').take(2).mkString(".")

  private def onClassPath(jar: String): Seq[String] =
    settings(Seq("spark.driver.extraClassPath" -> jar, "spark.executor.extraClassPath" -> jar))

  /** Options that resolve the jar from the Maven repository to which the build has published it. */
  private def asPackage: Seq[String] = {
    val repository = Paths.get(sys.props("faro.repository"))
    // With --repositories, Spark would ask the public ones first.
    val resolvers =
      s"""<ivysettings><settings defaultResolver="only"/><resolvers>
         |<ibiblio name="only" m2compatible="true" root="${repository.toUri}"/>
         |</resolvers></ivysettings>""".stripMargin
    val ivy = Files.write(temporary().resolve("ivysettings.xml"), resolvers.getBytes("UTF-8"))
    Seq("--packages", sys.props("faro.package")) ++
      settings(Seq("spark.jars.ivySettings" -> s"$ivy", "spark.jars.ivy" -> s"${temporary()}"))
  }

  /** Runs the job with nothing allowed to fall back, and checks that Faro did all its shuffling. */
  private def assertShuffles(onCluster: Boolean, options: Seq[String]): Outcome = {
    val master = if (onCluster) Seq("--master", Cluster) else Local
    val chosen = Executors - "spark.executor.extraClassPath" ++ Strict
    val outcome = launch(submit(master ++ settings(chosen) ++ options: _*))
    val path = if (onCluster) "socket" else "local"
    assert(outcome.status == 0 && outcome(s"$path.bytes").toLong > 0, outcome)
    assert(Seq("stock.bytes", "reader.stock", "writer.stock").forall(outcome(_) == "0"), outcome)
    assert(outcome.mentions("Faro read 0.0 B by fabric") == 1, outcome)
    outcome
  }

  /** Spark 3.5's executors make their shuffle manager before they load the user's jars. */
  private val ExecutorsLoadJarsFirst = Minor != "3.5"
  private val Where = if (ExecutorsLoadJarsFirst) "on a cluster" else "in local mode"

  test(s"--jars and one flag are enough $Where", Brief) {
    assertShuffles(ExecutorsLoadJarsFirst, Seq("--jars", Jar))
  }

  if (ExecutorsLoadJarsFirst) {
    test("with --jars, PySpark's broadcasts and the map statuses are multicast", Slow) {
      val all = Seq("faro.broadcast.minSize", "faro.broadcast.minExecutors") :+
        "mapOutput.minSizeForBroadcast"
      val options = settings(Broadcasts.Eager ++ all.map(key => s"spark.shuffle.$key" -> "1"))
      val outcome = assertShuffles(onCluster = true, Seq("--jars", Jar) ++ options)
      assert(outcome("broadcast.multicast.bytes").toLong > (2 << 20), outcome)
    }
  }

  test(s"--packages and one flag are enough $Where", Brief, Slow) {
    assertShuffles(ExecutorsLoadJarsFirst, asPackage)
  }

  test(
    "extraClassPath and one flag are enough on a cluster, where a slip gets one warning",
    Brief,
    Slow) {
    val slip = settings(Seq("spark.shuffle.faro.tranport" -> "fabric"))
    val outcome = assertShuffles(onCluster = true, onClassPath(Jar) ++ slip)
    assert(outcome.mentions("Did you mean spark.shuffle.faro.transport?") == 1)
  }

  test("without the native library the job runs on Spark's shuffle, and says so once", Slow) {
    val jar = editedJar(folder => Files.delete(bundledLibrary(folder)))
    val outcome = launch(submit(Local ++ onClassPath(jar): _*))
    assert(
      outcome.status == 0 && outcome("reader.native") == "0" && outcome("writer.native") == "0",
      outcome)
    assert(outcome.mentions("libfaro.so loads neither") == 1, outcome)

    val strict = launch(submit(Local ++ onClassPath(jar) ++ settings(Strict): _*))
    assert(
      strict.status != 0 && strict.lines.exists(
        _.matches(".*fallback is false.*libfaro.so loads neither.*")),
      strict)
  }

  Seq("3.5" -> "2.12", "4.3" -> "2.13").filter(_._1 != Minor).foreach {
    case (other, scalaVersion) =>
      test(
        s"on Spark $other, this jar stops the driver at its start and names the right one",
        Brief) {
        val home = script(Seq("spark-home"), "FARO_SPARK" -> other)
        val jdkForAnySpark = script(Seq("newest-jdk", "3.5"))
        val outcome = launch(
          submitWith(home, Local ++ onClassPath(Jar): _*),
          "SPARK_HOME" -> home,
          "SPARK_SCALA_VERSION" -> scalaVersion,
          "JAVA_HOME" -> jdkForAnySpark)
        val message = s".*This Faro jar is for Spark $Minor, but Spark is $other.*: " +
          s"use faro-spark-${other}_$scalaVersion.jar"
        assert(outcome.status != 0 && outcome.lines.exists(_.matches(message)), outcome)
        assert(outcome.mentions("Starting job") == 0, outcome)
      }
  }
}
