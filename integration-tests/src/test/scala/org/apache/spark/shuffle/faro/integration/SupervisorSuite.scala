package org.apache.spark.shuffle.faro.integration

import java.io.{File, IOException}
import java.net.{InetAddress, ServerSocket}
import java.nio.file.{Files, Paths}
import java.util.{HashMap => JavaMap}
import java.util.concurrent.{ConcurrentLinkedQueue, CountDownLatch}

import _root_.faro.service.{Application, Errands, Supervisor}
import org.scalatest.concurrent.Eventually
import org.scalatest.funsuite.AnyFunSuite
import org.scalatest.time.SpanSugar._

import org.apache.spark.util.Utils

/** The supervisor that the shuffle services share, with a real daemon. */
class SupervisorSuite extends AnyFunSuite with Eventually {
  implicit override val patienceConfig: PatienceConfig = PatienceConfig(60.seconds, 20.millis)

  private val local = Programs.temporary()
  private val routine = new ConcurrentLinkedQueue[String]
  private val warnings = new ConcurrentLinkedQueue[String]

  private def supervised(settings: (String, String)*)(body: Supervisor => Any): Any = {
    Seq(routine, warnings).foreach(_.clear())
    val all = SupervisingProcess.settings(("binary" -> sys.props("faro.bin")) +: settings)
    Utils.tryWithResource(new Supervisor(all, routine.add(_), warnings.add(_)))(body)
  }

  private def application(name: String) =
    new Application(name, "a secret".getBytes("UTF-8")).root(local.toString, name)

  private def directory(path: String) = Array(local.resolve(path).toString)

  private def known(supervisor: Supervisor) =
    Seq("applications", "executors", "restarts").map(supervisor.counters().get(_).toInt)

  private def kill(pid: Long): Unit = assert(ProcessHandle.of(pid).get.destroyForcibly())

  /** An orphan stays a zombie for as long as the host's first process lets it. */
  private def runs(pid: Long) = new File(s"/proc/$pid/exe").exists

  test("a killed daemon is started again on its port, with all that was added and not removed") {
    supervised("memory" -> " 32MB ", "transport" -> "Socket") { supervisor =>
      supervisor.addApplication(application("one"))
      supervisor.addExecutor("one", "1", directory("one/x"), 64)
      supervisor.start()
      assert(known(supervisor) == Seq(1, 1, 0))
      for (name <- Seq("two", "three")) {
        supervisor.addApplication(application(name).owner(sys.props("user.name")).encrypt(true))
        Seq("1", "2").foreach(supervisor.addExecutor(name, _, directory(s"$name/x"), 64))
      }
      supervisor.removeExecutor("two", "1")
      supervisor.removeApplication("three")
      assert(known(supervisor) == Seq(2, 2, 0))

      val (port, first) = (supervisor.port, supervisor.pid)
      kill(first)
      eventually(assert(supervisor.pid != first))
      assert(known(supervisor) == Seq(2, 2, 1) && supervisor.port == port)
      kill(supervisor.pid)
      supervisor.addApplication(application("four"))
      assert(known(supervisor) == Seq(3, 2, 2))
      assert(warnings.toString.contains("started again: exit status 137"))
      assert(routine.toString.contains(s"serving on 127.0.0.1:$port by socket"))

      supervisor.close()
      assert(!runs(supervisor.pid) && !supervisor.isServing)
    }
  }

  test("what the daemon refuses is an exception, or a warning if it was recovered") {
    supervised("prot" -> "1") { supervisor =>
      supervisor.addApplication(application("one"))
      supervisor.addExecutor("one", "recovered", directory("two/x"), 64)
      supervisor.start()
      assert(warnings.toString.contains("refuses part of one"))
      assert(warnings.toString.contains("service.prot is ignored"))
      def refusal(name: String, path: String, subdirectories: Int = 64) =
        intercept[IllegalArgumentException](
          supervisor.addExecutor(name, "1", directory(path), subdirectories)).getMessage
      assert(refusal("one", "one/../two").contains("is refused"))
      assert(refusal("two", "two/x").contains("not registered"))
      assert(refusal("one", "one/x", -1).contains("subdirectories"))
      assert(refusal("one", "x" * (2 << 20)).contains("bytes"))
      assert(known(supervisor) == Seq(1, 0, 0))

      supervisor.addExecutor("one", "1", directory("one/x"), 64)
      supervisor.addApplication(new Application("one", Array[Byte](1)).root("/elsewhere", "one"))
      assert(known(supervisor) == Seq(1, 0, 0))
    }
  }

