package org.apache.spark.shuffle.faro.write

import java.io.File
import java.nio.ByteBuffer
import java.nio.file.Files
import java.util.SplittableRandom

import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark._
import org.apache.spark.internal.config
import org.apache.spark.memory.MemoryConsumer
import org.apache.spark.network.shuffle.checksum.ShuffleChecksumHelper
import org.apache.spark.rdd.{RDD, ShuffledRDD}
import org.apache.spark.serializer.{JavaSerializer, KryoSerializer, Serializer}
import org.apache.spark.shuffle.sort.io.LocalDiskShuffleDataIO
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.expressions.UnsafeRow
import org.apache.spark.sql.execution.exchange.ShuffleExchangeExec
import org.apache.spark.sql.functions.col

/** Runs each shuffle with Spark's writer and with Faro's, and has Spark's reader read both. */
class WriterSuite extends AnyFunSuite {
  import WriterSuite._

  /** A task gets 24 MiB of execution memory, in pages of 1 MiB, and its writer uses that. */
  private val littleMemory = Seq(
    "spark.shuffle.sort.bypassMergeThreshold" -> "0",
    "spark.testing.memory" -> (40 << 20).toString,
    "spark.testing.reservedMemory" -> "0",
    "spark.buffer.pageSize" -> "1m"
  )

  private def withSpark(settings: (String, String)*)(body: SparkSession => Unit): Unit = {
    val conf = new SparkConf()
      .setMaster("local[1]")
      .set("spark.shuffle.manager", classOf[WriterOnlyManager].getName)
      .set("spark.sql.adaptive.enabled", "false")
      .set("spark.unsafe.exceptionOnMemoryLeak", "true")
      .set("spark.log.level", "OFF")
      .setAll(settings)
    val spark = SparkSession.builder().config(conf).getOrCreate()
    try body(spark)
    finally spark.stop()
  }

  private def manager = WriterOnlyManager.current

  private def localFiles: Seq[File] = SparkEnv.get.blockManager.diskBlockManager.getAllFiles()

  /** Runs a job of one map task both ways, and returns what Spark's writer and Faro's wrote. */
  private def compare(job: => Any): (MapOutput, MapOutput) = {
    def run(useStock: Boolean) = {
      manager.useStock = useStock
      (job, manager.outputs.remove())
    }
    val ((expected, stock), (answer, faro)) = (run(useStock = true), run(useStock = false))
    assert(!stock.native && faro.native && manager.outputs.isEmpty)
    assert(answer == expected)
    assert(faro.records == stock.records)
    assert(faro.lengths.map(_ > 0).toSeq == stock.lengths.map(_ > 0).toSeq)
    assert(rowChecksum(faro) == rowChecksum(stock))
    assert(faro.memoryKept == 0)
    assert(localFiles.map(_.getName).filterNot(_.matches(CommittedFile)).isEmpty)
    checkFiles(faro)
    (stock, faro)
  }

  private def checkFiles(output: MapOutput): Unit = {
    val (resolver, conf) = (manager.shuffleBlockResolver, SparkEnv.get.conf)
    val data =
      Files.readAllBytes(resolver.getDataFile(output.shuffleId, output.status.mapId).toPath)
    assert(data.length == output.bytes && output.lengths.sum == output.bytes)
    val algorithm = conf.get(config.SHUFFLE_CHECKSUM_ALGORITHM)
    val file = resolver.getChecksumFile(output.shuffleId, output.status.mapId, algorithm)
    assert(file.exists == conf.get(config.SHUFFLE_CHECKSUM_ENABLED))
    if (file.exists) {
      val stored = ByteBuffer.wrap(Files.readAllBytes(file.toPath))
      for ((start, length) <- output.lengths.scanLeft(0L)(_ + _).zip(output.lengths)) {
        val checksum = ShuffleChecksumHelper.getChecksumByAlgorithm(algorithm)
        checksum.update(data, start.toInt, length.toInt)
        assert(stored.getLong() == checksum.getValue)
      }
      assert(!stored.hasRemaining)
    }
  }

  private def failure(job: => Any): String = {
    val message = intercept[SparkException](job).getMessage
    assert(manager.outputs.isEmpty && !hasFiles)
    message
  }

  private val lastAlgorithm = if (SPARK_VERSION < "4") "CRC32" else "CRC32C"

