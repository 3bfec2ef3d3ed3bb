package org.apache.spark.shuffle.faro.write

import org.apache.spark.Partitioner
import org.apache.spark.serializer.Serializer
import org.apache.spark.shuffle.faro.PrivateField
import org.apache.spark.sql.catalyst.expressions.UnsafeRow
import org.apache.spark.sql.execution.UnsafeRowSerializer
import org.apache.spark.sql.execution.metric.SQLMetric

/** Does what `UnsafeRowSerializer` does, with one copy for each row and no stream. */
private[write] final class SqlRows[K, V](partitioner: Partitioner, serializer: Serializer)
    extends RecordWriter[K, V] {

  override def write(records: Iterator[Product2[K, V]], batch: Batch): Unit = {
    var rows = 0L
    var bytes = 0L
    while (records.hasNext) {
      bytes += add(records.next(), batch)
      rows += 1
    }
    // Adaptive execution plans joins by this metric. Adding 0 would mark it as set.
    val dataSize = SqlRows.DataSize.get(serializer).asInstanceOf[SQLMetric]
    if (dataSize != null && rows > 0) dataSize.add(bytes)
  }

  private def add(record: Product2[K, V], batch: Batch): Int = {
    val row = record._2.asInstanceOf[UnsafeRow]
    val size = row.getSizeInBytes
    batch.addSized(partitioner.getPartition(record._1), row.getBaseObject, row.getBaseOffset, size)
    size
  }
}

private[write] object SqlRows {
  private val DataSize = PrivateField(classOf[UnsafeRowSerializer], "dataSize")
}
