package org.apache.spark.shuffle.faro.integration

import org.scalatest.Tag

/** Left to `make test-all`, unless it is also `Brief` and Spark is 3.5. */
object Slow extends Tag("Slow")

/** Run on every Spark version, with the newest JDK that it allows. */
object Brief extends Tag("Brief")
