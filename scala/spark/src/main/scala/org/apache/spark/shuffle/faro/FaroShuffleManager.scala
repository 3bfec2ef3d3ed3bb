package org.apache.spark.shuffle.faro

import java.util.concurrent.ConcurrentMap

import org.apache.spark.{SparkConf, SparkEnv, TaskContext}
import org.apache.spark.internal.{config, Logging}
import org.apache.spark.shuffle._
import org.apache.spark.shuffle.faro.FaroShuffleManager.MapsOfShuffles
import org.apache.spark.shuffle.faro.monitor.Monitor
import org.apache.spark.shuffle.faro.read.FaroShuffleReader
import org.apache.spark.shuffle.faro.write.FaroShuffleWriter
import org.apache.spark.shuffle.sort.SortShuffleManager
import org.apache.spark.util.collection.OpenHashSet

/**
 * The class to name in `spark.shuffle.manager`.
 *
 * It is Spark's sort shuffle with another writer and another reader. The files, their resolver and
 * the map statuses are Spark's own, so either half can give way to Spark's for any task.
 */
private[spark] class FaroShuffleManager(conf: SparkConf, isDriver: Boolean)
    extends SortShuffleManager(conf)
    with Logging {

  SparkVersion.check()
  private val settings = new FaroConf(conf)

  if (isDriver) {
    SparkSettings.check(conf)
    LogFile.check(conf)
    settings.unknownKeys.foreach(logWarning(_))
    FaroPlugin.install(conf)
  }

  override def getWriter[K, V](
      handle: ShuffleHandle,
      mapId: Long,
      context: TaskContext,
      metrics: ShuffleWriteMetricsReporter): ShuffleWriter[K, V] = {
    val executor = FaroExecutor(SparkEnv.get)
    val base = handle.asInstanceOf[BaseShuffleHandle[K, V, _]]
    val native =
      if (!settings.nativeWriter || !executor.hasLibrary) None
      else {
        val writer = FaroShuffleWriter.forTask(base, mapId, context, metrics, shuffleBlockResolver)
        writer.left.foreach(why => executor.noteFallback(s"Using Spark's writer: $why"))
        writer.toOption
      }
    executor.count(if (native.isDefined) "writer.native" else "writer.stock", 1)
    if (native.isDefined) recordForCleanUp(handle.shuffleId, mapId)
    native.getOrElse(super.getWriter(handle, mapId, context, metrics))
  }

  override def getReader[K, C](
      handle: ShuffleHandle,
      startMapIndex: Int,
      endMapIndex: Int,
      startPartition: Int,
      endPartition: Int,
      context: TaskContext,
      metrics: ShuffleReadMetricsReporter): ShuffleReader[K, C] = {
    val executor = FaroExecutor(SparkEnv.get)
    val base = handle.asInstanceOf[BaseShuffleHandle[K, _, C]]
    val obstacle = whyStock(base).filter(_ => settings.nativeReader)
    obstacle.foreach(why => executor.fallBack(s"Using Spark's reader for a shuffle: $why"))
    val node = executor.node.filter(_ => obstacle.isEmpty)
    executor.count(if (node.isDefined) "reader.native" else "reader.stock", 1)
    node match {
      case Some(node) =>
        val (maps, partitions) =
          (startMapIndex until endMapIndex, startPartition until endPartition)
        new FaroShuffleReader(node, base, maps, partitions, context, metrics)
      case None =>
        super.getReader(
          handle,
          startMapIndex,
          endMapIndex,
          startPartition,
          endPartition,
          context,
          metrics)
    }
  }

  override def unregisterShuffle(shuffleId: Int): Boolean =
    try super.unregisterShuffle(shuffleId)
    finally FaroExecutor.of(conf).foreach(_.forget(shuffleId))

  override def stop(): Unit =
    try {
      FaroExecutor.stop(conf)
      Monitor.stop(conf)
    } finally super.stop()

  /** `unregisterShuffle` deletes the files of the maps that are listed here. */
  private def recordForCleanUp(shuffleId: Int, mapId: Long): Unit = {
    val maps = MapsOfShuffles.get(this).asInstanceOf[ConcurrentMap[Int, OpenHashSet[Long]]]
    val ids = maps.computeIfAbsent(shuffleId, _ => new OpenHashSet[Long](16))
    ids.synchronized(ids.add(mapId))
  }

  /** What about a shuffle only Spark's reader can handle, if anything. */
  private def whyStock(handle: BaseShuffleHandle[_, _, _]): Option[String] =
    if (handle.dependency.isShuffleMergeFinalizedMarked) Some("its blocks are push-merged")
    else if (SparkSettings.hasStoragePlugin(conf))
      Some(s"${config.SHUFFLE_IO_PLUGIN_CLASS.key} is set")
    // Attempts of a map then share an id, so a cached index could be another attempt's.
    else if (conf.get(config.SHUFFLE_USE_OLD_FETCH_PROTOCOL)) Some("it uses the old fetch protocol")
    else None
}

private object FaroShuffleManager {

  /** Spark 3.5 has no accessor for it, and Spark's `getWriter` is costly to call for this alone. */
  private val MapsOfShuffles = PrivateField(classOf[SortShuffleManager], "taskIdMapsForShuffle")
}