  for (settings <- Seq[Seq[(String, String)]](
      Nil,
      Seq("io.compression.lz4.blockSize" -> "100", "shuffle.checksum.algorithm" -> "crc32"),
      Seq("io.compression.lz4.blockSize" -> "4m", "shuffle.checksum.enabled" -> "false"),
      Seq("io.compression.codec" -> "zstd", "shuffle.checksum.algorithm" -> lastAlgorithm),
      Seq("io.compression.codec" -> "org.apache.spark.io.SnappyCompressionCodec"),
      Seq("shuffle.compress" -> "false"),
      Seq("memory.offHeap.enabled" -> "true", "memory.offHeap.size" -> "64m")
    )) {
    test(s"rows, dataSize and checksums are Spark's with {${settings.mkString(", ")}}") {
      val spillOnce = Seq(
        "spark.shuffle.spill.numElementsForceSpillThreshold" -> "70000",
        "spark.shuffle.sort.bypassMergeThreshold" -> "0",
        // Off by default on Spark 4.1.
        "spark.sql.shuffle.orderIndependentChecksum.enabled" -> "true"
      )
      withSpark(spillOnce ++ settings.map { case (key, value) => (s"spark.$key", value) }: _*) {
        spark =>
          val (_, faro) = compare(sqlShuffle(spark, 100000, 20, Text))
          assert(faro.diskSpilled > 0 && faro.memorySpilled > 0 && faro.peakMemory > 0)
          assert(faro.peakMemory >= faro.memorySpilled)
          assert(rowChecksum(faro).forall(_ != 0))
      }
    }
  }

  test("rows of any size and any number of partitions are written as Spark writes them") {
    withSpark() { spark =>
      compare(sqlShuffle(spark, 0, 5, Text))
      compare(sqlShuffle(spark, 1, 1, Text))
      compare(sqlShuffle(spark, 40, 3, "repeat('x', cast(65480 + id as int))"))
      compare(sqlShuffle(spark, 12, 3, "repeat(cast(id as string), cast(id * 300000 as int))"))
      compare(sqlShuffle(spark, 5000, 20000, Text))
    }
  }

  test("rows of one length, which have an LZ4 encoder of their own, stay about as small") {
    withSpark() { spark =>
      val (stock, faro) =
        compare(sqlShuffle(spark, 200000, 20, "lpad(cast(id as string), 30, 'x')"))
      assert(faro.bytes < stock.bytes * 1.1)
    }
  }

  test("the row checksum is 0 when it is turned off") {
    val prefix = "spark.sql.shuffle.orderIndependentChecksum"
    withSpark(s"$prefix.enabled" -> "false", s"$prefix.enableFullRetryOnMismatch" -> "false") {
      spark => assert(rowChecksum(compare(sqlShuffle(spark, 100, 5, Text))._2).forall(_ == 0))
    }
  }

  test("the zstd level is obeyed") {
    val sizes = Seq("-20", "9").map { level =>
      var bytes = 0L
      withSpark(
        "spark.io.compression.codec" -> "zstd",
        "spark.io.compression.zstd.level" -> level) { spark =>
        bytes = compare(sqlShuffle(spark, 5000, 2, Text))._2.bytes
      }
      bytes
    }
    assert(sizes.head > sizes.last * 2)
  }

  test("short of memory at 10,000 partitions, it spills and writes no more than Spark") {
    withSpark(littleMemory: _*) { spark =>
      val (stock, faro) = compare(sqlShuffle(spark, 800000, 10000, Text))
      assert(faro.diskSpilled > 0 && faro.diskSpilled <= stock.diskSpilled)
      assert(faro.bytes <= stock.bytes)
      assert(faro.peakMemory <= (24 << 20))
    }
  }

  test("in place of the bypass writer it takes no execution memory, however much it writes") {
    withSpark(littleMemory :+ ("spark.shuffle.sort.bypassMergeThreshold" -> "200"): _*) { spark =>
      val kryo = new KryoSerializer(spark.sparkContext.getConf)
      val greedy = pairs(spark, 60000).map { pair =>
        if (pair._1 == 50000L) takeMemory(23 << 20)
        pair
      }
      for (partitions <- Seq(2, 200)) {
        val (stock, faro) = compare(digest(shuffle(greedy, partitions, kryo)))
        assert(
          faro.bytes > (30 << 20) && faro.diskSpilled == 0 && faro.peakMemory == stock.peakMemory)
      }
    }
  }

  test("rows that start with random bytes and go on with text stay about as small") {
    withSpark() { spark =>
      val text =
        "concat_ws('', transform(sequence(1, 700), n -> md5(string(id * 1000 + n))), " +
          "repeat(concat('text ', id, ' of some length; '), 9000))"
      val (stock, faro) = compare(sqlShuffle(spark, 60, 4, text))
      assert(faro.bytes < stock.bytes * 1.1)
    }
  }

