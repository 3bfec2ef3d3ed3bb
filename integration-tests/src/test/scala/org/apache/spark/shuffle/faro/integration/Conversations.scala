package org.apache.spark.shuffle.faro.integration

import java.io.{File, IOException}
import java.util.Arrays
import java.util.concurrent.TimeUnit.MILLISECONDS

import _root_.faro.Communicator
import _root_.faro.Communicator.{ANY_SOURCE, ANY_TAG}
import _root_.faro.integration.Ranks
import org.scalatest.Assertions

import org.apache.spark.{SparkContext, SparkException, TaskContext, TaskKilled}
import org.apache.spark.shuffle.faro.barrier.BarrierCommunicator
import org.apache.spark.shuffle.faro.integration.Broadcasts.{awaitIdle, change}
import org.apache.spark.shuffle.faro.integration.Noise.{noise, MiB}
import org.apache.spark.shuffle.faro.integration.Tasks.atOnce
import org.apache.spark.util.Utils

/** What four tasks of a barrier stage can count on, wherever they run. */
object Conversations extends Assertions {
  private val Size = 4

  /** On both sides of the switch to rendezvous, and longer than a chunk. */
  private val Lengths = Seq(0, 1, 4096, 4097, 700000)
  val Settings: Applications.Settings = Map("spark.shuffle.faro.communicator.eagerLimit" -> "4k")

  def all(sc: SparkContext): Unit = {
    assert(examples.RingSum.run(sc, Size).toSeq == Seq.fill(Size)(499500L))
    assert(atOnce(sc, Size)(Ranks.gather().toSeq) == Seq.fill(Size)(0 until Size))
    val sent = change("messages.sent.rendezvous")(atOnce(sc, Size)(messages()))
    assert(sent.head >= Size * Size * Lengths.count(_ > 4096))
    atOnce(sc, Size)(waiting())
    atOnce(sc, Size)(collectives())
    atOnce(sc, Size)(misuse())
    failureAndRetry(sc)
    earlyEnds(sc)
    killing(sc)
    awaitIdle()
  }

  private def messages(): Unit = {
    val world = BarrierCommunicator.get()
    assert((world.rank, world.size) == ((TaskContext.getPartitionId(), Size)))
    assert(world eq BarrierCommunicator.get())
    val sends = for {
      target <- 0 until Size
      (length, tag) <- Lengths.zipWithIndex
    } yield world.startSend(target, tag, noise(length, world.rank))
    val received = Seq.fill(Size * Lengths.size)(world.receive(ANY_SOURCE, ANY_TAG))
    received.groupBy(_.source).foreach { case (source, inOrder) =>
      assert(inOrder.map(_.tag) == Lengths.indices)
      assert(inOrder.forall(it => Arrays.equals(it.bytes, noise(Lengths(it.tag), source))))
    }
    sends.foreach(_.get())
  }

  /** Between the ranks of each pair. */
  private def waiting(): Unit = {
    val world = BarrierCommunicator.get()
    val other = world.rank ^ 1
    val withdrawn = world.startReceive(other, 7)
    assert(!withdrawn.await(1, MILLISECONDS) && withdrawn.cancel())
    assert(!world.tryProbe(ANY_SOURCE, ANY_TAG).isPresent)
    world.barrier()
    val synchronous = world.startSendSync(other, 7, Array[Byte](1, 2, 3))
    world.send(other, 8, Array[Byte](4))
    assert(world.receive(other, 8).bytes.toSeq == Seq[Byte](4))
    val found = world.probe(ANY_SOURCE, ANY_TAG)
    assert((found.source, found.tag, found.length) == ((other, 7, 3)))
    assert(world.tryProbe(other, 7).get.length == 3 && !synchronous.isDone)
    world.barrier()
    assert(world.receive(other, ANY_TAG).bytes.toSeq == Seq[Byte](1, 2, 3))
    synchronous.get()

    if (world.rank < other) world.sendSync(other, 9, Array[Byte](5))
    else assert(world.receive(other, 9).bytes.toSeq == Seq[Byte](5))
  }

