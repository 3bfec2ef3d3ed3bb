package org.apache.spark.shuffle.faro.integration

import java.lang.management.ManagementFactory
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.{Files, Path, Paths}
import java.util.{Base64, Locale}

import scala.util.matching.Regex

import org.apache.commons.codec.binary.Hex
import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.shuffle.faro.integration.Programs._
import org.apache.spark.shuffle.faro.integration.WatchedJobs.read

/** What the packets, logs and command lines of real applications give away. */
class SecuritySuite extends AnyFunSuite {
  Applications.Transports.foreach { transport =>
    val runs = WatchedJobs.on(transport)
    lazy val folder = temporary()
    lazy val outcome = watch(transport, folder)

    test(s"$transport: rows show in captured packets unless Spark is set to encrypt", Slow) {
      assert(outcome.status == 0, outcome)
      val packets = read(folder.resolve("packets"))
      val fetched = runs.map(watched => outcome(s"${watched.name} fetched").toLong)
      assert(packets.length > fetched.sum)
      runs.zip(fetched).foreach { case (watched, bytes) =>
        val shown = Regex.quote(watched.marker).r.findAllIn(packets).size * watched.marker.length
        val expected = if (watched.encryption.isEmpty) shown > bytes * 0.9 else shown == 0
        assert(expected, s"${watched.name} shows $shown of $bytes bytes")
      }
    }

    test(s"$transport: no secret, Spark's or the driver's, is in a log or a command line", Slow) {
      assert(outcome.status == 0, outcome)
      assert(outcome.mentions("command line: ") == 3 * runs.size && outcome.mentions("DEBUG") > 0)
      runs.foreach { watched =>
        val executors = outcome(s"${watched.name} executors").split(':').toSeq.distinct
        val logs =
          executors.map(home => Seq("stdout", "stderr").map(Paths.get(home, _)).map(read).mkString)
        assert(logs.count(_.contains("DEBUG Faro: closed the link")) == 2, executors)
        val searched = squeezed((logs ++ outcome.lines).mkString("\n"))
        val secrets = spellings(Files.readAllBytes(folder.resolve(watched.name))).map(squeezed)
        assert(secrets.count(searched.contains(_)) == 0, watched)
      }
    }
  }

  /** Runs the jobs in a network of their own. */
  private def watch(transport: String, folder: Path): Outcome = {
    WatchedJobs.writeLogSettings(folder)
    val options = ManagementFactory.getRuntimeMXBean.getInputArguments.toArray.map(_.toString)
    val java = Seq(Java, "-cp", sys.props("java.class.path")) ++
      options ++ Seq("-XX:TieredStopAtLevel=1", WatchedJobs.verbose(folder))
    val program = Seq(mainClass(WatchedJobs), folder.toString, transport)
    launch(Seq(s"$Root/integration-tests/capture", s"$folder/packets") ++ java ++ program)
  }

  /** How a careless log statement might print the start of `secret`. */
  private def spellings(secret: Array[Byte]): Seq[String] = {
    val start = secret.take(12)
    Seq(
      new String(start, ISO_8859_1),
      Hex.encodeHexString(start),
      Base64.getEncoder.encodeToString(start),
      start.mkString(","),
      start.map(_ & 0xff).mkString(","))
  }

  private def squeezed(text: String): String = text.replace(" ", "").toLowerCase(Locale.ROOT)
}
