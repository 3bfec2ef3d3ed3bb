package org.apache.spark.shuffle.faro.integration

import java.io.{File, FileOutputStream, IOException, RandomAccessFile}
import java.nio.ByteBuffer
import java.nio.file.{Files, StandardCopyOption}

import scala.util.{Random, Try}

import org.scalatest.Assertions

import org.apache.spark.{FetchFailed, FutureAction}
import org.apache.spark.shuffle.faro.integration.Applications.total
import org.apache.spark.shuffle.faro.integration.CheckedShuffle._
import org.apache.spark.shuffle.faro.integration.Tasks.soon
import org.apache.spark.util.Utils.{deleteRecursively, tryWithResource}

/**
 * What can go wrong with a shuffle. Each fault runs a job of its own, and checks that the fault
 * struck, that the blame fell on the right output, and that the rows are right in the end.
 *
 * @param random chooses the victim, and the place and size of the damage
 */
private final class Faults(cluster: FaultyCluster, random: Random) extends Assertions {
  import cluster.{detour, executors, withShuffle}

  /** The unit of space on the executors' disks, which are in memory. */
  private val Page = Programs.launch(Seq("getconf", "PAGESIZE")).lines.head.toInt

  final class Fault(name: String, body: => Unit) {
    def inflict(): Unit = withClue(s"$name: ")(body)
  }

  private def fault(name: String)(body: => Unit) = new Fault(name, body)

  private val damagedFiles: Seq[Fault] = for {
    suffix <- Seq("data", "index", "checksum.ADLER32")
    (verb, damage) <- Seq[(String, File => Unit)](
      ("delete", file => Files.delete(file.toPath)),
      ("truncate", file => edit(file)(bytes => bytes.take(random.nextInt(bytes.length)))),
      ("flip a bit in", file => edit(file)(bytes => flip(bytes, random.nextInt(bytes.length))))
    )
  } yield fault(s"$verb a map's $suffix file") {
    withShuffle(anySize) { shuffle =>
      val map = random.nextInt(shuffle.maps)
      shuffle.runMaps()
      damage(file(shuffle, map, suffix))
      shuffle.finish()
      // To Spark the checksums are optional, and migrated outputs have none.
      if (verb == "delete" && suffix.startsWith("checksum")) assertNoBlame(shuffle)
      else assertBlame(shuffle, map)
    }
  }

  /** A block longer than the window reaches its task before its checksum is known. */
  private val damagedLongBlocks: Seq[Fault] = Seq(
    fault("damage a long block whose reader stops early") {
      damagingFirstRows(flip) { shuffle =>
        val keys = await(shuffle.rows.mapPartitions(_.take(10)).map(checked).collectAsync())
        assert(keys.size == 20 && !keys.contains(-1))
      }
    },
    fault("damage a long block so that the task's own code throws") {
      damagingFirstRows(flip) { shuffle =>
        shuffle.finish(shuffle.rows.map(checked).map(_.ensuring(_ >= 0)).collectAsync())
      }
    },
    fault("damage a length in a long block so that it exceeds the heap") {
      // Kryo has the length just before an array's bytes, in groups of seven bits.
      damagingFirstRows((bytes, at) => bytes.patch(at - 2, Seq[Byte](-1, -1, -1, -1, 6), 5))(
        _.finish())
    }
  )

  private val fullDisks: Seq[Fault] = Seq(
    fault("fill a disk under a spill")(filling(FewMaps, random.nextInt(2000000).toLong)),
    fault("fill a disk under a merge")(filling(FewMaps, 3100000L + random.nextInt(2000000))),
    // A data file then fits exactly, and its index or its checksums do not.
    fault("fill a disk under an index")(filling(ManyMaps, dataLength)),
    fault("fill a disk under the checksums")(filling(ManyMaps, dataLength + Page))
  )

  private val cancelTasks: Fault = fault("cancel tasks in mid-read") {
    withShuffle(anySize) { shuffle =>
      pausing(shuffle) { (job, _) =>
        assert(total("readers") == 2)
        job.cancel()
        soon(assert(total("readers") == 0))
      }
      shuffle.finish()
      assertNoBlame(shuffle)
    }
  }

