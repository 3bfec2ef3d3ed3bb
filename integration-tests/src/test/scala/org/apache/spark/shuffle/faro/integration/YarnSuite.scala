package org.apache.spark.shuffle.faro.integration

import java.io.File
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.{Files, Path}

import org.apache.hadoop.conf.Configuration
import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.shuffle.faro.integration.Applications._
import org.apache.spark.shuffle.faro.integration.Programs.{mainClass, signal, temporary, Java, Root}
import org.apache.spark.util.Utils.tryWithResource

/** Spark's shuffle services with Faro's daemon, under jobs whose writers have gone. */
class YarnSuite extends AnyFunSuite {
  private val FarosJar = sys.props("faro.yarnJar")
  private val Services = "yarn.nodemanager.aux-services"
  private val Stock = Map(
    s"$Services.spark_shuffle.class" -> "org.apache.spark.network.yarn.YarnShuffleService",
    s"$Services.spark_shuffle.classpath" -> SparksService.ClassPath)
  private val Authenticated = Map("spark.authenticate" -> "true")
  private val Encrypted = Authenticated + ("spark.network.crypto.enabled" -> "true")

  test("on YARN, the daemon serves the output of executors that are gone, until the job ends") {
    withYarn(Authenticated) { node =>
      node.withJob(over("socket") ++ Authenticated) { job =>
        val read = job.read()
        assertServed(read, "socket")
        Tasks.await(assert(node.metric("served.bytes") >= read("service.bytes")))
        assert(node.metric("applications") == 1)
      }
      Tasks.await(assert(node.metric("applications") == 0))
    }
  }

  test("a canary beside Spark's service serves by the fabric, and serves stock jobs too", Slow) {
    val (overlay, port) = (temporary(), "spark.shuffle.service.port" -> "7338")
    val site = new Configuration(false)
    Seq(
      port,
      "spark.yarn.shuffle.service.metrics.namespace" -> "canary",
      "spark.shuffle.faro.service.transport" -> "fabric",
      "spark.shuffle.faro.service.provider" -> over("fabric")("spark.shuffle.faro.provider")
    ).foreach { case (key, value) => site.set(key, value) }
    tryWithResource(Files.newOutputStream(overlay.resolve("spark-shuffle-site.xml")))(site.writeXml)
    val canary = Map(
      Services -> "spark_shuffle,faro_shuffle",
      s"$Services.faro_shuffle.class" -> "faro.yarn.FaroShuffleService",
      s"$Services.faro_shuffle.classpath" -> s"$overlay:$FarosJar:${SparksService.ClassPath}"
    )
    withYarn(Stock ++ canary) { node =>
      val chosen = Map("spark.shuffle.service.name" -> "faro_shuffle", port)
      node.withJob(Lenient ++ chosen + ("spark.shuffle.manager" -> "sort")) { job =>
        assert(job.read()("tasks.failed") == 0)
        assert(node.metric("applications", "canary") == 0)
      }
      node.withJob(over("fabric") ++ chosen)(job => assertServed(job.read(), "fabric"))
    }
  }

  test("encrypted reads outlive the daemon, the NodeManager and a crash loop", Slow) {
    val patient = Map("spark.shuffle.io.maxRetries" -> "180", "spark.shuffle.io.retryWait" -> "1s")
    def assertResumed(read: Map[String, Long]): Unit = {
      assert(read("tasks.failed") == 0 && read("retries") > 0, read)
      assert(read("service.bytes") > 0 && read("encrypted.bytes") == read("service.bytes"), read)
    }
    withYarn(Encrypted) { node =>
      import node.{daemons, yarn}
      node.withJob(Lenient ++ Encrypted ++ patient) { job =>
        assertResumed(job.readAround(node.killDaemon())(()))
        Tasks.await(assertServed(job.read(), "socket"))

        assertResumed(job.readAround {
          yarn.nodeManager.kill()
          Tasks.await(assert(daemons.isEmpty))
        }(yarn.restartNodeManager()))
        Tasks.await(assertServed(job.read(), "socket"))

        Tasks.await {
          node.killDaemon()
          assert(yarn.nodeManager.lines.exists(_.matches("(?i).*giv(es|en|ing) up.*")))
        }
        assertLeftToNetty(job.read())
        assert(daemons.isEmpty)
      }
    }
  }

  test("a running job goes from Spark's service to Faro's and back", Slow) {
    withYarn(Stock ++ Authenticated) { node =>
      import node.yarn
      node.withJob(Lenient ++ Authenticated + ("spark.shuffle.io.retryWait" -> "1s")) { job =>
        assertLeftToNetty(job.read())
        assert(!yarn.nodeManager.lines.exists(_.contains("RpcHandler#receive")), yarn.nodeManager)

        yarn.restartNodeManager(
          Map(
            s"$Services.spark_shuffle.class" -> "faro.yarn.FaroShuffleService",
            s"$Services.spark_shuffle.classpath" -> s"$FarosJar:${SparksService.ClassPath}"))
        Tasks.await(assertServed(job.read(), "socket"))

        // Only the tasks that were inside a long block have to start again.
        val read = job.readAround(yarn.restartNodeManager())(())
        assert(read("tasks.failed") <= ServiceJob.Readers / 2, read)
        assert(read("service.bytes") > 0 && read("stock.bytes") > 0, read)
        assertLeftToNetty(job.read())
      }
    }
  }

