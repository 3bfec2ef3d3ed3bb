package org.apache.spark.shuffle.faro.broadcast

import java.util.{AbstractMap, Map => JMap, Set => JSet}

import org.apache.spark.SparkEnv
import org.apache.spark.shuffle.faro.PrivateField
import org.apache.spark.storage.BroadcastBlockId

/** The way into an executor's reading of broadcasts, for which Spark has no interface. */
private object ReadHook {

  /**
   * Asks `supply` for a value whenever a thread is about to look for its blocks. Spark first looks
   * in a cache of values, with a lock that keeps other threads from reading the same broadcast.
   */
  def install(env: SparkEnv)(supply: Long => Option[AnyRef]): Unit = {
    val cache = PrivateField(env.broadcastManager.getClass, "cachedValues")
    val stock = cache.get(env.broadcastManager).asInstanceOf[JMap[AnyRef, AnyRef]]
    val watched = new AbstractMap[AnyRef, AnyRef] {
      override def get(key: Any): AnyRef = (key, stock.get(key)) match {
        case (block: BroadcastBlockId, null) =>
          val value = supply(block.broadcastId)
          value.foreach(stock.put(block, _))
          value.orNull
        case (_, value) => value
      }

      override def put(key: AnyRef, value: AnyRef): AnyRef = stock.put(key, value)

      override def entrySet(): JSet[JMap.Entry[AnyRef, AnyRef]] = stock.entrySet()
    }
    cache.set(env.broadcastManager, watched)
  }
}
