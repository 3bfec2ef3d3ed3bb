package org.apache.spark.shuffle.faro.integration.mapreduce

import java.nio.file.{Files, FileSystems, Path, Paths}
import java.util.zip.{ZipEntry, ZipInputStream}

import org.apache.hadoop.util.VersionInfo
import org.scalatest.BeforeAndAfterAll
import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.shuffle.faro.integration.{Brief, Slow, Tasks}
import org.apache.spark.shuffle.faro.integration.Applications.Settings
import org.apache.spark.shuffle.faro.integration.Programs.{
  bundledLibrary,
  launch,
  temporary,
  whileStopped
}
import org.apache.spark.shuffle.faro.integration.mapreduce.MapReduceCluster._
import org.apache.spark.util.Utils.tryWithResource

/** The real plugin against the real handler, held to what Hadoop's plugin makes of the same files. */
class MapReducePluginSuite extends AnyFunSuite with BeforeAndAfterAll {
  private val Faro = "mapreduce.shuffle.faro."
  private val Handler = Map(
    "rig.handler" -> FaroHandler,
    "rig.recovery" -> s"${temporary()}",
    s"${Faro}service.address" -> "127.0.0.1",
    s"${Faro}service.provider" -> "tcp")
  private val ShortPenalty = Map("mapreduce.reduce.shuffle.retry-delay.max.ms" -> "1200")
  private val Impatient = Map("mapreduce.reduce.shuffle.fetch.retry.timeout-ms" -> "0")

  /** Segments over 100 KB go to disk, and the rest are merged whenever 260 KB have come. */
  private val LittleMemory =
    Map("mapreduce.reduce.memory.totalbytes" -> "571428", "mapreduce.task.io.sort.factor" -> "2")

  private lazy val cluster = new MapReduceCluster
  private lazy val rig = {
    val rig = new Rig(cluster)
    rig("start", Handler)
    rig
  }
  private val numbers = Iterator.from(1)

  override def afterAll(): Unit = cluster.close()

  /** A job whose maps have finished. Their segments take the lengths in `bytes` in turn. */
  private class Job(maps: Int, bytes: String, own: Settings = Map.empty, reducers: Int = 2) {
    val settings: Settings =
      tasks(maps, reducers) ++ own + ("rig.job" -> s"${numbers.next()}") + ("rig.bytes" -> bytes)
    rig("admit", settings)
    rig("map", settings)
    private val stock = rig("reduce", settings ++ StockPlugin)
    private val records = (0 until maps).map(it => bytes.split(',')(it % bytes.split(',').length))
    assert(stock("rows").startsWith(s"${reducers * records.map(_.toInt / 100).sum} "))

    /** Writes what the maps would if they ran again. */
    def withSecondAttempts(): Job = {
      rig("map", settings + ("rig.attempt" -> "1"))
      this
    }

    def reduce(more: Settings = Map.empty, on: Rig = rig): Settings = {
      val answer = on("reduce", settings ++ more)
      Seq("rows", "SHUFFLED_MAPS", "REDUCE_SHUFFLE_BYTES").foreach(it =>
        assert(answer(it) == stock(it), it))
      answer
    }

    def failure(more: Settings, on: Rig = rig): String =
      on.attempt("reduce", settings ++ more)("error")
  }

  private def assertMovedBy(answer: Settings, paths: String*): Unit = {
    val all = Seq("FARO_SOCKET", "FARO_FABRIC", "FARO_ENCRYPTED", "HTTP")
    assert(all.filter(path => answer(s"${path}_BYTES") != "0") == paths, answer)
  }

  private def codec(name: String): Settings = Map(
    "mapreduce.map.output.compress" -> "true",
    "mapreduce.map.output.compress.codec" -> s"org.apache.hadoop.io.compress.${name}Codec")

  private val EncryptedSpills = Map("mapreduce.job.encrypted-intermediate-data" -> "true")

  test("empty, small and large segments give Hadoop's rows on either transport", Brief) {
    val job = new Job(45, "0,100,16000,70000,700000")
    assertMovedBy(job.reduce(), "FARO_SOCKET")
    val fabric = Map(s"${Faro}transport" -> "fabric", s"${Faro}provider" -> "tcp")
    assertMovedBy(job.reduce(fabric), "FARO_FABRIC")
  }

