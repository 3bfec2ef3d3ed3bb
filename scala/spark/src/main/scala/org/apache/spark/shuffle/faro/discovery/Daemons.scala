package org.apache.spark.shuffle.faro.discovery

import java.net.InetAddress
import java.util.concurrent.TimeoutException

import scala.collection.mutable
import scala.concurrent.{ExecutionContext, Future}
import scala.concurrent.duration._
import scala.util.{Failure, Success, Try}

import _root_.faro.{Announcement, Peer}

import org.apache.spark.SparkEnv
import org.apache.spark.internal.Logging
import org.apache.spark.network.client.TransportClientFactory
import org.apache.spark.network.netty.SparkTransportConf
import org.apache.spark.network.shuffle.BlockStoreClient
import org.apache.spark.network.shuffle.protocol._
import org.apache.spark.shuffle.faro.{EngineSetUp, PrivateField, SparkSettings}
import org.apache.spark.storage.{BlockManagerId, FallbackStorage}
import org.apache.spark.util.{ThreadUtils, Utils}

/**
 * Finds the daemons of nodes' shuffle services. Each service is asked on Spark's own port, by
 * Spark's own client, so its answer is as trustworthy as its blocks would be.
 *
 * @param patient whether a task waits for an answer however long it takes
 */
private[faro] final class Daemons(env: SparkEnv, patient: Boolean) extends Logging {
  import Daemons._

  private val known = new Knowledge[BlockManagerId, Peer]
  private val open = mutable.Map.empty[BlockManagerId, Question]

  /** Only Spark's secret can make a link to a daemon private. */
  private val isUsable = env.blockManager.externalShuffleServiceEnabled &&
    (env.securityManager.isAuthenticationEnabled() || !SparkSettings.encryptsWire(env.conf))

  /** The daemon of each location that has one. Services are asked side by side. */
  def lookUp(locations: Seq[BlockManagerId]): Map[BlockManagerId, Peer] = {
    val served = locations.filter(isAtService)
    val unknown = served.filterNot(known.isCurrent)
    if (unknown.nonEmpty) questionsAbout(unknown).foreach { question =>
      val patience = if (patient) Duration.Inf else question.overdue.timeLeft
      try ThreadUtils.awaitReady(question.answered, patience)
      catch { case _: TimeoutException => () }
    }
    served.flatMap(location => known.get(location).map(location -> _)).toMap
  }

  /** As [[Knowledge.avoid]]. */
  def avoid(location: BlockManagerId, wastedMillis: Long): Boolean =
    known.avoid(location, wastedMillis)

  /** Whether a location's service is there, and says that its daemon is not. */
  def hasWithdrawn(location: BlockManagerId): Boolean = {
    val answer = Future(learn(Seq(location)).get)(Askers)
    Try(ThreadUtils.awaitResult(answer, Patience)).toOption.contains(None)
  }

  private def isAtService(location: BlockManagerId): Boolean =
    isUsable && location.port == env.blockManager.shuffleServerId.port &&
      location != FallbackStorage.FALLBACK_BLOCK_MANAGER_ID

  private def questionsAbout(locations: Seq[BlockManagerId]): Seq[Question] = open.synchronized {
    val unasked =
      locations.filterNot(location => open.contains(location) || known.isCurrent(location))
    unasked.groupBy(_.host).values.foreach { together =>
      val answered = Future {
        try learn(together)
        finally open.synchronized(open --= together)
      }(Askers)
      val question = Question(answered, Patience.fromNow)
      together.foreach(open(_) = question)
    }
    locations.flatMap(open.get).distinct
  }

  /**
   * Asks one service. Its answer counts only for these locations, whose executors are known to
   * have registered: any other that it lists may be an earlier attempt's of the same name.
   */
  private def learn(locations: Seq[BlockManagerId]): Try[Option[Announcement]] = {
    val began = Deadline.now
    val service = locations.head
    val outcome = Try(ask(service).map(daemon => daemon -> peer(daemon, service.host)))
    outcome match {
      case Success(answer) =>
        locations.foreach { location =>
          val serving = answer.filter(_._1.executors.contains(location.executorId))
          known.put(location, serving.map(_._2), WithoutDaemon)
        }
      case Failure(e) =>
        logInfo(s"Cannot ask the shuffle service on ${service.host} for Faro's daemon: $e")
        locations.foreach(known.avoid(_, (Deadline.now - began).toMillis))
    }
    outcome.map(_.map(_._1))
  }

  /** On a new connection: one that was made while the service started never hears of its daemon. */
  private def ask(service: BlockManagerId): Option[Announcement] = {
    val clients =
      Clients.get(env.blockManager.blockStoreClient).asInstanceOf[TransportClientFactory]
    val timeout = SparkTransportConf.fromSparkConf(env.conf, "shuffle").connectionTimeoutMs
    val question = new GetLocalDirsForExecutors(env.conf.getAppId, Array.empty[String])
    Utils.tryWithResource(clients.createUnmanagedClient(service.host, service.port)) { client =>
      val answer = client.sendRpcSync(question.toByteBuffer, EngineSetUp.orForever(timeout))
      val message = BlockTransferMessage.Decoder.fromByteBuffer(answer)
      Option(
        Announcement.fromAnswer(message.asInstanceOf[LocalDirsForExecutors].getLocalDirsByExec))
    }
  }

  private def peer(daemon: Announcement, host: String): Peer = {
    val bound = Some(daemon.address).filter(_.nonEmpty).map(InetAddress.getByName)
    val address = bound.filterNot(_.isAnyLocalAddress).getOrElse(InetAddress.getByName(host))
    Peer.service(EngineSetUp.literal(address), daemon.port)
  }
}

private object Daemons {

  /** After this, tasks do without a service's answer until it comes. */
  private val Patience = 10.seconds

  /** How long it takes at most to notice that a node has been upgraded. */
  private val WithoutDaemon = 30.seconds

  private val Askers =
    ExecutionContext.fromExecutor(ThreadUtils.newDaemonCachedThreadPool("faro-ask", 32, 10))

  /** It has the application's authentication and encryption, and no accessor. */
  private val Clients = PrivateField(classOf[BlockStoreClient], "clientFactory")

  private final case class Question(answered: Future[Any], overdue: Deadline)
}
