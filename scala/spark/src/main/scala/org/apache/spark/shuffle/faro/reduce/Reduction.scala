package org.apache.spark.shuffle.faro.reduce

import org.apache.spark.{InterruptibleIterator, ShuffleDependency, TaskContext}

/**
 * Aggregates and orders what a reduce task reads, as its dependency asks: without making objects
 * where that is certain to give Spark's answer, and otherwise in Spark's own collections.
 */
private[faro] object Reduction {

  /** Whether there is anything to aggregate or order. */
  def isNeeded(dependency: ShuffleDependency[_, _, _]): Boolean =
    dependency.aggregator.isDefined || dependency.keyOrdering.isDefined

  /** If a reduction is needed, this reads all of `input` before it returns. */
  def apply[K, C](
      dependency: ShuffleDependency[K, _, C],
      context: TaskContext,
      input: ShuffleInput): Iterator[Product2[K, C]] = {
    val untyped = dependency.asInstanceOf[ShuffleDependency[Any, Any, Any]]
    def reduced = SerializedReduction(untyped, context, input)
      .getOrElse(ObjectReduction(untyped, context, input.records()))
    val result =
      if (isNeeded(dependency)) new InterruptibleIterator(context, reduced) else input.records()
    result.asInstanceOf[Iterator[Product2[K, C]]]
  }

  /** Whether `result`, as `apply` returned it, owes nothing to Spark's collections. */
  def isSerialized(result: Iterator[_]): Boolean = result match {
    case wrapper: InterruptibleIterator[_] => isSerialized(wrapper.delegate)
    case _: SerializedReduction.Sorted | _: SerializedReduction.Grouped => true
    case _ => false
  }
}
