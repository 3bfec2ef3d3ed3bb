package org.apache.spark.shuffle.faro.monitor

import scala.xml.{Node, XML}

import org.scalatest.funsuite.AnyFunSuite

/** The ledger and the page, on made-up reports. */
class MonitorSuite extends AnyFunSuite {

  private def counting(bytes: Long) =
    Report.Empty.copy(counters = Map("socket.bytes" -> bytes, "links" -> 1L, "novel" -> 1L))

  private def seen(peer: Any, micros: Long) = Latency(s"$peer", "10.0.0.1:1", 5, 0, micros, micros)

  /** As a browser gets it: written out, and parsed again. */
  private def parsed(page: Seq[Node]): Node = XML.loadString(page.mkString)

  private def overview(reports: Seq[Report]): Node = {
    val accounts = reports.zipWithIndex.map { case (it, id) => Account(s"$id", it, false) }
    parsed(new Page(accounts, Set.empty).overview(Map.empty))
  }

  private def rows(page: Node, table: String): Seq[Node] =
    (page \\ "table").filter(_ \@ "id" == s"faro-$table") \ "tbody" \ "tr"

  test("executors that leave or are lost stay in the totals, in bounded space, less their levels") {
    val ledger = new Ledger(retained = 3)
    (0 until 100).map(_.toString).foreach { id =>
      assert(ledger.rollCall(Set("stays", id)) == Set("stays", id))
      Seq("stays", id).foreach(ledger.update(_, counting(10)))
      if (id.toInt % 2 == 0) {
        ledger.leave(id, counting(20))
        assert(ledger.rollCall(Set("stays", id)) == Set("stays"))
        ledger.update(id, counting(10))
      }
    }
    ledger.rollCall(Set("stays"))
    ledger.update("1", counting(10))
    assert(ledger.accounts.map(_.executor).toSet == Set("stays", "97", "98", "99"))
    assert(Seq("socket.bytes", "links", "novel").map(ledger.totals) == Seq(1510, 1, 101))
  }

  test("among a thousand executors a slow peer comes first, and a slow reader blames nobody") {
    val page = overview((0 until 1000).map { id =>
      val others = (1 to 63).map(step => (id + step) % 1000).filter(_ != 777)
      val latencies = seen(777, 40000) +: others.map(seen(_, if (id == 5) 900000L else 500L))
      Report(s"host$id", "socket", Map.empty, latencies.toList, Map("shared" -> 1L, s"$id" -> 0L))
    })
    val peers = rows(page, "latency").map(_.text)
    assert(peers.size == 16 && peers.filter(_.contains("slow")) == peers.take(1))
    assert(peers.head.contains("777 on host777") && peers.head.contains("80 times the median"))
    assert(rows(page, "fallbacks").head.text.contains("0, 1, 2, 3, 4 and 995 more"))
    assert(rows(page, "fallbacks").size == 20 && rows(page, "executors").size == 1000)
    assert(page.toString.length < 1000000)
  }

  test("executors that have left neither outvote the running readers nor crowd out a slow peer") {
    def account(id: Int, latencies: Seq[Latency]) =
      Account(s"$id", Report.Empty.copy(latencies = latencies.toList), hasLeft = id >= 4)
    val dead = (4 until 100).map(id => Latency(s"$id", "10.0.0.2:1", 0, 3, 0, 0))
    val accounts = (0 until 100).map { id =>
      val peers = (0 until 4).filter(_ != id)
      if (id >= 4) account(id, peers.map(seen(_, 500)))
      else account(id, dead ++ peers.map(peer => seen(peer, if (peer == 2) 40000L else 500L)))
    }
    val peers = rows(parsed(new Page(accounts, Set.empty).overview(Map.empty)), "latency")
    val slow = peers.map(_.text).filter(_.contains("80 times the median"))
    assert(peers.size == 4 + 8 && slow.map(_.take(4)) == Seq("2 on"))
  }

  test("a peer that has never answered comes before the slowest") {
    val dead = Latency("dead", "10.0.0.2:1", 0, 3, 0, 0)
    val page = overview(Seq(Report.Empty.copy(latencies = List(seen("late", 9000000), dead))))
    assert(rows(page, "latency").head.text.matches("(?s)dead.*Has never answered.*"))
  }

  test("names and reasons stay text") {
    def markup(field: String) = s"""$field"'><script>alert(1)</script>&lt;"""
    val latency = Latency(markup("id"), markup("address"), 1, 0, 1, 1)
    val (counters, reasons) = (Map(markup("counter") -> 1L), Map(markup("reason") -> 1L))
    val report = Report(markup("host"), markup("transport"), counters, List(latency), reasons)
    val page =
      new Page(Seq(Account(markup("id"), Report.fromWire(report.toWire), false)), Set.empty)
    Seq(page.overview(counters), page.of(markup("id"))).map(parsed).foreach { shown =>
      assert((shown \\ "script").isEmpty)
      assert((shown \\ "a").map(_ \@ "href").forall(_.matches("""\?executor=[\w%]+""")))
      Seq("id", "address", "counter", "reason", "host", "transport").foreach { field =>
        assert(shown.text.contains(markup(field)))
      }
    }
  }
}
