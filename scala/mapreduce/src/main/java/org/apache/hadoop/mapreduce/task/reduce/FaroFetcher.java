package org.apache.hadoop.mapreduce.task.reduce;

import faro.BlockReader;
import faro.FetchException;
import java.io.IOException;
import java.net.UnknownHostException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin.Context;
import org.apache.hadoop.mapreduce.TaskAttemptID;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * One fetching thread. It asks a node's daemon, and is Hadoop's fetcher for a node that has none.
 */
final class FaroFetcher<K, V> extends Fetcher<K, V> {
  private static final Logger LOG = LoggerFactory.getLogger(FaroFetcher.class);

  /**
   * Hadoop's fetcher reports no more in one visit to a node. A reducer gives up when it has had
   * more failures than successes, so a whole batch of them would end one that Hadoop's survives.
   */
  private static final int MAX_REPORTS = 20;

  private final Daemons daemons;
  private final FaroScheduler<K, V> batches;
  private final SegmentCopier<K, V> copier;

  FaroFetcher(
      Context<K, V> context,
      Daemons daemons,
      FaroScheduler<K, V> scheduler,
      MergeManager<K, V> merger,
      ShuffleClientMetrics metrics,
      ExceptionReporter failures)
      throws IOException {
    super(
        context.getJobConf(),
        context.getReduceId(),
        scheduler,
        merger,
        context.getReporter(),
        metrics,
        failures,
        context.getReduceTask().getShuffleSecret());
    this.daemons = daemons;
    this.batches = scheduler;
    this.copier = new SegmentCopier<>(context, scheduler, merger, metrics, id);
  }

  @Override
  protected void copyFromHost(MapHost host) throws IOException {
    if (!daemons.canAsk(host)) {
      super.copyFromHost(host);
      return;
    }
    List<TaskAttemptID> batch = batches.takeBatch(host);
    // Reducers that ask for the same maps then name the same set, which the daemon already has.
    batch.sort((one, other) -> Long.compare(Segments.mapId(one), Segments.mapId(other)));
    Set<TaskAttemptID> wanted = new LinkedHashSet<>(batch);
    List<TaskAttemptID> failed = new ArrayList<>();
    try {
      copyEachOrFailTwice(host, wanted, failed);
    } catch (InterruptedException stopping) {
      Thread.currentThread().interrupt();
      return;
    } finally {
      wanted.addAll(failed);
      for (TaskAttemptID map : wanted) {
        scheduler.putBackKnownMapOutput(host, map);
      }
    }
    // Last, because a report shuts the whole node out for a while.
    if (!failed.isEmpty()) {
      scheduler.hostFailed(host.getHostName());
      failed.stream()
          .limit(MAX_REPORTS)
          .forEach(map -> scheduler.copyFailed(map, host, true, false));
    }
  }

  /** The second try tells a bad output from damage on the way, or a daemon that was restarting. */
  private void copyEachOrFailTwice(
      MapHost host, Set<TaskAttemptID> wanted, List<TaskAttemptID> failed)
      throws IOException, InterruptedException {
    Set<TaskAttemptID> suspects = new HashSet<>();
    while (!wanted.isEmpty()) {
      try {
        copy(host, wanted);
        return;
      } catch (BadSegment bad) {
        if (Thread.currentThread().isInterrupted()) {
          throw new InterruptedException();
        }
        LOG.warn("The output of " + bad.map + " did not come from " + host + ": " + bad.getCause());
        if (!suspects.add(bad.map)) {
          wanted.remove(bad.map);
          failed.add(bad.map);
          metrics.failedFetch();
          reporter.incrCounter("Shuffle Errors", "IO_ERROR", 1);
        }
      }
    }
  }

  /**
   * Makes one request, and strikes off what it brings: everything, unless the daemon is away.
   *
   * @throws IOException if the fault is this reducer's own
   */
  private void copy(MapHost host, Set<TaskAttemptID> wanted)
      throws BadSegment, IOException, InterruptedException {
    List<TaskAttemptID> maps = new ArrayList<>(wanted);
    try (BlockReader reader = daemons.ask(host, maps, reduce)) {
      copier.readFrom(reader);
      for (TaskAttemptID map : maps) {
        try {
          if (!copier.copyNext(host, map)) {
            FetchException away = reader.handedBack().get(0);
            daemons.reachability.unreachable(host, away.getMessage(), away.wastedMillis);
            return;
          }
        } catch (BadSegment bad) {
          // A chunk fails as a whole, so the map at fault may be a later one.
          FetchException blamed = copier.failure();
          throw blamed == null || blamed.block >= maps.size()
              ? bad
              : new BadSegment(maps.get((int) blamed.block), blamed);
        }
        wanted.remove(map);
        daemons.reachability.answered(host);
      }
    } catch (UnknownHostException unknown) {
      daemons.reachability.unreachable(host, unknown.toString(), 0);
    }
  }
}
