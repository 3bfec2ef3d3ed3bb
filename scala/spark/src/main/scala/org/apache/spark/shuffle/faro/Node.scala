package org.apache.spark.shuffle.faro

import java.net.InetAddress
import java.util.concurrent.ConcurrentHashMap

import _root_.faro.{Engine, Peer}

import org.apache.spark.shuffle.faro.discovery.{Daemons, Member}
import org.apache.spark.storage.BlockManagerId

/** An executor's engine, and the way from it to each other executor. */
private[faro] final class Node(val executor: FaroExecutor, secret: Array[Byte]) {
  import executor.{env, membership, settings}

  private val self = env.blockManager.blockManagerId
  private val host = InetAddress.getByName(self.host)
  private val neighbours = new ConcurrentHashMap[String, Unit]

  val engine: Engine = new Engine(EngineSetUp(executor, host, secret))
  val daemons = new Daemons(env, patient = !settings.fallback)

  /** What the other executors need to know of this one. */
  val member: Member = {
    val own = engine.peer
    val address = if (settings.interface.isDefined) own.address else EngineSetUp.literal(host)
    val directories = env.blockManager.getLocalDiskDirs.toList
    Member(self.executorId, new Peer(address, own.port, own.incarnation), directories)
  }
  addDirectories(member)

  /**
   * For each location that the engine can reach: its peer, or None if its files are read here. A
   * node's daemon comes before an executor's own engine, because it stays.
   */
  def routes(locations: Seq[BlockManagerId]): Map[BlockManagerId, Option[Peer]] = {
    val members = membership.lookUp(locations.map(_.executorId).filter(_ != self.executorId))
    val (near, far) = locations.partition { location =>
      location.executorId == self.executorId || members.contains(location.executorId) &&
      location.host == self.host && env.blockManager.hostLocalDirManager.isDefined
    }
    near.flatMap(location => members.get(location.executorId)).foreach(addDirectories)
    val served = daemons.lookUp(far)
    val peers = far.flatMap { location =>
      val peer = served.get(location).orElse(members.get(location.executorId).map(_.peer))
      peer.map(location -> Some(_))
    }
    near.map(_ -> None).toMap ++ peers
  }

  private def addDirectories(of: Member): Unit = {
    val subdirectories = env.blockManager.diskBlockManager.subDirsPerLocalDir
    neighbours.computeIfAbsent(
      of.executor,
      engine.addExecutor(_, of.directories.toArray, subdirectories))
  }
}
