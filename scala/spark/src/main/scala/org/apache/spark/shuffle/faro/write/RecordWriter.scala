package org.apache.spark.shuffle.faro.write

import org.apache.spark.{Partitioner, ShuffleDependency}
import org.apache.spark.serializer.{JavaSerializer, KryoSerializer}
import org.apache.spark.shuffle.faro.SqlSerializer

/**
 * Serializes a map task's records so that those of one partition, laid end to end, are a stream
 * that the shuffle's serializer reads.
 */
private[faro] trait RecordWriter[K, V] {

  /** Serializes each record before it asks for the next: Spark reuses them. */
  def write(records: Iterator[Product2[K, V]], batch: Batch): Unit
}

private[faro] object RecordWriter {

  /** The way to write this shuffle's records, if there is one that is certain to be right. */
  def of[K, V, C](dependency: ShuffleDependency[K, V, C]): Option[RecordWriter[K, V]] = {
    val (partitioner, serializer) = (dependency.partitioner, dependency.serializer)
    val checksummed = RowChecksums.wanted(dependency)
    def opener = PairStream.opener(serializer, partitioner.numPartitions)
    if (dependency.mapSideCombine) {
      // A spill of the map holds tuples, which only Spark's own serializers are sure to take.
      val known = Seq[Class[_]](classOf[KryoSerializer], classOf[JavaSerializer])
      if (checksummed || dependency.keyOrdering.nonEmpty || !known.contains(serializer.getClass))
        None
      else opener.map(new CombinedRecords(partitioner, serializer, dependency.aggregator.get, _))
    } else if (SqlSerializer.is(serializer)) {
      if (checksummed && !RowChecksums.areSqls(dependency)) None
      else Some(new SqlRows(partitioner, serializer))
    } else if (checksummed) None
    else opener.map(new Pairs(partitioner, _))
  }

  private final class Pairs[K, V](partitioner: Partitioner, open: Batch => PairStream)
      extends RecordWriter[K, V] {

    override def write(records: Iterator[Product2[K, V]], batch: Batch): Unit = {
      val stream = open(batch)
      while (records.hasNext) {
        val record = records.next()
        stream.add(partitioner.getPartition(record._1), record._1, record._2)
      }
      stream.close()
    }
  }
}
