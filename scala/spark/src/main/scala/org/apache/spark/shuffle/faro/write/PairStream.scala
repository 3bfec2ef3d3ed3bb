package org.apache.spark.shuffle.faro.write

import scala.reflect.ClassTag

import org.apache.spark.serializer.{JavaSerializer, SerializationStream, Serializer}
import org.apache.spark.shuffle.faro.kryo.{KryoEncoder, KryoFormat}

/** Serializes keys and values of all partitions into one batch. */
private[write] abstract class PairStream(batch: Batch) {
  def add(partition: Int, key: Any, value: Any): Unit

  def close(): Unit

  /** Writes the rest of the batch's open record. */
  protected final def finish(stream: SerializationStream, key: Any, value: Any): Unit = {
    stream.writeKey(key)(ClassTag.Any)
    stream.writeValue(value)(ClassTag.Any)
    stream.flush()
    batch.end()
  }
}

private[write] object PairStream {

  /** A way to open one for `serializer`, if its streams can be put together from pieces. */
  def opener(serializer: Serializer, partitions: Int): Option[Batch => PairStream] = {
    val isJava = serializer.getClass == classOf[JavaSerializer]
    if (serializer.supportsRelocationOfSerializedObjects) Some(new Relocatable(serializer, _))
    else if (isJava && partitions <= JavaPairStream.MaxPartitions) {
      Some(new JavaPairStream(serializer, partitions, _))
    } else None
  }

  /** For a serializer, such as Kryo, whose records may be taken out of one stream and reordered. */
  private final class Relocatable(serializer: Serializer, batch: Batch) extends PairStream(batch) {
    // First, so that the stream gets the same Kryo instance from the pool.
    private val shortcut = KryoFormat.of(serializer).map(new KryoEncoder(_, batch)).orNull
    private val stream = serializer.newInstance().serializeStream(batch)

    override def add(partition: Int, key: Any, value: Any): Unit = {
      batch.begin(partition)
      if (shortcut != null && shortcut.write(key, value)) batch.end()
      else finish(stream, key, value)
    }

    /** Returns a Kryo instance, which is slow to make, to its pool. */
    override def close(): Unit = stream.close()
  }
}
