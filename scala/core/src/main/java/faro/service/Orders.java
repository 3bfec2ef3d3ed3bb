package faro.service;

import static java.nio.charset.StandardCharsets.US_ASCII;

import faro.Message;

/** The messages on a daemon's pipe, as {@code native/proto/src/supervision.rs} defines them. */
final class Orders {
  private static final int VERSION = 1;
  private static final int MAX_LENGTH = 1 << 20;

  static final byte[] SERVE = order(6).toArray();
  static final byte[] COUNT = order(7).toArray();

  private Orders() {}

  static byte[] greeting() {
    int mark = new Message("FARO".getBytes(US_ASCII)).getInt();
    return new Message().putInt(mark).putInt(VERSION).toArray();
  }

  static byte[] addApplication(Application application) {
    return finish(application.putInto(order(0)));
  }

  static byte[] addExecutor(
      String application, String executor, String[] directories, int subdirectories) {
    if (subdirectories <= 0) {
      throw new IllegalArgumentException(subdirectories + " is not a number of subdirectories");
    }
    Message message = order(1).putString(application).putString(executor);
    return finish(message.putStrings(directories).putInt(subdirectories));
  }

  static byte[] addMapReduceJob(String application, String job) {
    return finish(order(2).putString(application).putString(job));
  }

  static byte[] removeExecutor(String application, String executor) {
    return finish(order(3).putString(application).putString(executor));
  }

  static byte[] removeApplication(String application) {
    return finish(order(5).putString(application));
  }

  private static Message order(int variant) {
    return new Message().putVariant(variant);
  }

  /** Tenants choose much of what is in an order, and a daemon ends at one that is too long. */
  private static byte[] finish(Message message) {
    byte[] order = message.toArray();
    if (order.length > MAX_LENGTH) {
      throw new IllegalArgumentException("the names and paths have over " + MAX_LENGTH + " bytes");
    }
    return order;
  }
}