  private def collectives(): Unit = {
    val world = BarrierCommunicator.get()
    (Lengths :+ 2 * MiB).zipWithIndex.foreach { case (length, turn) =>
      val (root, bytes) = (turn % Size, noise(length, turn))
      assert(Arrays.equals(world.broadcast(root, if (world.rank == root) bytes else null), bytes))
      val parts = world.allGather(noise(length / (world.rank + 1), world.rank))
      assert((0 until Size).forall(i => Arrays.equals(parts(i), noise(length / (i + 1), i))))
    }
  }

  /** It also ends with a message and a request that nobody has finished with. */
  private def misuse(): Unit = {
    val world = BarrierCommunicator.get()
    def refusal(call: => Any) = intercept[IllegalArgumentException](call).getMessage
    assert(refusal(world.send(Size, 0, Array[Byte]())).contains("no rank 4"))
    assert(refusal(world.send(0, ANY_TAG, Array[Byte]())).contains("tag is -1"))
    assert(refusal(world.receive(-2, 0)).contains("no rank -2"))
    intercept[NullPointerException](world.allGather(null))
    Seq(10, MiB).foreach(length => world.startSend(world.rank ^ 1, 0, new Array(length)))
    world.startReceive(ANY_SOURCE, 1)
    world.barrier()
  }

  private def failureAndRetry(sc: SparkContext): Unit = {
    val told = Utils.createTempDir()
    val stage = sc.parallelize(1 to Size, Size).barrier().mapPartitions { _ =>
      val (task, world) = (TaskContext.get(), BarrierCommunicator.get())
      world.send((world.rank + 1) % Size, 0, Array(task.stageAttemptNumber().toByte))
      world.barrier()
      if (task.stageAttemptNumber() == 0) failTogether(world, told)
      val attempt = world.receive(ANY_SOURCE, ANY_TAG).bytes.head.toInt
      Iterator((attempt, world.tryProbe(ANY_SOURCE, ANY_TAG).isPresent))
    }
    assert(stage.repartition(Size).collect().toSeq == Seq.fill(Size)((1, false)))
    assert(told.list().length == 2 * Size - 2)
  }

  /** Spark hears of no failure until Faro has told every rank, so no kill can have ended a wait. */
  private def failTogether(world: Communicator, told: File): Unit = {
    def awaitFiles(count: Int) = Tasks.await(assert(told.list().length >= count))
    TaskContext.get().addTaskCompletionListener[Unit](_ => awaitFiles(2 * Size - 2))
    if (world.rank == 0) {
      awaitFiles(Size - 1)
      sys.error("out of luck")
    }
    new File(told, s"waiting ${world.rank}").createNewFile()
    val failure = intercept[IOException](world.receive(ANY_SOURCE, 1))
    if (failure.getMessage.contains("out of luck")) new File(told, s"${world.rank}").createNewFile()
    throw failure
  }

  private def earlyEnds(sc: SparkContext): Unit = {
    atOnce(sc, Size) {
      val world = BarrierCommunicator.get()
      if (world.rank == 0) (1 until Size).foreach(world.send(_, 0, Array[Byte](9)))
      else {
        intercept[IOException](world.receive(0, 1))
        assert(world.receive(0, 0).bytes.toSeq == Seq[Byte](9))
      }
      ()
    }
    Tasks.of(sc) {
      val failure = intercept[SparkException](
        atOnce(sc, Size)(if (TaskContext.getPartitionId() > 0) BarrierCommunicator.get().barrier()))
      assert(failure.getMessage.contains("ended without getting the communicator"))
    }
  }

  private def killing(sc: SparkContext): Unit = {
    val waiting = Utils.createTempDir()
    val ends = Tasks.of(sc) {
      val stage = sc.parallelize(1 to Size, Size).barrier().mapPartitions { _ =>
        val world = BarrierCommunicator.get()
        new File(waiting, s"${world.rank}").createNewFile()
        Iterator(world.receive(ANY_SOURCE, ANY_TAG).tag)
      }
      val job = stage.countAsync()
      Tasks.await(assert(waiting.list().length == Size))
      job.cancel()
    }
    assert(ends.size == Size && ends.exists(_.reason.isInstanceOf[TaskKilled]))
  }
}
