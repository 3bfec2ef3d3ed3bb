package org.apache.spark.shuffle.faro

import java.util.Locale

import scala.util.Try

import org.apache.spark.SparkConf
import org.apache.spark.internal.config._
import org.apache.spark.io.CompressionCodec
import org.apache.spark.network.util.JavaUtils
import org.apache.spark.util.Utils

/** The settings of Spark's that Faro's executors read. */
private[faro] object SparkSettings {

  // Not every Spark has a typed entry for these, and SparkConf's `getInt` and `getBoolean` are
  // stricter than the entries: they refuse spaces and references.
  val ZstdWorkers: Setting[Int] =
    Setting("spark.io.compression.zstd.workers", "a whole number")(value => Some(value.toInt))
  val SpillBytes: Setting[Long] =
    size("spark.shuffle.spill.maxSizeInBytesForSpillThreshold", JavaUtils.byteStringAsBytes)
  val MinOverheadMiB: Setting[Long] =
    size("spark.executor.minMemoryOverhead", JavaUtils.byteStringAsMb)
  val ConnectSeconds: Setting[Long] = time("spark.shuffle.io.connectionCreationTimeout")
  private val WireEncryption = Seq(
    "spark.network.crypto.enabled",
    "spark.authenticate.enableSaslEncryption",
    "spark.network.sasl.serverAlwaysEncrypt",
    "spark.ssl.rpc.enabled").map(Setting.boolean)

  /** Whether no plaintext may leave the host. */
  def encryptsWire(conf: SparkConf): Boolean = WireEncryption.exists(_.in(conf).contains(true))

  /** Whether a `ShuffleDataIO` plugin may keep map output somewhere else than in Spark's files. */
  def hasStoragePlugin(conf: SparkConf): Boolean =
    conf.get(SHUFFLE_IO_PLUGIN_CLASS) != SHUFFLE_IO_PLUGIN_CLASS.defaultValueString

  /** Throws for a value that would otherwise fail only when an executor or a task reads it. */
  def check(conf: SparkConf): Unit =
    checked
      .filterNot(setting => conf.getWithSubstitution(setting.key).exists(Setting.isUnresolved))
      .foreach(_.in(conf))

  private def checked: Seq[Setting[_]] = {
    val switches = Seq(
      SHUFFLE_COMPRESS,
      SHUFFLE_CHECKSUM_ENABLED,
      SHUFFLE_SYNC,
      SHUFFLE_UNSAFE_FAST_MERGE_ENABLE,
      SHUFFLE_USE_OLD_FETCH_PROTOCOL)
    val sizes =
      Seq(IO_COMPRESSION_LZ4_BLOCKSIZE, IO_COMPRESSION_SNAPPY_BLOCKSIZE, REDUCER_MAX_SIZE_IN_FLIGHT)
    val counts = Seq(REDUCER_MAX_REQS_IN_FLIGHT, SHUFFLE_SPILL_NUM_ELEMENTS_FORCE_SPILL_THRESHOLD)
    val times = Seq("connectionTimeout", "retryWait")
    val checksums = "ADLER32, CRC32 or, from Spark 4.0, CRC32C"

    Seq[Setting[_]](
      ZstdWorkers,
      SpillBytes,
      ConnectSeconds,
      entry(IO_COMPRESSION_CODEC, "lz4, lzf, snappy, zstd or the name of a codec's class")(isCodec),
      entry(IO_COMPRESSION_ZSTD_LEVEL, "a whole number")(_ => true),
      entry(SHUFFLE_CHECKSUM_ALGORITHM, checksums)(_ => true),
      // Spark's network layer, through which Faro reads this one, allows no spaces.
      new Setting[Int]("spark.shuffle.io.maxRetries", "a whole number")(value => Some(value.toInt))
    ) ++ WireEncryption ++ switches.map(switch => Setting.boolean(switch.key)) ++
      sizes.map(entry(_, Size)(_ >= 0)) ++
      counts.map(entry(_, "a whole number above 0")(_ > 0)) ++
      times.map(name => time(s"spark.shuffle.io.$name"))
  }

  private def Size = "a size, such as 32k or 64MB"

  private def size(key: String, parse: String => Long) =
    Setting(key, Size)(value => Some(parse(value)))

  private def time(key: String) =
    Setting(key, "a time, such as 30s or 2min")(value => Some(JavaUtils.timeStringAsSec(value)))

  /** Read by Spark's own entry, so that exactly Spark's spellings pass. */
  private def entry[T](of: ConfigEntry[T], allowed: String)(valid: T => Boolean): Setting[T] =
    new Setting(of.key, allowed)(value => Some(of.valueConverter(value)).filter(valid))

  private def isCodec(name: String): Boolean =
    Try(CompressionCodec.getShortName(name.toLowerCase(Locale.ROOT))).isSuccess ||
      Utils.classIsLoadable(name)
}