  test("compressed and encrypted segments are merged in memory and on disk") {
    // Hadoop 3.3 cannot write Gzip map outputs without its native library.
    val deflate = codec(if (VersionInfo.getVersion.startsWith("3.3.")) "Default" else "Gzip")
    for (kind <- Seq(Map.empty[String, String], codec("Snappy"), deflate ++ EncryptedSpills)) {
      val answer = new Job(16, "0,90000,90000,400000", kind ++ LittleMemory, reducers = 1).reduce()
      assertMovedBy(answer, "FARO_SOCKET")
      assert(answer("MERGED_MAP_OUTPUTS").toInt > 0)
    }
    assert(rig.logged("Shuffling to disk").nonEmpty && rig.logged("Initiating in-memory").nonEmpty)
  }

  test("maps that finish late are waited for, and an obsolete attempt is not fetched") {
    val job = new Job(6, "1000", reducers = 1).withSecondAttempts()
    Files.delete(cluster.output(2))
    val answer = job.reduce(Map("rig.mapsAtOnce" -> "2", "rig.obsolete" -> "2"))
    assert(answer("reported") == "" && answer("FAILED_SHUFFLE") == "0")
    assert(answer("progress").matches(".*copy rate\\([1-5] of 6 at .*"))
  }

  test("a map that succeeds twice is merged once, and one that is given up is not waited for") {
    val job = new Job(6, "1000,0", Map("rig.givenUp" -> "3"), reducers = 1).withSecondAttempts()
    val byHttp = Lenient + (s"${Faro}service.port" -> "13571")
    assertMovedBy(job.reduce(Map("rig.twice" -> "2")), "FARO_SOCKET")
    assertMovedBy(job.reduce(byHttp + ("rig.twice" -> "2")), "HTTP")
  }

  test("in seeded histories, Faro's scheduler merges, reports and gives up just as Hadoop's does") {
    val stock = rig("schedule", tasks(12, 1))
    val faro = rig("schedule", tasks(12, 1) + ("rig.faro" -> "true"))
    stock.keys.foreach(seed => assert(faro(seed) == stock(seed), seed))
    for (decision <- Seq("dropped", "reported [attempt", "gave up", "done true", "done false")) {
      assert(stock.values.exists(_.contains(decision)), decision)
    }
  }

  test("each node that appears brings another fetcher, up to the job's limit") {
    val nodes = (1 to 4).map(it => s"http://127.0.0.1:$it").mkString(",")
    val job = new Job(6, "1000", reducers = 1)
    for ((allowed, expected) <- Seq(3 -> 3, 9 -> 4)) {
      val copies = "mapreduce.reduce.shuffle.parallelcopies" -> s"$allowed"
      val late = Map("rig.nodes" -> nodes, "rig.mapsAtOnce" -> "2", copies)
      assert(job.reduce(late)("fetchers") == s"$expected")
    }
  }

  for ((name, kind, tags) <- Seq(
      ("compressed", codec("Snappy"), Nil),
      ("plain", Map.empty[String, String], Seq(Slow)),
      ("encrypted", EncryptedSpills, Seq(Slow)))) {
    test(s"just the lost and damaged $name outputs are reported, and fetched anew", tags: _*) {
      val job = new Job(40, "2000,2000,2000,2000,400000", kind ++ LittleMemory, reducers = 1)
        .withSecondAttempts()
      val harms = Seq[Int => Any](
        map => Files.delete(cluster.output(map)),
        map => Files.delete(cluster.output(map, "file.out.index")),
        map => flipByte(cluster.output(map, "file.out.index"), _ => 15),
        // Under Snappy this is a length of a gigabyte, which the heap cannot hold.
        map => flipByte(cluster.output(map), _ => 4),
        map => flipByte(cluster.output(map), _ / 2),
        map => flipByte(cluster.output(map), _ - 1),
        map =>
          Files.write(cluster.output(map), Files.readAllBytes(cluster.output(map)).dropRight(3)),
        map => {
          val link = cluster.output(map)
          Files.createSymbolicLink(link, Files.move(link, temporary().resolve("elsewhere")))
        }
      )
      // Harms 4 and 5 meet segments that go to disk.
      val harmed = Seq(10, 11, 12, 13, 14, 19, 20, 21)
      harmed.zip(harms).foreach { case (map, harm) => harm(map) }
      flipByte(cluster.output(22), _ / 2)
      val answer = job.reduce(ShortPenalty ++ Lenient)
      assert(answer("reported") == (harmed :+ 22).map(map => s"${map}_0").mkString(","))
      assertMovedBy(answer, "FARO_SOCKET")
    }
  }

