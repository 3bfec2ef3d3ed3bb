package faro;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.concurrent.CancellationException;
import java.util.concurrent.TimeUnit;
import java.util.function.BiFunction;

/**
 * An operation that a {@link Communicator} has started. It goes on whether or not it is waited for.
 * One thread at a time may use it.
 */
public final class Request<T> {
  /** How long a wait lasts before it sees whether the task has been killed. */
  private static final long SLICE_NANOS = TimeUnit.MILLISECONDS.toNanos(50);

  private final Communicator communicator;
  private final long handle;
  private final BiFunction<int[], Object, T> decode;
  private final int[] envelope = Envelope.blank();
  private boolean done;
  private boolean cancelled;
  private T result;
  private IOException failure;

  Request(Communicator communicator, long handle, BiFunction<int[], Object, T> decode) {
    this.communicator = communicator;
    this.handle = handle;
    this.decode = decode;
  }

  /** Waits for the result. */
  public T get() throws IOException {
    await(Long.MAX_VALUE, TimeUnit.NANOSECONDS);
    return result;
  }

  /** Whether the result is there, without waiting. It throws if the operation has failed. */
  public boolean isDone() throws IOException {
    return await(0, TimeUnit.NANOSECONDS);
  }

  /** As {@link #isDone}, but waits so long. */
  public boolean await(long time, TimeUnit unit) throws IOException {
    if (cancelled) {
      throw new CancellationException("this request has been cancelled");
    }
    long left = Math.max(0, unit.toNanos(time));
    for (long began = System.nanoTime(), limit = left; !advance(Math.min(left, SLICE_NANOS)); ) {
      communicator.whileWaiting.run();
      if (Thread.currentThread().isInterrupted()) {
        throw new InterruptedIOException("interrupted while waiting for other ranks");
      }
      left = limit - (System.nanoTime() - began);
      if (left <= 0) {
        return false;
      }
    }
    if (failure != null) {
      throw failure;
    }
    return true;
  }

  /** Withdraws a receive that no message has matched yet, and returns whether it is withdrawn. */
  public boolean cancel() {
    cancelled = cancelled || !done && withdraw(communicator.handle, handle);
    return cancelled;
  }

  /** For a caller that keeps no request: a wait that is cut short must not take a later message. */
  T getOrCancel() throws IOException {
    try {
      return get();
    } finally {
      if (!communicator.hasLeft) {
        cancel();
      }
    }
  }

  private boolean advance(long nanos) {
    if (!done) {
      done = true;
      try {
        Object bytes = poll(communicator.handle, handle, nanos, envelope);
        done = bytes != null;
        result = done ? decode.apply(envelope, bytes) : null;
      } catch (IOException e) {
        failure = e;
      } catch (RuntimeException | OutOfMemoryError e) {
        failure = new IOException(e);
        throw e;
      }
    }
    return done;
  }

  private static native Object poll(long communicator, long handle, long nanos, int[] envelope)
      throws IOException;

  private static native boolean withdraw(long communicator, long handle);
}
