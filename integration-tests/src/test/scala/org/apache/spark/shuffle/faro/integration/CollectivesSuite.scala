package org.apache.spark.shuffle.faro.integration

import java.io.File
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.Files

import scala.concurrent.duration.Duration

import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.{SparkContext, SparkEnv, SparkException, TaskContext}
import org.apache.spark.shuffle.faro.barrier.BarrierCommunicator
import org.apache.spark.shuffle.faro.discovery.Registry
import org.apache.spark.shuffle.faro.integration.Applications._
import org.apache.spark.shuffle.faro.integration.Broadcasts._
import org.apache.spark.shuffle.faro.integration.Noise.{noise, MiB}
import org.apache.spark.shuffle.faro.integration.Tasks.{atOnce, together}
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.functions.broadcast
import org.apache.spark.util.{ThreadUtils, Utils}

/** Broadcasts and barrier stages, on two executors of two cores, with nothing wrong. */
class CollectivesSuite extends AnyFunSuite {

  /** Tasks' code and map statuses are broadcasts too, and an executor can store about 70 MiB. */
  private val Everything = Eager ++ Conversations.Settings ++ Map(
    "spark.shuffle.faro.broadcast.minSize" -> "1",
    "spark.shuffle.mapOutput.minSizeForBroadcast" -> "1",
    "spark.memory.fraction" -> "0.1",
    "spark.broadcast.compress" -> "false"
  )

  test("a large broadcast is multicast, and a barrier stage's tasks talk, over sockets", Brief) {
    withCluster(2, 2, over("socket") ++ Eager) { spark =>
      val sc = spark.sparkContext
      checkSmall(sc)
      val middling = sc.broadcast(noise(100000, 1))
      assert(copiesMoved(middling)(assertRead(sc, middling, 4)) == ((0, 0)))
      assert(!Registry.counters(sc.env).contains("driver"), "the driver has no use for an engine")
      checkLife(sc)
      checkUnpersistBesideReaders(sc)
      assert(examples.RingSum.run(sc, 4).toSeq == Seq.fill(4)(499500L))
      assertMessagesWentBy("socket")
    }
  }

  Seq("fabric" -> Nil, "socket" -> Seq(Slow)).foreach { case (transport, tags) =>
    test(s"every kind of broadcast and of message goes encrypted over the $transport", tags: _*) {
      withCluster(2, 2, over(transport) ++ Everything ++ Secure) { spark =>
        checkJoin(spark)
        checkMapStatuses(spark.sparkContext)
        checkTooLargeForMemory(spark.sparkContext)
        Conversations.all(spark.sparkContext)
        assertMessagesWentBy(transport)
        // Word of the last group's end may still be arriving.
        def all = Transports.map(path => total(s"messages.$path.bytes")).sum
        Tasks.await(assert(total("messages.encrypted.bytes") == all))
      }
    }
  }

  test("the communicator works in local mode, and only in a barrier stage") {
    withSpark("local[4]", Strict ++ Conversations.Settings) { spark =>
      val sc = spark.sparkContext
      Conversations.all(sc)
      assert(examples.RingSum.run(sc, 1).toSeq == Seq(499500L))
      val failure =
        intercept[SparkException](sc.range(0, 1).foreach(_ => BarrierCommunicator.get()))
      assert(failure.getMessage.contains("Only a task of a barrier stage"))
    }
  }

  test("the off switch leaves broadcasts to Spark, and the communicator working", Slow) {
    withCluster(2, 2, Strict ++ Eager + ("spark.shuffle.faro.broadcast" -> "false")) { spark =>
      val sc = spark.sparkContext
      assertRead(sc, sc.broadcast(noise(5 * MiB, 1)), 4)
      assert(total("broadcast.multicast.bytes") == 0 && total("messages.socket.bytes") == 0)
      assert(examples.RingSum.run(sc, 4).toSeq == Seq.fill(4)(499500L))
    }
  }

