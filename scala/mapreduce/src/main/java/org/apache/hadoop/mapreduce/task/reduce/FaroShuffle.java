package org.apache.hadoop.mapreduce.task.reduce;

import faro.NativeLibrary;
import faro.mapreduce.Settings;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.RawKeyValueIterator;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin;
import org.apache.hadoop.mapred.TaskStatus;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.mapreduce.task.reduce.Shuffle.ShuffleError;

/**
 * A reducer's shuffle that fetches through Faro's engine. Scheduling, failure reports and merging
 * are Hadoop's own. It is in Hadoop's package because the classes that do them are private to it.
 *
 * <p>Every reducer is a new JVM, in which a lambda costs up to a millisecond when it first runs,
 * and a stream several. So a healthy shuffle's path, here and in the classes beside it, has few.
 */
public final class FaroShuffle<K, V> implements ShuffleConsumerPlugin<K, V>, ExceptionReporter {
  private static final int PROGRESS_MILLIS = 2_000;

  private final AtomicReference<ShuffleError> failure = new AtomicReference<>();
  private Context<K, V> context;
  private volatile FaroScheduler<K, V> scheduler;

  @Override
  public void init(Context<K, V> context) {
    this.context = context;
  }

  @Override
  public RawKeyValueIterator run() throws IOException, InterruptedException {
    // In an uber or local job the outputs are this process's own files.
    if (context.getLocalMapFiles() != null) {
      Shuffle<K, V> stock = new Shuffle<>();
      stock.init(context);
      return stock.run();
    }
    NativeLibrary.loadAhead();
    JobConf job = context.getJobConf();
    Settings settings = new Settings(job);
    scheduler = new FaroScheduler<>(context, this);
    // As in Hadoop: the more reducers ask the application master, the less each asks for at once.
    int eventsAtOnce = Math.min(10_000, Math.max(100, 3_000_000 / job.getNumReduceTasks()));
    EventFetcher<K, V> events =
        new EventFetcher<>(
            context.getReduceId(), context.getUmbilical(), scheduler, this, eventsAtOnce);
    // First, so that the finished maps are known by the time that the engine has started.
    events.start();
    MergeManager<K, V> merger;
    try {
      merger = newMerger();
      copy(settings, merger);
    } finally {
      events.shutDown();
      scheduler.close();
    }
    return merge(merger);
  }

  /** Nothing outlives {@link #run}. */
  @Override
  public void close() {}

  /** Any thread's first failure ends the shuffle. */
  @Override
  public void reportException(Throwable cause) {
    String thread = Thread.currentThread().getName();
    failure.compareAndSet(null, new ShuffleError("the shuffle failed in " + thread, cause));
    scheduler.wake();
  }

  private MergeManager<K, V> newMerger() {
    return new MergeManagerImpl<>(
        context.getReduceId(),
        context.getJobConf(),
        context.getLocalFS(),
        context.getLocalDirAllocator(),
        context.getReporter(),
        context.getCodec(),
        context.getCombinerClass(),
        context.getCombineCollector(),
        context.getSpilledRecordsCounter(),
        context.getReduceCombineInputCounter(),
        context.getMergedMapOutputsCounter(),
        this,
        context.getMergePhase(),
        context.getMapOutputFile());
  }

  private void copy(Settings settings, MergeManager<K, V> merger)
      throws IOException, InterruptedException {
    JobConf job = context.getJobConf();
    ShuffleClientMetrics metrics = ShuffleClientMetrics.create(context.getReduceId(), job);
    // The engine stops before the merge, which then has the container's memory to itself.
    try (Daemons daemons = new Daemons(context, settings)) {
      runFetchers(daemons, merger, metrics);
    }
  }

  private void runFetchers(Daemons daemons, MergeManager<K, V> merger, ShuffleClientMetrics metrics)
      throws IOException, InterruptedException {
    int most = context.getJobConf().getInt(MRJobConfig.SHUFFLE_PARALLEL_COPIES, 5);
    List<Fetcher<K, V>> fetchers = new ArrayList<>();
    try {
      // Only the wait lets go of the lock, so no new node or failure goes unnoticed.
      synchronized (scheduler) {
        do {
          context.getReporter().progress();
          throwIfFailed();
          // A node has one fetcher at a time, so more would be idle.
          while (fetchers.size() < Math.min(most, Math.max(1, scheduler.nodeCount()))) {
            Fetcher<K, V> fetcher =
                new FaroFetcher<>(context, daemons, scheduler, merger, metrics, this);
            fetchers.add(fetcher);
            fetcher.start();
          }
        } while (!scheduler.waitUntilDone(PROGRESS_MILLIS));
      }
    } finally {
      for (Fetcher<K, V> fetcher : fetchers) {
        fetcher.shutDown();
      }
    }
  }

  private RawKeyValueIterator merge(MergeManager<K, V> merger) throws IOException {
    context.getCopyPhase().complete();
    context.getStatus().setPhase(TaskStatus.Phase.SORT);
    context.getReduceTask().statusUpdate(context.getUmbilical());
    RawKeyValueIterator merged = null;
    try {
      merged = merger.close();
    } catch (Throwable cause) {
      reportException(cause);
    }
    throwIfFailed();
    return merged;
  }

  private void throwIfFailed() throws ShuffleError {
    if (failure.get() != null) {
      throw failure.get();
    }
  }
}
