package org.apache.spark.shuffle.faro.reduce

import java.io.{ByteArrayInputStream, ByteArrayOutputStream, EOFException, File, InputStream}
import java.nio.charset.StandardCharsets.ISO_8859_1
import java.nio.file.Files
import java.util.Comparator

import scala.concurrent.{Await, Promise}
import scala.concurrent.duration._
import scala.reflect.ClassTag
import scala.util.Try

import com.google.common.primitives.{SignedBytes, UnsignedBytes}
import org.apache.spark._
import org.apache.spark.api.java.JavaPairRDD
import org.apache.spark.memory.{MemoryConsumer, MemoryMode}
import org.apache.spark.rdd.{RDD, ShuffledRDD}
import org.apache.spark.serializer.{JavaSerializer, KryoSerializer}
import org.apache.spark.shuffle.faro.kryo.{RandomRecords, ReversingRegistrator}
import org.apache.spark.util.Utils
import org.apache.spark.util.collection.CompactBuffer
import org.scalatest.Assertions
import org.scalatest.funsuite.AnyFunSuite

/** Gives the same records, in the same order, to stock Spark's shuffle and to [[Reduction]]. */
class ReductionSuite extends AnyFunSuite {
  import ReductionSuite._

  private val unsigned = Ordering.comparatorToOrdering(UnsignedBytes.lexicographicalComparator())

  private def withSpark(settings: (String, String)*)(body: Cases => Unit): Unit = {
    val conf = new SparkConf()
      .set("spark.serializer", classOf[KryoSerializer].getName)
      .set("spark.unsafe.exceptionOnMemoryLeak", "true")
      .set("spark.log.level", "ERROR")
      .setAll(settings)
    val spark = new SparkContext("local[1]", suiteName, conf)
    try body(new Cases(spark))
    finally spark.stop()
  }

  private def checkEveryKeyType(cases: Cases): Seq[Outcome] = {
    import cases._
    val (ints, longs, strings) = (keyed(int()), keyed(long()), keyed(string()))
    val sorts = Seq(true, false).flatMap { ascending =>
      Seq(
        check(ints, Serialized)(_.sortByKey(ascending)),
        check(longs, Serialized)(_.sortByKey(ascending)),
        check(strings, Serialized)(_.sortByKey(ascending)),
        check(keyed(bytes()), Serialized)(sortedBy(if (ascending) unsigned else unsigned.reverse))
      )
    }
    sorts ++ Seq(
      check(ints, Serialized)(_.groupByKey()),
      check(longs, Serialized)(_.groupByKey()),
      check(strings, Serialized)(_.groupByKey()))
  }

  for (unsafe <- Seq(true, false); references <- Seq(true, false))
    test(s"sorts and groups as Spark does (unsafe Kryo: $unsafe, references: $references)") {
      withSpark(
        "spark.kryo.unsafe" -> s"$unsafe",
        "spark.kryo.referenceTracking" -> s"$references") { cases =>
        assert(checkEveryKeyType(cases).forall(_.spilled == 0))
      }
    }

  test("equal keys keep their arrival order across spills") {
    withSpark(SpillEvery -> "700") { cases =>
      assert(checkEveryKeyType(cases).forall(_.spilled > 0))
    }
  }

  test("Kryo that Spark picks by itself is recognised, and Java serialization is left to Spark") {
    withSpark("spark.serializer" -> classOf[JavaSerializer].getName) { cases =>
      import cases._
      check(Seq.fill(100)((long(), string())), Serialized)(_.sortByKey())
      check(keyed(long()), Objects)(_.sortByKey())
    }
  }

  test("the Java API's orderings and twice reversed ones are recognised") {
    withSpark() { cases =>
      import cases._
      check(keyed(string()), Serialized)(JavaPairRDD.fromRDD(_).sortByKey(false).rdd)
      check(keyed(Long.box(long())), Serialized)(
        JavaPairRDD.fromRDD(_).sortByKey(Comparator.naturalOrder[java.lang.Long]).rdd)
      check(keyed(int()), Serialized)(sortedBy(Ordering.Int.reverse.reverse))
    }
  }

