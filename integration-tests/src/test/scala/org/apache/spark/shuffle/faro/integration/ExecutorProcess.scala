package org.apache.spark.shuffle.faro.integration

import java.io.File
import java.lang.management.ManagementFactory
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Files

import scala.util.Try

import org.scalatest.Assertions

import org.apache.spark.{SparkContext, SparkEnv}
import org.apache.spark.util.Utils

/** An executor with a small disk of its own, seen from outside. */
private final case class ExecutorProcess(id: String, pid: String, directory: String, port: Int) {

  /** Its block manager's directory, which only its own mount namespace has. */
  def disk: File = new File(s"/proc/$pid/root$directory")

  def files: Seq[File] = Utils.recursiveList(disk).filter(_.isFile).toSeq

  def signal(name: String): Unit = Programs.signal(name, pid)

  /** What it has open, less the jars and Netty's connections, which Spark opens when it likes. */
  def descriptors(blockManagerPorts: Seq[Int]): Seq[String] = {
    val targets = ExecutorProcess.openIn(pid)
    val endings = blockManagerPorts.map(port => f":$port%04X")
    val nettys = for {
      table <- Seq("tcp", "tcp6").map(name => new File(s"/proc/$pid/net/$name")) if table.exists
      line <- new String(Files.readAllBytes(table.toPath), UTF_8).split("\n").toSeq
      fields = line.trim.split(" +")
      if fields.slice(1, 3).exists(address => endings.exists(address.endsWith))
    } yield s"socket:[${fields(9)}]"
    targets.filterNot(target => target.endsWith(".jar") || nettys.contains(target)).sorted
  }
}

private object ExecutorProcess extends Assertions {

  /** What a process's descriptors refer to. */
  def openIn(pid: String): Seq[String] = new File(s"/proc/$pid/fd").listFiles.toSeq
    .flatMap(entry => Try(Files.readSymbolicLink(entry.toPath).toString).toOption)

  /**
   * Has executors start through a `java` that first mounts their disk. A user namespace allows that
   * without privilege, and takes the disk with it when the executor ends.
   */
  def settings(): Applications.Settings = {
    val home = Programs.temporary()
    val disk = Files.createDirectory(home.resolve("disk"))
    val java = Files.createDirectory(home.resolve("bin")).resolve("java")
    val script =
      s"""#!/bin/sh
         |export SPARK_EXECUTOR_DIRS='$disk'
         |exec unshare --user --map-root-user --mount \\
         |  sh -c 'mount -t tmpfs -o size=48m disk "$$SPARK_EXECUTOR_DIRS" && exec "$$@"' \\
         |  sh '${Programs.Java}' -XX:-UsePerfData "$$@"
         |""".stripMargin
    Files.write(java, script.getBytes(UTF_8)).toFile.setExecutable(true)
    val trial = Programs.launch(Seq(java.toString, "-version"))
    assert(trial.status == 0, "this test needs a host that allows user namespaces")
    Map("spark.executorEnv.JAVA_HOME" -> home.toString)
  }

  /** Asks the executors, which have one core each and so answer only once they are idle. */
  def of(sc: SparkContext, ids: Seq[String]): Seq[ExecutorProcess] = {
    val answers = new Pinned(sc.parallelize(ids, ids.size), ids).map { _ =>
      val blocks = SparkEnv.get.blockManager
      ExecutorProcess(
        blocks.blockManagerId.executorId,
        ManagementFactory.getRuntimeMXBean.getName.takeWhile(_ != '@'),
        blocks.getLocalDiskDirs.head,
        blocks.blockManagerId.port
      )
    }
    answers.collect().toSeq
  }
}
