package org.apache.spark.shuffle.faro

import java.io.File
import java.nio.charset.StandardCharsets.UTF_8
import java.nio.file.Files

import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.SparkConf
import org.apache.spark.io.LZFCompressionCodec
import org.apache.spark.util.Utils

class FaroConfSuite extends AnyFunSuite {
  private def read(settings: (String, String)*) = new FaroConf(
    new SparkConf(false).setAll(settings))

  private def reference(name: String) = "$" + s"{$name}"

  /** Making the manager is the first thing that Faro does on a driver. */
  private def assertRefused(key: String, value: String, allowed: String): Unit = {
    val conf = new SparkConf(false).set(key, value)
    val message =
      intercept[IllegalArgumentException](new FaroShuffleManager(conf, isDriver = true)).getMessage
    assert(message.contains(s"$key is '$value'") && message.contains(allowed), message)
  }

  test("case and spaces make no difference") {
    val conf =
      read("spark.shuffle.faro.transport" -> " Fabric\t", "spark.shuffle.faro.fallback" -> "FALSE ")
    assert(conf.transport == "fabric" && !conf.fallback)
  }

  test("sizes are read as Spark reads its own memory settings") {
    Seq("64m", "64MB", " 64M ", "65536k", "64").foreach { size =>
      assert(read("spark.shuffle.faro.memory" -> size).memoryBytes == 64L << 20, size)
    }
  }

  test("the default budget is half of the container's overhead, up to 512 MiB") {
    assert(read().memoryBytes == 192L << 20)
    assert(read("spark.executor.memoryOverhead" -> "100").memoryBytes == 50L << 20)
    assert(read("spark.executor.memory" -> "8000m").memoryBytes == 400L << 20)
    assert(read("spark.executor.memory" -> "64g").memoryBytes == 512L << 20)
  }

  test("a bad value is refused with the key, the value and what is allowed") {
    Seq(
      ("transport", "rdma", "auto, fabric or socket"),
      ("memory", "1m", "from 16m"),
      ("memory", "1.5g", "such as 256m"),
      ("fallback", "no", "true or false"),
      ("broadcast", "off", "true or false"),
      ("broadcast.minSize", "0", "above 0"),
      ("broadcast.minExecutors", "four", "a whole number"),
      ("communicator.eagerLimit", "2g", "from 0 to"),
      ("interface", " ", "a subnet")
    ).foreach { case (name, value, allowed) =>
      assertRefused(s"spark.shuffle.faro.$name", value, allowed)
    }
  }

  test("an unknown key is reported with the nearest real one") {
    val warnings =
      read("spark.shuffle.faro.Memory" -> "1g", "spark.shuffle.faro.reader" -> "stock").unknownKeys
    assert(warnings.size == 1 && warnings.head.contains("Did you mean spark.shuffle.faro.memory?"))
  }

  test("the daemon's keys, in a file that applications read too, are not taken for slips") {
    assert(read("spark.shuffle.faro.service.port" -> "7400").unknownKeys.isEmpty)
  }

  test("a value may refer to another setting, as in Spark's own") {
    val conf =
      read("spark.site.budget" -> "64m", FaroConf.Memory.key -> reference("spark.site.budget"))
    assert(conf.memoryBytes == 64L << 20)
  }

  test("a reference that only executors can resolve passes on the driver") {
    val value = reference("env:FARO_ONLY_ON_EXECUTORS")
    val conf = new SparkConf(false)
    Seq(FaroConf.Interface.key, FaroConf.LogConfig.key, "spark.shuffle.compress")
      .foreach(conf.set(_, value))
    SparkSettings.check(conf)
    LogFile.check(conf)
    assert(new FaroConf(conf).interface.contains(value))
  }

  test("an interface must have the form of a name or of a subnet") {
    val key = FaroConf.Interface.key
    Seq("ib0", "eth0.100", "eth0:1", "enP1s0f0np0", "10.1.0.0/16", "fd00::/8", "FD00:1::/128")
      .foreach(value => assert(read(key -> s" $value ").interface.contains(value)))
    Seq(
      "10.1.0.0/33",
      "10.1/16",
      "10.1.0.256/24",
      "10.1.0.0/255.255.0.0",
      "10.1.0.0 /16",
      "10.1.0.0/",
      "10.1.0.7",
      "fd00::1",
      "fd00::/129",
      "ib0,ib1",
      "\"ib0\"",
      "sixteen-letters0"
    ).foreach(value => assertRefused(key, value, "such as ib0 or 10.1.0.0/16"))
  }

