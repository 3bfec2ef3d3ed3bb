package org.apache.spark.shuffle.faro.integration

import org.scalatest.Tag

/** Left out of `make test-full`. If it is also `Brief`, the brief runs still have it. */
object Slow extends Tag("Slow")

/** Run on every Spark version, with the newest JDK that it allows. */
object Brief extends Tag("Brief")
