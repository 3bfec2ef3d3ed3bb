package org.apache.spark.shuffle.faro.integration

import java.io.File

import org.apache.spark.{HashPartitioner, SparkContext, SparkEnv}
import org.apache.spark.shuffle.faro.integration.Noise.noise
import org.apache.spark.sql.{DataFrame, SparkSession}
import org.apache.spark.sql.functions.{col, expr}

/** Jobs that between them use every kind of shuffle, each with its rows in a comparable form. */
object Jobs {
  type Answers = Seq[(String, Seq[String])]

  final case class Visit(user: Int, page: String)

  /** What stock Spark answers. */
  lazy val stock: Answers = Applications.withSpark("local[2]", Map.empty)(all)

  def all(spark: SparkSession): Answers = rdd(spark) ++ sql(spark)

  def rdd(spark: SparkSession): Answers = {
    val numbers = spark.sparkContext.parallelize(1 to 20000, 6)
    val pairs = numbers.map(n => (n * 7919 % 1009, s"value $n"))
    val visits = numbers.map(n => (Visit(n % 50, s"/${n % 7}"), List(n)))
    val large = numbers.filter(_ % 2000 == 0).map(n => (n % 3, noise(700000, n)))
    def sorted[T](rows: Array[T]) = rows.map(_.toString).sorted.toSeq
    Seq(
      "groupByKey" -> sorted(pairs.groupByKey(5).mapValues(_.toList.sorted).collect()),
      "reduceByKey" -> sorted(
        numbers.map(n => (n % 97, n.toLong)).reduceByKey(_ + _, 300).collect()),
      "sortByKey" -> pairs
        .map(_.swap)
        .sortByKey(ascending = false, 4)
        .collect()
        .map(_.toString)
        .toSeq,
      "objects" -> sorted(visits.partitionBy(new HashPartitioner(4)).collect()),
      "join" -> sorted(pairs.join(numbers.map(n => (n, -n)), 3).collect()),
      "large records" -> sorted(
        large
          .partitionBy(new HashPartitioner(2))
          .mapValues(java.util.Arrays.hashCode(_))
          .collect()),
      "no records" -> sorted(pairs.filter(_._1 < 0).groupByKey(3).collect())
    )
  }

  def sql(spark: SparkSession): Answers = {
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    val rows = spark
      .range(0, 30000, 1, 6)
      .selectExpr(
        "id",
        "id % 1000 as key",
        "if(id % 11 = 0, null, repeat(string(id), int(id % 5))) as text",
        "if(id % 10000 = 1, repeat(md5(string(id)), 20000), '') as wide"
      )
    def ordered(frame: DataFrame) = frame.collect().map(_.toString).toSeq
    def sorted(frame: DataFrame) = ordered(frame).sorted
    val other = spark.range(0, 900, 1, 3).toDF("key")
    Seq(
      "repartition" -> sorted(
        rows.repartition(250, col("key")).coalesce(3).selectExpr("id", "text", "md5(wide)")),
      "round robin" -> sorted(rows.repartition(7).selectExpr("id", "text")),
      "aggregate" -> sorted(rows.groupBy("key").agg(expr("sum(id)"), expr("count(distinct text)"))),
      "sort-merge join" -> sorted(rows.join(other, "key").select("id", "key", "text")),
      "orderBy" -> ordered(rows.select("text", "id").orderBy(col("text").desc, col("id"))),
      "no columns" -> Seq(rows.select().repartition(4).rdd.count().toString)
    )
  }

  /** The files in the executors' block manager directories. */
  def files(sc: SparkContext): Seq[File] =
    sc.parallelize(1 to 8, 8)
      .flatMap(_ => SparkEnv.get.blockManager.diskBlockManager.getAllFiles())
      .collect()
      .distinct
      .toSeq

  /** The jobs whose rows are not stock Spark's. */
  def differing(answers: Answers): Seq[String] = {
    val expected = stock.toMap
    answers.collect { case (job, rows) if rows != expected(job) => job }
  }
}
