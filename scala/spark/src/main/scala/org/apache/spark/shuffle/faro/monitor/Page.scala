package org.apache.spark.shuffle.faro.monitor

import java.net.URLEncoder

import scala.xml.Node

import org.apache.spark.ui.UIUtils
import org.apache.spark.util.Utils.bytesToString

/**
 * What the tab shows. All of it is XML literals, which escape whatever an executor has said.
 *
 * @param silent the executors whose reports are old because they do not answer
 */
private final class Page(accounts: Seq[Account], silent: Set[String]) {
  import Page._

  private val byId = accounts.map(it => it.executor -> it).toMap

  def overview(totals: Map[String, Long]): Seq[Node] =
    sections(accounts.sortBy(it => (it.hasLeft, it.executor.length, it.executor)), totals)

  def of(executor: String): Seq[Node] = byId.get(executor) match {
    case Some(account) => sections(Seq(account), account.counters)
    case None => <p>The driver has no report of that executor.</p>
  }

  private def sections(shown: Seq[Account], totals: Map[String, Long]): Seq[Node] =
    <div>
      <p id="faro-summary">{Counters.summary(totals)}</p>
      <h4>Fetch latency by peer</h4>
      {new LatencyChart(shown, byId.get(_).exists(!_.hasLeft), describe).html}
      <h4>Fallbacks</h4>
      {fallbacks(shown)}
      <h4>Executors</h4>
      {table("executors", ExecutorColumns, shown)(executorCells)}
      <h4>Counters</h4>
      {table("counters", Seq("Counter", "Value"), totals.toSeq.sorted)(counterCells)}
    </div>

  private def describe(executor: String): Seq[Node] = byId.get(executor) match {
    case Some(it) =>
      <span>{link(executor)} on {it.report.host}{if (it.hasLeft) " (left)" else ""}</span>
    case None => <span>{executor}</span>
  }

  private def executorCells(account: Account): Seq[Node] = {
    import account.{executor, report}
    val count = account.counters.withDefaultValue(0L)
    val state =
      if (account.hasLeft) "Left" else if (silent(executor)) "Not answering" else "Running"
    val paths = Counters.Paths.map { path =>
      val bytes = count(s"$path.bytes")
      sortedBy(bytes, s"${bytesToString(bytes)} / ${count(s"$path.blocks")}")
    }
    val memory = Seq("used", "peak", "budget").flatMap(it => account.counters.get(s"memory.$it"))
    val latency = Some(count("latency.count")).filter(_ > 0).map(count("latency.micros") / _)
    Seq(<td>{link(executor)}</td>, cell(report.host), cell(state), cell(report.transport)) ++
      paths ++ Seq(
        sortedBy(latency.getOrElse(0L), latency.fold("")(duration)),
        cell(count("retries")),
        cell(Counters.fallbacks(account.counters)),
        sortedBy(count("memory.peak"), memory.map(bytesToString(_)).mkString(" / "))
      )
  }

  private def counterCells(counter: (String, Long)): Seq[Node] =
    Seq(cell(counter._1), cell(counter._2))

  /** A reason that a thousand executors share is one row. */
  private def fallbacks(shown: Seq[Account]): Seq[Node] = {
    val all = shown.flatMap(it => it.report.fallbacks.map { case (why, at) => (why, at, it) })
    val reasons = all.groupBy(_._1).toSeq.map { case (why, cases) =>
      (why, cases.map(_._2).max, cases.map(_._3.executor))
    }
    val latest = reasons.sortBy(-_._2).take(ReasonsShown)
    if (latest.isEmpty) <p>None.</p>
    else {
      table("fallbacks", Seq("Last time", "Executors", "Reason"), latest) { case (why, at, ids) =>
        val more = Some(ids.size - ExecutorsNamed).filter(_ > 0).fold("")(n => s" and $n more")
        val named = ids.take(ExecutorsNamed).mkString(", ") + more
        Seq(sortedBy(at, UIUtils.formatDate(at)), cell(named), cell(why))
      }
    }
  }
}

private object Page {
  private val ReasonsShown = 20
  private val ExecutorsNamed = 5

  private val ExecutorColumns = Seq("Executor", "Host", "State", "Transport") ++
    Seq("Fabric", "Socket", "Local", "Spark's fetcher").map(_ + ": size / blocks") ++
    Seq("Mean latency", "Retries", "Fallbacks", "Memory: now / peak / budget")

  def table[T](name: String, columns: Seq[String], rows: Seq[T])(cells: T => Seq[Node]): Seq[Node] =
    UIUtils.listingTable[T](columns, row => <tr>{cells(row)}</tr>, rows, id = Some(s"faro-$name"))

  def cell(value: Any): Node = <td>{value.toString}</td>

  /** For a column that Spark's script would otherwise sort by its text. */
  def sortedBy(key: Long, content: Any): Node =
    <td sorttable_customkey={key.toString}>{content}</td>

  def duration(micros: Long): String =
    if (micros < 1000000) f"${micros / 1e3}%.2f ms" else f"${micros / 1e6}%.1f s"

  private def link(executor: String): Node =
    <a href={"?executor=" + URLEncoder.encode(executor, "UTF-8")}>{executor}</a>
}