  test("a reducer outlives the loss of most of a node's outputs", Slow) {
    val (job, lost) = (new Job(75, "1000", reducers = 1).withSecondAttempts(), 25 until 75)
    lost.foreach(map => Files.delete(cluster.output(map)))
    val answer = job.reduce(Map("mapreduce.reduce.shuffle.retry-delay.max.ms" -> "5000"))
    assert(answer("reported") == lost.map(map => s"${map}_0").mkString(","))
  }

  test("a node that has only Hadoop's handler is read by HTTP, unless that is forbidden") {
    val stock = Map("mapreduce.shuffle.port" -> "13570")
    rig("start", stock)
    val job =
      new Job(6, "1000", Map("rig.nodes" -> "http://127.0.0.1:13562,http://127.0.0.2:13570"))
    assertMovedBy(job.reduce(Lenient), "FARO_SOCKET", "HTTP")
    assert(job.failure(Impatient).matches(".*127.0.0.2:13570.*refused.*fallback is false.*"))
    rig("stop", stock)
  }

  test("a reducer stops trying daemons once three nodes have been silent", Slow) {
    val nodes = (1 to 8).map(it => s"http://127.0.0.$it:13562").mkString(",")
    val oneAtATime = Map(
      "mapreduce.reduce.shuffle.parallelcopies" -> "1",
      "mapreduce.reduce.shuffle.connect.timeout" -> "1000")
    whileHandlerHas(Map(s"${Faro}service.address" -> "0.0.0.0")) {
      val job = new Job(8, "1000", Map("rig.nodes" -> nodes), reducers = 1)
      assertMovedBy(job.reduce(), "FARO_SOCKET")
      def tried = rig.logged("that node's outputs come by HTTP").size
      val before = tried
      whileStopped(cluster.daemons.head)(assertMovedBy(job.reduce(oneAtATime ++ Lenient), "HTTP"))
      assert(tried - before == 3 && rig.logged("3 nodes are silent on port 13563").size == 1)
    }
  }

  test("only its own token gets a job's outputs, and only until the job ends") {
    val job = new Job(2, "1000")
    val refused = ".*does not serve this job \\(.*refused.*"
    assert(job.failure(Impatient + ("rig.secret" -> "another")).matches(refused))
    assertMovedBy(job.reduce(), "FARO_SOCKET")
    rig("end", job.settings)
    Tasks.await(assert(job.failure(Impatient).matches(refused)))
  }

  test(
    "a job is served after its daemon dies, and after Hadoop's handler gives way to Faro's",
    Brief) {
    rig("stop")
    assert(cluster.daemons.isEmpty)
    rig("start", Handler - "rig.handler")
    val job = new Job(3, "1000")
    rig("stop")
    rig("start", Handler)
    assertMovedBy(job.reduce(), "FARO_SOCKET")
    kill(cluster.daemons)
    assertMovedBy(job.reduce(), "FARO_SOCKET")
  }

  test("jobs start and end while the daemon hangs, and it catches up afterwards", Slow) {
    val ended = new Job(1, "1000")
    val daemons = cluster.daemons
    val started = whileStopped(daemons.head) {
      rig("end", ended.settings)
      new Job(1, "1000")
    }
    // A call that waited for it would have returned only once it had been replaced.
    assert(cluster.daemons == daemons)
    assertMovedBy(started.reduce(), "FARO_SOCKET")
    assert(ended.failure(Impatient).contains("does not serve this job"))
  }

