package org.apache.hadoop.mapreduce.task.reduce;

import faro.mapreduce.Settings;
import java.io.IOException;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.util.Time;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Which nodes' daemons have served a reducer, and which nodes it therefore leaves to HTTP. */
final class Reachability {
  private static final Logger LOG = LoggerFactory.getLogger(FaroShuffle.class);

  /** How long a node is left to HTTP after a refusal, which costs nothing to get again. */
  private static final long PAUSE_MILLIS = 60_000;

  /** Fewer silent nodes may be dead ones. This many, and the majority, suggest a firewall. */
  private static final int FIREWALL_FROM = 3;

  private final Settings settings;
  private final Set<MapHost> served = ConcurrentHashMap.newKeySet();
  private final Map<MapHost, Long> unreachableSince = new ConcurrentHashMap<>();

  /** The nodes that made the reducer wait for its timeout. They are not tried again. */
  private final Set<MapHost> silent = ConcurrentHashMap.newKeySet();

  private volatile boolean firewalled;

  Reachability(Settings settings) {
    this.settings = settings;
  }

  boolean isLeftToHttp(MapHost host) {
    if (silent.contains(host) || (firewalled && !served.contains(host))) {
      return true;
    }
    Long since = unreachableSince.get(host);
    return settings.fallback && since != null && Time.monotonicNow() - since < PAUSE_MILLIS;
  }

  void answered(MapHost host) {
    served.add(host);
    unreachableSince.remove(host);
  }

  /**
   * Leaves a node to HTTP. If that is forbidden, waits a while for its daemon to come back.
   *
   * @param wastedMillis how long it took to find out
   */
  void unreachable(MapHost host, String cause, long wastedMillis)
      throws IOException, InterruptedException {
    long now = Time.monotonicNow();
    String problem = "Faro's daemon on port " + settings.port + " of " + host + " does not serve";
    if (settings.fallback) {
      if (unreachableSince.put(host, now) == null) {
        LOG.warn(problem + " this job, so that node's outputs come by HTTP: " + cause);
      }
      if (wastedMillis >= settings.connectMillis / 2) {
        noteSilence(host);
      }
    } else if (now - unreachableSince.computeIfAbsent(host, it -> now) < settings.retryMillis) {
      Thread.sleep(settings.retryWaitMillis);
    } else {
      throw new IOException(Settings.noFallback(problem + " this job (" + cause + ")"));
    }
  }

  private synchronized void noteSilence(MapHost host) {
    silent.add(host);
    if (!firewalled && silent.size() >= FIREWALL_FROM && silent.size() > served.size()) {
      firewalled = true;
      LOG.warn(
          String.format(
              "%d nodes are silent on port %d, so no further node's daemon is tried. Open that"
                  + " port in the firewall between the nodes",
              silent.size(), settings.port));
    }
  }
}
