package org.apache.spark.shuffle.faro.integration

import java.util.Arrays

import scala.concurrent.duration.Duration

import _root_.faro.Communicator.{ANY_SOURCE, ANY_TAG}
import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.{FutureAction, SparkContext, SparkException, TaskContext, TaskKilled}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.shuffle.faro.barrier.BarrierCommunicator
import org.apache.spark.shuffle.faro.broadcast.Distributor
import org.apache.spark.shuffle.faro.discovery.Detour
import org.apache.spark.shuffle.faro.integration.Applications._
import org.apache.spark.shuffle.faro.integration.Broadcasts._
import org.apache.spark.shuffle.faro.integration.Noise.{noise, MiB}
import org.apache.spark.shuffle.faro.integration.Tasks.atOnce
import org.apache.spark.storage.{BroadcastBlockId, LockedBlock}
import org.apache.spark.util.{RpcUtils, ThreadUtils, Utils}

/** Broadcasts and barrier stages on three executors, while things go wrong. */
class CollectiveFaultSuite extends AnyFunSuite {

  Transports.foreach { transport =>
    test(s"no removal, damage or death leaves a wrong value or a block over the $transport", Slow) {
      withCluster(3, 1, over(transport) ++ Eager + ("spark.shuffle.faro.fallback" -> "true")) {
        spark =>
          val sc = spark.sparkContext
          checkOutsider(sc)
          checkRemovalInMidMulticast(sc)(_.unpersist(blocking = true))
          checkRemovalInMidMulticast(sc)(_.destroy())
          checkDamage(sc, 3 * MiB, "piece1", tasks = 3)
          checkDamage(sc, 2000, "piece0", tasks = 1)
          assert(total("broadcast.failures") == 0)
          assertMessagesWentBy(transport)
          checkDeathInMidMulticast(sc)
          checkDeathInBarrierStage(sc)
      }
    }
  }

  test("an executor that cannot be reached costs one attempt, which is remembered", Slow) {
    val impatient = "spark.shuffle.io.connectionCreationTimeout" -> "8s"
    withCluster(3, 1, Lenient ++ Eager + impatient) { spark =>
      val sc = spark.sparkContext
      Utils.tryWithResource(new Detour(sc.getExecutorIds().head)) { detour =>
        detour.silent {
          (1 to 2).map(seed => sc.broadcast(noise(2 * MiB, seed))).foreach { value =>
            assert(copiesMoved(value)(assertRead(sc, value, 3)) == ((0, 3)))
          }
        }
      }
      assert(total("broadcast.failures") == 1)
    }
  }

  test("a task reads its value even if the driver cannot say how it will come", Slow) {
    withCluster(2, 1, Lenient ++ Eager) { spark =>
      val sc = spark.sparkContext
      sc.env.rpcEnv.stop(RpcUtils.makeDriverRef(Distributor.Name, sc.getConf, sc.env.rpcEnv))
      assertRead(sc, sc.broadcast(noise(2 * MiB, 1)), 2)
      assert(total("broadcast.multicast.bytes") == 0)
    }
  }

  /** An executor that runs no task of the stage is sent nothing, and can fetch the value later. */
  private def checkOutsider(sc: SparkContext): Unit = {
    val value = sc.broadcast(noise(6 * MiB, 1))
    assert(copiesMoved(value)(assertRead(sc, value, 2)) == ((2, 0)))
    assert(copiesMoved(value)(assertRead(sc, value, 3)) == ((0, 1)))
  }

  /** Runs `meanwhile` when every executor has some pieces, and the driver cannot send the last. */
  private def inMidMulticast(sc: SparkContext, value: Broadcast[Array[Byte]])(
      meanwhile: FutureAction[Seq[Int]] => Any): FutureAction[Seq[Int]] =
    LockedBlock(BroadcastBlockId(value.id, "piece7")) {
      val job = sc.parallelize(1 to 3, 3).map(_ => Arrays.hashCode(value.value)).collectAsync()
      val first = BroadcastBlockId(value.id, "piece0")
      Tasks.await(assert(sc.env.blockManager.master.getLocations(first).size == 4))
      meanwhile(job)
      job
    }

  private def checkRemovalInMidMulticast(sc: SparkContext)(remove: Broadcast[_] => Unit): Unit = {
    val value = sc.broadcast(noise(8 * MiB, 2))
    val ends = Tasks.of(sc) {
      inMidMulticast(sc, value) { job =>
        job.cancel()
        // The tasks that were waiting have ended when another stage can have their cores.
        atOnce(sc, 3)(())
        remove(value)
      }
    }
    assert(ends.count(_.reason.isInstanceOf[TaskKilled]) == 3)
    awaitGone(sc, value.id, 3)
  }

  private def checkDamage(sc: SparkContext, length: Int, name: String, tasks: Int): Unit = {
    val value = sc.broadcast(noise(length, 3))
    val before = total("broadcast.damaged")
    val blocks = sc.env.blockManager
    val piece = BroadcastBlockId(value.id, name)
    val bytes = blocks.getLocalBytes(piece).get.toByteBuffer()
    bytes.put(1000, (bytes.get(1000) ^ 1).toByte)
    blocks.releaseLock(piece)
    Tasks.of(sc) {
      val failure = intercept[SparkException](assertRead(sc, value, tasks))
      assert(failure.getMessage.contains(s"corrupt remote block $piece"))
    }
    awaitIdle()
    assert(total("broadcast.damaged") == before + tasks)
  }

  private def checkDeathInMidMulticast(sc: SparkContext): Unit = {
    val victim = ExecutorProcess.of(sc, sc.getExecutorIds()).head
    val value = sc.broadcast(noise(8 * MiB, 4))
    val before = total("broadcast.stock.bytes")
    val job = inMidMulticast(sc, value) { _ =>
      victim.signal("KILL")
      Tasks.await(assert(!sc.getExecutorIds().contains(victim.id)))
    }
    val hashes = ThreadUtils.awaitResult(job, Duration("3 min"))
    assert(hashes == Seq.fill(3)(Arrays.hashCode(value.value)))
    Tasks.await(assert(total("broadcast.failures") == 1))
    assert(total("broadcast.stock.bytes") > 0 && total("broadcast.stock.bytes") != before)
    awaitIdle()
  }

  private def checkDeathInBarrierStage(sc: SparkContext): Unit = {
    val stage = sc.parallelize(1 to 2, 2).barrier().mapPartitions { _ =>
      val world = BarrierCommunicator.get()
      world.barrier()
      if (TaskContext.get().stageAttemptNumber() == 0) {
        if (world.rank == 0) Runtime.getRuntime.halt(1) else world.receive(ANY_SOURCE, ANY_TAG)
      }
      Iterator(world.allGather(Array(world.rank.toByte)).flatten.toSeq)
    }
    assert(stage.repartition(1).collect().toSeq == Seq.fill(2)(Seq[Byte](0, 1)))
    awaitIdle()
  }
}
