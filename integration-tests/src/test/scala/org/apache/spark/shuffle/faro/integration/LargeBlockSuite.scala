package org.apache.spark.shuffle.faro.integration

import java.nio.ByteBuffer
import java.util.Arrays

import org.scalatest.funsuite.AnyFunSuite

import org.apache.spark.HashPartitioner
import org.apache.spark.shuffle.faro.integration.Applications._
import org.apache.spark.shuffle.faro.integration.LargeBlockSuite._

/** A block that neither 32 bits nor the heap can hold. It needs 9 GiB of free disk. */
class LargeBlockSuite extends AnyFunSuite {

  Transports.foreach { transport =>
    test(s"a block of 4.1 GiB passes through heaps of 512 MiB over the $transport", Slow) {
      val settings = over(transport) ++ Pinned.Settings + ("spark.executor.memory" -> "512m")
      withSpark(Cluster, settings) { spark =>
        val sc = spark.sparkContext
        val written = new Pinned(sc.parallelize(0 until Records, 1), Seq("0")).mapPartitions {
          keys =>
            val bytes = filling()
            keys.map(key => (key, stamped(bytes, key)))
        }
        val read = new Pinned(written.partitionBy(new HashPartitioner(1)), Seq("1"))
        val keys = read.mapPartitions { records =>
          require(Runtime.getRuntime.maxMemory <= (512 << 20))
          val expected = filling()
          records.map { case (key, bytes) =>
            if (Arrays.equals(bytes, stamped(expected, key))) key else -1
          }
        }
        assert(keys.collect().toSeq == (0 until Records))
        assertFetchedBy(transport)
        assert(total(s"$transport.blocks") == 1 && total(s"$transport.bytes") > 4.1 * (1L << 30))
        assert(total("writer.native") == 1 && total("reader.native") == 1 && total("retries") == 0)
        sc.cleaner.get.doCleanupShuffle(0, blocking = true)
        Tasks.soon(assert(!Jobs.files(sc).exists(_.getName.contains("shuffle"))))
      }
    }
  }
}

private object LargeBlockSuite {
  val Records: Int = 4200 * 8

  /** Longer than the codec's window, so that repeating it does not make it compress. */
  def filling(): Array[Byte] = Noise.noise(128 << 10, 1)

  def stamped(bytes: Array[Byte], key: Int): Array[Byte] =
    ByteBuffer.wrap(bytes.clone).putInt(0, key).putInt(bytes.length - 4, key).array
}