  test("with encrypted shuffle on the job or on the node, every byte travels encrypted") {
    val store = temporary().resolve("keys.p12")
    val keytool = Seq(s"${sys.props("java.home")}/bin/keytool", "-genkeypair", "-keyalg", "EC") ++
      Seq("-dname", "CN=localhost", "-keystore", s"$store", "-storepass", "password")
    assert(launch(keytool).status == 0)
    for ((side, kind) <- Seq("server" -> "keystore", "client" -> "truststore")) {
      val keys = Map("location" -> s"$store", "password" -> "password")
      cluster.configure(s"ssl-$side.xml", keys.map(it => s"ssl.$side.$kind.${it._1}" -> it._2))
    }
    val ssl = Map("mapreduce.shuffle.ssl.enabled" -> "true")
    def assertEncrypted(answer: Settings) = {
      assertMovedBy(answer, "FARO_SOCKET", "FARO_ENCRYPTED")
      assert(answer("FARO_ENCRYPTED_BYTES") == answer("FARO_SOCKET_BYTES"))
    }
    val job = new Job(3, "1000,400000")
    assertEncrypted(job.reduce(ssl))
    whileHandlerHas(ssl) {
      assertEncrypted(job.reduce())
      val noDaemon =
        Map("rig.nodes" -> "https://localhost:13562", s"${Faro}service.port" -> "13571")
      assertMovedBy(job.reduce(ssl ++ noDaemon ++ Lenient), "HTTP")
    }
    val certificates = "hadoop.ssl.require.client.cert"
    whileHandlerHas(ssl + (certificates -> "true"))(assert(cluster.daemons.isEmpty))
    assert(rig.logged("by HTTP only").exists(_.contains(certificates)))
  }

  test("a handler whose daemon does not start says why, and serves by HTTP", Slow) {
    whileHandlerHas(Map(s"${Faro}service.memory" -> "plenty")) {
      assertMovedBy(new Job(2, "1000").reduce(Lenient), "HTTP")
    }
    assert(rig.logged("by HTTP only").exists(_.contains(s"${Faro}service.memory")))
  }

  test("a bad setting fails the reducer, with its key and what is allowed") {
    val job = new Job(1, "1000")
    for ((name, allowed) <- Seq(
        "transport" -> "one of auto, fabric, socket",
        "fallback" -> "one of true, false",
        "memory.mb" -> "a number from 16 to 65536",
        "service.port" -> "a number from 1 to 65535"
      )) {
      assert(
        job.failure(Map(Faro + name -> "0")).endsWith(s"""$name is "0", but must be $allowed"""))
    }
  }

  test("without its library the plugin fetches by HTTP, and says so once", Slow) {
    val jar: Path = Files.copy(Paths.get(Jar), temporary().resolve("faro.jar"))
    tryWithResource(FileSystems.newFileSystem(jar, null: ClassLoader))(files =>
      Files.delete(bundledLibrary(files.getPath("faro"))))
    val job = new Job(2, "1000", reducers = 1)
    tryWithResource(new Rig(cluster, jar = s"$jar")) { bare =>
      assertMovedBy(job.reduce(Lenient, bare), "HTTP")
      assert(bare.logged("Faro").map(_.contains("libfaro.so loads neither")) == Seq(true))
      assert(job.failure(Strict, bare).contains("fallback is false"))
    }
  }

  test("the jars hold the library uncompressed, and can still be read as streams") {
    for (jar <- Seq(Jar, sys.props("faro.jar"))) {
      tryWithResource(new ZipInputStream(Files.newInputStream(Paths.get(jar)))) { zip =>
        val entries = Iterator.continually(zip.getNextEntry).takeWhile(_ != null)
        val libraries = entries.filter(_.getName.endsWith("/libfaro.so"))
        assert(libraries.map(_.getMethod).toList == List(ZipEntry.STORED), jar)
      }
    }
  }

  private def whileHandlerHas(settings: Settings)(body: => Unit): Unit = {
    def restart(more: Settings) = Seq("stop", "start").foreach(rig(_, Handler ++ more))
    restart(settings)
    try body
    finally restart(Map.empty)
  }
}
