package faro;

import java.io.Closeable;
import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.attribute.FileAttribute;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/**
 * A temporary copy of native code from the jar, in a place where it may run. For Faro's own use.
 */
public final class BundledFile implements Closeable {
  private static final String CHOSEN = "faro.tmpdir";
  private static final String TEMPORARY = "java.io.tmpdir";

  /** Hardened hosts mount the temporary directory noexec, but seldom all of these. */
  private static final List<String> DEFAULTS = Arrays.asList(TEMPORARY, "user.dir", "user.home");

  private static final int WRITABLE_BY_OTHERS = 0022;
  private static final int STICKY = 01000;

  /** Eight times what {@link Files#copy} moves in one system call. */
  private static final int COPY_BYTES = 64 << 10;

  public final Path path;

  /** Makes a private directory: no other user can open it, and no other class loader owns it. */
  private BundledFile(Path parent, String name) throws IOException {
    FileAttribute<?> mode =
        PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------"));
    Path directory = Files.createDirectory(parent.resolve(unguessableName()), mode);
    path = directory.toAbsolutePath().resolve(name);
  }

  /** {@link Files#createTempDirectory} would start the security providers, which takes 18 ms. */
  private static String unguessableName() throws IOException {
    try (DataInputStream random = new DataInputStream(new FileInputStream("/dev/urandom"))) {
      return "faro" + Long.toHexString(random.readLong());
    }
  }

  /** Copies {@code name} to the first directory that will do, or says what is wrong with each. */
  public static BundledFile unpack(String name) throws IOException {
    String resource = "native/" + System.getProperty("os.arch") + "/" + name;
    if (BundledFile.class.getResource(resource) == null) {
      throw new IOException("the jar has no " + resource);
    }
    List<String> problems = new ArrayList<>();
    boolean isChosen = System.getProperty(CHOSEN) != null;
    for (String property : isChosen ? Collections.singletonList(CHOSEN) : DEFAULTS) {
      Path parent = Paths.get(System.getProperty(property));
      try {
        BundledFile copy = new BundledFile(parent, name);
        try {
          if (!isChosen && !property.equals(TEMPORARY)) {
            copy.checkOthersCannotSwap(parent);
          }
          copy.fill(resource);
          return copy;
        } catch (IOException problem) {
          copy.close();
          throw problem;
        }
      } catch (IOException problem) {
        // The file system's exceptions have only a path for a message.
        Object cause = problem.getClass() == IOException.class ? problem.getMessage() : problem;
        problems.add(parent + ": " + cause);
      }
    }
    throw new IOException(
        String.format(
            "there is nowhere to run %s from (%s): set -D%s to a writable directory that is not"
                + " mounted noexec",
            name, String.join("; ", problems), CHOSEN));
  }

  /** Whoever may rename the private directory could have their own code run in its place. */
  private void checkOthersCannotSwap(Path parent) throws IOException {
    int mode = (Integer) Files.getAttribute(parent, "unix:mode");
    int owner = (Integer) Files.getAttribute(parent, "unix:uid");
    int self = (Integer) Files.getAttribute(path.getParent(), "unix:uid");
    if ((owner != self && owner != 0)
        || ((mode & WRITABLE_BY_OTHERS) != 0 && (mode & STICKY) == 0)) {
      throw new IOException("other users can change it");
    }
  }

  private void fill(String resource) throws IOException {
    try (InputStream bundled = BundledFile.class.getResourceAsStream(resource);
        OutputStream copy = new FileOutputStream(path.toFile())) {
      byte[] buffer = new byte[COPY_BYTES];
      for (int count; (count = bundled.read(buffer)) >= 0; ) {
        copy.write(buffer, 0, count);
      }
    }
    Files.setPosixFilePermissions(path, PosixFilePermissions.fromString("r-x------"));
    if (!Files.isExecutable(path)) {
      throw new IOException("mounted noexec");
    }
  }

  @Override
  public void close() throws IOException {
    Files.deleteIfExists(path);
    Files.delete(path.getParent());
  }
}
