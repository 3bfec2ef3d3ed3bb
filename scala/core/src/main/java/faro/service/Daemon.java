package faro.service;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import faro.Message;
import java.io.BufferedReader;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import java.util.regex.Pattern;

/** One run of {@code faro serve}. It ends when its pipe closes, however this process does. */
final class Daemon {
  /** A daemon that takes longer over one order is hung. */
  private static final int ANSWER_SECONDS = 30;

  private static final int EXIT_SECONDS = 5;
  private static final int MAX_ANSWER = 16 << 20;
  private static final int BAD_USAGE = 2;
  private static final Pattern ROUTINE = Pattern.compile("^\\S+ \\S+ (INFO|DEBUG|TRACE) ");
  private static final Pattern FATAL = Pattern.compile("^(faro|error): ");

  private final Process process;
  private final DataInputStream answers;

  /** A pipe has no timeouts, so another thread waits on it. */
  private final ExecutorService courier =
      Executors.newSingleThreadExecutor(task -> background("pipe", task));

  private final CompletableFuture<Integer> exit = new CompletableFuture<>();
  private volatile String lastWords;

  Daemon(Process process, Consumer<String> info, Consumer<String> warn) {
    this.process = process;
    answers = new DataInputStream(process.getInputStream());
    background("log", () -> relayLog(info, warn)).start();
  }

  static Thread background(String job, Runnable task) {
    Thread thread = new Thread(task, "faro-daemon-" + job);
    thread.setDaemon(true);
    return thread;
  }

  /**
   * Gives an order, and returns the answer.
   *
   * @throws IllegalArgumentException if the daemon refuses it
   * @throws IOException if the daemon has ended or is hung
   */
  Message tell(byte[] order) throws IOException {
    Message answer;
    try {
      answer = await(courier.submit(() -> exchange(order)), ANSWER_SECONDS);
    } catch (RejectedExecutionException stopped) {
      throw new IOException("it has been stopped", stopped);
    }
    if (answer == null) {
      lastWords = "it gave no answer for " + ANSWER_SECONDS + " seconds";
      process.destroyForcibly();
      throw new IOException(lastWords);
    }
    if (!answer.getBoolean()) {
      throw new IllegalArgumentException(answer.getString());
    }
    return answer;
  }

  /** Its exit status if it ends within this time, and otherwise null. */
  Integer awaitExit(int seconds) {
    try {
      return await(exit, seconds);
    } catch (IOException impossible) {
      throw new IllegalStateException(impossible);
    }
  }

  /** Whether it ended over its settings, as any other run would. */
  boolean refusedSettings() {
    return exit.getNow(0) == BAD_USAGE;
  }

  /** Ends it if it still runs, and says how it ended. It can be called again. */
  synchronized String stop() {
    if (!courier.isShutdown()) {
      courier.execute(this::closePipe);
      courier.shutdown();
    }
    if (awaitExit(EXIT_SECONDS) == null) {
      process.destroyForcibly();
    }
    Integer status = awaitExit(EXIT_SECONDS);
    String how = status == null ? "it cannot be killed" : "exit status " + status;
    return lastWords == null ? how : Launcher.inKeys(lastWords) + " (" + how + ")";
  }

  private Message exchange(byte[] order) throws IOException {
    OutputStream orders = process.getOutputStream();
    orders.write(new Message().putBytes(order).toArray());
    orders.flush();
    int length = Integer.reverseBytes(answers.readInt());
    if (length <= 0 || length > MAX_ANSWER) {
      lastWords = "its output is not that of faro serve";
      throw new IOException(lastWords);
    }
    byte[] answer = new byte[length];
    answers.readFully(answer);
    return new Message(answer);
  }

  private void closePipe() {
    try {
      process.getOutputStream().close();
    } catch (IOException broken) {
      // It has ended already.
    }
  }

  private void relayLog(Consumer<String> info, Consumer<String> warn) {
    try (BufferedReader log =
        new BufferedReader(new InputStreamReader(process.getErrorStream(), UTF_8))) {
      for (String line = log.readLine(); line != null; line = log.readLine()) {
        if (FATAL.matcher(line).find()) {
          lastWords = FATAL.matcher(line).replaceFirst("");
        }
        if (!line.isEmpty()) {
          (ROUTINE.matcher(line).find() ? info : warn).accept(line);
        }
      }
    } catch (IOException closed) {
      // Killing the process closes its streams.
    } finally {
      try {
        exit.complete(process.waitFor());
      } catch (InterruptedException interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /**
   * The result, or null after the time. An interrupt is kept for later: it is no daemon's fault.
   */
  static <T> T await(Future<T> result, int seconds) throws IOException {
    long deadline = System.nanoTime() + SECONDS.toNanos(seconds);
    boolean interrupted = false;
    try {
      while (true) {
        try {
          return result.get(deadline - System.nanoTime(), NANOSECONDS);
        } catch (InterruptedException interrupt) {
          interrupted = true;
        }
      }
    } catch (TimeoutException late) {
      return null;
    } catch (ExecutionException failure) {
      Throwable cause = failure.getCause();
      throw cause instanceof IOException ? (IOException) cause : new IOException(cause);
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
