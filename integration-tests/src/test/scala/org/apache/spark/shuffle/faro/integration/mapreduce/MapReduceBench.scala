package org.apache.spark.shuffle.faro.integration.mapreduce

import java.io.PrintStream

import org.apache.spark.shuffle.faro.integration.Applications.Settings
import org.apache.spark.shuffle.faro.integration.mapreduce.MapReduceCluster._
import org.apache.spark.util.Utils.tryWithResource

/**
 * One side of `make bench`'s `mapreduce` suite, which bench/mapreduce.py describes. It takes the
 * side, the file for results, and cases as `name|kind|maps|reducers|segment bytes`.
 */
object MapReduceBench {

  /** The heap that Hadoop gives a reducer by default. */
  private val ReducerJvm = Seq("-Xmx820m")
  private val FreshReducers = 10

  /** The merge is not timed, and is over sooner if it stays in memory. */
  private val NoFinalSpill = "mapreduce.reduce.input.buffer.percent" -> "1"

  def main(arguments: Array[String]): Unit = {
    val isFaro = arguments(0) == "faro"
    val plugin = if (isFaro) Strict else StockPlugin
    val handler = if (isFaro) FaroHandler else StockHandler
    val results = new PrintStream(arguments(1), "UTF-8")

    def measured(answer: String => String, nanos: String): (String, Long) = {
      require(answer("FAILED_SHUFFLE") == "0", "a fetch failed")
      require(!isFaro || answer("HTTP_BYTES") == "0", "Hadoop's fetcher moved segments")
      answer("REDUCE_SHUFFLE_BYTES") -> answer(nanos).toLong
    }

    for (Array(name, kind, maps, reducers, bytes) <- arguments.drop(2).map(_.split('|'))) {
      val shape = tasks(maps.toInt, reducers.toInt) ++ plugin
      val service = "yarn.nodemanager.aux-services.mapreduce_shuffle"
      val node =
        Map(s"$service.class" -> handler) ++ Map(s"$service.classpath" -> "").filter(_ => !isFaro)
      val runs = tryWithResource(new MapReduceCluster(node)) { cluster =>
        if (kind == "job") {
          cluster.yarn.start()
          val records = reducers.toLong * bytes.toLong / 100
          val outcome = cluster.sort(shape + ("sort.records" -> s"$records")).finish()
          require(outcome.status == 0, outcome)
          Seq(outcome("digest") -> measured(outcome(_), "nanos"))
        } else {
          copy(cluster, handler, shape + NoFinalSpill + ("rig.bytes" -> bytes), kind == "fresh")
            .map(answer => answer("rows") -> measured(answer, "copyNanos"))
        }
      }
      val (answers, figures) = runs.unzip
      results.println(
        s"""{"job": "$name", "answer": "${answers.mkString(", ")}", "figures": {""" +
          s""""bytes": ${figures.map(_._1.toLong).sum}, """ +
          s""""wall_seconds": ${figures.map(_._2).sum / 1e9}}}""")
    }
    results.close()
  }

  /** The handler has a JVM of its own, and has served the whole job twice before. */
  private def copy(
      cluster: MapReduceCluster,
      handler: String,
      job: Settings,
      fresh: Boolean): Seq[Settings] = {
    def reducer[T](use: Rig => T) = tryWithResource(new Rig(cluster, ReducerJvm))(use)
    val node = new Rig(cluster, Seq("-Xmx1g"))
    node("start", Map("rig.handler" -> handler))
    Seq("admit", "map").foreach(node(_, job))
    val warm = reducer(rig => Seq.fill(if (fresh) 2 else 3)(rig("reduce", job)).last)
    if (!fresh) Seq(warm)
    else {
      val partitions = 0 until FreshReducers.min(job("mapreduce.job.reduces").toInt)
      partitions.map(it => reducer(_("reduce", job + ("rig.partition" -> s"$it"))))
    }
  }
}
