package org.apache.spark.shuffle.faro.integration.mapreduce

import java.io.Closeable
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Files

import org.scalatest.Assertions

import org.apache.spark.shuffle.faro.integration.Applications.{QuickJvm, Settings}
import org.apache.spark.shuffle.faro.integration.Programs.temporary
import org.apache.spark.shuffle.faro.integration.mapreduce.MapReduceCluster._

/** Drives the program of this name, which runs real handlers and plugins without containers. */
final class Rig(
    cluster: MapReduceCluster,
    jvm: Seq[String] = QuickJvm :+ "-Xmx256m",
    jar: String = Jar)
    extends Assertions
    with Closeable {
  private val log = temporary().resolve("log")
  private val program = {
    val directories = "yarn.nodemanager.local-dirs" -> cluster.yarn.localDirs.mkString(",")
    cluster.run("Rig", log, Strict + directories, jvm, jar)
  }

  /** The answer's fields. Counters that were never touched are 0. */
  def attempt(command: String, settings: Settings): Settings = {
    program.say((command +: words(settings)).mkString(" "))
    val fields = program.await("^answer").split('\t').tail.map(_.split("=", 2))
    fields.map(field => field(0) -> field(1)).toMap.withDefaultValue("0")
  }

  def apply(command: String, settings: Settings = Map.empty): Settings = {
    val answer = attempt(command, settings)
    assert(!answer.contains("error"), logged("").takeRight(25).mkString("\n", "\n", ""))
    answer
  }

  def logged(text: String): Seq[String] =
    new String(Files.readAllBytes(log), UTF_8).split("\n").toSeq.filter(_.contains(text))

  override def close(): Unit = program.finish()
}
