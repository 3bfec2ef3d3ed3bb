package org.apache.spark.shuffle.faro.integration.mapreduce

import java.nio.file.Files

import org.scalatest.BeforeAndAfterAll
import org.scalatest.concurrent.Eventually
import org.scalatest.funsuite.AnyFunSuite
import org.scalatest.time.SpanSugar._

import org.apache.spark.shuffle.faro.integration.{Program, Slow}
import org.apache.spark.shuffle.faro.integration.Applications.Settings
import org.apache.spark.shuffle.faro.integration.Programs.{temporary, Outcome}
import org.apache.spark.shuffle.faro.integration.mapreduce.MapReduceCluster._

/** Sorts on a real ResourceManager and NodeManager, set up from the templates in `conf/`. */
class MapReduceJobSuite extends AnyFunSuite with BeforeAndAfterAll with Eventually {
  private val Sort = tasks(maps = 2, reducers = 1) + ("sort.records" -> "10000")
  private val Local = Map("mapreduce.framework.name" -> "local")

  private lazy val cluster = new MapReduceCluster
  private lazy val started: Unit = cluster.yarn.start()

  /** The digest of the sort's output with nothing of Faro's. */
  private lazy val expected = succeeded(cluster.sort(Sort ++ Local ++ StockPlugin))("digest")

  override def afterAll(): Unit = cluster.close()

  private def succeeded(job: Program): Outcome = {
    val outcome = job.finish()
    assert(outcome.status == 0 && outcome("REDUCE_OUTPUT_RECORDS") == "20000", outcome)
    outcome
  }

  private def submit(settings: Settings): Program = {
    started
    cluster.sort(Sort ++ settings)
  }

  private def assertSorts(job: Program, byFaro: Boolean = true): Outcome = {
    val outcome = succeeded(job)
    assert(outcome("digest") == expected)
    if (byFaro) {
      assert(outcome("FARO_SOCKET_BYTES").toLong > outcome("REDUCE_SHUFFLE_BYTES").toLong)
      assert(outcome("HTTP_BYTES") == "0")
    } else assert(outcome.mentions("FARO_SOCKET_BYTES") == 0)
    outcome
  }

  /** Sorts, with something done after the maps have finished and before the shuffle begins. */
  private def assertSortsDespite(trouble: => Unit): Outcome = {
    val gate = temporary()
    val job = submit(
      Map(
        "sort.gate" -> s"$gate",
        "mapreduce.job.reduce.slowstart.completedmaps" -> "1",
        "mapreduce.map.maxattempts" -> "2",
        "mapreduce.reduce.shuffle.max-fetch-failures-notifications" -> "1",
        "yarn.app.mapreduce.am.history.max-unflushed-events" -> "1"
      ))
    eventually(timeout(5.minutes))(assert(Files.exists(gate.resolve("waiting")), job))
    trouble
    Files.createFile(gate.resolve("open"))
    assertSorts(job)
  }

  test("a sort's output is the stock shuffle's, also when its reducer starts before the maps") {
    assertSorts(submit(Map("mapreduce.job.reduce.slowstart.completedmaps" -> "0")))
  }

  test("a job with Hadoop's plugin gets the same output from Faro's handler", Slow) {
    assert(assertSorts(submit(StockPlugin), byFaro = false)("SHUFFLED_MAPS") == "2")
  }

  test("a map whose output is lost runs again", Slow) {
    val outcome = assertSortsDespite(Files.delete(cluster.output(1)))
    assert(outcome("TOTAL_LAUNCHED_MAPS") == "3" && outcome("FAILED_SHUFFLE") != "0")
  }

  test("a map whose output is damaged runs again", Slow) {
    val outcome = assertSortsDespite(flipByte(cluster.output(0), _ / 2))
    assert(outcome("TOTAL_LAUNCHED_MAPS") == "3" && outcome("FAILED_SHUFFLE") != "0")
  }

  test("no map runs again after the NodeManager is killed and restarted", Slow) {
    val outcome = assertSortsDespite(cluster.yarn.restartNodeManager())
    assert(outcome("TOTAL_LAUNCHED_MAPS") == "2" && cluster.daemons.size == 1)
  }

  test("a second application master's reducer fetches what the first one's maps wrote", Slow) {
    def containers = Seq("MRAppMaster", "YarnChild").flatMap(cluster.yarn.network.processes)
    // A second master numbers its attempts from 1,000. The local file system may not have flushed
    // the last map's record, and then that one runs again.
    assert(assertSortsDespite(kill(containers))("SUM_OF_ATTEMPTS").toInt < 2000)
  }

  test("compressed and encrypted intermediate data is merged on disk", Slow) {
    assertSorts(
      submit(Map(
        "mapreduce.map.output.compress" -> "true",
        "mapreduce.job.encrypted-intermediate-data" -> "true",
        "mapreduce.reduce.shuffle.memory.limit.percent" -> "0.001"
      )))
  }

  test("local and uber jobs read their own files", Slow) {
    assertSorts(cluster.sort(Sort ++ Local), byFaro = false)
    val uber = assertSorts(submit(Map("mapreduce.job.ubertask.enable" -> "true")), byFaro = false)
    assert(uber("NUM_UBER_SUBREDUCES") == "1")
  }
}
