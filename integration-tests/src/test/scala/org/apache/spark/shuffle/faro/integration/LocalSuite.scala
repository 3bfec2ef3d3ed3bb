package org.apache.spark.shuffle.faro.integration

import java.lang.ref.WeakReference

import scala.util.Try

import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.SparkEnv
import org.apache.spark.shuffle.faro.FaroExecutor
import org.apache.spark.shuffle.faro.integration.Applications._
import org.apache.spark.sql.catalyst.expressions.UnsafeRow
import org.apache.spark.util.RpcUtils

/** Local mode, where the driver is the executor and the first task starts the engine. */
class LocalSuite extends AnyFunSuite {

  test("a task keeps nothing of the readers that it has finished with") {
    withSpark("local[1]", Strict) { spark =>
      val rows = spark.range(0, 3000, 1, 2).repartition(50).queryExecution.toRdd.coalesce(1)
      val kept = rows.mapPartitions { all =>
        val buffers =
          all.map(it => new WeakReference(it.asInstanceOf[UnsafeRow].getBaseObject)).toList
        System.gc()
        Iterator(buffers.map(_.get).filter(_ != null).distinct.size)
      }
      assert(kept.collect().head <= 2)
      assert(total("reader.native") == 50)
    }
  }

  test("the tab and a metrics sink show what ran and why, with no further flag", Brief) {
    withSpark("local[1]", Strict ++ Monitoring.Settings + ("spark.shuffle.sync" -> "true")) {
      spark =>
        val sc = spark.sparkContext
        assert(sc.parallelize(1 to 10, 2).repartition(3).count() == 10)
        FaroExecutor(sc.env).count("unheard.of", 7)
        Tasks.soon {
          assert(Monitoring.get(sc, "/jobs/").contains("/faro/"))
          assert(Monitoring.get(sc, "/faro/").contains("0 of 2 writers and 3 of 3 readers"))
          assert(
            Monitoring.rows(sc, "fallbacks").map(_.tail) ==
              Seq(Seq("driver", "Using Spark's writer: spark.shuffle.sync is set")))
          assert(Monitoring.rows(sc, "counters").contains(Seq("unheard.of", "7")))
          assert(Monitoring.scraped(sc, "unheard.of").contains(7L))
          assert(Monitoring.scraped(sc, "local.bytes").contains(total("local.bytes")))
        }
        assert(!Monitoring.get(sc, "/faro/?executor=%3Cblink%3E").contains("<blink>"))
    }
  }

  test("the status leaves out an executor that is shutting down") {
    withSpark("local[1]", Strict) { spark =>
      val env = spark.sparkContext.env
      assert(spark.sparkContext.parallelize(1 to 10, 2).repartition(3).count() == 10)
      assert(total("reader.native") == 3)
      env.rpcEnv.stop(RpcUtils.makeDriverRef("FaroExecutor", env.conf, env.rpcEnv))
      assert(total("reader.native") == 0)
    }
  }

  test("a task that is interrupted while it starts the engine leaves it working") {
    withSpark("local[1]", Strict) { spark =>
      val sc = spark.sparkContext
      val interrupted = sc.parallelize(1 to 10, 1).mapPartitions { numbers =>
        Thread.currentThread.interrupt()
        Try(FaroExecutor(SparkEnv.get))
        numbers
      }
      assert(Try(interrupted.collect()).isFailure)
      assert(sc.parallelize(1 to 10, 2).repartition(3).count() == 10)
      assertFetchedBy()
    }
  }
}
