package org.apache.spark.shuffle.faro.integration

import java.io.{InterruptedIOException, IOException}
import java.lang.management.ManagementFactory
import java.net.{InetAddress, ServerSocket}
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.Files
import javax.management.ObjectName

import _root_.faro.{Engine, EngineSettings, Peer}
import _root_.faro.integration.Probe
import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.shuffle.faro.integration.Programs._
import org.apache.spark.util.Utils.tryWithResource

/** The engine as a guest in a JVM. */
class JvmSuite extends AnyFunSuite {

  private def withProbe(transport: String)(body: Probe => Any): Unit =
    tryWithResource(new Probe(temporary(), transport, false, 1000))(body)

  Applications.Transports.foreach { transport =>
    test(
      s"over the $transport, signal handlers stay, and the JVM exits with a dead peer and no stop",
      Brief) {
      val outcome = launch(probe(transport, fallback = false, options = Seq("-Xcheck:jni")))
      assert(outcome.status == 0 && outcome(s"$transport.bytes") == "3000000", outcome)
      assert(outcome("signals") == "intact" && outcome("loaded from") == "the jar")
      assert(outcome.mentions("handler") + outcome.mentions("WARNING in native") == 0, outcome)
      assert(outcome.endedAt - outcome("returned at").toLong < 5000)
    }

    test(s"over the $transport, thousands of fetches leak no reference, handle or slot") {
      def globalReferences = {
        val command = new ObjectName("com.sun.management:type=DiagnosticCommand")
        val arguments = Array[AnyRef](Array.empty[String])
        val threads = ManagementFactory.getPlatformMBeanServer.invoke(
          command,
          "threadPrint",
          arguments,
          Array(classOf[Array[String]].getName))
        "JNI global refs: (\\d+)".r.findFirstMatchIn(threads.toString).get.group(1).toInt
      }
      withProbe(transport) { probe =>
        val before = globalReferences
        (1 to 3000).foreach(_ => probe.fetch())
        assert(globalReferences - before < 30)
        val counters = probe.client.counters
        assert(counters.get(s"$transport.blocks") == 3000)
        assert(counters.get("readers") == 0 && counters.get("slots.inUse") == 0)
      }
    }
  }

  test("a foreign context class loader is ignored, and a full heap hides no failure", Brief) {
    val outcome =
      launch(withoutSpark() ++ Seq("-Xmx24m", "faro.integration.Hardships", s"${temporary()}"))
    assert(outcome.status == 0 && outcome("spill") == "returned", outcome)
    assert(outcome("failed spill") == "java.io.IOException")
    assert(outcome("failed spill on a full heap") == "java.lang.OutOfMemoryError")
    assert(outcome("receive on a full heap") == "java.lang.OutOfMemoryError")
  }

  test("the library path comes before the jar's copy") {
    val directory = temporary()
    editedJar(folder => Files.copy(bundledLibrary(folder), directory.resolve("libfaro.so")))
    val outcome = launch(probe("socket", fallback = false), "LD_LIBRARY_PATH" -> directory.toString)
    assert(outcome("loaded from") == "the library path" && outcome("socket.bytes") == "3000000")
  }

  test("a library on the path that is from another release is refused, with both versions") {
    val version = sys.props("faro.package").split(':').last
    val other = version.replaceAll("\\d", "9")
    val directory = temporary()
    val jar = editedJar { folder =>
      Files.copy(bundledLibrary(folder), directory.resolve("libfaro.so"))
      val loader = folder.resolve("NativeLibrary.class")
      val bytes = new String(Files.readAllBytes(loader), ISO_8859_1)
      Files.write(loader, bytes.replace(version, other).getBytes(ISO_8859_1))
    }
    val outcome = launch(probe("socket", fallback = false, jar), "LD_LIBRARY_PATH" -> s"$directory")
    assert(outcome.status != 0)
    assert(outcome.mentions(s"library path is $version, and the jar's is $other") == 1, outcome)
  }

  test(
    "an unusable libfabric means sockets, with one line for each engine in the log that is set") {
    val directory = temporary()
    Files.createFile(directory.resolve("libfabric.so.1"))
    val template = new String(Files.readAllBytes(Root.resolve("conf/log4rs.yaml")), "UTF-8")
    val log = Files.write(
      directory.resolve("log4rs.yaml"),
      template.replace("Faro:", "Mine:").getBytes("UTF-8"))
    val outcome = launch(
      probe("fabric", fallback = true, options = Seq(s"-Dlog=$log")),
      "LD_LIBRARY_PATH" -> directory.toString)
    assert(outcome("socket.bytes") == "3000000" && outcome("downgrades") == "1")
    assert(
      outcome.mentions("WARN Mine: using sockets") == 2 && outcome.mentions("libfabric.so.1") == 2,
      outcome)
  }

  test("closing can be repeated, and a closed reader or engine is a clear error") {
    withProbe("socket") { probe =>
      val stale = probe.open(probe.server.peer)
      stale.close()
      val live = probe.open(probe.server.peer)
      stale.close()
      assert(
        intercept[IllegalStateException](stale.read(new Array(1), 0, 1)).getMessage
          .contains("reader is closed"))
      assert(live.read(new Array(1), 0, 1) == 1)
      live.close()
      probe.close()
      assert(
        intercept[IllegalStateException](probe.fetch()).getMessage.contains("engine is closed"))
    }
  }

  test("a wait can be interrupted, and the engine goes on") {
    withProbe("socket") { probe =>
      tryWithResource(new ServerSocket(0, 1, InetAddress.getLoopbackAddress)) { silent =>
        val reader = probe.open(new Peer("127.0.0.1", silent.getLocalPort, 0))
        Thread.currentThread.interrupt()
        intercept[InterruptedIOException](reader.read(new Array(1), 0, 1))
        assert(Thread.interrupted())
        reader.close()
      }
      probe.fetch()
    }
  }

  test("settings that cannot work are refused with the cause") {
    def refusal(change: EngineSettings => Unit) = {
      val settings = new EngineSettings("app", Array[Byte](1))
      change(settings)
      intercept[IOException](new Engine(settings)).getMessage
    }
    assert(refusal(_.workers = 1).contains("2 to 64"))
    assert(refusal(_.memoryBytes = 1000).contains("16 MiB"))
    assert(refusal(_.networkInterface = "nosuch0").contains("nosuch0"))
  }
}
