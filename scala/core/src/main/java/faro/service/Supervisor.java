package faro.service;

import static java.util.concurrent.TimeUnit.SECONDS;

import faro.Message;
import java.io.Closeable;
import java.io.IOException;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.FutureTask;
import java.util.function.Consumer;

/**
 * Keeps a {@code faro serve} running as a child of this process, and tells it what to serve.
 *
 * <p>Any thread may use it. An add or a remove returns once the daemon has it, through a restart if
 * need be, and throws {@link IllegalArgumentException} if the daemon refuses it. Before {@link
 * #start} it is only noted, and once the supervisor has closed or given up it does nothing.
 */
public final class Supervisor implements Closeable {
  /** What the keys of the daemon's settings start with. */
  public static final String PREFIX = "spark.shuffle.faro.service.";

  /** The pauses after each death in a row. One more death is a crash loop. */
  private static final long[] PAUSE_MILLIS = {0, 250, 1000, 2000};

  /** A daemon that still answers after serving this long ends the row. One that hangs does not. */
  private static final int HEALTHY_SECONDS = 60;

  /** How often a daemon that has not ended is checked for being hung. */
  private static final int CHECK_SECONDS = 10;

  /** How long the caller, whose own start is held up, waits for the first daemon. */
  private static final int START_SECONDS = 15;

  /** The orders that made the daemon know an application. */
  private static final class Known {
    byte[] registration;
    final Map<String, byte[]> executors = new LinkedHashMap<>();
  }

  private final Launcher launcher;
  private final Consumer<String> info;
  private final Consumer<String> warn;
  private final Map<String, Known> applications = new LinkedHashMap<>();
  private int deaths;
  private long servingSince;
  private long restarts;
  private boolean started;

  /** The daemon that is serving, or being started. */
  private volatile Daemon daemon;

  private volatile boolean over;
  private volatile int port;
  private volatile long pid;

  /**
   * @param settings keys that do not start with {@link #PREFIX} are ignored
   * @param info takes the routine lines of the daemon's log
   * @param warn takes the rest
   */
  public Supervisor(Map<String, String> settings, Consumer<String> info, Consumer<String> warn) {
    this.launcher = new Launcher(settings, warn);
    this.info = info;
    this.warn = warn;
  }

  /**
   * Starts the daemon, which answers no client until it has all that was added before. What it
   * refuses of that is logged. One that hangs is not waited for: it goes on starting, and is
   * replaced or given up on, in the background.
   *
   * @throws IOException if it does not start, after which the supervisor has given up
   */
  public void start() throws IOException {
    synchronized (this) {
      if (started || over) {
        throw new IllegalStateException("a supervisor starts once");
      }
      started = true;
    }
    FutureTask<Daemon> first = new FutureTask<>(this::launch);
    Daemon.background("watch", () -> watch(first)).start();
    if (Daemon.await(first, START_SECONDS) == null) {
      warn.accept("going on without faro serve, which has not started in " + START_SECONDS + " s");
    }
  }

  /** Whether a daemon is serving, or is about to again. */
  public boolean isServing() {
    return port != 0 && !over;
  }

  /** Where the daemon listens, or 0 before it has started. A restart does not change it. */
  public int port() {
    return port;
  }

  /** The process that last began to serve. */
  public long pid() {
    return pid;
  }

  /** One that is known keeps its executors, and a new secret closes the old one's links. */
  public synchronized void addApplication(Application application) {
    byte[] order = Orders.addApplication(application);
    Known known = applications.getOrDefault(application.name, new Known());
    if (Arrays.equals(known.registration, order)) {
      return;
    }
    tell(order);
    if (!over) {
      known.registration = order;
      applications.put(application.name, known);
      // Its roots or its owner may have changed.
      for (String executor : known.executors.keySet().toArray(new String[0])) {
        if (isRefused(application.name, () -> tell(known.executors.get(executor)))) {
          removeExecutor(application.name, executor);
        }
      }
    }
  }

  /** Serves the Spark map outputs in a block manager's directories, given in its order. */
  public void addExecutor(
      String application, String executor, String[] directories, int subdirectories) {
    add(
        application,
        executor,
        Orders.addExecutor(application, executor, directories, subdirectories));
  }

  /** Serves the MapReduce map outputs in an application's roots, as an executor named job. */
  public void addMapReduceJob(String application, String job) {
    add(application, job, Orders.addMapReduceJob(application, job));
  }

  /** For when an executor's or a job's files go, not for when it exits. */
  public synchronized void removeExecutor(String application, String executor) {
    Known known = applications.get(application);
    if (known != null && known.executors.remove(executor) != null) {
      tell(Orders.removeExecutor(application, executor));
    }
  }

