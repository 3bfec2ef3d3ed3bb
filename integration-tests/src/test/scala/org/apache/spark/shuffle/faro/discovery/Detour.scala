package org.apache.spark.shuffle.faro.discovery

import java.io.Closeable
import java.net.{InetAddress, ServerSocket, Socket}
import java.util.concurrent.ConcurrentHashMap

import scala.util.Try

import _root_.faro.Peer

import org.apache.spark.SparkEnv

/**
 * Has every executor reach `executor` through a relay on the driver, which can cut, hold up and
 * damage its answers. Make it before the first shuffle.
 *
 * @param allowance how many bytes it passes on before it cuts every connection, for good
 */
final class Detour(executor: String, private var allowance: Long = Long.MaxValue)
    extends Closeable {
  private val open = ConcurrentHashMap.newKeySet[Socket]()
  private var untilFlip = -1
  private val listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress)
  private val registry = Registry.ref(SparkEnv.get)
  private val real =
    Member.fromWire(registry.askSync[List[Member.Wire]]((Registry.LookUp, List(executor))).head)
  private val peer = real.peer

  private val relayed =
    real.copy(peer = new Peer("127.0.0.1", listener.getLocalPort, peer.incarnation))
  private val endpoints = Registry.endpoints(SparkEnv.get)
  registry.askSync[Boolean]((Registry.Join, executor, Some(relayed.toWire), endpoints(executor)))

  inBackground {
    while (true) {
      val (near, far) = (listener.accept(), new Socket(peer.address, peer.port))
      open.add(near)
      inBackground(relay(near, far, (_, _) => synchronized(true)))
      inBackground(relay(far, near, meddle))
    }
  }

  /** Cuts the connections that are open now. */
  def cut(): Unit = open.forEach(_.close())

  /** Nothing gets through while `body` runs: not even grants, which a fabric would answer. */
  def silent(body: => Unit): Unit = synchronized(body)

  /** Flips one bit, so many bytes from now. */
  def flipAfter(bytes: Int): Unit = synchronized { untilFlip = bytes }

  def hasFlipped: Boolean = synchronized(untilFlip < 0)

  override def close(): Unit = listener.close()

  private def meddle(bytes: Array[Byte], count: Int): Boolean = synchronized {
    if (untilFlip >= 0 && untilFlip < count) bytes(untilFlip) = (bytes(untilFlip) ^ 1).toByte
    untilFlip = (untilFlip - count).max(-1)
    allowance -= count
    allowance >= 0
  }

  private def relay(from: Socket, to: Socket, allows: (Array[Byte], Int) => Boolean): Unit =
    try {
      to.setTcpNoDelay(true)
      val buffer = new Array[Byte](8192)
      val counts = Iterator.continually(from.getInputStream.read(buffer))
      counts
        .takeWhile(count => count > 0 && allows(buffer, count))
        .foreach(to.getOutputStream.write(buffer, 0, _))
    } finally
      Seq(from, to).foreach { socket =>
        socket.close()
        open.remove(socket)
      }

  private def inBackground(work: => Unit): Unit = {
    val thread = new Thread(() => Try(work))
    thread.setDaemon(true)
    thread.start()
  }
}