  test("other orderings and aggregators are left to Spark") {
    withSpark() { cases =>
      import cases._
      val numbers = Seq.fill(3000)((int(), long()))
      val sum = Aggregator[Int, Long, Long](v => v, _ + _, _ + _)
      val signed = Ordering.comparatorToOrdering(SignedBytes.lexicographicalComparator())
      check(keyed(bytes()), Objects)(sortedBy(signed))
      check(keyed(int()), Objects)(sortedBy(Ordering.by((key: Int) => key & 0xff)))
      check(keyed(double()), Objects)(sortedBy(Ordering.fromLessThan(_.compareTo(_) < 0)))
      check(numbers, Objects)(_.reduceByKey(_ + _))
      for (combine <- Seq(true, false))
        check(numbers, Objects)(
          sortedBy[Int, Long](Ordering.Int)(_).setAggregator(sum).setMapSideCombine(combine))
    }
  }

  test("Spark takes over at a foreign value or an unlike key, wherever it comes") {
    withSpark() { cases =>
      import cases._
      for (at <- Seq(0, 1, 2500, Records)) {
        def including[K](records: Seq[(K, Any)], odd: (K, Any)) = records.patch(at, Seq(odd), 0)
        check(including(keyed(string()), ("a", List(1, 2))), Objects)(_.sortByKey())
        check(including(keyed(int()), (1, Some("one"))), Objects)(_.groupByKey())
        check(including(keyed(string()), (null, 1)), Objects)(_.groupByKey())
      }
    }
  }

  test("Spark takes over records that were spilled, and reports its own spills") {
    withSpark(SpillEvery -> "700") { cases =>
      import cases._
      val records = keyed(random.nextLong()) :+ (0L -> List(1))
      assert(check(records, Objects)(_.sortByKey()).spilled > 0)
      assert(check(records, Objects)(_.reduceByKey((first, _) => first)).spilled > 0)
    }
  }

  test("keys whose equality is not that of their bytes are grouped by Spark") {
    withSpark() { cases =>
      import cases._
      check(keyed(double()), Objects)(_.groupByKey())
      check(Seq[(Any, Int)](1 -> 1, 1 -> 2, 1L -> 3, 1.toShort -> 4, 1 -> 5), Objects)(
        _.groupByKey())
    }
  }

  test("a registrator's serializer for a common type is obeyed") {
    withSpark("spark.kryo.registrator" -> classOf[ReversingRegistrator].getName) { cases =>
      import cases._
      check(keyed(string()), Objects)(_.sortByKey())
      check(Seq.fill(100)((int(), bytes())), Serialized)(_.sortByKey())
    }
  }

  test("many records with few keys are left to Spark's hash map, and as many with many are not") {
    withSpark() { cases =>
      import cases._
      for ((keys, path) <- Seq(100 -> Objects, 3000 -> Serialized)) {
        check(Seq.tabulate(9000)(n => (n % keys, n)), path)(_.groupByKey())
        check(Seq.tabulate(9000)(n => (s"key ${n % keys}", n)), path)(_.groupByKey())
      }
    }
  }

  test("no records, one record, one key and keys that share a long prefix") {
    withSpark() { cases =>
      import cases._
      check(Seq.empty[(Int, Int)], Serialized)(_.groupByKey())
      check(Seq("" -> ""), Serialized)(_.sortByKey())
      check(keyed(7L), Serialized)(_.groupByKey())
      check(Seq.tabulate(40)(("k" * 200000) + int() % 3 -> _), Serialized)(_.sortByKey())
    }
  }

  test("1 MB records, three times the memory, spill and merge") {
    val memory =
      Seq("spark.testing.memory" -> s"${40 << 20}", "spark.testing.reservedMemory" -> "0")
    withSpark(memory: _*) { cases =>
      import cases._
      val records = Seq.tabulate(72)(i => (random.nextInt(), Array.fill(1 << 20)(i.toByte)))
      assert(check(records, Serialized)(_.sortByKey()).spilled > 0)
    }
  }

  test("a record too large to buffer is left to Spark") {
    withSpark() { cases =>
      val records = Seq(2 -> Array[Byte](1), 1 -> new Array[Byte](17 << 20), 0 -> Array[Byte]())
      cases.check(records, Objects)(_.sortByKey())
    }
  }