  /** Forgets an application, and closes its links and files. */
  public synchronized void removeApplication(String application) {
    if (applications.remove(application) != null) {
      tell(Orders.removeApplication(application));
    }
  }

  /** The counts and levels of the daemon's present run, if there is one, and {@code restarts}. */
  public synchronized Map<String, Long> counters() {
    Message answer = tell(Orders.COUNT);
    Map<String, Long> counters = answer == null ? new TreeMap<>() : answer.getNumbers();
    counters.put("restarts", restarts);
    return counters;
  }

  /** Ends the daemon, and waits until its port is free. It can be called again. */
  @Override
  public void close() {
    over = true;
    // Without the lock, which a call to a hung daemon may hold.
    Daemon last = daemon;
    if (last != null) {
      last.stop();
    }
    // A restart that is under way ends its own daemon, and holds the lock until it has.
    synchronized (this) {
      applications.clear();
    }
  }

  private synchronized void add(String application, String executor, byte[] order) {
    if (over) {
      return;
    }
    Known known = applications.get(application);
    if (known == null) {
      throw new IllegalArgumentException("application " + application + " is not registered");
    }
    if (!Arrays.equals(known.executors.get(executor), order)) {
      tell(order);
      known.executors.put(executor, order);
    }
  }

  /** Returns the answer, or null if there is no daemon to give one. */
  private Message tell(byte[] order) {
    while (isServing()) {
      try {
        Message answer = daemon.tell(order);
        if (System.nanoTime() - servingSince >= SECONDS.toNanos(HEALTHY_SECONDS)) {
          deaths = 0;
        }
        return answer;
      } catch (IOException ended) {
        restart();
      }
    }
    return null;
  }

  private void watch(Runnable firstLaunch) {
    firstLaunch.run();
    while (isServing()) {
      daemon.awaitExit(CHECK_SECONDS);
      counters();
    }
  }

  private void restart() {
    try {
      noteDeath(daemon.stop(), false);
      launch();
      restarts++;
    } catch (IOException givenUp) {
      // It has been logged, and callers go on without a daemon.
    }
  }

  private synchronized Daemon launch() throws IOException {
    while (true) {
      Daemon fresh = null;
      try {
        daemon = fresh = new Daemon(launcher.launch(), info, warn);
        // Either this sees that the supervisor has closed, or close sees this daemon.
        if (over) {
          throw new IOException("closed");
        }
        replay(fresh);
        return fresh;
      } catch (IOException failure) {
        String cause = fresh == null ? failure.getMessage() : fresh.stop();
        noteDeath(cause, fresh != null && fresh.refusedSettings());
      }
    }
  }

  private void replay(Daemon fresh) throws IOException {
    fresh.tell(Orders.greeting());
    for (Map.Entry<String, Known> application : applications.entrySet()) {
      String name = application.getKey();
      Known known = application.getValue();
      // A refused order is kept: what it tripped over, such as a user's look-up, may pass.
      if (!isRefused(name, () -> fresh.tell(known.registration))) {
        for (byte[] executor : known.executors.values()) {
          isRefused(name, () -> fresh.tell(executor));
        }
      }
    }
    Message serving = fresh.tell(Orders.SERVE);
    int chosen = serving.getInt();
    launcher.keepPort(chosen);
    pid = serving.getInt();
    port = chosen;
    servingSince = System.nanoTime();
  }

  private interface Telling<E extends Exception> {
    void run() throws E;
  }

  private <E extends Exception> boolean isRefused(String application, Telling<E> telling) throws E {
    try {
      telling.run();
      return false;
    } catch (IllegalArgumentException refusal) {
      warn.accept("faro serve refuses part of " + application + ": " + refusal.getMessage());
      return true;
    }
  }

  /** Returns when it is time for the next run, and throws if there is to be none. */
  private void noteDeath(String cause, boolean isFinal) throws IOException {
    if (over) {
      throw new IOException("the supervisor has been closed");
    }
    deaths++;
    if (isFinal || deaths > PAUSE_MILLIS.length) {
      over = true;
      String often = " after " + deaths + " failures in a row";
      String message = "giving up on faro serve" + (isFinal ? "" : often) + ": " + cause;
      warn.accept(message);
      throw new IOException(message);
    }
    warn.accept("faro serve has ended, and is being started again: " + cause);
    try {
      Thread.sleep(PAUSE_MILLIS[deaths - 1]);
    } catch (InterruptedException interrupt) {
      Thread.currentThread().interrupt();
    }
  }
}
