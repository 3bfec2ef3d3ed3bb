package org.apache.hadoop.mapreduce.task.reduce;

import faro.mapreduce.ShuffleCounter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.mapred.Counters;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin.Context;
import org.apache.hadoop.mapred.TaskCompletionEvent;
import org.apache.hadoop.mapreduce.TaskAttemptID;
import org.apache.hadoop.mapreduce.TaskID;

/**
 * Hadoop's scheduler, with larger batches and less work for each map, and counting what comes by
 * HTTP.
 *
 * <p>Hadoop formats several lines of progress for each success, which costs more than copying a
 * small segment. So a fetcher only records it. Hadoop is told when progress is next reported, and
 * before it judges any failure.
 */
final class FaroScheduler<K, V> extends ShuffleSchedulerImpl<K, V> {
  /** The most maps in one request. */
  private static final int BATCH = 1_000;

  /** What Hadoop calls a node, and where it would fetch from. */
  private static final class Node {
    final String name;
    final String url;

    Node(URI base) {
      name = base.getHost() + ":" + base.getPort();
      url = base.toString();
    }
  }

  private final Counters.Counter shuffledMaps;
  private final Counters.Counter shuffledBytes;
  private final Counters.Counter httpBytes;
  private final TaskAttemptID reducer;

  /** By the address in a node's events. */
  private final Map<String, Node> nodes = new HashMap<>();

  private int longestRun = -1;

  /** The map tasks that have been neither copied nor given up. */
  private final BitSet needed = new BitSet();

  private final List<Copied<K, V>> untold = new ArrayList<>();

  FaroScheduler(Context<K, V> context, ExceptionReporter failures) {
    super(
        context.getJobConf(),
        context.getStatus(),
        context.getReduceId(),
        failures,
        context.getCopyPhase(),
        // Successes are counted here, because Hadoop is never told of the last ones.
        new Counters.Counter(),
        new Counters.Counter(),
        context.getFailedShuffleCounter());
    needed.set(0, context.getJobConf().getNumMapTasks());
    shuffledMaps = context.getShuffledMapsCounter();
    shuffledBytes = context.getReduceShuffleBytes();
    httpBytes = context.getReporter().getCounter(ShuffleCounter.HTTP_BYTES);
    reducer = context.getReduceId();
  }

  /** Parses an address once for each node, where Hadoop does for each map. */
  @Override
  public synchronized void resolve(TaskCompletionEvent event) {
    if (event.getTaskStatus() != TaskCompletionEvent.Status.SUCCEEDED) {
      super.resolve(event);
      return;
    }
    Node node = nodes.get(event.getTaskTrackerHttp());
    if (node == null) {
      node = new Node(getBaseURI(reducer, event.getTaskTrackerHttp()));
      nodes.put(event.getTaskTrackerHttp(), node);
    }
    if (event.getTaskRunTime() > longestRun) {
      // Hadoop judges a stall by the longest run, so it must see this one.
      longestRun = event.getTaskRunTime();
      super.resolve(event);
    } else {
      addKnownMapOutput(node.name, node.url, event.getTaskAttemptId());
    }
  }

  /** How many nodes have had outputs so far. A new one ends a {@link #waitUntilDone}. */
  synchronized int nodeCount() {
    return nodes.size();
  }

  /**
   * Takes outputs that are still needed from a host. Only Hadoop knows the obsolete ones. It hands
   * out a few at a time and looks through all the rest, so it is shown only that few.
   */
  synchronized List<TaskAttemptID> takeBatch(MapHost host) {
    List<TaskAttemptID> batch = new ArrayList<>();
    for (TaskAttemptID map : host.getAndClearKnownMaps()) {
      host.addKnownMap(map);
      if (batch.size() < BATCH) {
        batch.addAll(getMapsForHost(host));
      }
    }
    return batch;
  }

  @Override
  public synchronized List<TaskAttemptID> getMapsForHost(MapHost host) {
    List<TaskAttemptID> maps = super.getMapsForHost(host);
    for (Iterator<TaskAttemptID> each = maps.iterator(); each.hasNext(); ) {
      if (!needed.get(each.next().getTaskID().getId())) {
        each.remove();
      }
    }
    return maps;
  }

  /** Gives an output to the merger, unless another attempt's came first. */
  synchronized void copied(MapHost host, long bytes, long start, long end, MapOutput<K, V> output)
      throws IOException {
    TaskAttemptID map = output.getMapId();
    if (needed.get(map.getTaskID().getId())) {
      output.commit();
      shuffledMaps.increment(1);
      shuffledBytes.increment(bytes);
      strikeOff(map.getTaskID());
    } else {
      output.abort();
    }
    // Even a needless copy makes Hadoop forget the earlier failures of its map and its node.
    untold.add(new Copied<>(map, host, bytes, start, end));
  }

  /** Only Hadoop's fetcher calls this. */
  @Override
  public synchronized void copySucceeded(
      TaskAttemptID map, MapHost host, long bytes, long start, long end, MapOutput<K, V> output)
      throws IOException {
    httpBytes.increment(bytes);
    copied(host, bytes, start, end, output);
  }

  @Override
  public synchronized void hostFailed(String name) {
    tellHadoop();
    super.hostFailed(name);
  }

  @Override
  public synchronized void copyFailed(
      TaskAttemptID map, MapHost host, boolean inReading, boolean inConnecting) {
    tellHadoop();
    super.copyFailed(map, host, inReading, inConnecting);
  }

  @Override
  public synchronized void tipFailed(TaskID task) {
    tellHadoop();
    super.tipFailed(task);
    strikeOff(task);
  }

  @Override
  public synchronized boolean waitUntilDone(int millis) throws InterruptedException {
    if (!needed.isEmpty()) {
      wait(millis);
    }
    if (!needed.isEmpty()) {
      tellHadoop();
    }
    return needed.isEmpty();
  }

  /** Ends a {@link #waitUntilDone} early. */
  synchronized void wake() {
    notifyAll();
  }

  private void strikeOff(TaskID task) {
    needed.clear(task.getId());
    if (needed.isEmpty()) {
      notifyAll();
    }
  }

  private void tellHadoop() {
    try {
      for (Copied<K, V> copy : untold) {
        super.copySucceeded(copy.getMapId(), copy.host, copy.getSize(), copy.start, copy.end, copy);
      }
    } catch (IOException fromCommit) {
      throw new UncheckedIOException(fromCommit);
    }
    untold.clear();
  }
}
