package faro.integration;

import static java.nio.charset.StandardCharsets.UTF_8;

import faro.BlockReader;
import faro.Engine;
import faro.EngineSettings;
import faro.FetchPlan;
import faro.NativeLibrary;
import faro.Peer;
import java.io.ByteArrayOutputStream;
import java.io.Closeable;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.Random;
import java.util.zip.Adler32;

/** Two engines in a JVM with no Spark, one serving the other a map output of one block. */
public final class Probe implements Closeable {
  public final Engine server;
  public final Engine client;
  private final byte[] block;

  /** The provider and the fabric's address are those that the environment names for tests. */
  public Probe(Path directory, String transport, boolean fallback, int length) throws IOException {
    block = new byte[length];
    new Random(1).nextBytes(block);
    Adler32 checksum = new Adler32();
    checksum.update(block);
    Path folder = Files.createDirectories(directory.resolve("00"));
    Files.write(folder.resolve("shuffle_0_9_0.data"), block);
    Files.write(
        folder.resolve("shuffle_0_9_0.index"), ByteBuffer.allocate(16).putLong(8, length).array());
    Files.write(
        folder.resolve("shuffle_0_9_0.checksum.ADLER32"),
        ByteBuffer.allocate(8).putLong(checksum.getValue()).array());

    EngineSettings settings = new EngineSettings("probe", "secret".getBytes(UTF_8));
    settings.transport = transport;
    settings.fallback = fallback;
    settings.provider = System.getenv().getOrDefault("FARO_TEST_PROVIDER", "tcp");
    settings.networkInterface =
        System.getenv().getOrDefault("FARO_TEST_ADDRESS", "127.0.0.1") + "/32";
    settings.logConfig = System.getProperty("log");
    server = new Engine(settings);
    client = new Engine(settings);
    server.addExecutor("1", new String[] {directory.toString()}, 1);
  }

  public BlockReader open(Peer peer) {
    FetchPlan plan = new FetchPlan(0, 0, 1, 0, 1);
    plan.addSource("1", peer, new int[] {0}, new long[] {9}, new int[] {1}, block.length);
    return client.read(plan, () -> {});
  }

  /** Throws unless the block arrives as it was written. */
  public void fetch() throws IOException {
    ByteArrayOutputStream received = new ByteArrayOutputStream();
    byte[] buffer = new byte[Math.min(block.length, 100_000)];
    try (BlockReader reader = open(server.peer())) {
      for (int count; (count = reader.read(buffer, 0, buffer.length)) >= 0; ) {
        received.write(buffer, 0, count);
      }
    }
    if (!Arrays.equals(received.toByteArray(), block)) {
      throw new AssertionError("the block came with other bytes");
    }
  }

  @Override
  public void close() {
    client.close();
    server.close();
  }

  /**
   * Takes a directory, a transport and whether it may fall back. Fetches, reports, and returns with
   * both engines running and a request open to a peer that will never answer.
   */
  public static void main(String[] arguments) throws IOException {
    Probe probe =
        new Probe(
            Paths.get(arguments[0]), arguments[1], Boolean.parseBoolean(arguments[2]), 3_000_000);
    probe.fetch();
    try {
      overflow();
    } catch (StackOverflowError e) {
      // The JVM learns of this by SIGSEGV, so its handler is still in place.
      System.out.println("signals: intact");
    }
    System.out.println("loaded from: " + NativeLibrary.load());
    probe.client.counters().forEach((name, value) -> System.out.println(name + ": " + value));
    ServerSocket dead = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
    probe.open(new Peer("127.0.0.1", dead.getLocalPort(), 0));
    System.out.println("returned at: " + System.currentTimeMillis());
  }

  private static int overflow() {
    return overflow() + 1;
  }
}
