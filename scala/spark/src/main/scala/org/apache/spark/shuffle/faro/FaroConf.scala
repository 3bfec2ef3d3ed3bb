package org.apache.spark.shuffle.faro

import java.util.Locale

import _root_.faro.service.Supervisor
import _root_.io.netty.util.NetUtil
import org.apache.commons.text.similarity.LevenshteinDistance

import org.apache.spark.SparkConf
import org.apache.spark.internal.config
import org.apache.spark.network.util.JavaUtils
import org.apache.spark.util.Utils

/** Faro's own settings. Making one checks them all. */
private[faro] final class FaroConf(conf: SparkConf) {
  import FaroConf._

  val transport: String = Transport(conf)
  val provider: String = Provider(conf)
  val interface: Option[String] = Interface.in(conf)
  val memoryBytes: Long = Memory.in(conf).getOrElse(defaultMemoryMiB) << 20
  val nativeWriter: Boolean = Writer(conf) == "native"
  val nativeReader: Boolean = Reader(conf) == "native"
  val fallback: Boolean = Fallback(conf)
  val logConfig: Option[String] = LogConfig.in(conf)
  val broadcast: Boolean = Broadcast(conf) && nativeReader && !Utils.isLocalMaster(conf)
  val broadcastMinBytes: Long = BroadcastMinSize(conf)
  val broadcastMinExecutors: Int = BroadcastMinExecutors(conf)
  val eagerLimit: Option[Int] = EagerLimit.in(conf)

  /** A warning for each key that looks like Faro's and is not. The daemon checks its own. */
  def unknownKeys: Seq[String] = {
    val known = All.map(_.key)
    val ours = conf.getAll.map(_._1).filter(_.toLowerCase(Locale.ROOT).startsWith(Prefix))
    // A standalone service reads the same spark-defaults.conf as applications do.
    val unknown = ours.filterNot(key => known.contains(key) || key.startsWith(Supervisor.PREFIX))
    unknown.sorted.toSeq.map { key =>
      val nearest = known.minBy(LevenshteinDistance.getDefaultInstance.apply(key, _).intValue)
      s"Ignoring $key, which is not a setting of Faro's. Did you mean $nearest?"
    }
  }

  /** Half of the container's overhead, worked out as Spark does. */
  private def defaultMemoryMiB: Long = {
    val overhead = conf.get(config.EXECUTOR_MEMORY_OVERHEAD).getOrElse {
      val share =
        conf.get(config.EXECUTOR_MEMORY) * conf.get(config.EXECUTOR_MEMORY_OVERHEAD_FACTOR)
      share.toLong.max(SparkSettings.MinOverheadMiB.in(conf).getOrElse(384L))
    }
    (overhead / 2).max(MinMemoryMiB).min(MaxDefaultMemoryMiB)
  }
}

