package org.apache.spark.shuffle.faro.discovery

import java.nio.charset.StandardCharsets.UTF_8

import org.apache.spark.SparkEnv
import org.apache.spark.rpc.{RpcCallContext, RpcEndpoint, RpcEnv}

/** An executor's side of the [[Registry]]: joining it, and finding the others in it. */
private[faro] final class Membership(env: SparkEnv, counters: () => Map[String, Long]) {
  import Registry.{AskCounters, AskSecret, Join, LookUp}

  private val registry = Registry.ref(env)
  private val known = new Knowledge[String, Member]

  /** What links between this application's executors authenticate with. */
  def secret(): Array[Byte] =
    if (env.securityManager.isAuthenticationEnabled())
      env.securityManager.getSecretKey().getBytes(UTF_8)
    else registry.askSync[Array[Byte]](AskSecret)

  /**
   * An executor without an engine joins too, to be counted.
   *
   * @param answer what else the driver may ask of it
   */
  def join(member: Option[Member])(answer: RpcCallContext => PartialFunction[Any, Unit]): Unit = {
    val endpoint = new RpcEndpoint {
      override val rpcEnv: RpcEnv = env.rpcEnv
      override def receiveAndReply(context: RpcCallContext): PartialFunction[Any, Unit] =
        answer(context).orElse { case AskCounters => context.reply(counters()) }
    }
    registry.askSync[Boolean](
      (
        Join,
        env.executorId,
        member.map(_.toWire),
        env.rpcEnv.setupEndpoint("FaroExecutor", endpoint)))
  }

  /** Those of the executors that have an engine. One question to the driver covers all it must. */
  def lookUp(executors: Seq[String]): Map[String, Member] = {
    def missing = executors.filterNot(known.isCurrent).toList
    if (missing.nonEmpty) synchronized {
      val asked = missing
      val found = if (asked.isEmpty) Nil else registry.askSync[List[Member.Wire]]((LookUp, asked))
      val members = found.map(Member.fromWire).map(member => member.executor -> member).toMap
      asked.foreach(id => known.put(id, members.get(id)))
    }
    executors.flatMap(id => known.get(id).map(id -> _)).toMap
  }

  /** As [[Knowledge.avoid]]. */
  def avoid(executor: String, wastedMillis: Long): Boolean = known.avoid(executor, wastedMillis)
}
