package org.apache.spark.shuffle.faro.integration

import org.scalatest.BeforeAndAfterAll
import org.scalatest.concurrent.Eventually.{eventually, timeout}
import org.scalatest.funsuite.AnyFunSuite
import org.scalatest.time.SpanSugar._

import org.apache.spark.shuffle.faro.integration.Applications._
import org.apache.spark.sql.{DataFrame, SparkSession}
import org.apache.spark.sql.execution.adaptive.{AdaptiveSparkPlanHelper, AQEShuffleReadExec}

/** Whole jobs on two executors, with nothing wrong. */
class ClusterSuite extends AnyFunSuite with BeforeAndAfterAll with AdaptiveSparkPlanHelper {

  override def beforeAll(): Unit = assert(Jobs.stock.count(_._2.isEmpty) == 1)

  Transports.foreach { transport =>
    test(
      s"RDD and SQL jobs give stock Spark's rows over the $transport",
      Seq(Brief).filter(_ => transport == "socket"): _*) {
      val isWatched = transport == "socket"
      withSpark(Cluster, over(transport) ++ Monitoring.Settings.filter(_ => isWatched)) { spark =>
        assert(Jobs.differing(Jobs.all(spark)).isEmpty)
        checkAdaptiveReads(spark)
        checkMetricsAndCleanUp(spark)
        assertFetchedBy(transport)
        assert(total("writer.native") > 0 && total("retries") == 0 && total("encrypted.bytes") == 0)
        eventually(timeout(10.seconds))(assert(total("readers") + total("slots.inUse") == 0))
        if (isWatched) Monitoring.checkCluster(spark.sparkContext)
      }
    }
  }

  test("executors on one host read each other's files, as Spark's do by default") {
    val settings =
      Map("spark.shuffle.readHostLocalDisk" -> "true", "spark.shuffle.faro.writer" -> "stock")
    withSpark(Cluster, Strict ++ settings) { spark =>
      assert(Jobs.differing(Jobs.rdd(spark)).isEmpty)
      assertFetchedBy()
      assert(total("local.bytes") > 0 && total("writer.native") == 0)
    }
  }

  test("Spark's secret authenticates the links, and its wire encryption encrypts them") {
    withSpark(Cluster, over("fabric") ++ Secure) { spark =>
      assert(Jobs.differing(Jobs.rdd(spark)).isEmpty)
      assertFetchedBy("fabric")
      assert(total("encrypted.bytes") == total("fabric.bytes"))
    }
  }

  /** Each of adaptive execution's ways to read gives the rows that the plain way does. */
  private def checkAdaptiveReads(spark: SparkSession): Unit = {
    val skewed = spark.range(0, 40000, 1, 8).selectExpr("if(id % 4 = 0, id % 500, 7) as key", "id")
    val small = spark.range(0, 500, 1, 2).selectExpr("id as key", "id * 3 as triple")
    def run(settings: (String, String)*): (Seq[String], Seq[AQEShuffleReadExec]) = {
      settings.foreach { case (key, value) => spark.conf.set(s"spark.sql.adaptive.$key", value) }
      val joined: DataFrame = skewed.join(small, "key")
      val rows = joined.collect().map(_.toString).sorted.toSeq
      settings.foreach { case (key, _) => spark.conf.unset(s"spark.sql.adaptive.$key") }
      (rows, collect(joined.queryExecution.executedPlan) { case read: AQEShuffleReadExec => read })
    }
    val (plain, _) = run("enabled" -> "false")
    assert(plain.size == 40000)
    val ways = Seq[(Seq[(String, String)], AQEShuffleReadExec => Boolean)](
      (Nil, _.hasCoalescedPartition),
      (Seq("autoBroadcastJoinThreshold" -> "1m"), _.isLocalRead),
      (
        Seq(
          "skewJoin.skewedPartitionThresholdInBytes" -> "1k",
          "advisoryPartitionSizeInBytes" -> "30k"),
        _.hasSkewedPartition)
    )
    ways.foreach { case (settings, isOfThatKind) =>
      val (rows, reads) = run(settings: _*)
      assert(reads.exists(isOfThatKind), settings)
      assert(rows == plain, settings)
    }
  }

  private def checkMetricsAndCleanUp(spark: SparkSession): Unit = {
    val sc = spark.sparkContext
    def fetched = total("socket.bytes") + total("fabric.bytes")
    val (sent, remote) = (total("mapSets.sent"), fetched)
    val shuffled = sc.parallelize(1 to 12000, 12).repartition(20)
    val tasks = Tasks.of(sc)(assert(shuffled.count() == 12000)).map(_.taskMetrics)
    val (reads, writes) = (tasks.map(_.shuffleReadMetrics), tasks.map(_.shuffleWriteMetrics))
    assert(reads.map(_.totalBytesRead).sum == writes.map(_.bytesWritten).sum)
    assert(reads.map(_.recordsRead).sum == 12000 && writes.map(_.recordsWritten).sum == 12000)
    assert(reads.map(_.totalBlocksFetched).sum == 12 * 20)
    assert(reads.map(_.remoteBytesRead).sum == fetched - remote)
    assert(
      Seq(1L, 2L).contains(total("mapSets.sent") - sent),
      "twenty reducers, and one list for each peer")

    (0 until sc.newShuffleId()).foreach(sc.cleaner.get.doCleanupShuffle(_, blocking = true))
    eventually(timeout(10.seconds)) {
      assert(Seq("mapSets.cached", "files.open", "index.bytes").map(total) == Seq(0, 0, 0))
    }
    assert(!Jobs.files(sc).exists(_.getName.contains("shuffle")))
  }
}