  private val cutLink: Fault = fault("cut a link") {
    val before = total("retries")
    assertNoBlame(midFetch { (_, resume) =>
      detour.cut()
      resume()
    })
    assert(total("retries") > before)
  }

  private val damagedTransit: Fault = fault("flip a bit in transit") {
    def noticed = total("retries") + total("damaged")
    val before = noticed
    assertNoBlame(midFetch { (_, resume) =>
      // Beside a fabric, the socket carries little more than heartbeats.
      if (cluster.transport == "socket") detour.flipAfter(random.nextInt(200000))
      else {
        detour.flipAfter(random.nextInt(20))
        soon(assert(detour.hasFlipped))
      }
      resume()
    })
    assert(noticed > before)
  }

  val silentLink: Fault = fault("drop a link's traffic past the timeout") {
    outage(executors.head)(detour.silent)
  }

  val freeze: Fault = fault("freeze an executor past the timeout and wake it") {
    val victim = anyExecutor
    outage(victim) { meanwhile =>
      victim.signal("STOP")
      try meanwhile
      finally victim.signal("CONT")
    }
  }

  val kill: Fault = fault("kill an executor and have it replaced") {
    val victim = executors.last
    outage(victim) { meanwhile =>
      victim.signal("KILL")
      meanwhile
      soon(assert(!cluster.sc.getExecutorIds().contains(victim.id)))
    }
    assert(!executors.contains(victim))
  }

  /** Opening a pipe that has no writer waits just as a hung disk does. */
  val hungDisk: Fault = fault("hang a disk") {
    withShuffle(anySize) { shuffle =>
      val map = random.nextInt(shuffle.maps)
      shuffle.runMaps()
      val data = file(shuffle, map, "data")
      val aside = Files.move(data.toPath, new File(s"$data.aside").toPath)
      assert(Programs.launch(Seq("mkfifo", data.getPath)).status == 0)
      val job = shuffle.rows.map(checked).collectAsync()
      awaitBlame(shuffle, holder(map))
      tryWithResource(new RandomAccessFile(data, "rw")) { _ =>
        Files.move(aside, data.toPath, StandardCopyOption.ATOMIC_MOVE)
      }
      shuffle.finish(job)
    }
  }

  /** Those that wait for neither a timeout nor a new executor. */
  val quick: Seq[Fault] =
    damagedFiles ++ damagedLongBlocks ++ fullDisks ++ Seq(cancelTasks, cutLink, damagedTransit)

  private def anySize: Int = if (random.nextBoolean()) ManyMaps else FewMaps

  private def anyExecutor: ExecutorProcess = executors(random.nextInt(2))

  private def holder(map: Int): ExecutorProcess = executors(map % 2)

  private def file(shuffle: CheckedShuffle, map: Int, suffix: String): File =
    holder(map).files.find(_.getName == s"${shuffle.stem(map)}.$suffix").get

  private def edit(file: File)(change: Array[Byte] => Array[Byte]): Unit =
    Files.write(file.toPath, change(Files.readAllBytes(file.toPath)))

  private def flip(bytes: Array[Byte], at: Int): Array[Byte] =
    bytes.updated(at, (bytes(at) ^ (1 << random.nextInt(8))).toByte)

  /** Damages the first row of both of reducer 0's blocks, since either may be read first. */
  private def damagingFirstRows(damage: (Array[Byte], Int) => Array[Byte])(
      read: CheckedShuffle => Unit): Unit = withShuffle(FewMaps) { shuffle =>
    shuffle.runMaps()
    (0 until FewMaps).foreach { map =>
      val start = value(map * Rows / FewMaps).take(16).toSeq
      edit(file(shuffle, map, "data"))(bytes => damage(bytes, bytes.toSeq.indexOfSlice(start)))
    }
    read(shuffle)
    assert(shuffle.failures.exists(!isTimeout(_)))
  }

