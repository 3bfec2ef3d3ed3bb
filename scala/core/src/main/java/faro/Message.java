package faro;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Map;
import java.util.TreeMap;

/** What goes to or comes from native code, in the Borsh encoding. For Faro's own use. */
public final class Message {
  private ByteBuffer buffer;

  /** An empty message, to write. */
  public Message() {
    this(new byte[256]);
  }

  /** A message to read. */
  public Message(byte[] bytes) {
    buffer = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  public Message putBoolean(boolean value) {
    room(1).put((byte) (value ? 1 : 0));
    return this;
  }

  /** Which of a Rust enum's variants follows, counted from zero. */
  public Message putVariant(int index) {
    room(1).put((byte) index);
    return this;
  }

  Message putPort(int port) {
    if (port != (char) port) {
      throw new IllegalArgumentException(port + " is not a port");
    }
    room(2).putChar((char) port);
    return this;
  }

  public Message putInt(int value) {
    room(4).putInt(value);
    return this;
  }

  Message putLong(long value) {
    room(8).putLong(value);
    return this;
  }

  public Message putBytes(byte[] bytes) {
    room(4 + bytes.length).putInt(bytes.length).put(bytes);
    return this;
  }

  public Message putString(String text) {
    return putBytes(text.getBytes(UTF_8));
  }

  public Message putNullable(String text) {
    return text == null ? putBoolean(false) : putBoolean(true).putString(text);
  }

  Message putNullable(Integer number) {
    return number == null ? putBoolean(false) : putBoolean(true).putInt(number);
  }

  public Message putStrings(String[] texts) {
    putInt(texts.length);
    Arrays.stream(texts).forEach(this::putString);
    return this;
  }

  Message putPeer(Peer peer) {
    return putString(peer.address).putPort(peer.port).putLong(peer.incarnation);
  }

  Message putAll(Message other) {
    room(other.buffer.position()).put(other.buffer.array(), 0, other.buffer.position());
    return this;
  }

  public byte[] toArray() {
    return Arrays.copyOf(buffer.array(), buffer.position());
  }

  public boolean getBoolean() {
    return buffer.get() != 0;
  }

  public int getInt() {
    return buffer.getInt();
  }

  public long getLong() {
    return buffer.getLong();
  }

  private byte[] getBytes() {
    byte[] bytes = new byte[buffer.getInt()];
    buffer.get(bytes);
    return bytes;
  }

  public String getString() {
    return new String(getBytes(), UTF_8);
  }

  public Map<String, Long> getNumbers() {
    Map<String, Long> numbers = new TreeMap<>();
    for (int left = getInt(); left > 0; left--) {
      numbers.put(getString(), getLong());
    }
    return numbers;
  }

  private ByteBuffer room(int bytes) {
    if (buffer.remaining() < bytes) {
      int used = buffer.position();
      buffer = new Message(new byte[2 * used + bytes]).buffer.put(buffer.array(), 0, used);
    }
    return buffer;
  }
}
