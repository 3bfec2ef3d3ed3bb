package faro.integration.mapreduce;

import java.lang.reflect.Field;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.zip.CRC32;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalDirAllocator;
import org.apache.hadoop.io.DataInputBuffer;
import org.apache.hadoop.mapred.Counters;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.MROutputFiles;
import org.apache.hadoop.mapred.RawKeyValueIterator;
import org.apache.hadoop.mapred.ReduceTask;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin;
import org.apache.hadoop.mapred.Task;
import org.apache.hadoop.mapred.TaskAttemptID;
import org.apache.hadoop.mapred.TaskStatus;
import org.apache.hadoop.mapreduce.MRConfig;
import org.apache.hadoop.mapreduce.TaskCounter;
import org.apache.hadoop.mapreduce.TaskType;
import org.apache.hadoop.mapreduce.security.token.JobTokenSecretManager;
import org.apache.hadoop.mapreduce.task.reduce.SchedulerHistory;
import org.apache.hadoop.mapreduce.task.reduce.Shuffle;
import org.apache.hadoop.util.Progress;
import org.apache.hadoop.util.ReflectionUtils;

/** Runs a job's shuffle plugin as a reduce task does, for one partition after another. */
final class Reducers {
  private final Shape job;
  private final Counters counters = new Counters();
  private final Set<String> reported = new ConcurrentSkipListSet<>();
  private final CRC32 digest = new CRC32();
  private long records;
  private long copyNanos;
  private int fetchers;
  private volatile String progress = "";

  Reducers(Shape job) {
    this.job = job;
  }

  /** Reduces the partition {@code rig.partition}, or else all, and says what came of it. */
  void run(Map<String, Object> answer) throws Exception {
    int only = job.conf.getInt("rig.partition", -1);
    for (int partition = 0; partition < job.conf.getNumReduceTasks(); partition++) {
      if (only < 0 || only == partition) {
        RawKeyValueIterator merged = shuffle(partition);
        for (; merged.next(); records++) {
          for (DataInputBuffer part : Arrays.asList(merged.getKey(), merged.getValue())) {
            digest.update(
                part.getData(), part.getPosition(), part.getLength() - part.getPosition());
          }
        }
        merged.close();
      }
    }
    counters.forEach(group -> group.forEach(it -> answer.put(it.getName(), it.getValue())));
    answer.put("rows", records + " with CRC " + digest.getValue());
    answer.put("reported", String.join(",", reported));
    answer.put("progress", progress);
    answer.put("fetchers", fetchers);
    answer.put("copyNanos", copyNanos);
  }

  /** Plays seeded histories to Hadoop's scheduler, or with {@code rig.faro} to Faro's. */
  void schedule(Map<String, Object> answer) throws Exception {
    boolean isFaro = job.conf.getBoolean("rig.faro", false);
    for (int seed = 0; seed < 200; seed++) {
      // A reducer's health is judged by its own counters.
      answer.put(
          "seed " + seed, new SchedulerHistory(new Reducers(job).context(0), isFaro).play(seed));
    }
  }

  /** The copy phase is timed from before the plugin's class is loaded. */
  @SuppressWarnings("unchecked")
  private RawKeyValueIterator shuffle(int partition) throws Exception {
    JobConf conf = job.conf;
    ShuffleConsumerPlugin.Context<Object, Object> context = context(partition);
    copyNanos -= System.nanoTime();
    ShuffleConsumerPlugin<Object, Object> plugin =
        (ShuffleConsumerPlugin<Object, Object>)
            ReflectionUtils.newInstance(
                conf.getClass(MRConfig.SHUFFLE_CONSUMER_PLUGIN, Shuffle.class), conf);
    plugin.init(context);
    return plugin.run();
  }

  private ShuffleConsumerPlugin.Context<Object, Object> context(int partition) throws Exception {
    JobConf conf = job.conf;
    TaskAttemptID id = job.attempt(TaskType.REDUCE, partition, 0);
    ReduceTask task = new ReduceTask("", id, partition, conf.getNumMapTasks(), 1);
    task.setShuffleSecret(JobTokenSecretManager.createSecretKey(job.secret));
    Field statusField = Task.class.getDeclaredField("taskStatus");
    statusField.setAccessible(true);
    TaskStatus status = (TaskStatus) statusField.get(task);
    Progress copyPhase =
        new Progress() {
          @Override
          public void setStatus(String line) {
            progress = line;
          }

          @Override
          public void complete() {
            copyNanos += System.nanoTime();
          }
        };
    return new ShuffleConsumerPlugin.Context<>(
        id,
        conf,
        FileSystem.getLocal(conf),
        new Master(job, status, reported).umbilical(),
        new LocalDirAllocator(MRConfig.LOCAL_DIR),
        reporter(),
        job.codec(),
        null,
        null,
        counters.findCounter(TaskCounter.SPILLED_RECORDS),
        counters.findCounter(TaskCounter.COMBINE_INPUT_RECORDS),
        counters.findCounter(TaskCounter.SHUFFLED_MAPS),
        counters.findCounter(TaskCounter.REDUCE_SHUFFLE_BYTES),
        counters.findCounter(TaskCounter.FAILED_SHUFFLE),
        counters.findCounter(TaskCounter.MERGED_MAP_OUTPUTS),
        status,
        copyPhase,
        new Progress(),
        task,
        new MROutputFiles(),
        null);
  }

  /** It keeps counters, and ignores all else. */
  private Reporter reporter() {
    return (Reporter)
        Proxy.newProxyInstance(
            getClass().getClassLoader(),
            new Class<?>[] {Reporter.class},
            (self, method, arguments) -> {
              if (!method.getName().endsWith("Counter")) {
                return null;
              }
              Counters.Counter counter =
                  arguments[0] instanceof Enum
                      ? counters.findCounter((Enum<?>) arguments[0])
                      : counters.findCounter((String) arguments[0], (String) arguments[1]);
              if (method.getName().equals("incrCounter")) {
                counter.increment((long) arguments[arguments.length - 1]);
              } else if (counter.getName().equals("WRONG_MAP")) {
                // Each fetcher looks this counter up as it is made.
                fetchers++;
              }
              return counter;
            });
  }
}
