package faro.integration;

import static java.nio.charset.StandardCharsets.UTF_8;

import faro.Communicator;
import faro.Engine;
import faro.EngineSettings;
import faro.NativeWriter;
import faro.Received;
import faro.Request;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Collections;

/** Native calls under a foreign class loader and on a full heap. Prints how each one ends. */
public final class Hardships {
  private static Object[] ballast;

  private interface Call {
    void run() throws IOException;
  }

  /** Takes a directory, and wants a small heap. */
  public static void main(String[] arguments) throws IOException {
    URL jar = Engine.class.getProtectionDomain().getCodeSource().getLocation();
    Thread.currentThread().setContextClassLoader(new URLClassLoader(new URL[] {jar}, null));
    String absent = arguments[0] + "/absent/spill";
    spill("spill", arguments[0] + "/spill", false);
    spill("failed spill", absent, false);
    spill("failed spill on a full heap", absent, true);

    EngineSettings settings = new EngineSettings("probe", "secret".getBytes(UTF_8));
    settings.transport = "socket";
    try (Engine engine = new Engine(settings)) {
      Communicator self =
          new Communicator(
              engine, 1, Collections.singletonList(engine.peer()), 0, 60_000, null, () -> {});
      self.startSend(0, 0, new byte[0]);
      self.receive(0, 0);
      self.startSend(0, 0, new byte[10_000]);
      Request<Received> request = self.startReceive(0, 0);
      report(
          "receive on a full heap",
          () -> {
            fillHeap();
            request.get();
          });
    }
  }

  private static void spill(String name, String path, boolean full) throws IOException {
    NativeWriter.Host host =
        new NativeWriter.Host() {
          public int allocatePage() {
            return -1;
          }

          public void copy(int page, int offset, long address, int length, boolean toPage) {}

          public String spillPath() {
            if (full) {
              fillHeap();
            }
            return path;
          }

          public void spilled(long bytes) {}

          public void checkRunning() {}
        };
    try (NativeWriter writer = NativeWriter.open(1, new NativeWriter.Format(), false, 1 << 20)) {
      ByteBuffer batch = ByteBuffer.allocate(NativeWriter.HEADER + 100);
      writer.append(host, batch.order(ByteOrder.nativeOrder()).putInt(4, 100).array(), 108);
      report(name, () -> writer.spill(host));
    }
  }

  private static void report(String name, Call call) {
    Throwable thrown = null;
    try {
      call.run();
    } catch (Throwable e) {
      thrown = e;
    }
    ballast = null;
    System.out.println(name + ": " + (thrown == null ? "returned" : thrown.getClass().getName()));
  }

  private static void fillHeap() {
    for (int length = 1 << 16; length > 0; length /= 2) {
      try {
        while (true) {
          Object[] more = new Object[length];
          more[0] = ballast;
          ballast = more;
        }
      } catch (OutOfMemoryError e) {
        // Shorter arrays may still fit.
      }
    }
  }
}
