package faro;

import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/**
 * What a node's Spark shuffle service says of its daemon.
 *
 * <p>The question is Spark's own request for executors' local directories, with no executor named.
 * Spark's service answers it with an empty map and no complaint. Faro's answers with this.
 */
public final class Announcement {
  /** The number is the format's version. A later version may be sent beside this one. */
  private static final String KEY = "faro daemon 1";

  /** The IP address that it listens on, or the wildcard or nothing for all of its host's. */
  public final String address;

  public final int port;

  /** Those of the asking application's executors whose files it serves. */
  public final Set<String> executors;

  public Announcement(String address, int port, Set<String> executors) {
    this.address = address;
    this.port = port;
    this.executors = new HashSet<>(executors);
  }

  /** Null if the answer tells of no daemon. */
  public static Announcement fromAnswer(Map<String, String[]> answer) {
    String[] daemon = answer.get(KEY);
    if (daemon == null) {
      return null;
    }
    Announcement found = new Announcement(daemon[0], Integer.parseInt(daemon[1]), answer.keySet());
    found.executors.remove(KEY);
    return found;
  }

  public Map<String, String[]> toAnswer() {
    Map<String, String[]> answer = new HashMap<>();
    executors.forEach(executor -> answer.put(executor, new String[0]));
    answer.put(KEY, new String[] {address, Integer.toString(port)});
    return answer;
  }
}
