package faro;

import java.io.IOException;

/** Loads {@code libfaro.so}: the system's if there is one, else the copy in the jar. */
public final class NativeLibrary {
  private static final String NAME = "faro";

  private static String origin;
  private static UnsatisfiedLinkError failure;

  private NativeLibrary() {}

  /**
   * Loads the library, once, and returns where it came from.
   *
   * @throws UnsatisfiedLinkError on every call, if neither copy loads, or the system's is from
   *     another release
   */
  public static synchronized String load() {
    loadOnce();
    if (failure != null) {
      throw failure;
    }
    return origin;
  }

  /** Starts loading on another thread. A failure is kept for whoever calls {@link #load}. */
  public static synchronized void loadAhead() {
    if (origin != null) {
      return;
    }
    new Thread("faro-load") {
      @Override
      public void run() {
        try {
          loadOnce();
        } catch (RuntimeException | Error unexpected) {
          // `load` meets it again. Uncaught here, it would end a container with no report.
        }
      }
    }.start();
  }

  private static synchronized void loadOnce() {
    if (origin == null && failure == null) {
      try {
        origin = loadEither();
      } catch (UnsatisfiedLinkError cause) {
        failure = cause;
      }
    }
  }

  private static String loadEither() {
    try {
      System.loadLibrary(NAME);
    } catch (UnsatisfiedLinkError system) {
      try {
        loadBundled();
        return "the jar";
      } catch (IOException | UnsatisfiedLinkError bundled) {
        throw new UnsatisfiedLinkError(
            String.format(
                "libfaro.so loads neither from the library path (%s) nor from the jar (%s)",
                system.getMessage(), bundled.getMessage()));
      }
    }
    checkRelease();
    return "the library path";
  }

  /** The jar's copy cannot take over from a wrong one: a method would bind to either of the two. */
  private static void checkRelease() {
    String found;
    try {
      found = new Message(release()).getString();
    } catch (UnsatisfiedLinkError missing) {
      found = "unknown";
    }
    if (!found.equals(Release.VERSION)) {
      throw new UnsatisfiedLinkError(
          String.format(
              "the release of the libfaro.so on the library path is %s, and the jar's is %s:"
                  + " replace that file, or remove it to use the jar's copy",
              found, Release.VERSION));
    }
  }

  private static void loadBundled() throws IOException {
    try (BundledFile copy = BundledFile.unpack(System.mapLibraryName(NAME))) {
      System.load(copy.path.toString());
    }
  }

  /** Every release must keep this as it is. */
  private static native byte[] release();
}
