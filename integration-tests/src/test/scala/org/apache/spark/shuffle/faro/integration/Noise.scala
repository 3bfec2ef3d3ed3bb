package org.apache.spark.shuffle.faro.integration

import scala.util.Random

/** Bytes that do not compress, and are the same wherever they are made from one seed. */
object Noise {
  val MiB: Int = 1 << 20

  def noise(length: Int, seed: Int): Array[Byte] = {
    val bytes = new Array[Byte](length)
    new Random(seed).nextBytes(bytes)
    bytes
  }
}
