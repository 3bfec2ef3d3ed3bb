package org.apache.spark.shuffle.faro.write

import _root_.faro.NativeWriter

import org.apache.spark.{ShuffleDependency, SparkConf, SparkEnv, TaskContext}
import org.apache.spark.internal.config
import org.apache.spark.scheduler.MapStatus
import org.apache.spark.shuffle._
import org.apache.spark.shuffle.faro.SparkSettings
import org.apache.spark.shuffle.sort.BypassMergeSortShuffleHandle

/** Writes a map task's output with the native writer, into the files that Spark would write. */
private[faro] final class FaroShuffleWriter[K, V] private (
    shuffleId: Int,
    mapId: Long,
    records: RecordWriter[K, V],
    writer: TaskWriter,
    metrics: ShuffleWriteMetricsReporter,
    resolver: IndexShuffleBlockResolver)
    extends ShuffleWriter[K, V] {

  private var lengths: Array[Long] = _
  private var status: Option[MapStatus] = None
  private var stopped = false

  override def write(input: Iterator[Product2[K, V]]): Unit =
    try {
      val batch = new Batch(writer, metrics)
      records.write(input, batch)
      batch.send()
      commit()
    } finally writer.close()

  private def commit(): Unit = {
    val data = resolver.createTempFile(resolver.getDataFile(shuffleId, mapId))
    try {
      val written = writer.finish(data)
      metrics.incBytesWritten(java.util.Arrays.stream(written.lengths).sum)
      val began = System.nanoTime()
      // If another attempt has committed already, this replaces the lengths with its lengths.
      lengths = written.lengths
      resolver.writeMetadataFileAndCommit(shuffleId, mapId, lengths, written.checksums, data)
      metrics.incWriteTime(written.diskNanos + System.nanoTime() - began)
      val server = SparkEnv.get.blockManager.shuffleServerId
      status = Some(RowChecksums.status(server, lengths, mapId, written.rowChecksum))
    } finally if (status.isEmpty) data.delete()
  }

  override def stop(success: Boolean): Option[MapStatus] = {
    writer.close()
    val first = !stopped
    stopped = true
    if (first && success && status.isEmpty) {
      throw new IllegalStateException("stop(true) needs a write() that succeeded")
    }
    status.filter(_ => first && success)
  }

  override def getPartitionLengths(): Array[Long] = lengths
}

private[faro] object FaroShuffleWriter {

  /** A native writer for the task, or why its shuffle is one for Spark's own writer. */
  def forTask[K, V](
      handle: BaseShuffleHandle[K, V, _],
      mapId: Long,
      context: TaskContext,
      metrics: ShuffleWriteMetricsReporter,
      resolver: IndexShuffleBlockResolver): Either[String, ShuffleWriter[K, V]] = {
    val dependency: ShuffleDependency[K, V, _] = handle.dependency
    val env = SparkEnv.get
    val partitions = dependency.partitioner.numPartitions
    def open(format: NativeWriter.Format) = TaskWriter
      .open(
        context,
        partitions,
        format,
        RowChecksums.wanted(dependency),
        bypass = handle.isInstanceOf[BypassMergeSortShuffleHandle[_, _]])
      .toRight(
        s"Faro lacks the codec or the checksum algorithm, or room for $partitions partitions")
    for {
      _ <- needsSparksWriter(env).map(key => s"$key is set").toLeft(())
      _ <- Either.cond(!dependency.shuffleMergeAllowed, (), "the shuffle is push-based")
      records <- RecordWriter
        .of(dependency)
        .toRight(
          s"Faro has no writer for this kind of shuffle with ${dependency.serializer.getClass.getName}")
      writer <- open(format(env.conf))
    } yield new FaroShuffleWriter(handle.shuffleId, mapId, records, writer, metrics, resolver)
  }

  /** A setting that asks for something that only Spark's writers do, if there is one. */
  private def needsSparksWriter(env: SparkEnv): Option[String] = {
    val strategy = "spark.io.compression.zstd.strategy"
    if (env.serializerManager.encryptionEnabled) Some(config.IO_ENCRYPTION_ENABLED.key)
    else if (SparkSettings.hasStoragePlugin(env.conf)) Some(config.SHUFFLE_IO_PLUGIN_CLASS.key)
    else if (env.conf.get(config.SHUFFLE_SYNC)) Some(config.SHUFFLE_SYNC.key)
    else if (env.conf.contains(strategy)) Some(strategy)
    else
      SparkSettings.ZstdWorkers.in(env.conf).filter(_ > 0).map(_ => SparkSettings.ZstdWorkers.key)
  }

  private def format(conf: SparkConf): NativeWriter.Format = {
    val format = new NativeWriter.Format
    if (conf.get(config.SHUFFLE_COMPRESS)) format.codec = conf.get(config.IO_COMPRESSION_CODEC)
    format.lz4BlockSize = conf.get(config.IO_COMPRESSION_LZ4_BLOCKSIZE).toInt
    format.snappyBlockSize = conf.get(config.IO_COMPRESSION_SNAPPY_BLOCKSIZE).toInt
    format.zstdLevel = conf.get(config.IO_COMPRESSION_ZSTD_LEVEL)
    if (conf.get(config.SHUFFLE_CHECKSUM_ENABLED)) {
      format.checksum = conf.get(config.SHUFFLE_CHECKSUM_ALGORITHM)
    }
    format
  }
}
