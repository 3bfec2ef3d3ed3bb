package org.apache.spark.shuffle.faro.monitor

import scala.collection.mutable

import org.apache.spark.util.Utils.bytesToString

/** How the counters of many executors add up. One that is not named here is simply summed. */
private[faro] object Counters {
  val Paths: Seq[String] = Seq("fabric", "socket", "local", "stock")

  /** Present even while they are zero, as they are when the engine has not started. */
  private val Always = Seq("writer.native", "writer.stock", "reader.native", "reader.stock") ++
    Paths.flatMap(path => Seq(s"$path.bytes", s"$path.blocks")) ++
    Seq("direct", "multicast", "stock").map(path => s"broadcast.$path.bytes") ++
    Seq("service.bytes", "fallbacks")

  /** What an executor holds, as against what it has done. */
  private val Levels =
    Set("links", "readers", "slots.inUse", "files.open", "index.bytes", "mapSets.cached") ++
      Set("memory.used", "memory.peak", "memory.budget") ++
      Set("groups", "requests", "unmatched.bytes", "unpromised.bytes").map("messages." + _)

  /** `start.micros` is the slowest executor's. */
  def total(all: Iterable[Map[String, Long]]): Map[String, Long] = {
    val sums = mutable.Map(Always.map(_ -> 0L): _*)
    all.iterator.flatten.foreach { case (name, value) =>
      val before = sums.getOrElse(name, 0L)
      sums(name) = if (name == "start.micros") before.max(value) else before + value
    }
    sums.toMap
  }

  /** What still counts once an executor has left. */
  private[monitor] def lasting(counters: Map[String, Long]): Map[String, Long] = counters -- Levels

  /** Every step down, whether the engine or the JVM took it. */
  private[monitor] def fallbacks(counters: Map[String, Long]): Long =
    Seq("fallbacks", "downgrades").flatMap(counters.get).sum

  private[monitor] def summary(counters: Map[String, Long]): String = {
    val count = counters.withDefaultValue(0L)
    def bytes(path: String) = bytesToString(count(s"$path.bytes"))
    def share(role: String) =
      s"${count(s"$role.native")} of ${count(s"$role.native") + count(s"$role.stock")} ${role}s"
    s"Faro read ${bytes("fabric")} by fabric, ${bytes("socket")} by socket and ${bytes("local")} " +
      s"from local files, and left ${bytes("stock")} to Spark's fetcher. ${share("writer")} and " +
      s"${share("reader")} were Faro's. Retries: ${count("retries")}, " +
      s"fallbacks: ${fallbacks(counters)}."
  }
}
