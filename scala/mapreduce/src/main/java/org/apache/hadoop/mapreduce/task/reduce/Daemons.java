package org.apache.hadoop.mapreduce.task.reduce;

import faro.BlockReader;
import faro.Engine;
import faro.FetchPlan;
import faro.Peer;
import faro.mapreduce.Settings;
import faro.mapreduce.ShuffleCounter;
import java.io.IOException;
import java.net.InetAddress;
import java.net.URI;
import java.net.UnknownHostException;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin.Context;
import org.apache.hadoop.mapreduce.TaskAttemptID;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A reducer's way to the nodes' daemons: its engine, from start to stop. */
final class Daemons implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(FaroShuffle.class);

  /** Segments are verified after delivery, so a long one gains nothing by being held whole. */
  private static final long WINDOW_BYTES = 2 << 20;

  final Reachability reachability;

  private final String job;
  private final Settings settings;
  private final Reporter reporter;

  /** Null if it did not start. */
  private final Engine engine;

  Daemons(Context<?, ?> context, Settings settings) throws IOException {
    this.job = context.getReduceId().getJobID().toString();
    this.settings = settings;
    this.reporter = context.getReporter();
    this.reachability = new Reachability(settings);
    this.engine = start(context.getReduceTask().getShuffleSecret().getEncoded());
  }

  private Engine start(byte[] secret) throws IOException {
    try {
      Engine started = new Engine(settings.forEngine(job, secret));
      LOG.info("Fetching through Faro, by " + started.description());
      return started;
    } catch (IOException | UnsatisfiedLinkError cause) {
      if (!settings.fallback) {
        throw new IOException(Settings.noFallback("Faro's engine did not start"), cause);
      }
      LOG.warn("Using Hadoop's own fetcher, because Faro's engine did not start: " + cause);
      return null;
    }
  }

  boolean canAsk(MapHost host) {
    return engine != null && !reachability.isLeftToHttp(host);
  }

  /** Asks a node for one partition of some maps. They come in the order given. */
  BlockReader ask(MapHost host, List<TaskAttemptID> maps, int partition)
      throws UnknownHostException {
    String address =
        InetAddress.getByName(URI.create(host.getBaseUrl()).getHost()).getHostAddress();
    int[] positions = new int[maps.size()];
    long[] ids = new long[maps.size()];
    int[] blocks = new int[maps.size()];
    for (int position = 0; position < ids.length; position++) {
      positions[position] = position;
      ids[position] = Segments.mapId(maps.get(position));
      // Even a partition with no records has a segment.
      blocks[position] = 1;
    }
    FetchPlan plan = new FetchPlan(0, 0, ids.length, partition, partition + 1);
    plan.checksum = null;
    plan.windowBytes = WINDOW_BYTES;
    plan.handBack = true;
    Peer daemon = Peer.service(address, settings.port);
    plan.addSource(job, daemon, positions, ids, blocks, 2 * WINDOW_BYTES);
    return engine.read(plan, () -> {});
  }

  /** Stops the engine, and adds what it moved to the job's counters. */
  @Override
  public void close() {
    if (engine != null) {
      engine.close();
      Map<String, Long> moved = engine.report().counters;
      reporter.incrCounter(ShuffleCounter.FARO_SOCKET_BYTES, moved.get("socket.bytes"));
      reporter.incrCounter(ShuffleCounter.FARO_FABRIC_BYTES, moved.get("fabric.bytes"));
      reporter.incrCounter(ShuffleCounter.FARO_ENCRYPTED_BYTES, moved.get("encrypted.bytes"));
    }
  }
}
