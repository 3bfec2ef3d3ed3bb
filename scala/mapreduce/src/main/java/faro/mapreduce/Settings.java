package faro.mapreduce;

import faro.EngineSettings;
import java.util.Arrays;
import java.util.Locale;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.mapreduce.MRConfig;
import org.apache.hadoop.mapreduce.MRJobConfig;

/** A reducer's settings. A bad value is an {@link IllegalArgumentException} that names its key. */
public final class Settings {
  private static final String PREFIX = "mapreduce.shuffle.faro.";

  /** What the keys of a node's daemon begin with. */
  static final String SERVICE = PREFIX + "service.";

  static final int DEFAULT_PORT = 13563;

  /** Hadoop's own minutes would be spent on each node whose firewall hides the daemon's port. */
  private static final long MAX_CONNECT_MILLIS = 10_000;

  private static final long HADOOP_TIMEOUT_MILLIS = 180_000;

  /** Where every node's daemon listens. */
  public final int port;

  /** Whether Hadoop's fetcher, or another transport than the one named, may take over. */
  public final boolean fallback;

  /** If not, how long a daemon may be away, and how often it is asked meanwhile. */
  public final long retryMillis;

  public final long retryWaitMillis;

  /** How long a daemon has to accept a link. */
  public final long connectMillis;

  private final Configuration conf;

  public Settings(Configuration conf) {
    this.conf = conf;
    port = (int) number(SERVICE + "port", DEFAULT_PORT, 1, 65_535);
    fallback = choice("fallback", "true", "false").equals("true");
    retryMillis = conf.getLong(MRJobConfig.SHUFFLE_FETCH_RETRY_TIMEOUT_MS, 30_000);
    retryWaitMillis = conf.getLong(MRJobConfig.SHUFFLE_FETCH_RETRY_INTERVAL_MS, 1_000);
    connectMillis = Math.min(timeout(MRJobConfig.SHUFFLE_CONNECT_TIMEOUT), MAX_CONNECT_MILLIS);
  }

  /** An engine that only fetches, so it listens on loopback and has few threads. */
  public EngineSettings forEngine(String job, byte[] secret) {
    EngineSettings engine = new EngineSettings(job, secret);
    engine.encrypt = isEncrypted(conf);
    engine.transport = choice("transport", "auto", "fabric", "socket");
    engine.provider = choice("provider", "verbs", "efa", "tcp");
    engine.networkInterface = conf.getTrimmed(PREFIX + "interface");
    engine.memoryBytes = number(PREFIX + "memory.mb", 32, 16, 65_536) << 20;
    engine.fallback = fallback;
    engine.workers = 2;
    engine.connectTimeoutMillis = connectMillis;
    engine.timeoutMillis = timeout(MRJobConfig.SHUFFLE_READ_TIMEOUT);
    engine.retryWaitMillis = retryWaitMillis;
    return engine;
  }

  /** The message for a problem that would otherwise have led to Hadoop's shuffle. */
  public static String noFallback(String problem) {
    return problem + ", and " + PREFIX + "fallback is false";
  }

  static boolean isEncrypted(Configuration conf) {
    return conf.getBoolean(MRConfig.SHUFFLE_SSL_ENABLED_KEY, MRConfig.SHUFFLE_SSL_ENABLED_DEFAULT);
  }

  /** To Hadoop zero is no limit, but each of the engine's waits has one. */
  private long timeout(String key) {
    long millis = conf.getLong(key, 0);
    return millis > 0 ? millis : HADOOP_TIMEOUT_MILLIS;
  }

  /** The first value is the default. */
  private String choice(String name, String... values) {
    String value = conf.getTrimmed(PREFIX + name, values[0]).toLowerCase(Locale.ROOT);
    if (!Arrays.asList(values).contains(value)) {
      throw bad(PREFIX + name, "one of " + String.join(", ", values));
    }
    return value;
  }

  private long number(String key, long otherwise, long least, long most) {
    String value = conf.getTrimmed(key, Long.toString(otherwise));
    long number = value.matches("\\d{1,9}") ? Long.parseLong(value) : -1;
    if (number < least || number > most) {
      throw bad(key, "a number from " + least + " to " + most);
    }
    return number;
  }

  private IllegalArgumentException bad(String key, String allowed) {
    return new IllegalArgumentException(
        key + " is \"" + conf.get(key) + "\", but must be " + allowed);
  }
}