  test("a crash loop is given up on, after which adding does nothing") {
    supervised() { supervisor =>
      supervisor.start()
      for (_ <- 1 to 5) {
        kill(supervisor.pid)
        supervisor.counters()
      }
      assert(!supervisor.isServing && supervisor.counters().toString == "{restarts=4}")
      assert(warnings.toString.contains("giving up on faro serve after 5 failures"))
      supervisor.addApplication(application("one"))
      supervisor.addExecutor("one", "1", directory("one/x"), 64)
    }
  }

  test("a bad setting is reported by its key") {
    supervised("memory" -> "1k") { supervisor =>
      val message = intercept[IOException](supervisor.start()).getMessage
      assert(message.contains(s"'1k' for ${Supervisor.PREFIX}memory: expected a size from 16m"))
      assert(!supervisor.isServing)
    }
  }

  test("a missing binary and a taken port are reported, after a few tries", Slow) {
    Utils.tryWithResource(new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) { taken =>
      val cases = Seq(
        ("binary" -> "/nosuch/faro", s"Set ${Supervisor.PREFIX}binary"),
        ("binary" -> "", "the jar has no native/"),
        ("port" -> taken.getLocalPort.toString, "cannot listen on 127.0.0.1")
      )
      for ((setting, expected) <- cases) supervised(setting) { supervisor =>
        assert(intercept[IOException](supervisor.start()).getMessage.contains(expected))
      }
    }
  }

  test("a daemon that hangs is replaced", Slow) {
    supervised() { supervisor =>
      supervisor.start()
      val first = supervisor.pid
      assert(Programs.signal("STOP", first.toString))
      supervisor.addApplication(application("one"))
      assert(!runs(first) && known(supervisor) == Seq(1, 0, 1))
      assert(warnings.toString.contains("no answer for 30 seconds"))
    }
  }

  test("a daemon that hangs at its start is not waited for, and serves once it is up", Slow) {
    val (binary, gate) = (local.resolve("late"), local.resolve("gate"))
    val script = s"""#!/bin/sh
                    |until [ -e $gate ]; do sleep 0.1; done
                    |exec ${sys.props("faro.bin")} "$$@"
                    |""".stripMargin
    assert(Files.write(binary, script.getBytes("UTF-8")).toFile.setExecutable(true))
    supervised("binary" -> s"$binary") { supervisor =>
      supervisor.addApplication(application("one"))
      supervisor.start()
      assert(!supervisor.isServing && warnings.peek().startsWith("going on without faro serve"))
      Files.createFile(gate)
      eventually(assert(supervisor.isServing))
      assert(known(supervisor) == Seq(1, 0, 0))
    }
  }

  test("errands that hang hold up no caller, and are done in order afterwards") {
    val (errands, hang) = (new Errands, new CountDownLatch(1))
    val done = new ConcurrentLinkedQueue[Int]
    errands.execute(() => hang.await())
    for (number <- 1 to 3) errands.attend(() => done.add(number))
    assert(done.isEmpty)
    hang.countDown()
    eventually(assert(done.toString == "[1, 2, 3]"))
  }

  test("the jar's daemon leaves no file behind, and ends when its supervisor is killed") {
    val (resources, unpacked) = (Programs.temporary(), Programs.temporary())
    val bundled = resources.resolve(s"faro/native/${sys.props("os.arch")}/faro")
    Files.createDirectories(bundled.getParent)
    Files.copy(Paths.get(sys.props("faro.bin")), bundled)
    val parent = new Program(
      Seq(
        Programs.Java,
        s"-Dfaro.tmpdir=$unpacked",
        "-cp",
        s"$resources:${sys.props("java.class.path")}",
        Programs.mainClass(SupervisingProcess)
      ))
    val daemon =
      try {
        val pid = parent.await("^[0-9]+$").toLong
        assert(runs(pid) && unpacked.toFile.list().isEmpty)
        pid
      } finally parent.kill()
    eventually(assert(!runs(daemon)))
  }
}

object SupervisingProcess {
  def settings(own: Seq[(String, String)]): JavaMap[String, String] = {
    val all = new JavaMap[String, String]
    for ((key, value) <- Seq("address" -> "127.0.0.1", "port" -> "0") ++ own)
      all.put(Supervisor.PREFIX + key, value)
    all
  }

  /** Supervises a daemon from the class path, and prints its process id. */
  def main(arguments: Array[String]): Unit = {
    val supervisor = new Supervisor(settings(Nil), _ => (), System.err.println(_))
    supervisor.start()
    println(supervisor.pid)
    System.in.read()
  }
}
