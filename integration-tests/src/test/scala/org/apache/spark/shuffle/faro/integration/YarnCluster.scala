package org.apache.spark.shuffle.faro.integration

import java.io.{Closeable, File}
import java.nio.file.{Files, Path, Paths}

import _root_.faro.integration.LevelDbRepair
import org.apache.hadoop.conf.Configuration

import org.apache.spark.SPARK_VERSION
import org.apache.spark.shuffle.faro.integration.Applications.{QuickJvm, Settings}
import org.apache.spark.shuffle.faro.integration.Programs.{script, temporary, Root}
import org.apache.spark.util.Utils.tryWithResource

/**
 * A ResourceManager and a NodeManager of the Hadoop that Spark comes with, each a process in a
 * [[Network]]. They have `conf/yarn-site.xml`, changed by `settings`.
 *
 * @param hadoopJars Hadoop, and nothing of Spark's or Faro's
 */
final class YarnCluster(settings: Settings, val hadoopJars: Seq[String] = YarnCluster.Minicluster)
    extends Closeable {
  import YarnCluster._

  val network = new Network
  private val root = temporary()

  /** Where Faro is installed. */
  val home: Path = root.resolve("faro")

  /** What `HADOOP_CONF_DIR` names. */
  val conf: Path = Files.createDirectory(root.resolve("conf"))
  val localDirs: Seq[Path] = Seq("disk1", "disk2").map(root.resolve)
  val java: String = s"$Jdk/bin/java"

  private var node: Option[Program] = None

  install("bin/faro", sys.props("faro.bin"))

  def install(name: String, file: String): Unit = {
    Files.createDirectories(home.resolve(name).getParent)
    Files.createSymbolicLink(home.resolve(name), Paths.get(file))
  }

  /** Returns when the NodeManager has registered. */
  def start(): Unit = {
    configure(Map.empty)
    val resourceManager = launch("resourcemanager")
    node = Some(launch("nodemanager"))
    Seq(resourceManager, nodeManager).foreach(_.await("^started: "))
  }

  def nodeManager: Program = node.get

  /** Kills the NodeManager, if it still runs, and starts one that recovers its state. */
  def restartNodeManager(changes: Settings = Map.empty): Unit = {
    nodeManager.kill()
    configure(changes)
    node = Some(launch("nodemanager"))
    nodeManager.await("^started: ")
  }

  /** Starts a client of this cluster. */
  def run(command: Seq[String], environment: (String, String)*): Program =
    network.run(command, Seq("HADOOP_CONF_DIR" -> s"$conf", "JAVA_HOME" -> Jdk) ++ environment: _*)

  override def close(): Unit = network.close()

  private def launch(role: String): Program = {
    val classes = (conf.toString +: hadoopJars).mkString(File.pathSeparator)
    val options =
      QuickJvm ++ Seq("-Xmx512m", s"-Djava.io.tmpdir=${temporary()}", "-Dlog4j2.level=INFO")
    run((java +: options) ++ Seq("-cp", classes, "faro.integration.MiniYarn", role))
  }

  private def configure(changes: Settings): Unit = {
    val site = new Configuration(false)
    site.addResource(Root.resolve("conf/yarn-site.xml").toUri.toURL)
    val places = Map(
      "faro.home" -> s"$home",
      "hadoop.tmp.dir" -> s"$root/tmp",
      "yarn.nodemanager.recovery.dir" -> s"$root/recovery",
      "yarn.nodemanager.local-dirs" -> localDirs.mkString(","),
      "yarn.nodemanager.log-dirs" -> s"$root/logs"
    )
    (Small ++ places ++ settings ++ changes).foreach { case (key, value) => site.set(key, value) }
    tryWithResource(Files.newOutputStream(conf.resolve("yarn-site.xml")))(site.writeXml)
  }
}

object YarnCluster {

  /** The oldest Java that this Spark's Hadoop runs on. */
  lazy val Jdk: String =
    if (SPARK_VERSION.startsWith("3.")) script(Seq("conda-prefix", "openjdk", "8"))
    else sys.props("java.home")

  /** How the names of the jars begin that a NodeManager has before any service is added. */
  val HadoopsOwn = "hadoop-client|slf4j|jcl-over|log4j|activation|jakarta.xml.bind|javax.servlet"

  /** Spark's jars whose names begin with a match. */
  def sparkJars(pattern: String): Seq[String] =
    new File(sys.env("SPARK_HOME"), "jars").listFiles().toSeq.sorted.collect {
      case jar if pattern.r.findPrefixOf(jar.getName).isDefined => jar.getPath
    }

  private val MiniYarn = sys.props("faro.miniYarn").split(File.pathSeparator).toSeq

  /** One host that reacts quickly, and takes no notice of what else the machine is doing. */
  private val Small = Map(
    "yarn.resourcemanager.hostname" -> "localhost",
    "yarn.resourcemanager.connect.retry-interval.ms" -> "200",
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms" -> "100",
    "yarn.client.nodemanager-connect.retry-interval-ms" -> "500",
    "yarn.nodemanager.hostname" -> "localhost",
    "yarn.nodemanager.resource.memory-mb" -> "8192",
    "yarn.nodemanager.pmem-check-enabled" -> "false",
    "yarn.nodemanager.vmem-check-enabled" -> "false",
    "yarn.nodemanager.container-monitor.enabled" -> "false",
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage" -> "100",
    "yarn.scheduler.minimum-allocation-mb" -> "128",
    "yarn.scheduler.capacity.root.queues" -> "default",
    "yarn.scheduler.capacity.root.default.capacity" -> "100",
    "yarn.scheduler.capacity.maximum-am-resource-percent" -> "1",
    "ipc.client.connect.retry.interval" -> "200"
  )

  lazy val Minicluster: Seq[String] =
    RepairedClasses +: (MiniYarn ++ sparkJars(HadoopsOwn + "|leveldbjni|snappy-java|commons-log"))

  private lazy val RepairedClasses: String = {
    val directory = temporary()
    LevelDbRepair.write(MiniYarn.find(_.contains("minicluster")).get, directory)
    directory.toString
  }
}
