package org.apache.spark.shuffle.faro.monitor

import scala.xml.Node

import org.apache.spark.shuffle.faro.monitor.Page.{cell, duration, sortedBy, table}

/**
 * A bar for each of the slowest peers. Its length is the median of what the peer's readers have
 * seen, so that one slow reader does not make every peer look slow.
 *
 * Executors that have left can outnumber those that run, and their figures stand still. So as
 * readers they speak only of peers that no running one has seen, and as peers they take no row from
 * a running one.
 */
private final class LatencyChart(
    readers: Seq[Account],
    isRunning: String => Boolean,
    describe: String => Seq[Node]) {
  import LatencyChart._

  private def byPeer(accounts: Seq[Account]) = accounts.flatMap(_.report.latencies).groupBy(_.peer)

  private val current = byPeer(readers.filterNot(_.hasLeft))
  private val peers = byPeer(readers).toSeq.map { case (peer, seen) =>
    new Peer(seen, current.getOrElse(peer, Nil))
  }
  private val usual = median(peers.flatMap(_.typical)).getOrElse(0L).max(1L)
  private val longest = (usual +: peers.flatMap(_.typical)).max

  def html: Seq[Node] =
    if (peers.isEmpty) <p>Nothing has been fetched from a peer.</p>
    else {
      val (running, gone) =
        peers.sortBy(it => (-it.rank, it.executor)).partition(it => isRunning(it.executor))
      val slowest = (running.take(PeersShown) ++ gone.take(GoneShown)).sortBy(-_.rank)
      val which = if (peers.size > slowest.size) " Only the slowest are shown." else ""
      <p>From asking a peer to its first chunk. The line marks the median peer.{which}</p> ++
        table("latency", Columns, slowest)(cells)
    }

  private def cells(peer: Peer): Seq[Node] = {
    val worst = peer.seen.map(_.worstMicros).max
    Seq(
      <td>{describe(peer.executor)}</td>,
      cell(peer.seen.head.address),
      sortedBy(peer.rank, peer.typical.fold[Node](<strong>Has never answered</strong>)(bar)),
      sortedBy(worst, peer.typical.fold("")(_ => duration(worst))),
      cell(peer.seen.map(_.answers).sum),
      cell(peer.seen.map(_.failures).sum)
    )
  }

  private def bar(micros: Long): Node = {
    def width(value: Long) = (value * Width / longest).max(1L).toString
    val isSlow = micros >= SlowFactor * usual && micros >= usual + SlowMarginMicros
    val verdict = if (isSlow) <strong> slow: {micros / usual} times the median</strong> else Nil
    <span>
      <svg width={(Width + 6).toString} height="14" aria-hidden="true">
        <rect y="2" width={width(micros)} height="10" fill={if (isSlow) "#d55e00" else "#56a0d3"}/>
        <rect x={width(usual)} width="1" height="14" fill="currentColor"/>
      </svg>
      {duration(micros)}{verdict}
    </span>
  }
}

private object LatencyChart {
  private val Columns = Seq("Peer", "Address", "Recent", "Worst", "Fetches", "Failures")
  private val PeersShown = 16
  private val GoneShown = 8
  private val Width = 300L

  /** The margin keeps the jitter of a fast network from being called slow. */
  private val SlowFactor = 3
  private val SlowMarginMicros = 2000

  private final class Peer(val seen: Seq[Latency], current: Seq[Latency]) {
    val executor: String = seen.head.peer
    val typical: Option[Long] =
      Seq(current, seen)
        .flatMap(it => median(it.filter(_.answers > 0).map(_.recentMicros)))
        .headOption
    val rank: Long = typical.getOrElse(Long.MaxValue)
  }

  /** The lower one, so that of two peers the slower can stand out. */
  private def median(values: Seq[Long]): Option[Long] = values.sorted.lift((values.size - 1) / 2)
}