private[faro] object FaroConf {
  val Prefix = "spark.shuffle.faro."
  private val MinMemoryMiB = 16L
  private val MaxDefaultMemoryMiB = 512L

  private def choice(name: String, values: String*) = Setting.choice(Prefix + name, values: _*)

  val Transport: Defaulted[String] = choice("transport", "auto", "fabric", "socket").withDefault(
    "auto",
    "`auto` uses the fabric between two hosts that have an active RDMA port, and sockets " +
      "otherwise. `fabric` and `socket` ask for one")

  val Provider: Defaulted[String] = choice("provider", "verbs", "efa", "tcp").withDefault(
    "verbs",
    "The libfabric provider. `efa` is written to its manual and has never run. `tcp` tries " +
      "the fabric path on any network")

  val Interface: Documented[String] =
    Setting(Prefix + "interface", "an interface name or a subnet, such as ib0 or 10.1.0.0/16")(
      Some(_).filter(isInterface)).optional(
      "Spark's address for sockets, the first active RDMA port for the fabric",
      "The network to use, the same for the whole cluster. The driver checks only its form. " +
        "An executor that has no such interface says so, and uses Spark's reader"
    )

  val Memory: Documented[Long] =
    Setting(Prefix + "memory", s"a size from ${MinMemoryMiB}m to 64g, such as 256m")(value =>
      Some(JavaUtils.byteStringAsMb(value)).filter(mb => mb >= MinMemoryMiB && mb <= 65536))
      .optional(
        "Half of the container's memory overhead, up to `512m`",
        "The budget for the engine's native memory in one executor. A bare number is in MiB. " +
          "Each running map task needs about 3 MiB more"
      )

  val Writer: Defaulted[String] =
    choice("writer", "native", "stock").withDefault("native", "`stock` switches Faro's writer off")

  val Reader: Defaulted[String] = choice("reader", "native", "stock").withDefault(
    "native",
    "`stock` switches the engine and Faro's reader off")

  val Fallback: Defaulted[Boolean] = Setting
    .boolean(Prefix + "fallback")
    .withDefault(
      "true",
      "With `false`, whatever would have gone to Spark's fetcher, or to another transport " +
        "than the one named, fails and says why")

  val LogConfig: Documented[String] =
    Setting(Prefix + "logConfig", "the path of a log4rs YAML file")(Some(_).filter(_.nonEmpty))
      .optional(
        "Standard error, at `info`",
        "The [log4rs](https://docs.rs/log4rs) configuration of the native logs: a path that the" +
          " driver and the executors all have, or the name of a file given to `--files`. The " +
          "driver checks it, and each executor reads it once, so `refresh_rate` has no effect. " +
          "`conf/log4rs.yaml` is the default"
      )

  val Broadcast: Defaulted[Boolean] = Setting
    .boolean(Prefix + "broadcast")
    .withDefault("true", "`false` leaves all [broadcasts](broadcast.md) to Spark")

  /** From these two defaults on, a multicast wins on slow links: see docs/benchmarks.md. */
  val BroadcastMinSize: Defaulted[Long] =
    Setting(Prefix + "broadcast.minSize", "a size above 0, such as 512k or 8m")(value =>
      Some(JavaUtils.byteStringAsBytes(value)).filter(_ > 0))
      .withDefault("4m", "The smallest value that is multicast. A bare number is in bytes")

  val BroadcastMinExecutors: Defaulted[Int] =
    Setting(Prefix + "broadcast.minExecutors", "a whole number above 0")(value =>
      Some(value.toInt).filter(_ > 0))
      .withDefault("4", "The fewest executors for which a value is multicast")

  val EagerLimit: Documented[Int] =
    Setting(Prefix + "communicator.eagerLimit", "a size from 0 to 1m, such as 64k")(value =>
      Some(JavaUtils.byteStringAsBytes(value)).filter(n => n >= 0 && n <= (1 << 20)).map(_.toInt))
      .optional(
        "`128k`",
        "The longest message that [a barrier task](communicator.md) sends before its receive is" +
          " posted")

  /** In the order of docs/settings.md, whose table `SettingsPageSuite` writes from these. */
  val All: Seq[Documented[_]] =
    Seq(Transport, Provider, Interface, Memory, Writer, Reader, Fallback, LogConfig) ++
      Seq(Broadcast, BroadcastMinSize, BroadcastMinExecutors, EagerLimit)

  private val Subnet = """([\p{XDigit}.:]+)/(\d{1,3})""".r

  /** Linux allows 15 bytes. Commas and quotes are legal too, but here they are always slips. */
  private val InterfaceName = """[^\s/,"']{1,15}""".r

  /** Only the form is checked, because the driver need not be on the executors' network. */
  private def isInterface(value: String): Boolean = value match {
    case Subnet(address, bits) =>
      NetUtil.isValidIpV4Address(address) && bits.toInt <= 32 ||
      NetUtil.isValidIpV6Address(address) && bits.toInt <= 128
    case _ if NetUtil.isValidIpV4Address(value) || NetUtil.isValidIpV6Address(value) => false
    case InterfaceName() => true
    case _ => Setting.isUnresolved(value)
  }
}
