package org.apache.spark.shuffle.faro.integration

import scala.collection.mutable

import org.apache.spark.ShuffleSuite
import org.apache.spark.shuffle.faro.FaroStatus

/** Spark's own tests of a shuffle manager. */
abstract class SparksShuffleSuite(transport: String) extends ShuffleSuite {
  private val used = mutable.Set.empty[String]

  override def beforeAll(): Unit = {
    super.beforeAll()
    conf.setAll(Applications.Executors ++ Applications.over(transport) - "spark.cores.max")
  }

  override def afterEach(): Unit =
    try {
      if (sc != null && !sc.isStopped) used ++= Applications.fetchPaths(FaroStatus.totals())
    } finally super.afterEach()

  test(s"the cases above fetched over the $transport alone") {
    assert(used == Set(transport))
  }
}

class SparksShuffleSuiteOnSockets extends SparksShuffleSuite("socket") {
  override def tags: Map[String, Set[String]] = testNames.map(_ -> Set(Slow.name)).toMap
}

class SparksShuffleSuiteOnFabric extends SparksShuffleSuite("fabric")
