package faro;

import java.io.IOException;
import java.util.Map;

/**
 * The native engine, which serves this process's map outputs and fetches those of its peers.
 *
 * <p>Any thread may use it. Its threads are not the JVM's, so they never keep it alive, and it is
 * stopped at exit if nobody has done so. Using it after that is an {@link IllegalStateException}.
 */
public final class Engine implements AutoCloseable {
  /** A report is no longer in a cluster of thousands than in one of this size. */
  private static final int PEERS_SHOWN = 64;

  final long handle;
  private final Peer peer;
  private final String description;
  private final Thread atExit = new Thread(this::close, "faro-stop");
  private volatile boolean closed;
  private EngineReport last;

  /**
   * Loads the library if need be, and starts an engine.
   *
   * @throws UnsatisfiedLinkError if the library does not load
   * @throws IOException if the engine cannot start with these settings on this host
   */
  public Engine(EngineSettings settings) throws IOException {
    NativeLibrary.load();
    handle = start(settings.encode());
    Message about = new Message(describe(handle));
    peer = new Peer(about.getString(), about.getInt(), about.getLong());
    description = about.getString();
    // libfabric's destructor frees what the reactor is using, so the reactor must stop first.
    Runtime.getRuntime().addShutdownHook(atExit);
  }

  /** How other engines reach this one. */
  public Peer peer() {
    return peer;
  }

  /** The best transport that it started with, for people to read. */
  public String description() {
    return description;
  }

  /** Makes the Spark map outputs in an executor's block manager directories readable. */
  public void addExecutor(String executor, String[] directories, int subdirectories) {
    Message message = new Message().putString(executor).putStrings(directories);
    addExecutor(handle, message.putInt(subdirectories).toArray());
  }

  /**
   * Starts fetching. The reader must be closed.
   *
   * @param whileWaiting run every so often while the reader waits; it may throw to end the wait
   */
  public BlockReader read(FetchPlan plan, Runnable whileWaiting) {
    return new BlockReader(this, handle, plan, whileWaiting);
  }

  /** Drops all that is cached for a shuffle. */
  public void forget(int shuffle) {
    forget(handle, shuffle);
  }

  /** The engine's counts and levels, by name. */
  public Map<String, Long> counters() {
    return new Message(counters(handle)).getNumbers();
  }

  /** Its figures now, or as they were when it was stopped. */
  public synchronized EngineReport report() {
    return closed ? last : new EngineReport(counters(), new Message(report(handle, PEERS_SHOWN)));
  }

  /** What {@code faro doctor} reports, from inside this process. */
  public Checkup examine() {
    return new Checkup(new Message(examine(handle)));
  }

  public boolean isClosed() {
    return closed;
  }

  /** Stops the engine, without waiting for any peer. It can be called again. */
  @Override
  public synchronized void close() {
    last = report();
    closed = true;
    stop(handle);
    try {
      Runtime.getRuntime().removeShutdownHook(atExit);
    } catch (IllegalStateException exiting) {
      // The hook is running, or about to, and finds nothing left to do.
    }
  }

  private static native long start(byte[] settings) throws IOException;

  private static native byte[] describe(long handle);

  private static native void addExecutor(long handle, byte[] executor);

  private static native void forget(long handle, int shuffle);

  private static native byte[] counters(long handle);

  private static native byte[] report(long handle, int peers);

  private static native byte[] examine(long handle);

  private static native void stop(long handle);
}