  test("Kryo's and Java's records, large ones among them, reach Spark's reader in order") {
    withSpark(littleMemory: _*) { spark =>
      val conf = spark.sparkContext.getConf
      for (serializer <- Seq(new KryoSerializer(conf), new JavaSerializer(conf))) {
        compare(digest(shuffle(pairs(spark, 0), 3, serializer)))
        compare(digest(shuffle(pairs(spark, 2000), 300, serializer)))
        // Enough for a spill, and for Java's streams to start again.
        assert(compare(digest(shuffle(pairs(spark, 60000), 7, serializer)))._2.diskSpilled > 0)
      }
    }
  }

  for (serializer <- Seq(classOf[KryoSerializer], classOf[JavaSerializer]).map(_.getName)) {
    test(s"a map-side combine gives each key once, spilled or not, with $serializer") {
      withSpark(
        "spark.serializer" -> serializer,
        "spark.shuffle.spill.numElementsForceSpillThreshold" -> "7000") { spark =>
        for ((count, spills) <- Seq(5000 -> false, 20000 -> true)) {
          val (_, faro) = compare {
            val keys = spark.sparkContext.parallelize(0 until count, 1).map[Any] {
              case id if id % 100 < 4 => Seq[Any](null, 0.0, -0.0, -1L)(id % 100)
              case id => id % 3000 - 10
            }
            val sums = keys.zipWithIndex().reduceByKey(_ + _, 7)
            sums.map(_.toString).glom().map(_.sorted.toSeq).collect().toSeq
          }
          assert(faro.records < 3000 && faro.peakMemory > 0 && (faro.diskSpilled > 0) == spills)
        }
      }
    }
  }

  test("it gives its memory to another consumer that needs it") {
    withSpark(littleMemory: _*) { spark =>
      val greedy = pairs(spark, 15000).map { pair =>
        if (pair._1 == 14000L) takeMemory(23 << 20)
        pair
      }
      val kryo = new KryoSerializer(spark.sparkContext.getConf)
      val expected = digest(shuffle(pairs(spark, 15000), 7, kryo))
      assert(manager.outputs.remove().diskSpilled == 0)
      assert(digest(shuffle(greedy, 7, kryo)) == expected)
      val output = manager.outputs.remove()
      assert(output.native && output.diskSpilled > 0 && output.memorySpilled == output.peakMemory)
    }
  }

  test("a task that fails or is killed after a spill leaves no file behind") {
    withSpark("spark.shuffle.spill.numElementsForceSpillThreshold" -> "3000") { spark =>
      val kryo = new KryoSerializer(spark.sparkContext.getConf)
      val failing = pairs(spark, 20000).map { pair =>
        if (pair._1 == 5000L && hasFiles) sys.error("bad record") else pair
      }
      assert(failure(shuffle(failing, 7, kryo).count()).contains("bad record"))
      assert(failure(failing.reduceByKey((a, _) => a, 7).count()).contains("bad record"))

      // Nothing but the writer looks whether the task was killed, and the records never end.
      val endless = pairs(spark, 1).flatMap { pair =>
        Iterator.continually(pair).map { pair =>
          if (hasFiles && !TaskContext.get().isInterrupted()) {
            SparkContext.getActive.get.cancelAllJobs()
            while (!TaskContext.get().isInterrupted()) Thread.sleep(1)
          }
          pair
        }
      }
      intercept[SparkException](shuffle(endless, 7, kryo).count())
      // The one core runs this only once the killed task has ended.
      assert(
        spark.sparkContext.parallelize(Seq(0), 1).map(_ => hasFiles).collect().toSeq == Seq(false))
    }
  }

  test("a disk that cannot be written fails the task, naming the file") {
    withSpark() { spark =>
      val input = pairs(spark, 10).map { pair =>
        val data = WriterOnlyManager.current.shuffleBlockResolver
          .getDataFile(0, TaskContext.get().taskAttemptId())
        data.getParentFile.delete()
        pair
      }
      val message = failure(shuffle(input, 2, SparkEnv.get.serializer).count())
      assert(message.contains("java.io.IOException: cannot create") && message.contains(".data."))
    }
  }

  test("a partitioner that strays out of range is named") {
    withSpark() { spark =>
      val message = failure(pairs(spark, 10).mapValues(_._2).partitionBy(new Straying).count())
      assert(message.contains("the partitioner chose partition 2, but there are 2"))
    }
  }

