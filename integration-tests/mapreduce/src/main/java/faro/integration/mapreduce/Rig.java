package faro.integration.mapreduce;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.Arrays;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapreduce.security.TokenCache;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Real shuffle handlers and plugins without containers. Each line of input is a command, and then
 * settings as {@code key=value}. Each is answered on one line, with fields in the same form.
 */
public final class Rig {
  private Rig() {}

  /** Takes the file to log to, and the settings that every command starts from. */
  public static void main(String[] arguments) throws Exception {
    PrintStream answers = System.out;
    System.setOut(new PrintStream(new FileOutputStream(arguments[0], true), true));
    JobConf base = with(new JobConf(), arguments);
    // What a container has done before its shuffle begins.
    DefaultMetricsSystem.setMiniClusterMode(true);
    DefaultMetricsSystem.initialize("ReduceTask");
    Credentials spillKey = new Credentials();
    TokenCache.setEncryptedSpillKey("sixteen byte key".getBytes(UTF_8), spillKey);
    UserGroupInformation.getCurrentUser().addCredentials(spillKey);

    Handlers handlers = new Handlers();
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = commands.readLine()) != null; ) {
      String[] words = line.split(" ");
      Map<String, Object> answer = new TreeMap<>();
      try {
        obey(words[0], new Shape(with(new JobConf(base), words)), handlers, answer);
      } catch (Exception | LinkageError failure) {
        failure.printStackTrace(System.out);
        for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
          answer.merge("error", cause, (outer, inner) -> outer + ": " + inner);
        }
      }
      StringBuilder fields = new StringBuilder("answer");
      answer.forEach((key, value) -> fields.append('\t').append(key + "=" + value));
      answers.println(fields.toString().replace('\n', ' '));
    }
    System.exit(0);
  }

  private static void obey(String command, Shape job, Handlers handlers, Map<String, Object> answer)
      throws Exception {
    switch (command) {
      case "start":
        handlers.start(job.conf);
        break;
      case "stop":
        handlers.stop(job.conf);
        break;
      case "admit":
        handlers.admit(job);
        break;
      case "end":
        handlers.end(job);
        break;
      case "map":
        MapOutputs.write(job);
        break;
      case "reduce":
        new Reducers(job).run(answer);
        break;
      case "schedule":
        new Reducers(job).schedule(answer);
        break;
      default:
        throw new IllegalArgumentException("no command is called " + command);
    }
  }

  /** Applies the settings, which are all the words but the first. */
  static JobConf with(JobConf conf, String[] words) {
    Arrays.stream(words, 1, words.length)
        .map(word -> word.split("=", 2))
        .forEach(pair -> conf.set(pair[0], pair[1]));
    return conf;
  }
}
