package org.apache.spark.shuffle.faro.integration

import java.io.File
import java.nio.ByteBuffer
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Paths}
import java.util.{Map => JMap}
import java.util.concurrent.{CompletableFuture, ExecutionException}

import _root_.faro._
import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.hadoop.metrics2.MetricsRecord
import org.apache.hadoop.metrics2.impl.MetricsCollectorImpl
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem
import org.apache.hadoop.yarn.api.records.ApplicationId
import org.apache.hadoop.yarn.server.api._
import org.scalatest.Assertions

import org.apache.spark.network.sasl.ShuffleSecretManager
import org.apache.spark.network.shuffle.{ExecutorDiskUtils, ExternalBlockStoreClient}
import org.apache.spark.network.shuffle.protocol.ExecutorShuffleInfo
import org.apache.spark.network.util.{MapConfigProvider, TransportConf}
import org.apache.spark.util.Utils.tryWithResource

/** Plays the NodeManager and two applications to a `FaroShuffleService`, in a given directory. */
object ServiceProbe extends Assertions {
  private val (host, port) = ("127.0.0.1", 7337)

  def main(arguments: Array[String]): Unit = {
    val disk = arguments(0)
    val service = start(disk)
    val (first, other) = (new Attempt(service, disk, 1, "a"), new Attempt(service, disk, 2, "b"))
    first.register("1", first.write("first"))
    try first.register("thief", other.write("private"))
    catch {
      // Spark 4.3's own service does this before Faro sees the registration. The stand-in does not.
      case refusal: RuntimeException if refusal.toString.contains("is not within application") =>
        println("Spark refused executor thief")
    }
    other.register("1", other.write("other"))
    val daemon = first.ask(first.id)
    assert(daemon.executors.toArray.toSeq == Seq("1"))
    assert(first.fetch(daemon, "1") == "first")
    assertThrows[FetchException](first.fetch(daemon, "thief"))
    assertThrows[ExecutionException](first.ask(other.id))
    assert(other.fetch(other.ask(other.id), "1") == "other")

    assertMetricsOutlastAHang()

    val second = new Attempt(service, disk, 1, "c")
    Tasks.await(assertThrows[FetchException](first.fetch(daemon, "1")))
    second.register("1", second.write("second"))
    assert(second.fetch(second.ask(second.id), "1") == "second")

    service.stopApplication(new ApplicationTerminationContext(second.id))
    Tasks.await(assertThrows[FetchException](second.fetch(daemon, "1")))
    assert(other.fetch(daemon, "1") == "other")
    service.stop()
    sys.exit()
  }

  /** A call that waited for the daemon would return only once that had been replaced. */
  private def assertMetricsOutlastAHang(): Unit = {
    def applications = {
      val collector = new MetricsCollectorImpl
      DefaultMetricsSystem.instance.getSource("sparkShuffleServiceFaro").getMetrics(collector, true)
      val record: MetricsRecord = collector.getRecords.get(0)
      val found = record.metrics.iterator
      Iterator.continually(found.next()).find(_.name == "applications").get.value.intValue
    }
    Tasks.await(assert(applications == 2))
    val daemon = ProcessHandle.current.children.findFirst.get
    Programs.whileStopped(daemon.pid.toString)(assert(applications == 2 && daemon.isAlive))
  }

  private def start(disk: String): AuxiliaryService = {
    val conf = new Configuration(false)
    conf.set("spark.authenticate", "true")
    conf.set("spark.yarn.shuffle.stopOnFailure", "true")
    conf.set("yarn.nodemanager.local-dirs", disk)
    val kind = Class.forName("faro.yarn.FaroShuffleService").asSubclass(classOf[AuxiliaryService])
    val service = kind.getConstructor().newInstance()
    service.setRecoveryPath(new Path(Files.createDirectory(Paths.get(disk, "recovery")).toUri))
    service.init(conf)
    service.start()
    service
  }

  private final class Attempt(service: AuxiliaryService, disk: String, app: Int, secret: String) {
    val id: ApplicationId = ApplicationId.newInstance(1, app)
    private val user = s"user$app"
    service.initializeApplication(
      new ApplicationInitializationContext(user, id, UTF_8.encode(secret)))

    /** A new executor's directory, with one block in it. */
    def write(block: String): String = {
      val directory = s"$disk/usercache/$user/appcache/$id/blockmgr-$block"
      val index = ByteBuffer.allocate(16).putLong(0).putLong(block.length.toLong).array
      for ((suffix, bytes) <- Seq("data" -> block.getBytes(UTF_8), "index" -> index)) {
        val file = new File(
          ExecutorDiskUtils.getFilePath(Array(directory), 1, s"shuffle_0_0_0.$suffix"))
        file.getParentFile.mkdirs()
        Files.write(file.toPath, bytes)
      }
      directory
    }

    def register(executor: String, directory: String): Unit = withClient {
      val manager = "org.apache.spark.shuffle.faro.FaroShuffleManager"
      _.registerWithShuffleServer(
        host,
        port,
        executor,
        new ExecutorShuffleInfo(Array(directory), 1, manager))
    }

    /** Asks about any application, having authenticated as this one. */
    def ask(about: ApplicationId): Announcement = withClient { client =>
      client.claim(about)
      val answer = new CompletableFuture[JMap[String, Array[String]]]
      client.getHostLocalDirs(host, port, Array.empty, answer)
      Announcement.fromAnswer(answer.get())
    }

    def fetch(daemon: Announcement, executor: String): String = {
      val settings = new EngineSettings(id.toString, secret.getBytes(UTF_8))
      settings.retries = 0
      settings.transport = "socket"
      val plan = new FetchPlan(0, 0, 1, 0, 1)
      plan.checksum = null
      plan.addSource(executor, Peer.service(host, daemon.port), Array(0), Array(0L), Array(1), 1)
      val (engine, block) = (new Engine(settings), new Array[Byte](64))
      try new String(block, 0, engine.read(plan, () => ()).read(block, 0, block.length), UTF_8)
      finally engine.close()
    }

    private def withClient[T](body: Client => T): T = {
      val secrets = new ShuffleSecretManager
      secrets.registerApp(id.toString, secret)
      tryWithResource(new Client(secrets)) { client =>
        client.init(id.toString)
        body(client)
      }
    }
  }

  private final class Client(secrets: ShuffleSecretManager)
      extends ExternalBlockStoreClient(
        new TransportConf("shuffle", MapConfigProvider.EMPTY),
        secrets,
        true,
        60000) {
    def claim(application: ApplicationId): Unit = appId = application.toString
  }
}
