package org.apache.spark.shuffle.faro.integration

import java.nio.file.Files

import scala.util.Random

import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.shuffle.faro.discovery.Detour
import org.apache.spark.shuffle.faro.integration.Applications._
import org.apache.spark.shuffle.faro.integration.CheckedShuffle.{await, checked, FewMaps, ManyMaps}
import org.apache.spark.sql.SparkSession
import org.apache.spark.util.Utils.tryWithResource

/** Jobs with something wrong. Each must end in exactly the right rows. */
class FaultSuite extends AnyFunSuite {

  private def onBothExecutors(spark: SparkSession) =
    new CheckedShuffle(spark.sparkContext, Seq("0", "1"), ManyMaps)

  test("when an engine becomes unreachable, Spark's fetcher brings the rest and no map reruns") {
    withSpark(Cluster, Lenient) { spark =>
      tryWithResource(new Detour("0", allowance = 700000)) { _ =>
        val shuffle = onBothExecutors(spark)
        shuffle.finish()
        assert(shuffle.failures.isEmpty)
        assertFetchedBy("socket", "stock")
        assert(
          total("socket.blocks") + total("local.blocks") + total("stock.blocks") == 2 * ManyMaps)
      }
    }
  }

  test("with a shuffle service, an executor's blocks outlive it and no map reruns") {
    tryWithResource(new ShuffleService) { service =>
      withSpark(Cluster, Lenient ++ service.settings) { spark =>
        val (sc, shuffle) = (spark.sparkContext, onBothExecutors(spark))
        shuffle.finish()
        assertFetchedBy("socket")
        assert(sc.killExecutor("0"))
        Tasks.soon(assert(!sc.getExecutorIds().contains("0")))
        shuffle.finish()
        assert(shuffle.failures.isEmpty)
        Tasks.soon(assertFetchedBy("socket", "stock"))
      }
    }
  }

  for (codec <- Seq("none", "lz4", "zstd", "lzf")) {
    test(s"with compression $codec, no row of a damaged long block reaches the cache", Brief) {
      val compression =
        if (codec == "none") "spark.shuffle.compress" -> "false"
        else "spark.io.compression.codec" -> codec
      withSpark("local[1]", Strict + compression + ("spark.reducer.maxSizeInFlight" -> "1m")) {
        spark =>
          val shuffle = new CheckedShuffle(spark.sparkContext, Seq("driver"), FewMaps)
          shuffle.runMaps()
          Jobs.files(spark.sparkContext).filter(_.getName.endsWith(".data")).foreach { file =>
            val (bytes, inFirstRow) = (Files.readAllBytes(file.toPath), 400)
            Files.write(file.toPath, bytes.updated(inFirstRow, (~bytes(inFirstRow)).toByte))
          }
          val first = shuffle.rows.mapPartitions(_.take(10)).cache()
          val keys = await(first.map(checked).collectAsync())
          assert(keys.size == 20 && !keys.contains(-1) && shuffle.failures.nonEmpty)

          shuffle.finish(shuffle.rows.cache().map(checked).collectAsync())
          assert(ExecutorProcess.openIn("self").filter(_.contains("temp_local")).isEmpty)
          assertFetchedBy()
      }
    }
  }

  for ((transport, compression, tags) <- Seq(("socket", "off", Nil), ("fabric", "on", Seq(Slow)))) {
    test(s"over the $transport, with compression $compression, faults cost only reruns", tags: _*) {
      FaultyCluster.run(transport, compress = compression == "on") { cluster =>
        val faults = new Faults(cluster, new Random(1))
        (faults.quick :+ faults.freeze :+ faults.kill).foreach(_.inflict())
      }
    }
  }

  test("a soak of 200 random faults ends in right rows each time, and in no leak", Slow) {
    val seed = sys.env.getOrElse("FARO_TEST_SEED", "1").toLong
    val random = new Random(seed)
    for ((transport, compress) <- Seq("socket" -> true, "fabric" -> false)) {
      FaultyCluster.run(transport, compress) { cluster =>
        val faults = new Faults(cluster, random)
        import faults.{freeze, hungDisk, kill, quick, silentLink}
        val certain = quick ++ Seq.fill(2)(Seq(freeze, kill, silentLink, hungDisk)).flatten
        val drawn = Seq.fill(100 - certain.size)(quick(random.nextInt(quick.size)))
        random.shuffle(certain ++ drawn).zipWithIndex.foreach { case (fault, number) =>
          withClue(s"$transport fault $number with FARO_TEST_SEED=$seed, ")(fault.inflict())
        }
      }
    }
  }
}
