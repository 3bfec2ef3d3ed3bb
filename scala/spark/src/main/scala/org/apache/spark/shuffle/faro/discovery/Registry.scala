package org.apache.spark.shuffle.faro.discovery

import java.security.SecureRandom

import scala.collection.mutable

import org.apache.spark.{SparkEnv, SparkException}
import org.apache.spark.rpc._
import org.apache.spark.shuffle.faro.discovery.Registry._
import org.apache.spark.util.RpcUtils

/**
 * The driver's list of where each executor's engine listens.
 *
 * Its messages are strings and tuples. Spark's RPC threads cannot see a class that came by `--jars`,
 * and an executor that is sent one loses its driver.
 */
private final class Registry(override val rpcEnv: RpcEnv) extends ThreadSafeRpcEndpoint {

  /** For applications without one of Spark's. It travels only by Spark's RPC, never in settings. */
  private val secret = new Array[Byte](32)
  new SecureRandom().nextBytes(secret)

  private val joined = mutable.Map.empty[String, Entry]

  override def receiveAndReply(context: RpcCallContext): PartialFunction[Any, Unit] = {
    case AskSecret => context.reply(secret)
    case (
          Join,
          executor: String,
          member: Option[Member.Wire @unchecked],
          endpoint: RpcEndpointRef) =>
      joined(executor) = Entry(member, endpoint, context.senderAddress)
      context.reply(true)
    case (LookUp, executors: List[String @unchecked]) =>
      context.reply(executors.flatMap(joined.get).flatMap(_.member))
    case ListEndpoints =>
      context.reply(joined.toList.map { case (id, entry) => (id, entry.endpoint) })
  }

  /** An executor ends when it loses the driver. */
  override def onDisconnected(address: RpcAddress): Unit =
    joined --= joined.keys.filter(joined(_).address == address).toList
}

private[faro] object Registry {
  private[discovery] val AskSecret = "secret"
  private[discovery] val Join = "join"
  private[discovery] val LookUp = "look up"
  private[discovery] val ListEndpoints = "list endpoints"
  private[discovery] val AskCounters = "counters"

  private val Name = "FaroRegistry"

  private final case class Entry(
      member: Option[Member.Wire],
      endpoint: RpcEndpointRef,
      address: RpcAddress)

  def start(env: SparkEnv): Unit = env.rpcEnv.setupEndpoint(Name, new Registry(env.rpcEnv))

  /** Where each live executor answers the driver. */
  def endpoints(env: SparkEnv): Map[String, RpcEndpointRef] =
    ref(env).askSync[List[(String, RpcEndpointRef)]](ListEndpoints).toMap

  /** Each live executor's counters. One that is shutting down is still listed, but refuses. */
  def counters(env: SparkEnv): Map[String, Map[String, Long]] = {
    val asked = endpoints(env).map { case (executor, endpoint) =>
      executor -> endpoint.ask[Map[String, Long]](AskCounters)
    }
    val timeout = RpcUtils.askRpcTimeout(env.conf)
    asked.flatMap { case (executor, answer) =>
      try Some(executor -> timeout.awaitResult(answer))
      catch { case _: SparkException => None }
    }.toMap
  }

  private[discovery] def ref(env: SparkEnv): RpcEndpointRef =
    RpcUtils.makeDriverRef(Name, env.conf, env.rpcEnv)
}