  /** The driver's answer brings the value, so Spark's torrent leaves no piece on an executor. */
  private def checkSmall(sc: SparkContext): Unit = {
    val (value, nothing) = (sc.broadcast(noise(60000, 1)), sc.broadcast[String](null))
    (1 to 2).foreach { _ =>
      assert(change("broadcast.direct.bytes")(assertRead(sc, value, 4)).head > 2 * 60000)
      assert(
        atOnce(sc, 4)(blocksOf(value.id).map(_.name)).flatten.toSet ==
          Set(s"broadcast_${value.id}"))
      value.unpersist(blocking = true)
      awaitGone(sc, value.id, 4)
    }
    assert(atOnce(sc, 4)(nothing.value == null).forall(identity))
  }

  /** Each executor gets one copy, however many tasks read it, and again after `unpersist`. */
  private def checkLife(sc: SparkContext): Unit = {
    val value = sc.broadcast(noise(5 * MiB + 1, 2))
    assert(copiesMoved(value)(assertRead(sc, value, 4)) == ((2, 0)))
    assert(copiesMoved(value)(assertRead(sc, value, 4)) == ((0, 0)))
    value.unpersist(blocking = true)
    awaitGone(sc, value.id, 4)
    assert(copiesMoved(value)(assertRead(sc, value, 4)) == ((2, 0)))
    value.destroy()
    awaitGone(sc, value.id, 4)
  }

  /** A blocking `unpersist` does not wait for the end of the tasks that have read the value. */
  private def checkUnpersistBesideReaders(sc: SparkContext): Unit = {
    val (value, signs) = (sc.broadcast(noise(2 * MiB, 3)), Utils.createTempDir())
    val stage = sc.parallelize(1 to 4, 4).barrier().mapPartitions { _ =>
      val bytes = value.value
      new File(signs, s"read by ${TaskContext.getPartitionId()}").createNewFile()
      Tasks.await(require(new File(signs, "unpersisted").exists()))
      Iterator(bytes.length)
    }
    val moved = copiesMoved(value) {
      val job = stage.collectAsync()
      Tasks.await(assert(signs.list().length == 4))
      value.unpersist(blocking = true)
      new File(signs, "unpersisted").createNewFile()
      assert(ThreadUtils.awaitResult(job, Duration("3 min")) == Seq.fill(4)(2 * MiB))
    }
    assert(moved == ((2, 0)))
  }

  private def checkJoin(spark: SparkSession): Unit = {
    val rows = spark.range(0, 20000, 1, 4)
    val names = spark.range(0, 20000, 1, 4).selectExpr("id", "repeat(md5(string(id)), 3) as name")
    val joined = together(rows.join(broadcast(names), "id").rdd)
    val expected = names.collect().toSeq
    val moved = change("broadcast.multicast.bytes")(assert(joined.collect().toSeq == expected))
    assert(moved.head > 2 * 20000 * 96)
  }

  private def checkMapStatuses(sc: SparkContext): Unit = {
    val shuffled = together(together(sc.parallelize(1 to 1000, 4)).repartition(4))
    val tracked = change("broadcast.rounds")(assert(shuffled.collect().sorted.toSeq == (1 to 1000)))
    assert(tracked.head == 3, "the code of two stages, and the map statuses")
  }

  private def checkTooLargeForMemory(sc: SparkContext): Unit = {
    val value = sc.broadcast(("plain text " * 2 * MiB).getBytes(ISO_8859_1))
    assert(copiesMoved(value)(assertRead(sc, value, 4)) == ((2, 0)))
    val files = atOnce(sc, 4) {
      val piece =
        SparkEnv.get.blockManager.diskBlockManager.getFile(s"broadcast_${value.id}_piece0")
      new String(Files.readAllBytes(piece.toPath), ISO_8859_1).contains("plain text")
    }
    assert(files == Seq.fill(4)(false))
    sc.cleaner.get.doCleanupBroadcast(value.id, blocking = true)
    awaitGone(sc, value.id, 4)
  }
}
