package faro.service;

import faro.BundledFile;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Consumer;

/** Turns settings into a run of {@code faro serve}, which is what checks their values. */
final class Launcher {
  private static final List<String> KEYS =
      Arrays.asList(
          "address",
          "binary",
          "interface",
          "logConfig",
          "memory",
          "port",
          "provider",
          "share",
          "threads",
          "transport");

  private final Map<String, String> flags = new TreeMap<>();
  private final String binary;

  Launcher(Map<String, String> settings, Consumer<String> warn) {
    settings.forEach((key, value) -> {
      if (!key.startsWith(Supervisor.PREFIX)) {
        return;
      }
      String name = key.substring(Supervisor.PREFIX.length());
      if (!KEYS.contains(name)) {
        warn.accept(key + " is ignored: after " + Supervisor.PREFIX + " comes one of " + KEYS);
      } else if (value != null && !value.trim().isEmpty()) {
        flags.put(name, value.trim());
      }
    });
    binary = flags.remove("binary");
  }

  /** Later runs listen where clients know to look, also if the first chose its own port. */
  void keepPort(int port) {
    flags.put("port", Integer.toString(port));
  }

  /** The daemon's complaint about a flag, with the key that the operator wrote in its place. */
  static String inKeys(String complaint) {
    return complaint.replaceAll("'--(\\w+) <\\w+>'", Supervisor.PREFIX + "$1");
  }

  Process launch() throws IOException {
    try {
      return binary == null ? launchBundled() : launch(binary);
    } catch (IOException failure) {
      throw new IOException(
          String.format(
              "cannot run faro (%s). Set %sbinary to the path of a copy that runs",
              failure.getMessage(), Supervisor.PREFIX),
          failure);
    }
  }

  private Process launch(String path) throws IOException {
    List<String> command = new ArrayList<>(Arrays.asList(path, "serve"));
    flags.forEach((name, value) -> command.add("--" + name + "=" + value));
    return new ProcessBuilder(command).start();
  }

  /** Unpacked for each run and deleted at once, so nothing is left behind or cleaned away. */
  private Process launchBundled() throws IOException {
    try (BundledFile copy = BundledFile.unpack("faro")) {
      return launch(copy.path.toString());
    }
  }
}
