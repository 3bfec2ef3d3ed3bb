package org.apache.spark.shuffle.faro

import java.net.{InetAddress, NetworkInterface}

import _root_.faro.EngineSettings

import org.apache.spark.internal.config
import org.apache.spark.network.netty.SparkTransportConf
import org.apache.spark.util.Utils

/** Turns Spark's settings, and Faro's own, into an engine's. */
private[faro] object EngineSetUp {

  /** @param host the address that Spark knows the executor by */
  def apply(executor: FaroExecutor, host: InetAddress, secret: Array[Byte]): EngineSettings = {
    import executor.{env, settings}
    val conf = env.conf
    val shuffle = SparkTransportConf.fromSparkConf(conf, "shuffle")
    val engine = new EngineSettings(conf.getAppId, secret)
    engine.encrypt = SparkSettings.encryptsWire(conf)
    // YARN and Spark give a shuffle service no secret but Spark's own.
    engine.openServices = !env.securityManager.isAuthenticationEnabled()
    // An executor that goes by an address which is not its host's is behind address translation.
    val isOwn = host.isLoopbackAddress || NetworkInterface.getByInetAddress(host) != null
    engine.address = literal(
      if (isOwn) host else InetAddress.getByAddress(new Array(host.getAddress.length)))
    engine.networkInterface = settings.interface.orNull
    // Where a firewall fixes the block manager's ports, Faro takes one from the range's far end.
    engine.firstPort = conf.get(
      if (executor.isDriver) config.DRIVER_BLOCK_MANAGER_PORT else config.BLOCK_MANAGER_PORT)
    if (engine.firstPort != 0)
      engine.lastPort = (engine.firstPort + Utils.portMaxRetries(conf)).min(65535)
    engine.transport = settings.transport
    engine.provider = settings.provider
    engine.fallback = settings.fallback
    val onlyMulticasts = executor.isDriver && !Utils.isLocalMaster(conf)
    engine.memoryBytes =
      if (onlyMulticasts) settings.memoryBytes.min(DriverBytes) else settings.memoryBytes
    engine.connectTimeoutMillis = orForever(shuffle.connectionCreationTimeoutMs)
    engine.timeoutMillis = orForever(shuffle.connectionTimeoutMs)
    engine.retries = shuffle.maxIORetries.max(0)
    engine.retryWaitMillis = shuffle.ioRetryWaitTimeMs.max(0).toLong
    engine.logConfig = settings.logConfig
      .flatMap(path => if (onlyMulticasts) LogFile.onDriver(path, conf) else Some(path))
      .orNull
    engine
  }

  /** The setting is sized for an executor's container, and the driver's may be smaller. */
  private val DriverBytes = 64L << 20

  /** Without an IPv6 scope, which means nothing on another host. */
  def literal(address: InetAddress): String = address.getHostAddress.takeWhile(_ != '%')

  /** To Spark, a timeout of zero is none. */
  def orForever(millis: Int): Long = if (millis > 0) millis.toLong else Int.MaxValue.toLong
}
