package org.apache.spark.shuffle.faro.integration.mapreduce

import java.io.{Closeable, PrintStream}

import org.apache.spark.shuffle.faro.integration.Applications.Settings
import org.apache.spark.shuffle.faro.integration.mapreduce.MapReduceCluster._
import org.apache.spark.util.Utils.tryWithResource

/**
 * A round of `make bench`'s `mapreduce` suite, which bench/mapreduce.py describes. It takes the
 * file for results, and cases as `name|kind|maps|reducers|segment bytes`.
 */
object MapReduceBench {

  /** The heap that Hadoop gives a reducer by default. */
  private val ReducerJvm = Seq("-Xmx820m")
  private val FreshReducers = 20

  /** The merge is not timed, and is over sooner if it stays in memory. */
  private val NoFinalSpill = "mapreduce.reduce.input.buffer.percent" -> "1"

  private final case class Turn(answer: String, bytes: Long, nanos: Long)

  def main(arguments: Array[String]): Unit =
    tryWithResource(new PrintStream(arguments(0), "UTF-8")) { results =>
      for (Array(name, kind, maps, reducers, bytes) <- arguments.tail.map(_.split('|'))) {
        def open(side: String) = new Side(side, kind, maps.toInt, reducers.toInt, bytes.toLong)
        val turns = tryWithResource(open("stock")) { stock =>
          tryWithResource(open("faro"))(faro =>
            alternate(Seq(stock, faro), if (kind == "fresh") FreshReducers else 2))
        }
        for ((side, own) <- turns) {
          results.println(
            s"""{"side": "$side", "job": "$name", """ +
              s""""answer": "${own.map(_.answer).mkString(", ")}", "figures": {""" +
              s""""bytes": ${own.map(_.bytes).sum / own.size}, """ +
              s""""wall_seconds": ${own.map(_.nanos).sum / 1e9 / own.size}}}""")
        }
      }
    }

  /** The host's speed drifts within a minute, so the sides take short turns, as in ABBA. */
  private def alternate(sides: Seq[Side], turns: Int): Map[String, Seq[Turn]] = {
    val taken = for {
      turn <- 0 until turns
      side <- if (turn % 2 == 0) sides else sides.reverse
    } yield side.name -> side.take(turn)
    taken.groupBy(_._1).map { case (side, own) => side -> own.map(_._2) }
  }

  private final class Side(val name: String, kind: String, maps: Int, reducers: Int, bytes: Long)
      extends Closeable {
    private val isFaro = name == "faro"
    private val handler = if (isFaro) FaroHandler else StockHandler
    private val shape = tasks(maps, reducers) ++ (if (isFaro) Strict else StockPlugin)
    private val copy = shape + NoFinalSpill + ("rig.bytes" -> s"$bytes")
    private lazy val cluster = newCluster()
    private lazy val warmReducer = new Rig(cluster, ReducerJvm)

    // The handler has a JVM of its own, and has served the whole job twice before it is timed.
    if (kind != "job") {
      val node = new Rig(cluster, Seq("-Xmx1g"))
      node("start", Map("rig.handler" -> handler))
      Seq("admit", "map").foreach(node(_, copy))
      for (_ <- 1 to 2) warmReducer("reduce", copy)
    }

    def take(turn: Int): Turn = kind match {
      case "warm" => measured(warmReducer("reduce", copy), "rows", "copyNanos")
      case "fresh" =>
        val one = copy + ("rig.partition" -> s"${turn % reducers}")
        val answer = tryWithResource(new Rig(cluster, ReducerJvm))(_("reduce", one))
        measured(answer, "rows", "copyNanos")
      case _ => tryWithResource(newCluster())(sort)
    }

    override def close(): Unit = if (kind != "job") cluster.close()

    private def sort(on: MapReduceCluster): Turn = {
      on.yarn.start()
      val outcome = on.sort(shape + ("sort.records" -> s"${reducers * bytes / 100}")).finish()
      require(outcome.status == 0, outcome)
      measured(outcome(_), "digest", "nanos")
    }

    private def newCluster(): MapReduceCluster = {
      val service = "yarn.nodemanager.aux-services.mapreduce_shuffle"
      val classPath: Settings = if (isFaro) Map.empty else Map(s"$service.classpath" -> "")
      new MapReduceCluster(classPath + (s"$service.class" -> handler))
    }

    private def measured(field: String => String, answer: String, nanos: String): Turn = {
      require(field("FAILED_SHUFFLE") == "0", "a fetch failed")
      require(!isFaro || field("HTTP_BYTES") == "0", "Hadoop's fetcher moved segments")
      Turn(field(answer), field("REDUCE_SHUFFLE_BYTES").toLong, field(nanos).toLong)
    }
  }
}
