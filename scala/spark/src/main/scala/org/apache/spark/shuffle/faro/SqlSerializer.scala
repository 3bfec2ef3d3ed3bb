package org.apache.spark.shuffle.faro

import org.apache.spark.serializer.Serializer

/** Knows Spark SQL's serializer by name, because a job of RDDs may run without SQL's classes. */
private[faro] object SqlSerializer {
  def is(serializer: Serializer): Boolean =
    serializer.getClass.getName == "org.apache.spark.sql.execution.UnsafeRowSerializer"
}