  test("sorted records spill when another consumer needs their memory") {
    withSpark("spark.shuffle.spill.initialMemoryThreshold" -> "1") { cases =>
      import cases._
      val outcome = check(keyed(string()), Serialized, takeAllMemoryHalfWay)(_.sortByKey())
      assert(outcome.spilled > 0)
    }
  }

  for (encrypt <- Seq(true, false))
    test(s"spills hold plaintext only without I/O encryption (encryption: $encrypt)") {
      withSpark(
        SpillEvery -> "100",
        "spark.shuffle.spill.compress" -> "false",
        "spark.io.encryption.enabled" -> s"$encrypt") { cases =>
        val inspect: Reading = { records =>
          val texts =
            spillFiles().map(file => new String(Files.readAllBytes(file.toPath), ISO_8859_1))
          Assertions.assert(texts.nonEmpty && texts.forall(_.contains("secret") != encrypt))
          records
        }
        cases.check(Seq.fill(500)((cases.int(), "secret")), Serialized, inspect)(_.sortByKey())
      }
    }

  test("a task that stops reading leaves no memory or files behind") {
    withSpark(SpillEvery -> "700", "spark.shuffle.spill.initialMemoryThreshold" -> "1") { cases =>
      val shuffled = cases.source(cases.keyed(cases.int())).sortByKey()
      assert(cases.reduce(shuffled, cases.written(shuffled), _.take(1)).spilled > 0)
      assert(spillFiles().isEmpty)
    }
  }

  test("a killed task stops reading") {
    withSpark() { cases =>
      val shuffled = cases.source(cases.keyed(cases.int())).sortByKey()
      intercept[SparkException](cases.reduce(shuffled, cases.written(shuffled), cancelAndRead))
      assertThrows[TaskKilledException](Await.result(readAfterKill.future, 1.minute))
    }
  }

  test("data that ends inside a record fails the task") {
    withSpark() { cases =>
      val shuffled = cases.source(Seq(1 -> "one", 2 -> "two")).sortByKey()
      val failure = intercept[SparkException](cases.reduce(shuffled, cases.written(shuffled).init))
      assert(failure.getCause.isInstanceOf[EOFException])
    }
  }

  test("records that need neither ordering nor aggregation are not wrapped") {
    withSpark() { cases =>
      val dependency = dependencyOf(cases.source(Seq(1 -> 1)).partitionBy(new HashPartitioner(1)))
      val input = new BytesInput(dependency, Array()) {
        override val records: Iterator[(Any, Any)] = Iterator(1 -> 1)
      }
      assert(Reduction(dependency, TaskContext.empty(), input) eq input.records)
    }
  }
}

private object ReductionSuite extends Assertions {
  private type Dependency = ShuffleDependency[Any, Any, Any]
  private type Reading = Iterator[Product2[Any, Any]] => Iterator[Product2[Any, Any]]

  private val SpillEvery = "spark.shuffle.spill.numElementsForceSpillThreshold"
  private val Records = 4000
  private val Serialized = "serialized"
  private val Objects = "objects"

  private final case class Outcome(records: Seq[String], path: String, read: Long, spilled: Long)

  private final class Cases(spark: SparkContext) extends RandomRecords(Records) {
    def source[K: ClassTag, V: ClassTag](records: Seq[(K, V)]): RDD[(K, V)] = {
      staged = records
      spark.parallelize(Seq(0), 1).flatMap(_ => staged.asInstanceOf[Seq[(K, V)]])
    }

    /** Checks that `shuffle` gives Spark's answer, and by way of `path`. */
    def check[K: ClassTag, V: ClassTag](records: Seq[(K, V)], path: String, read: Reading = r => r)(
        shuffle: RDD[(K, V)] => RDD[_ <: Product2[Any, Any]]): Outcome = {
      val shuffled = shuffle(source(records))
      val expected = withoutForcedSpills(shuffled.map(record => describe(record)).collect().toSeq)
      val outcome = reduce(shuffled, written(shuffled), read)
      val dependency = dependencyOf(shuffled)
      assert(outcome.path == path)
      assert(dependency.mapSideCombine || outcome.read == records.size)
      def comparable(all: Seq[String]) = if (dependency.keyOrdering.isDefined) all else all.sorted
      val pairs = comparable(outcome.records).zipAll(comparable(expected), "nothing", "nothing")
      assert(pairs.find { case (ours, sparks) => ours != sparks }.isEmpty)
      outcome
    }