  for (setting <- Seq(
      "spark.io.encryption.enabled" -> "true",
      "spark.io.compression.codec" -> "lzf",
      "spark.shuffle.sync" -> "true",
      "spark.shuffle.sort.io.plugin.class" -> classOf[OtherDataIO].getName
    )) {
    test(s"Spark's writer is used with $setting") {
      withSpark(setting) { spark =>
        assert(shuffle(pairs(spark, 10), 2, SparkEnv.get.serializer).count() == 10)
        assert(!manager.outputs.remove().native)
      }
    }
  }

  test("Spark's writer is used for unknown serializers and for very many partitions") {
    withSpark() { spark =>
      val conf = spark.sparkContext.getConf
      for ((partitions, serializer) <- Seq(
          (2, new OtherSerializer),
          (JavaPairStream.MaxPartitions + 1, new JavaSerializer(conf)),
          ((1 << 17) + 1, new KryoSerializer(conf)))) {
        assert(shuffle(pairs(spark, 1), partitions, serializer).first()._1 == 0L)
        assert(!manager.outputs.remove().native)
      }
    }
  }
}

private object WriterSuite {
  val Text = "lpad(cast(id as string), cast(id % 50 as int), 'x')"

  val CommittedFile = """shuffle_\d+_\d+_0\.(data|index|checksum\.\w+)"""

  final class OtherDataIO(conf: SparkConf) extends LocalDiskShuffleDataIO(conf)

  final class OtherSerializer extends JavaSerializer(new SparkConf)

  final class Straying extends Partitioner {
    override def numPartitions: Int = 2
    override def getPartition(key: Any): Int = 2
  }

  def hasFiles: Boolean = SparkEnv.get.blockManager.diskBlockManager.getAllFiles().nonEmpty

  /** None before Spark 4.1. */
  def rowChecksum(output: MapOutput): Option[Any] =
    if (SPARK_VERSION < "4.1") None
    else Some(output.status.getClass.getMethod("checksumValue").invoke(output.status))

  /** What each reducer's rows hash to, in order, and the `dataSize` metric. */
  def sqlShuffle(spark: SparkSession, rows: Long, partitions: Int, text: String): Any = {
    val frame = spark.range(0, rows, 1, 1).selectExpr("xxhash64(id) as key", "id", text)
    // An empty range would have no map task.
    val input =
      if (rows > 0) frame
      else spark.range(0, 1, 1, 1).selectExpr("id as key").where("key > rand() + 5")
    val plan = input.repartition(partitions, col("key")).queryExecution.executedPlan
    val hashes =
      plan.execute().map(row => java.util.Arrays.hashCode(row.asInstanceOf[UnsafeRow].getBytes))
    val exchange = plan.collectFirst { case exchange: ShuffleExchangeExec => exchange }.get
    (inOrder(hashes), exchange.metrics("dataSize").value)
  }

  /** Incompressible values of up to 1 KiB, and a few of 200 KB. */
  def pairs(spark: SparkSession, count: Int): RDD[(Long, (String, Array[Byte]))] =
    spark.sparkContext.parallelize(0 until count, 1).map { id =>
      val random = new SplittableRandom(id.toLong)
      val bytes = Array.fill(if (id % 1500 == 9) 200000 else id % 1024)(random.nextInt().toByte)
      (id.toLong, ("shared", bytes))
    }

  def shuffle(
      input: RDD[(Long, (String, Array[Byte]))],
      partitions: Int,
      serializer: Serializer): RDD[(Long, (String, Array[Byte]))] =
    new ShuffledRDD[Long, (String, Array[Byte]), (String, Array[Byte])](
      input,
      new HashPartitioner(partitions)).setSerializer(serializer)

  def digest(shuffled: RDD[(Long, (String, Array[Byte]))]): Any =
    inOrder(shuffled.map { case (key, (text, bytes)) =>
      (key, text, java.util.Arrays.hashCode(bytes)).hashCode
    })

  /** One task reads all partitions in turn, which is far quicker than a task for each. */
  private def inOrder(hashes: RDD[Int]): Seq[Long] =
    hashes
      .mapPartitions(part => Iterator(part.foldLeft(1L)(_ * 31 + _)))
      .coalesce(1)
      .collect()
      .toSeq

  def takeMemory(bytes: Long): Unit = {
    val memory = TaskContext.get().taskMemoryManager()
    val consumer = new MemoryConsumer(memory, memory.getTungstenMemoryMode) {
      override def spill(size: Long, trigger: MemoryConsumer): Long = 0L
    }
    val granted = consumer.acquireMemory(bytes)
    consumer.freeMemory(granted)
    require(granted == bytes, s"got $granted of $bytes bytes")
  }
}
