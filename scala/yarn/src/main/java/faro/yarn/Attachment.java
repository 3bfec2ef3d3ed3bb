package faro.yarn;

import static java.nio.charset.StandardCharsets.UTF_8;

import faro.Announcement;
import faro.service.Application;
import faro.service.Errands;
import faro.service.Supervisor;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.spark.network.sasl.SecretKeyHolder;
import org.apache.spark.network.server.TransportServer;
import org.apache.spark.network.shuffle.ExternalBlockHandler;
import org.apache.spark.network.shuffle.ExternalShuffleBlockResolver;
import org.apache.spark.network.shuffle.ExternalShuffleBlockResolver.AppExecId;
import org.apache.spark.network.shuffle.protocol.ExecutorShuffleInfo;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A daemon, attached to one of Spark's running shuffle services.
 *
 * <p>Spark's service is the only record of executors and secrets, and recovers them itself. The
 * daemon is told an application's at the start and whenever one of its readers asks, so nothing is
 * stored here, and Spark's own requests never wait for the daemon.
 */
final class Attachment implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(Attachment.class);
  private static final String TLS = "spark.ssl.rpc.enabled";
  private static final List<String> ENCRYPTION =
      Arrays.asList("spark.network.crypto.enabled", "spark.network.sasl.serverAlwaysEncrypt", TLS);

  /** Where a kind of cluster keeps an application's files. */
  interface Layout {
    /** Gives the application its roots. Its executors claim {@code directories}, truly or not. */
    void confine(Application application, String name, List<String> directories);
  }

  /** What the daemon has been told of one application. */
  private static final class Told {
    final Map<String, ExecutorShuffleInfo> executors = new HashMap<>();
    final Set<String> accepted = new HashSet<>();
  }

  private final Supervisor daemon;
  private final Map<AppExecId, ExecutorShuffleInfo> registered;
  private final SecretKeyHolder secrets;
  private final boolean encrypt;
  private final String address;
  private final Layout layout;
  private final Map<String, Told> told = new HashMap<>();
  private final Errands telling = new Errands();
  private volatile Map<String, Long> counters = Collections.emptyMap();

  /**
   * Starts the daemon with all that Spark's service has recovered.
   *
   * @param secrets null if the service does not authenticate
   */
  Attachment(
      Map<String, String> settings,
      TransportServer server,
      ExternalBlockHandler handler,
      SecretKeyHolder secrets,
      Layout layout)
      throws IOException, ReflectiveOperationException {
    if (secrets == null && isOn(settings, TLS)) {
      throw new IOException(
          TLS + " is on, and the daemon can be as private only if spark.authenticate is on too");
    }
    this.registered = executorsOf(handler.getBlockResolver());
    this.secrets = secrets;
    this.encrypt = secrets != null && ENCRYPTION.stream().anyMatch(key -> isOn(settings, key));
    this.address = settings.getOrDefault(Supervisor.PREFIX + "address", "").trim();
    this.layout = layout;
    this.daemon = new Supervisor(settings, LOG::info, LOG::warn);
    // A reader that asks while the daemon starts waits for it, and is not told that there is none.
    synchronized (this) {
      Announcer announcer = new Announcer(handler, this::announce, telling);
      Fields.set(TransportServer.class, "appRpcHandler", server, announcer);
      registered(name -> true)
          .forEach((name, executors) -> {
            if (hasFiles(executors)) {
              update(name, executors);
            }
          });
      daemon.start();
    }
  }

  /** Follows a change of an application's secret, or its end. */
  void changed(String application) {
    telling.execute(() -> updateIfTold(application));
  }

  /** The last that the daemon gave. Hadoop asks under a lock that starting a container needs. */
  Map<String, Long> counters() {
    telling.attend(() -> counters = daemon.counters());
    return counters;
  }

  @Override
  public void close() {
    daemon.close();
  }

  private synchronized Map<String, String[]> announce(String application) {
    if (!daemon.isServing()) {
      return Collections.emptyMap();
    }
    boolean isNew = !told.containsKey(application);
    update(application);
    Told state = told.get(application);
    if (state == null) {
      return Collections.emptyMap();
    }
    if (isNew) {
      forgetDeleted();
    }
    return new Announcement(address, daemon.port(), state.accepted).toAnswer();
  }

  private synchronized void updateIfTold(String name) {
    if (told.containsKey(name)) {
      update(name);
    }
  }

  private void update(String name) {
    update(name, registered(name::equals).getOrDefault(name, Collections.emptyMap()));
  }

  /** The executors that Spark's service has for some applications. */
  private Map<String, Map<String, ExecutorShuffleInfo>> registered(Predicate<String> wanted) {
    Map<String, Map<String, ExecutorShuffleInfo>> found = new HashMap<>();
    registered.forEach((id, executor) -> {
      if (wanted.test(id.appId)) {
        found.computeIfAbsent(id.appId, name -> new HashMap<>()).put(id.execId, executor);
      }
    });
    return found;
  }

  /** Makes the daemon's view of an application that of Spark's service. */
  private void update(String name, Map<String, ExecutorShuffleInfo> executors) {
    String secret = secrets == null ? "" : secrets.getSecretKey(name);
    // To the daemon, an empty secret admits everyone.
    if (executors.isEmpty() || secret == null || (secrets != null && secret.isEmpty())) {
      forget(name);
      return;
    }
    try {
      Application application = new Application(name, secret.getBytes(UTF_8)).encrypt(encrypt);
      layout.confine(application, name, directories(executors).collect(Collectors.toList()));
      daemon.addApplication(application);
    } catch (IllegalArgumentException refusal) {
      LOG.warn("Leaving application {} to Netty: {}", name, refusal.getMessage());
      forget(name);
      return;
    }
    Told state = told.computeIfAbsent(name, unknown -> new Told());
    executors.forEach((id, executor) -> tell(name, state, id, executor));
  }

  private void tell(String application, Told state, String id, ExecutorShuffleInfo executor) {
    // A later attempt of the application uses the same ids for other directories.
    if (executor.equals(state.executors.get(id))) {
      return;
    }
    state.accepted.remove(id);
    try {
      daemon.addExecutor(application, id, executor.localDirs, executor.subDirsPerLocalDir);
      state.accepted.add(id);
    } catch (IllegalArgumentException refusal) {
      LOG.warn("Leaving executor {} of {} to Netty: {}", id, application, refusal.getMessage());
    }
    state.executors.put(id, executor);
  }

  private void forget(String application) {
    if (told.remove(application) != null) {
      daemon.removeApplication(application);
    }
  }

  /** Nobody tells a standalone service that an application has ended. */
  private void forgetDeleted() {
    for (String application : new ArrayList<>(told.keySet())) {
      if (!hasFiles(told.get(application).executors)) {
        forget(application);
      }
    }
  }

  private static boolean hasFiles(Map<String, ExecutorShuffleInfo> executors) {
    return directories(executors).anyMatch(directory -> new File(directory).exists());
  }

  private static Stream<String> directories(Map<String, ExecutorShuffleInfo> executors) {
    return executors.values().stream().flatMap(executor -> Arrays.stream(executor.localDirs));
  }

  private static boolean isOn(Map<String, String> settings, String key) {
    return Boolean.parseBoolean(settings.getOrDefault(key, "").trim());
  }

  @SuppressWarnings("unchecked")
  private static Map<AppExecId, ExecutorShuffleInfo> executorsOf(
      ExternalShuffleBlockResolver resolver) throws ReflectiveOperationException {
    return (Map<AppExecId, ExecutorShuffleInfo>)
        Fields.get(ExternalShuffleBlockResolver.class, "executors", resolver);
  }
}
