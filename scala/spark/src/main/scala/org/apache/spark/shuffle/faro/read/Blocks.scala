package org.apache.spark.shuffle.faro.read

import java.io.{FilterInputStream, InputStream, IOException}

import scala.util.Try

import _root_.faro.{FetchException, FetchPlan}

import org.apache.spark.{SparkException, TaskContext}
import org.apache.spark.internal.{config, Logging}
import org.apache.spark.shuffle.{ShuffleHandle, ShuffleReadMetricsReporter}
import org.apache.spark.shuffle.faro.{FaroConf, Node}
import org.apache.spark.storage.FaroCaching

/**
 * A reduce task's blocks as decoded streams: first all that the engine can bring, and then,
 * through Spark's fetcher, whatever it could not.
 */
private final class Blocks(
    node: Node,
    handle: ShuffleHandle,
    shares: Seq[Share],
    maps: Range,
    partitions: Range,
    context: TaskContext,
    metrics: ShuffleReadMetricsReporter)
    extends Logging {
  import node.executor
  import executor.env

  private val format = new BlockFormat(env, handle)
  private val routes = node.routes(shares.map(_.location))
  private val (sources, unrouted) =
    shares.toVector.partition(share => routes.contains(share.location))

  if (!executor.settings.fallback) unrouted.headOption.foreach { share =>
    throw share.failure(
      0,
      s"no engine or daemon serves it, and ${FaroConf.Fallback.key} is false",
      null)
  }

  private val reader = node.engine.read(plan, () => context.killTaskIfInterrupted())
  private val progress = new Progress(reader, metrics)
  private val spool = new Spool(env.blockManager.diskBlockManager, read, () => mayCacheDamage)
  private val end = new AtTaskEnd(context, () => close())

  /** @param joined whether a stream may hold several blocks, end to end */
  def streams(joined: Boolean): Iterator[InputStream] = {
    val stream = new EngineStream(spool.read)
    val native =
      if (joined && !format.needsSparksStreams) Iterator.single(stream)
      else {
        val blocks = Iterator.continually(nextBlock()).takeWhile(identity)
        blocks.map { _ =>
          stream.discard()
          if (format.needsSparksStreams) decoded(stream) else stream
        }
      }
    native ++ {
      if (stream.read() >= 0) throw endedEarly()
      leftovers()
    }
  }

  /**
   * A block that is too long to hold is delivered before it is verified, so damage can surface as
   * any error at all. Reading on finds out, and throws the fetch failure that reruns the map.
   */
  def explain(error: Throwable): Throwable =
    if (end.hasRun || context.isInterrupted() || context.fetchFailed.isDefined) error
    else {
      val damage = Try(fetching(reader.verify())).failed.toOption
      damage.foreach(_.addSuppressed(error))
      damage.getOrElse(error)
    }

  /** Throws unless the engine's blocks have been read to their end. */
  def requireEnd(): Unit = if (!end.hasRun) throw endedEarly()

  /** Deserializers take some kinds of damage for the end of their stream. */
  private def endedEarly(): Throwable = explain(
    new IOException("the serializer stopped before the end of the shuffle's data"))

  private def plan: FetchPlan = {
    val plan =
      new FetchPlan(handle.shuffleId, maps.start, maps.end, partitions.start, partitions.end)
    plan.checksum = format.checksum.orNull
    plan.codec = format.nativeCodec.orNull
    plan.windowBytes = env.conf.get(config.REDUCER_MAX_SIZE_IN_FLIGHT) << 20
    plan.maxRequests = env.conf.get(config.REDUCER_MAX_REQS_IN_FLIGHT)
    plan.handBack = executor.settings.fallback
    // With a shuffle service, an idle executor is removed even while it is being read from.
    plan.handBackLongBlocks = env.blockManager.externalShuffleServiceEnabled
    sources.foreach(share => share.addTo(plan, routes(share.location)))
    plan
  }

  /** A task that stops inside a block has cached its rows by the time that the block is verified. */
  private def mayCacheDamage: Boolean = !format.checksFrames && !reader.isVerified && isCaching

  private lazy val isCaching = FaroCaching.isUnderWay(env.blockManager, context)

  private def nextBlock(): Boolean = {
    spool.discard()
    fetching(reader.nextBlock())
  }

  private def read(target: Array[Byte], offset: Int, length: Int): Int = {
    context.killTaskIfInterrupted()
    val count = fetching(reader.read(target, offset, length))
    // Closing skips bytes, which must not pass for a stream with a thread that outlives the task.
    if (end.hasRun) throw new IOException("the task has ended")
    progress.advance(count)
    count
  }

  private def fetching[T](step: => T): T =
    try step
    catch {
      case e: FetchException if hasLostItsDaemon(sources(e.source)) =>
        throw new SparkException(
          s"The daemon of ${sources(e.source).location} left in the middle of a block, which " +
            s"this task's next attempt will get from Spark's service: ${e.getMessage}")
      case e: FetchException => throw sources(e.source).failure(e.block, e.getMessage, e)
    }

  private def isFromDaemon(share: Share): Boolean = routes(share.location).exists(_.isService)

  /** Its files are still there, so a fetch failure would run its maps again for nothing. */
  private def hasLostItsDaemon(share: Share): Boolean =
    executor.settings.fallback && isFromDaemon(share) && node.daemons.hasWithdrawn(share.location)

  /** The current block through Spark's cipher and codec. If they reject it, it is damaged. */
  private def decoded(stored: InputStream): InputStream = {
    val (share, block) = (sources(reader.source), reader.block)
    def decoding[T](step: => T): T =
      try step
      catch {
        case e: IOException if !context.isInterrupted() =>
          throw share.failure(block, s"the block cannot be decoded: ${e.getMessage}", e)
      }
    new FilterInputStream(decoding(env.serializerManager.wrapStream(share.id(block), stored))) {
      override def read(): Int = decoding(in.read())
      override def read(b: Array[Byte], off: Int, len: Int): Int = decoding(in.read(b, off, len))
    }
  }

  /** Ends the engine's part, and fetches the rest. */
  private def leftovers(): Iterator[InputStream] = {
    val rest = unrouted.map(_ -> 0L).toBuffer
    if (rest.nonEmpty)
      executor.noteFallback("Using Spark's fetcher for peers with no engine in reach")
    reader.handedBack().forEach { problem =>
      val share = sources(problem.source)
      val wasted = problem.wastedMillis
      def avoid() =
        if (isFromDaemon(share)) node.daemons.avoid(share.location, wasted)
        else executor.membership.avoid(share.location.executorId, wasted)
      if (wasted >= 0 && avoid()) {
        logWarning(
          s"Using Spark's fetcher for ${share.location}: ${problem.getMessage}. If it is alive, " +
            s"check that its Faro port can be reached, and ${FaroConf.Interface.key}")
      }
      executor.noteFallback(s"Using Spark's fetcher for ${share.location}: ${problem.getMessage}")
      rest += share -> problem.block
    }
    end.run()
    if (rest.isEmpty) Iterator.empty
    else
      StockFetcher(
        executor,
        rest.toList.map { case (share, first) => share.location -> share.blocksFrom(first) },
        context,
        metrics)
  }

  /** A task that stops inside a long block, or trips over it, has used bytes that may be damaged. */
  private def close(): Unit = {
    try {
      try if (!context.isInterrupted() && context.fetchFailed.isEmpty) fetching(reader.verify())
      finally progress.report()
    } finally {
      reader.close()
      spool.discard()
    }
    context.taskMetrics().mergeShuffleReadMetrics()
  }
}