  test("the standalone service has the daemon too", Slow) {
    tryWithResource(new Network) { network =>
      val (conf, disk) = (temporary(), temporary())
      val secret = Encrypted + ("spark.authenticate.secret" -> "one for the whole cluster")
      write(conf.resolve("spark-defaults.conf"), secret)
      val environment = Seq("SPARK_LOCAL_DIRS" -> s"$disk", "JAVA_HOME" -> YarnCluster.Jdk)
      val service = network.run(
        Seq(s"${sys.env("SPARK_HOME")}/bin/spark-class", "faro.yarn.StandaloneShuffleService"),
        environment ++ Seq("SPARK_CONF_DIR" -> s"$conf", "SPARK_DIST_CLASSPATH" -> FarosJar): _*
      )
      Tasks.await(assert(network.processes("faro serve").nonEmpty, service))
      val master = s"local-cluster[1,${ServiceJob.Readers},1024]"
      val settings = over("socket") ++ secret
      tryWithResource(new ServiceClient(network.run(_, environment: _*), master, settings)) { job =>
        assertServed(job.read(), "socket")
      }
    }
  }

  test("the service tells the daemon of each application's own files and latest secret", Slow) {
    tryWithResource(new Network) { network =>
      val classes = Seq(sys.props("java.class.path"), FarosJar, SparksService.Jar)
      val command = Seq(Java, "-Dlog4j2.level=WARN") ++
        Seq(s"-Dfaro.root=$Root", "-cp", classes.mkString(File.pathSeparator)) ++
        Seq(mainClass(ServiceProbe), temporary().toString)
      val outcome = network.run(command).finish()
      val byFaro = outcome.mentions("Leaving executor thief")
      // Against the stand-in, the refusal must be Faro's own.
      val bySpark =
        if (SparksService.IsReal) outcome.mentions("Spark refused executor thief") else 0
      assert(outcome.status == 0 && byFaro + bySpark == 1, outcome)
    }
  }

  private def assertServed(read: Map[String, Long], transport: String): Unit = {
    assert(read("service.bytes") > 0 && read("service.bytes") == read(s"$transport.bytes"), read)
    assert(Seq("stock.bytes", "local.bytes", "tasks.failed").forall(read(_) == 0), read)
  }

  private def assertLeftToNetty(read: Map[String, Long]): Unit =
    assert(read("stock.bytes") > 0 && read("service.bytes") + read("tasks.failed") == 0, read)

  private def write(file: Path, properties: Settings): Unit =
    Files.write(file, properties.map { case (k, v) => s"$k=$v\n" }.mkString.getBytes(UTF_8))

  private def withYarn(settings: Settings)(body: Node => Any): Unit = {
    val spark = "faro.spark.yarn-shuffle" -> SparksService.ClassPath
    tryWithResource(new YarnCluster(settings + spark))(yarn => body(new Node(yarn)))
  }

  /** A started cluster, and what an operator can see of its one node. */
  private final class Node(val yarn: YarnCluster) {
    private val metrics = temporary().resolve("metrics")

    yarn.install("jars/faro-yarn.jar", FarosJar)
    // Spark registers real paths, which here are not the ones that the NodeManager was given.
    Files.createSymbolicLink(yarn.localDirs.last, temporary())
    write(
      yarn.conf.resolve("hadoop-metrics2.properties"),
      Map(
        "*.period" -> "1",
        "nodemanager.sink.file.class" -> "org.apache.hadoop.metrics2.sink.FileSink",
        "nodemanager.sink.file.filename" -> s"$metrics")
    )
    yarn.start()

    def withJob(settings: Settings)(body: ServiceClient => Any): Unit =
      withClue(new AnyRef {
        override def toString = s"The NodeManager had ${yarn.nodeManager}\n"
      }) {
        tryWithResource(new ServiceClient(yarn.run(_), "yarn", settings))(body)
      }

    def daemons: Seq[String] = yarn.network.processes("faro serve")

    def killDaemon(): Unit = daemons.foreach(signal("KILL", _))

    /** The latest value that Hadoop's metrics have published. */
    def metric(name: String, namespace: String = "sparkShuffleService"): Long = {
      val lines = new String(Files.readAllBytes(metrics), UTF_8).split("\n", -1).init
      val latest = lines.filter(_.contains(s"${namespace}Faro:")).last
      s" $name=(\\d+)".r.findFirstMatchIn(latest).getOrElse(fail(latest)).group(1).toLong
    }
  }
}

/** What stands for the operator's yarn-shuffle jar, unless `FARO_YARN_SHUFFLE_JAR` names one. */
private object SparksService {
  private val real = sys.env.get("FARO_YARN_SHUFFLE_JAR")

  val IsReal: Boolean = real.isDefined

  val Jar: String = real.getOrElse(sys.props("faro.yarnStandIn"))

  val ClassPath: String = real.getOrElse {
    (Jar +: YarnCluster.sparkJars(s"(?!${YarnCluster.HadoopsOwn})")).mkString(File.pathSeparator)
  }
}
