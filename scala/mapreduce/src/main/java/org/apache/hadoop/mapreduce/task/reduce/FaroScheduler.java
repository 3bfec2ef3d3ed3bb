package org.apache.hadoop.mapreduce.task.reduce;

import faro.mapreduce.ShuffleCounter;
import java.io.IOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.mapred.Counters;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin.Context;
import org.apache.hadoop.mapred.TaskCompletionEvent;
import org.apache.hadoop.mapreduce.TaskAttemptID;

/**
 * Hadoop's scheduler, with larger batches and less work for each map, and counting what comes by
 * HTTP.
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

  private final Counters.Counter httpBytes;
  private final TaskAttemptID reducer;

  /** By the address in a node's events. Only the thread that fetches those uses it. */
  private final Map<String, Node> nodes = new HashMap<>();

  private int longestRun = -1;

  FaroScheduler(Context<K, V> context, ExceptionReporter failures) {
    super(
        context.getJobConf(),
        context.getStatus(),
        context.getReduceId(),
        failures,
        context.getCopyPhase(),
        context.getShuffledMapsCounter(),
        context.getReduceShuffleBytes(),
        context.getFailedShuffleCounter());
    httpBytes = context.getReporter().getCounter(ShuffleCounter.HTTP_BYTES);
    reducer = context.getReduceId();
  }

  /** Parses an address once for each node, where Hadoop does for each map. */
  @Override
  public void resolve(TaskCompletionEvent event) {
    if (event.getTaskStatus() != TaskCompletionEvent.Status.SUCCEEDED) {
      super.resolve(event);
    } else if (event.getTaskRunTime() > longestRun) {
      // Hadoop judges a stall by the longest run, so it must see this one.
      longestRun = event.getTaskRunTime();
      super.resolve(event);
    } else {
      Node node = nodes.get(event.getTaskTrackerHttp());
      if (node == null) {
        node = new Node(getBaseURI(reducer, event.getTaskTrackerHttp()));
        nodes.put(event.getTaskTrackerHttp(), node);
      }
      addKnownMapOutput(node.name, node.url, event.getTaskAttemptId());
    }
  }

  /**
   * Takes outputs that are still needed from a host. Only Hadoop knows which those are. It hands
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

  void copiedByFaro(MapHost host, long bytes, long start, long end, MapOutput<K, V> output)
      throws IOException {
    super.copySucceeded(output.getMapId(), host, bytes, start, end, output);
  }

  /** Only Hadoop's fetcher calls this. */
  @Override
  public synchronized void copySucceeded(
      TaskAttemptID map, MapHost host, long bytes, long start, long end, MapOutput<K, V> output)
      throws IOException {
    httpBytes.increment(bytes);
    super.copySucceeded(map, host, bytes, start, end, output);
  }

  /** Ends a {@link #waitUntilDone} early. */
  synchronized void wake() {
    notifyAll();
  }
}
