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
   * @throws UnsatisfiedLinkError on every call, if neither copy loads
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
        loadOnce();
      }
    }.start();
  }

  private static synchronized void loadOnce() {
    if (origin == null && failure == null) {
      try {
        System.loadLibrary(NAME);
        origin = "the library path";
      } catch (UnsatisfiedLinkError system) {
        try {
          loadBundled();
          origin = "the jar";
        } catch (IOException | UnsatisfiedLinkError bundled) {
          failure =
              new UnsatisfiedLinkError(
                  String.format(
                      "libfaro.so loads neither from the library path (%s) nor from the jar (%s)",
                      system.getMessage(), bundled.getMessage()));
        }
      }
    }
  }

  private static void loadBundled() throws IOException {
    try (BundledFile copy = BundledFile.unpack(System.mapLibraryName(NAME))) {
      System.load(copy.path.toString());
    }
  }
}