  /** The space that the data file of the first executor's first map takes. */
  private lazy val dataLength: Long = withShuffle(ManyMaps) { shuffle =>
    shuffle.runMaps()
    (file(shuffle, 0, "data").length + Page - 1) / Page * Page
  }

  /** Runs the maps with only `room` bytes free on the first executor, and again with plenty. */
  private def filling(maps: Int, room: Long): Unit = withShuffle(maps) { shuffle =>
    // A read for a cancelled request can put a file in the cache just after its shuffle's removal.
    // The deleted file would then free its space later, when the engine next closes its files.
    soon(assert(total("files.open") == 0))
    val filler = new File(executors.head.disk.getParentFile, "filler")
    val zeros = new Array[Byte](1 << 20)
    tryWithResource(new FileOutputStream(filler)) { out =>
      intercept[IOException](while (true) out.write(zeros))
      out.getChannel.truncate(filler.length - room)
    }
    // Spark may retry the task on the other executor, so the job need not fail.
    Try(shuffle.runMaps())
    assert(shuffle.errors.exists(_.contains("No space left on device")))
    cluster.awaitIdle()
    executors.foreach(assertOnlyWholeOutputs)
    Files.delete(filler.toPath)
    shuffle.finish()
    assertNoBlame(shuffle)
  }

  private def assertOnlyWholeOutputs(executor: ExecutorProcess): Unit =
    executor.files.groupBy(_.getName.takeWhile(_ != '.')).foreach { case (stem, files) =>
      val bySuffix = files.map(file => file.getName.drop(stem.length + 1) -> file).toMap
      assert(bySuffix.keySet - "checksum.ADLER32" == Set("data", "index"), stem)
      val index = Files.readAllBytes(bySuffix("index").toPath)
      assert(ByteBuffer.wrap(index).getLong(index.length - 8) == bySuffix("data").length, stem)
    }

  /** Runs `body` once both reducers have read one row, with the job and a way to resume it. */
  private def pausing(shuffle: CheckedShuffle)(
      body: (FutureAction[Seq[Int]], () => Unit) => Unit): Unit = {
    val gate = Programs.temporary().toFile
    val job = shuffle.startPausingAt(gate)
    soon(assert(gate.list.length == 2))
    try body(job, () => deleteRecursively(gate))
    finally deleteRecursively(gate)
  }

  /** Finishes a job to which `strike` has happened while part of it was still to be fetched. */
  private def midFetch(strike: (CheckedShuffle, () => Unit) => Unit): CheckedShuffle =
    withShuffle(ManyMaps) { shuffle =>
      pausing(shuffle) { (job, resume) =>
        strike(shuffle, resume)
        shuffle.finish(job)
      }
      shuffle
    }

  /** `during` keeps the victim from answering for as long as its argument runs. */
  private def outage(victim: ExecutorProcess)(during: (=> Unit) => Unit): Unit = {
    val shuffle = midFetch { (shuffle, resume) =>
      during {
        resume()
        awaitBlame(shuffle, victim)
      }
    }
    assert(shuffle.failures.forall(it => it.bmAddress.executorId == victim.id || isTimeout(it)))
  }

  private def awaitBlame(shuffle: CheckedShuffle, victim: ExecutorProcess): Unit =
    soon(assert(shuffle.failures.exists(_.bmAddress.executorId == victim.id)))

  private def assertBlame(shuffle: CheckedShuffle, map: Int): Unit = {
    val failures = shuffle.failures.filterNot(isTimeout)
    val blamed = failures.map(it => (it.bmAddress.executorId, it.mapIndex)).toSet
    assert(blamed == Set((holder(map).id, map)), failures)
  }

  private def assertNoBlame(shuffle: CheckedShuffle): Unit =
    assert(shuffle.failures.filterNot(isTimeout).isEmpty)

  /** The timeouts are so short that on a loaded machine a sound executor can miss them. */
  private def isTimeout(failure: FetchFailed): Boolean =
    Seq("no answer for", "no connection within").exists(failure.message.contains(_))
}
