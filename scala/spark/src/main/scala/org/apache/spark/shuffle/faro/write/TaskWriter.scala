package org.apache.spark.shuffle.faro.write

import java.io.File
import java.util.concurrent.locks.ReentrantLock

import scala.collection.mutable.ArrayBuffer

import _root_.faro.NativeWriter

import org.apache.spark.{SparkEnv, TaskContext}
import org.apache.spark.internal.config
import org.apache.spark.memory.{MemoryConsumer, SparkOutOfMemoryError}
import org.apache.spark.shuffle.faro.SparkSettings
import org.apache.spark.unsafe.Platform
import org.apache.spark.unsafe.array.LongArray
import org.apache.spark.unsafe.memory.MemoryAllocator.HEAP

/**
 * A native writer, with the memory and the spill file that its task lends it.
 *
 * Its pages are execution memory, unless it stands in for Spark's bypass writer, which takes none. A
 * single page would there shrink every other task's share, evict cached blocks and spill sorters,
 * so it gets a fixed `allowance` of heap, and its spills are that writer's temporary files.
 */
private[faro] final class TaskWriter private (
    context: TaskContext,
    native: NativeWriter,
    pageSize: Int,
    allowance: Option[Long])
    extends MemoryConsumer(
      context.taskMemoryManager(),
      pageSize.toLong,
      context.taskMemoryManager().getTungstenMemoryMode)
    with NativeWriter.Host {

  private val maxPages = {
    val bytes = allowance.orElse(SparkSettings.SpillBytes.in(SparkEnv.get.conf))
    math.min(bytes.getOrElse(Long.MaxValue) / pageSize, TaskWriter.MaxPages)
  }

  /** Spark's setting for the most records that may be in memory. */
  val recordsPerSpill: Int =
    SparkEnv.get.conf.get(config.SHUFFLE_SPILL_NUM_ELEMENTS_FORCE_SPILL_THRESHOLD)

  // Any thread of the task can be the one that asks for memory back.
  private val lock = new ReentrantLock
  private val pages = new ArrayBuffer[LongArray]
  private var peakBytes = 0L
  private var spillFile: Option[File] = None
  private var closed = false

  def append(batch: Array[Byte], length: Int): Unit = locked {
    checkRunning()
    native.append(this, batch, length)
  }

  def forceSpill(): Unit = locked(native.spill(this))

  /** Writes the data file and closes, with no gap in which a spill could be asked of it. */
  def finish(data: File): NativeWriter.Written = locked {
    try native.finish(this, data)
    finally close()
  }

  /** Gives back everything that it holds. Closing twice is harmless. */
  def close(): Unit = locked {
    if (!closed) {
      closed = true
      native.close()
      freePages()
      spillFile.foreach(_.delete())
      context.taskMetrics().incPeakExecutionMemory(peakBytes)
    }
  }

  /**
   * Spills for another consumer, unless the writer is at work. Waiting could deadlock: the caller
   * holds the task's memory manager, which the writer may be about to ask for a page. A writer that
   * is refused a page spills by itself.
   */
  override def spill(size: Long, trigger: MemoryConsumer): Long =
    if (lock.isHeldByCurrentThread || !lock.tryLock()) 0L
    else {
      try {
        val held = getUsed
        if (held > 0) native.spill(this)
        held
      } finally lock.unlock()
    }

  override def allocatePage(): Int =
    if (pages.length >= maxPages) -1
    else {
      try {
        pages += allowance.fold(allocateArray(pageSize / 8L))(_ =>
          new LongArray(HEAP.allocate(pageSize.toLong)))
        peakBytes = math.max(peakBytes, getUsed)
        pages.length - 1
      } catch {
        // The same class reports that another consumer failed to spill, which must end the task.
        case e: SparkOutOfMemoryError if e.getMessage.contains("UNABLE_TO_ACQUIRE_MEMORY") => -1
      }
    }

  override def copy(page: Int, offset: Int, address: Long, length: Int, toPage: Boolean): Unit = {
    val base = pages(page).getBaseObject
    val start = pages(page).getBaseOffset + offset
    if (toPage) Platform.copyMemory(null, address, base, start, length.toLong)
    else Platform.copyMemory(base, start, null, address, length.toLong)
  }

  override def spillPath(): String = {
    val (_, file) = SparkEnv.get.blockManager.diskBlockManager.createTempShuffleBlock()
    spillFile = Some(file)
    file.getPath
  }

  override def spilled(bytes: Long): Unit = {
    if (allowance.isEmpty) {
      context.taskMetrics().incMemoryBytesSpilled(getUsed)
      context.taskMetrics().incDiskBytesSpilled(bytes)
    }
    freePages()
  }

  override def checkRunning(): Unit = context.killTaskIfInterrupted()

  private def freePages(): Unit = {
    pages.foreach(page => if (allowance.isEmpty) freeArray(page) else HEAP.free(page.memoryBlock))
    pages.clear()
  }

  private def locked[T](body: => T): T = {
    lock.lock()
    try body
    finally lock.unlock()
  }
}

private[faro] object TaskWriter {

  /** Small enough to waste little, and large enough for Spark to reuse without zeroing. */
  private val LargestPage = 4L << 20

  /** Left for an array's header, so that a page does not spill into one more region of G1's. */
  private val ArrayHeader = 64

  /** Half of the table that all of a task's pages share. */
  private val MaxPages = 4096L

  /** What the bypass writer's buffers take of the heap for each partition, roughly. */
  private val AllowancePerPartition = 96L << 10
  private val AllowancePage = 2L << 20

  /** None if the native writer lacks the format, or does not take so many partitions. */
  def open(
      context: TaskContext,
      partitions: Int,
      format: NativeWriter.Format,
      rowChecksum: Boolean,
      bypass: Boolean): Option[TaskWriter] = {
    val allowance =
      Some((partitions * AllowancePerPartition).max(3 * AllowancePage)).filter(_ => bypass)
    val whole =
      if (bypass) AllowancePage else context.taskMemoryManager().pageSizeBytes().min(LargestPage)
    val pageSize = math.max(whole.toInt / 8 * 8 - ArrayHeader, ArrayHeader)
    Option(NativeWriter.open(partitions, format, rowChecksum, pageSize)).map { native =>
      val writer = new TaskWriter(context, native, pageSize, allowance)
      context.addTaskCompletionListener[Unit](_ => writer.close())
      writer
    }
  }
}
