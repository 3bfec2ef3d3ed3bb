package faro;

/** What an {@link Engine} starts with. The defaults are loopback, and Spark's timeouts. */
public final class EngineSettings {
  private final String application;
  private final byte[] secret;

  /** Whether blocks are encrypted on the wire. */
  public boolean encrypt = false;

  /** Whether nodes' daemons are dialed without the secret, because they were never given it. */
  public boolean openServices = false;

  /** The IP address to listen on, unless {@link #networkInterface} is set. */
  public String address = "127.0.0.1";

  /** An interface name or a subnet, for both sockets and the fabric, or null. */
  public String networkInterface = null;

  /** The ports to try, from the last to the first. Port 0 is any free one. */
  public int firstPort = 0;

  public int lastPort = 0;

  /** One of {@code auto}, {@code fabric} and {@code socket}. */
  public String transport = "auto";

  /** The libfabric provider. */
  public String provider = "verbs";

  /** Whether the {@code fabric} transport may give way to sockets. */
  public boolean fallback = true;

  /** The budget for native memory. */
  public long memoryBytes = 192L << 20;

  /** How many threads may wait on disks, from 2 to 64, or null to go by the number of cores. */
  public Integer workers = null;

  public long connectTimeoutMillis = 120_000;

  /** How long a peer may be silent, and how long an idle link stays open. */
  public long timeoutMillis = 120_000;

  public int retries = 3;

  public long retryWaitMillis = 5_000;

  /** The path of a log4rs file, or null to log to standard error. */
  public String logConfig = null;

  /** Only engines with the same application name and secret can fetch from each other. */
  public EngineSettings(String application, byte[] secret) {
    this.application = application;
    this.secret = secret.clone();
  }

  byte[] encode() {
    Message message = new Message().putString(application).putBytes(secret).putBoolean(encrypt);
    message.putBoolean(openServices);
    message.putString(address).putNullable(networkInterface).putPort(firstPort).putPort(lastPort);
    message.putString(transport).putString(provider).putBoolean(fallback).putLong(memoryBytes);
    message.putNullable(workers).putLong(connectTimeoutMillis).putLong(timeoutMillis);
    return message.putInt(retries).putLong(retryWaitMillis).putNullable(logConfig).toArray();
  }
}
