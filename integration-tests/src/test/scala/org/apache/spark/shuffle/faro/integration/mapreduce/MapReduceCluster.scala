package org.apache.spark.shuffle.faro.integration.mapreduce

import java.io.{Closeable, File}
import java.nio.file.{Files, Path}

import org.apache.hadoop.conf.Configuration

import org.apache.spark.shuffle.faro.integration.{Program, YarnCluster}
import org.apache.spark.shuffle.faro.integration.Applications.{QuickJvm, Settings}
import org.apache.spark.shuffle.faro.integration.Programs.{signal, temporary, Root}
import org.apache.spark.util.Utils.tryWithResource

/** A [[YarnCluster]] with the MapReduce templates in `conf/`. Only `sort` needs it started. */
final class MapReduceCluster(nodeSettings: Settings = Map.empty) extends Closeable {
  import MapReduceCluster._

  val yarn =
    new YarnCluster(template("yarn-site-mapreduce.xml") - "faro.home" ++ nodeSettings, Hadoop)

  yarn.install("jars/faro-mapreduce.jar", Jar)
  configure(
    "mapred-site.xml",
    template("mapred-site.xml") ++
      Map("faro.mapreduce.jar" -> Jar, "mapreduce.cluster.local.dir" -> s"${temporary()}"))

  /** Writes one of Hadoop's configuration files. */
  def configure(name: String, settings: Settings): Unit = {
    val site = new Configuration(false)
    settings.foreach { case (key, value) => site.set(key, value) }
    tryWithResource(Files.newOutputStream(yarn.conf.resolve(name)))(site.writeXml)
  }

  /** Starts one of the programs in `integration-tests/mapreduce`. */
  def run(name: String, file: Path, settings: Settings, jvm: Seq[String], jar: String): Program = {
    val path = (s"${yarn.conf}" +: Hadoop :+ jar).mkString(File.pathSeparator)
    val options = Seq(s"-Djava.io.tmpdir=${temporary()}", "-cp", path)
    val program = Seq(s"faro.integration.mapreduce.$name", s"$file")
    yarn.run((yarn.java +: jvm) ++ options ++ program ++ words(settings))
  }

  /** Submits a `SortJob`. Unless `settings` say otherwise, it may not fall back. */
  def sort(settings: Settings): Program = {
    val container = s"-Xmx400m ${QuickJvm.mkString(" ")}"
    val quick = Map(
      "mapreduce.framework.name" -> "yarn",
      "yarn.application.classpath" -> Hadoop.mkString(","),
      "yarn.app.mapreduce.am.command-opts" -> container,
      "yarn.app.mapreduce.am.resource.mb" -> "512",
      "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms" -> "100",
      "mapreduce.client.completion.pollinterval" -> "200",
      "mapreduce.task.io.sort.mb" -> "16"
    ) ++
      Seq("map", "reduce").flatMap(task =>
        Seq(
          s"mapreduce.$task.java.opts" -> container,
          s"mapreduce.$task.memory.mb" -> "512",
          s"mapreduce.$task.speculative" -> "false",
          s"mapreduce.$task.maxattempts" -> "1"
        ))
    run("SortJob", temporary(), quick ++ Strict ++ settings, QuickJvm, Jar)
  }

  /** The file of this name that the first attempt of a map of the last job has left. */
  def output(map: Int, name: String = "file.out"): Path = {
    def below(directories: Seq[File]) =
      directories.flatMap(it => Option(it.listFiles()).toSeq.flatten)
    val users = below(yarn.localDirs.map(_.resolve("usercache").toFile))
    val attempts = below(below(users.map(new File(_, "appcache"))).map(new File(_, "output")))
    val files = attempts.filter(_.getName.endsWith(f"m_$map%06d_0")).map(new File(_, name))
    files.filter(_.exists).maxBy(_.getParentFile.getName).toPath
  }

  def daemons: Seq[String] = yarn.network.processes("faro serve")

  override def close(): Unit = yarn.close()
}

object MapReduceCluster {
  val Jar: String = sys.props("faro.mapreduce.jar")
  private val Hadoop = sys.props("faro.mapreduce.hadoop").split(File.pathSeparator).toSeq

  val Strict: Settings = Map("mapreduce.shuffle.faro.fallback" -> "false")
  val Lenient: Settings = Map("mapreduce.shuffle.faro.fallback" -> "true")
  val StockPlugin: Settings = Map(
    "mapreduce.job.reduce.shuffle.consumer.plugin.class" ->
      "org.apache.hadoop.mapreduce.task.reduce.Shuffle")
  val FaroHandler = "faro.mapreduce.FaroShuffleHandler"
  val StockHandler = "org.apache.hadoop.mapred.ShuffleHandler"

  def tasks(maps: Int, reducers: Int): Settings =
    Map("mapreduce.job.maps" -> s"$maps", "mapreduce.job.reduces" -> s"$reducers")

  def words(settings: Settings): Seq[String] =
    settings.toSeq.map { case (key, value) => s"$key=$value" }

  def kill(processes: Seq[String]): Unit = {
    require(processes.nonEmpty)
    signal("KILL", processes.mkString(" "))
  }

  def flipByte(file: Path, position: Long => Long): Unit = {
    val bytes = Files.readAllBytes(file)
    val at = position(bytes.length.toLong).toInt
    bytes(at) = (bytes(at) ^ 0x40).toByte
    Files.write(file, bytes)
  }

  private def template(name: String): Settings = {
    val site = new Configuration(false)
    site.addResource(Root.resolve(s"conf/$name").toUri.toURL)
    var settings: Settings = Map.empty
    site.forEach(entry => settings += entry.getKey -> entry.getValue)
    settings
  }
}
