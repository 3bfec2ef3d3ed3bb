package org.apache.hadoop.mapreduce.task.reduce;

import java.io.InputStream;
import java.lang.reflect.Constructor;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin.Context;
import org.apache.hadoop.mapred.TaskAttemptID;
import org.apache.hadoop.mapred.TaskCompletionEvent;
import org.apache.hadoop.mapreduce.TaskType;

/** What a scheduler decides in a seeded run of successes, needless copies and failures. */
public final class SchedulerHistory {
  private final List<String> decisions = new ArrayList<>();
  private final Context<Object, Object> context;
  private final ShuffleSchedulerImpl<?, ?> scheduler;

  public SchedulerHistory(Context<Object, Object> context, boolean isFaro)
      throws ReflectiveOperationException {
    this.context = context;
    ExceptionReporter failures = cause -> decisions.add("gave up: " + cause.getMessage());
    if (isFaro) {
      Constructor<?> constructor =
          Class.forName(getClass().getPackage().getName() + ".FaroScheduler")
              .getDeclaredConstructor(Context.class, ExceptionReporter.class);
      scheduler = (ShuffleSchedulerImpl<?, ?>) constructor.newInstance(context, failures);
    } else {
      scheduler =
          new ShuffleSchedulerImpl<>(
              context.getJobConf(),
              context.getStatus(),
              context.getReduceId(),
              failures,
              context.getCopyPhase(),
              context.getShuffledMapsCounter(),
              context.getReduceShuffleBytes(),
              context.getFailedShuffleCounter());
    }
  }

  @SuppressWarnings("deprecation")
  public List<String> play(long seed) throws Exception {
    Random random = new Random(seed);
    // Long enough that the clock decides nothing.
    TaskCompletionEvent slowMap =
        new TaskCompletionEvent(
            0, attempt(0, 0), 0, true, TaskCompletionEvent.Status.SUCCEEDED, "http://idle:1");
    slowMap.setTaskRunTime(600_000);
    scheduler.resolve(slowMap);
    int failurePercent = random.nextInt(80);
    for (int steps = random.nextInt(80); steps > 0; steps--) {
      int task = random.nextInt(context.getJobConf().getNumMapTasks());
      TaskAttemptID map = attempt(task, random.nextInt(2));
      MapHost host = new MapHost("node" + random.nextInt(2), "");
      host.addKnownMap(map);
      decisions.add("wants " + scheduler.getMapsForHost(host));
      int chance = random.nextInt(100);
      if (chance < failurePercent) {
        scheduler.hostFailed(host.getHostName());
        scheduler.copyFailed(map, host, false, false);
        decisions.add("reported " + context.getStatus().getFetchFailedMaps());
      } else if (chance < 97) {
        succeed(scheduler, map, host);
      } else {
        scheduler.tipFailed(map.getTaskID());
      }
    }
    decisions.add("done " + scheduler.waitUntilDone(1));
    decisions.add("maps " + context.getShuffledMapsCounter().getValue());
    decisions.add("bytes " + context.getReduceShuffleBytes().getValue());
    scheduler.close();
    return decisions;
  }

  private TaskAttemptID attempt(int task, int number) {
    return new TaskAttemptID("17", 1, TaskType.MAP, task, number);
  }

  private <K, V> void succeed(ShuffleSchedulerImpl<K, V> to, TaskAttemptID map, MapHost host)
      throws Exception {
    MapOutput<K, V> output =
        new MapOutput<K, V>(map, 7, true) {
          @Override
          public void shuffle(
              MapHost h, InputStream i, long s, long r, ShuffleClientMetrics m, Reporter p) {}

          @Override
          public void commit() {
            decisions.add("merged " + map);
          }

          @Override
          public void abort() {
            decisions.add("dropped " + map);
          }

          @Override
          public String getDescription() {
            return "made up";
          }
        };
    to.copySucceeded(map, host, output.getSize(), 1, 2, output);
  }
}
