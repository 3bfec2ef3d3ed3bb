package org.apache.spark.shuffle.faro.reduce

import java.io.InputStream

/**
 * What one reduce task reads, before aggregation and ordering. It can be read once, in one of two
 * ways. Either stops when the task is killed, and throws `FetchFailedException` for a block that
 * cannot be had.
 */
private[faro] trait ShuffleInput {

  /** The records, counted in the task's metrics. */
  def records(): Iterator[(Any, Any)]

  /**
   * Every block, verified and decoded, end to end. Only for a relocatable serializer. The caller
   * reports how many records it found through [[countRecords]].
   */
  def serialized(): InputStream

  def countRecords(count: Long): Unit

  /** Spark's estimate of the blocks' stored size. */
  def estimatedBytes: Long
}