  test("Spark's settings pass in each spelling that Spark takes") {
    val conf = new SparkConf(false).setAll(
      Seq(
        "spark.io.compression.codec" -> "ZSTD",
        "spark.io.compression.zstd.level" -> " -3 ",
        "spark.io.compression.zstd.workers" -> "2 ",
        "spark.io.compression.lz4.blockSize" -> " 64KB",
        "spark.shuffle.checksum.algorithm" -> "crc32",
        "spark.shuffle.compress" -> " TRUE",
        "spark.shuffle.spill.maxSizeInBytesForSpillThreshold" -> reference("spark.site.size"),
        "spark.site.size" -> "64MB ",
        "spark.shuffle.io.retryWait" -> " 2S",
        "spark.authenticate.enableSaslEncryption" -> "True "
      ))
    SparkSettings.check(conf)
    SparkSettings.check(
      conf.set("spark.io.compression.codec", classOf[LZFCompressionCodec].getName))
    assert(SparkSettings.ZstdWorkers.in(conf).contains(2) && SparkSettings.encryptsWire(conf))
    assert(SparkSettings.SpillBytes.in(conf).contains(64L << 20))
  }

  test("a bad value in a setting of Spark's that Faro reads is refused likewise") {
    Seq(
      ("spark.io.compression.codec", "gzip", "lz4, lzf, snappy, zstd"),
      ("spark.io.compression.codec", "lz4 ", "lz4, lzf, snappy, zstd"),
      ("spark.io.compression.snappy.blockSize", "32 kB", "such as 32k"),
      ("spark.io.compression.zstd.level", "fast", "a whole number"),
      ("spark.shuffle.checksum.algorithm", "md5", "ADLER32, CRC32"),
      ("spark.shuffle.compress", "yes", "true or false"),
      ("spark.shuffle.io.maxRetries", "3x", "a whole number"),
      ("spark.shuffle.io.retryWait", "1.5s", "such as 30s"),
      ("spark.reducer.maxReqsInFlight", "0", "above 0"),
      ("spark.network.sasl.serverAlwaysEncrypt", "on", "true or false")
    ).foreach { case (key, value, allowed) => assertRefused(key, value, allowed) }
  }

  private val Template =
    "appenders: {out: {kind: console}}\nroot: {level: info, appenders: [out]}\n"

  private def logFile(text: String): String =
    Files.write(Utils.createTempDir().toPath.resolve("log.yaml"), text.getBytes(UTF_8)).toString

  private def checkLog(value: String, others: (String, String)*): Unit =
    LogFile.check(new SparkConf(false).set(FaroConf.LogConfig.key, value).setAll(others))

  test("a log4rs file that is missing or wrong is refused with the cause") {
    Seq(
      "/no/such/log.yaml" -> "No such file",
      logFile("") -> "no logger has an appender",
      logFile(Template.replace("info", "loud")) -> "line 2",
      logFile(Template.replace("console", "syslog")) -> "syslog",
      logFile(Template.replace("console", "file, pth: x")) -> "\"pth\"",
      logFile(Template.replace("[out]", "[err]")) -> "\"err\""
    ).foreach { case (path, cause) => assertRefused(FaroConf.LogConfig.key, path, cause) }
  }

  test("checking a log4rs file on the driver opens none of its logs") {
    val log = new File(Utils.createTempDir(), "faro.log")
    checkLog(logFile(Template.replace("console", s"file, path: $log")))
    assert(!log.exists)
  }

  test("a log4rs file that comes with --files is checked where the driver has it") {
    checkLog("log.yaml", "spark.files" -> s"a.txt,${logFile(Template)}")
    checkLog("log.yaml", "spark.yarn.dist.files" -> "hdfs:///site/faro.yaml#log.yaml")
    val refusal =
      intercept[IllegalArgumentException](checkLog("log.yaml", "spark.files" -> logFile("rot: {}")))
    assert(refusal.getMessage.contains("unknown field `rot`"))
  }
}
