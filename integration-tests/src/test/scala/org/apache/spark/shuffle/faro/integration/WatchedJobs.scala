package org.apache.spark.shuffle.faro.integration

import java.net.Socket
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.{Files, Path, Paths}
import java.util.UUID

import scala.reflect.ClassTag

import org.apache.spark.{HashPartitioner, SparkContext, SparkEnv}
import org.apache.spark.shuffle.faro.FaroExecutor
import org.apache.spark.shuffle.faro.discovery.Membership
import org.apache.spark.shuffle.faro.integration.Applications._
import org.apache.spark.util.Utils

/**
 * The program that [[SecuritySuite]] watches: an uncompressed shuffle for each run on one
 * transport, with verbose logs. It prints its processes' command lines, and leaves each secret in
 * a file.
 */
object WatchedJobs {

  /** `encryption` is the one of Spark's wire-encryption settings that is on. */
  final case class Watched(transport: String, encryption: Option[String]) {
    val name: String = s"$transport-${encryption.getOrElse("plain")}"

    /** Worked out where it is needed, so that it does not travel with the tasks. */
    def marker: String = s"<the rows of $name>"
  }

  /** Spark allows these only with a secret of its own. The other runs use the driver's. */
  private val Authenticated =
    Seq("spark.network.crypto.enabled", "spark.authenticate.enableSaslEncryption")
  private val Tls = "spark.ssl.rpc.enabled"

  /** The plaintext control, and a run for each setting. */
  def on(transport: String): Seq[Watched] = {
    val keys = Authenticated ++ Seq("spark.network.sasl.serverAlwaysEncrypt", Tls)
    (None +: keys.map(Some(_))).map(Watched(transport, _))
  }

  /** Has Spark log at debug level, to standard error. */
  def verbose(folder: Path): String = s"-Dlog4j2.configurationFile=$folder/log4j2.properties"

  def writeLogSettings(folder: Path): Unit = {
    val spark = """appender.all.type = Console
      |appender.all.name = all
      |appender.all.target = SYSTEM_ERR
      |appender.all.layout.type = PatternLayout
      |appender.all.layout.pattern = %p %c{1}: %m%n
      |rootLogger.appenderRef.all.ref = all
      |logger.spark.name = org.apache.spark
      |logger.spark.level = debug""".stripMargin
    val native = read(Programs.Root.resolve("conf/log4rs.yaml")).replace("info", "trace")
    Files.write(folder.resolve("log4j2.properties"), spark.getBytes(ISO_8859_1))
    Files.write(folder.resolve("log4rs.yaml"), native.getBytes(ISO_8859_1))
  }

  /** One character for each byte. */
  def read(path: Path): String = new String(Files.readAllBytes(path), ISO_8859_1)

  def main(arguments: Array[String]): Unit = on(arguments(1)).foreach { watched =>
    val folder = Paths.get(arguments(0))
    val options = "spark.executor.extraJavaOptions"
    val secure = watched.encryption.toSeq.flatMap(key => (key -> "true") +: needs(key, folder))
    val settings = over(watched.transport) ++ secure ++ Map(
      options -> s"${Executors(options)} ${verbose(folder)}",
      "spark.shuffle.faro.logConfig" -> s"$folder/log4rs.yaml",
      "spark.shuffle.compress" -> "false",
      "spark.logConf" -> "true"
    )
    withSpark(Cluster, settings) { spark =>
      val sc = spark.sparkContext
      shuffle(sc, watched)
      assertFetchedBy(watched.transport)
      val executors = onEachExecutor(sc) { () =>
        getRefused()
        Iterator((sys.props("user.dir"), commandLine))
      }.collect()
      println(s"${watched.name} fetched: ${total(s"${watched.transport}.bytes")}")
      println(s"${watched.name} executors: ${executors.map(_._1).mkString(":")}")
      (executors.map(_._2) :+ commandLine).foreach(line => println(s"command line: $line"))
      Files.write(folder.resolve(watched.name), new Membership(sc.env, () => Map.empty).secret())
    }
  }

  /** What else Spark must be told before it starts with `key` on. */
  private def needs(key: String, folder: Path): Seq[(String, String)] = {
    val secret = UUID.randomUUID.toString
    if (Authenticated.contains(key)) {
      Seq("spark.authenticate" -> "true", "spark.authenticate.secret" -> secret)
    } else if (key == Tls) {
      val store = s"$folder/keys.p12"
      val keytool = s"${sys.props("java.home")}/bin/keytool"
      val pair = Seq("-genkeypair", "-keyalg", "EC", "-dname", "CN=localhost")
      val made = Programs.launch(keytool +: pair :+ "-keystore" :+ store :+ "-storepass" :+ secret)
      assert(made.status == 0, made)
      Seq("keyStore", "trustStore").flatMap { name =>
        Seq(s"spark.ssl.rpc.$name" -> store, s"spark.ssl.rpc.${name}Password" -> secret)
      }
    } else Nil
  }

  private def onEachExecutor[T: ClassTag](sc: SparkContext)(work: () => Iterator[T]) =
    sc.parallelize(1 to 2, 2).barrier().mapPartitions(_ => work())

  private def shuffle(sc: SparkContext, watched: Watched): Unit = {
    val rows = onEachExecutor(sc)(() => Iterator.tabulate(400)(_ -> watched.marker * 100))
    val shuffled = rows.partitionBy(new HashPartitioner(2))
    assert(shuffled.filter(_._2 == watched.marker * 100).count() == 800)
  }

  /** Gives this executor's engine something to log. */
  private def getRefused(): Unit = {
    val peer = FaroExecutor(SparkEnv.get).node.get.member.peer
    Utils.tryWithResource(new Socket(peer.address, peer.port)) { socket =>
      socket.getOutputStream.write(new Array[Byte](8))
      assert(socket.getInputStream.read() == -1)
    }
  }

  private def commandLine: String = read(Paths.get("/proc/self/cmdline")).replace(0.toChar, ' ')
}
