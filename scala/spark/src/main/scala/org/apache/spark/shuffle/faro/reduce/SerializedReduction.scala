package org.apache.spark.shuffle.faro.reduce

import java.io.InputStream

import org.apache.spark.{Aggregator, ShuffleDependency, TaskContext}
import org.apache.spark.internal.Logging
import org.apache.spark.shuffle.faro.kryo.{KryoFormat, KryoScanner}
import org.apache.spark.util.collection.CompactBuffer

/**
 * Sorts, or groups by sorting, records that Kryo wrote, and makes each one's objects only as the
 * task asks for it.
 *
 * Static types say nothing certain about the records, so each is checked as it is read. At one
 * with a foreign type, or a key unlike the first, Spark's collections take over. They get the
 * records so far and then the rest, and since the sort is stable, their answer is the same.
 */
private[faro] object SerializedReduction extends Logging {
  private type Records = Iterator[Product2[Any, Any]]

  /** The result, or nothing, with `input` untouched, if this dependency is not one to try. */
  def apply(
      dependency: ShuffleDependency[Any, Any, Any],
      context: TaskContext,
      input: ShuffleInput): Option[Records] =
    for (ordering <- orderingFor(dependency); format <- KryoFormat.of(dependency.serializer))
      yield {
        val scanner = new KryoScanner(format, input.serialized())
        val sample = dependency.aggregator.map(_ => new KeySample).orNull
        val merge = sort(scanner, ordering, sample, context, input)
        (scanner.rest, dependency.aggregator) match {
          case (None, None) => new Sorted(merge)
          case (None, Some(aggregator)) => new Grouped(merge, aggregator)
          case (Some(rest), _) => handOver(new Sorted(merge), rest, dependency, context, input)
        }
      }

  private def orderingFor(dependency: ShuffleDependency[Any, Any, Any]): Option[KnownOrdering] =
    (dependency.keyOrdering, dependency.aggregator) match {
      case (Some(ordering), None) => KnownOrdering.of(ordering)
      case (None, Some(_)) if isGroupByKey(dependency) => Some(KnownOrdering.Natural)
      case _ => None
    }

  /**
   * Only Spark can name this combiner. The answer doesn't rest on that, since the aggregator's own
   * functions make it, but an aggregator that shrinks its values is better off in a hash map.
   */
  private def isGroupByKey(dependency: ShuffleDependency[Any, Any, Any]): Boolean =
    !dependency.mapSideCombine &&
      dependency.combinerClassName.contains(classOf[CompactBuffer[_]].getName)

  /** Sorts records for as long as they allow it and any `sample` finds it worthwhile. */
  private def sort(
      scanner: KryoScanner,
      ordering: KnownOrdering,
      sample: KeySample,
      context: TaskContext,
      input: ShuffleInput): Merge = {
    var more = scanner.next() && ordering.kinds(scanner.key.kind)
    val kind = scanner.key.kind
    val sorter = new FrameSorter(context, new KeyOrder(kind, ordering.descending))
    var count = 0L
    while (more) {
      sorter.insert(scanner)
      count += 1
      more = scanner.next() && scanner.key.kind == kind &&
        (sample == null || !sample.showsFewKeys(scanner))
    }
    input.countRecords(count)
    sorter.sorted()
  }

  private def handOver(
      sorted: Records,
      rest: InputStream,
      dependency: ShuffleDependency[Any, Any, Any],
      context: TaskContext,
      input: ShuffleInput): Records = {
    logDebug(s"Shuffle ${dependency.shuffleId} has records that are reduced as objects")
    var count = 0L
    val objects = dependency.serializer.newInstance().deserializeStream(rest).asKeyValueIterator
    val counted = objects.map { record =>
      count += 1
      record
    }
    // Spark's collections take in every record before they return.
    try ObjectReduction(dependency, context, sorted ++ counted)
    finally input.countRecords(count)
  }

  private[faro] final class Sorted(merge: Merge) extends Iterator[(Any, Any)] {
    override def hasNext: Boolean = merge.hasFrame

    override def next(): (Any, Any) = {
      if (!hasNext) throw new NoSuchElementException("there are no more records")
      val record = (merge.key, merge.value)
      merge.advance()
      record
    }
  }

  private[faro] final class Grouped(merge: Merge, aggregator: Aggregator[Any, Any, Any])
      extends Iterator[(Any, Any)] {
    override def hasNext: Boolean = merge.hasFrame

    override def next(): (Any, Any) = {
      if (!hasNext) throw new NoSuchElementException("there are no more groups")
      val key = merge.key
      val digit = merge.digit
      var group = aggregator.createCombiner(merge.value)
      merge.advance()
      while (merge.hasFrame && merge.hasKey(key, digit)) {
        group = aggregator.mergeValue(group, merge.value)
        merge.advance()
      }
      (key, group)
    }
  }
}
