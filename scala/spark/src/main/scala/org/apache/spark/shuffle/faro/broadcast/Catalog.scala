package org.apache.spark.shuffle.faro.broadcast

import java.util.WeakHashMap

import scala.collection.mutable
import scala.reflect.ClassTag

import org.apache.spark.{SparkConf, SparkEnv}
import org.apache.spark.broadcast.{Broadcast, BroadcastFactory, TorrentBroadcast}
import org.apache.spark.shuffle.faro.PrivateField
import org.apache.spark.storage.BroadcastBlockId

/**
 * The driver's list of the broadcasts that are large enough to multicast, or small enough to go in
 * the answer to an executor's question.
 *
 * It sees them by standing in front of Spark's factory, and hands out Spark's own objects: a class
 * of Faro's would be unknown to Kryo's registry and to the loader that reads map statuses.
 */
private final class Catalog(env: SparkEnv, minBytes: Long) extends BroadcastFactory {

  /** Each key is its broadcast's own object, which keeps the entry alive. */
  private val entries = new WeakHashMap[AnyRef, Catalog.Entry]
  private val key = PrivateField(classOf[TorrentBroadcast[_]], "broadcastId")
  private val checksums = PrivateField(classOf[TorrentBroadcast[_]], "checksums")
  private val factory = PrivateField(env.broadcastManager.getClass, "broadcastFactory")
  private val stock = factory.get(env.broadcastManager).asInstanceOf[BroadcastFactory]
  factory.set(env.broadcastManager, this)

  def find(id: Long): Option[Catalog.Entry] =
    Option(entries.synchronized(entries.get(BroadcastBlockId(id))))

  override def newBroadcast[T: ClassTag](
      value: T,
      isLocal: Boolean,
      id: Long,
      serializedOnly: Boolean): Broadcast[T] = {
    val broadcast = stock.newBroadcast(value, isLocal, id, serializedOnly)
    if (broadcast.isInstanceOf[TorrentBroadcast[_]]) record(broadcast)
    broadcast
  }

  private def record(broadcast: Broadcast[_]): Unit = {
    val blocks = env.blockManager
    val all = Iterator.from(0).map(Pieces.block(broadcast.id, _))
    val held = all.takeWhile(blocks.getStatus(_).isDefined).toArray
    val sizes = held.flatMap(blocks.getStatus(_)).map(it => it.memSize.max(it.diskSize).toInt)
    val isLarge = sizes.iterator.map(_.toLong).sum >= minBytes
    if (isLarge || sizes.length == 1 && sizes(0) <= Catalog.MostDirectBytes) {
      // Spark keeps none if spark.broadcast.checksum is off.
      val sums = Option(checksums.get(broadcast).asInstanceOf[Array[Int]])
        .getOrElse(held.map(block => Pieces.checksum(Pieces.read(blocks, block))))
      val entry = new Catalog.Entry(new Pieces(broadcast.id, sizes, sums), isLarge)
      entries.synchronized(entries.put(key.get(broadcast), entry))
    }
  }

  override def initialize(isDriver: Boolean, conf: SparkConf): Unit =
    stock.initialize(isDriver, conf)

  override def unbroadcast(id: Long, removeFromDriver: Boolean, blocking: Boolean): Unit =
    stock.unbroadcast(id, removeFromDriver, blocking)

  override def stop(): Unit = stock.stop()
}

private object Catalog {

  /** Enough for most tasks' code. Every executor gets such a value from the driver itself. */
  private val MostDirectBytes = 64 << 10

  /** It lasts as long as the driver holds the broadcast. */
  final class Entry(val pieces: Pieces, val isLarge: Boolean) {

    /** Each executor's last task that was left to fetch the value Spark's way. */
    val torrents: mutable.Map[String, Long] = mutable.Map.empty
  }
}