    /** Spark keeps equal keys in arrival order only until it spills. */
    private def withoutForcedSpills[T](job: => T): T = {
      val setting = spark.conf.getOption(SpillEvery)
      spark.conf.remove(SpillEvery)
      try job
      finally setting.foreach(spark.conf.set(SpillEvery, _))
    }

    /** The bytes that the map side of `shuffled` writes. */
    def written(shuffled: RDD[_]): Array[Byte] = {
      val dependency = dependencyOf(shuffled)
      val bytes = new ByteArrayOutputStream
      Utils.tryWithResource(dependency.serializer.newInstance().serializeStream(bytes)) { stream =>
        for ((key, value) <- staged) stream.writeKey(key).writeValue(value)
      }
      bytes.toByteArray
    }

    def reduce(shuffled: RDD[_], bytes: Array[Byte], read: Reading = r => r): Outcome = {
      val dependency = dependencyOf(shuffled)
      stagedBytes = bytes
      spark.parallelize(Seq(0), 1).map(_ => reduceInTask(dependency, read)).first()
    }
  }

  // Tasks run in this JVM, so their input need not travel with them.
  @volatile private var staged: Seq[(Any, Any)] = Nil
  @volatile private var stagedBytes = Array.empty[Byte]

  private def reduceInTask(dependency: Dependency, read: Reading): Outcome = {
    val context = TaskContext.get()
    val input = new BytesInput(dependency, stagedBytes)
    val result = Reduction(dependency, context, input)
    val path = if (Reduction.isSerialized(result)) Serialized else Objects
    val records = read(result).map(describe).toVector
    assert(input.count == 0 || context.taskMetrics().peakExecutionMemory > 0)
    Outcome(records, path, input.count, context.taskMetrics().diskBytesSpilled)
  }

  /** Text that differs if a record's values or their types do. */
  private def describe(value: Any): String = value match {
    case null => "null"
    case record: Product2[_, _] => s"${describe(record._1)} -> ${describe(record._2)}"
    case group: CompactBuffer[_] => group.map(describe).mkString("group(", ", ", ")")
    case bytes: Array[Byte] => s"${bytes.length} bytes ${java.util.Arrays.hashCode(bytes)}"
    case other => s"${other.getClass.getName} $other"
  }

  private def dependencyOf(shuffled: RDD[_]): Dependency =
    shuffled.dependencies.head.asInstanceOf[Dependency]

  private def sortedBy[K: ClassTag, V: ClassTag](ordering: Ordering[K])(records: RDD[(K, V)]) =
    new ShuffledRDD[K, V, V](records, new HashPartitioner(1)).setKeyOrdering(ordering)

  private def spillFiles(): Seq[File] =
    SparkEnv.get.blockManager.diskBlockManager.getAllFiles().filter(_.getName.startsWith("temp_"))

  private val takeAllMemoryHalfWay: Reading = _.zipWithIndex.map { case (record, position) =>
    if (position == Records / 2) {
      val rival = new MemoryConsumer(TaskContext.get().taskMemoryManager(), MemoryMode.ON_HEAP) {
        override def spill(size: Long, trigger: MemoryConsumer): Long = 0
      }
      rival.freeMemory(rival.acquireMemory(1L << 40))
    }
    record
  }

  private val readAfterKill = Promise[Boolean]()

  private val cancelAndRead: Reading = { records =>
    SparkContext.getActive.foreach(_.cancelAllJobs())
    while (!TaskContext.get().isInterrupted()) Thread.sleep(1)
    readAfterKill.complete(Try(records.hasNext))
    records
  }

  private class BytesInput(dependency: Dependency, bytes: Array[Byte]) extends ShuffleInput {
    var count = 0L

    override def records(): Iterator[(Any, Any)] =
      dependency.serializer.newInstance().deserializeStream(serialized()).asKeyValueIterator.map {
        record =>
          count += 1
          record
      }

    /** A stream that comes up short, as one of separate blocks does. */
    override def serialized(): InputStream = new ByteArrayInputStream(bytes) {
      override def read(into: Array[Byte], at: Int, length: Int): Int =
        super.read(into, at, math.min(length, 1000))
    }

    override def countRecords(found: Long): Unit = count += found

    override def estimatedBytes: Long = bytes.length.toLong
  }
}
