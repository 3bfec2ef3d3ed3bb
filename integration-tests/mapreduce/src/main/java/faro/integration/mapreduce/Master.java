package faro.integration.mapreduce;

import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.mapred.AMFeedback;
import org.apache.hadoop.mapred.MapTaskCompletionEventsUpdate;
import org.apache.hadoop.mapred.TaskAttemptID;
import org.apache.hadoop.mapred.TaskCompletionEvent;
import org.apache.hadoop.mapred.TaskCompletionEvent.Status;
import org.apache.hadoop.mapred.TaskStatus;
import org.apache.hadoop.mapred.TaskUmbilicalProtocol;
import org.apache.hadoop.mapreduce.TaskType;

/**
 * What an application master tells one reducer. The maps take the nodes of {@code rig.nodes} in
 * turn. A map whose fetch failed is succeeded by its next attempt, which must be on disk already.
 */
final class Master {
  private final Shape job;
  private final TaskStatus reducer;
  private final Set<String> reported;
  private final List<TaskCompletionEvent> events = new ArrayList<>();
  private int finished;

  /** Adds the attempts whose fetch failed to {@code reported}. */
  Master(Shape job, TaskStatus reducer, Set<String> reported) {
    this.job = job;
    this.reducer = reducer;
    this.reported = reported;
    for (int map : job.conf.getInts("rig.obsolete")) {
      rerun(job.attempt(TaskType.MAP, map, 0));
    }
  }

  TaskUmbilicalProtocol umbilical() {
    AMFeedback found = new AMFeedback();
    found.setTaskFound(true);
    return (TaskUmbilicalProtocol)
        Proxy.newProxyInstance(
            getClass().getClassLoader(),
            new Class<?>[] {TaskUmbilicalProtocol.class},
            (self, method, arguments) ->
                method.getName().equals("statusUpdate") ? found : eventsFrom((int) arguments[1]));
  }

  /**
   * Up to {@code rig.mapsAtOnce} more maps finish each time that the reducer asks. The last of
   * several batches waits until the reducer has reported some progress.
   */
  private MapTaskCompletionEventsUpdate eventsFrom(int first) {
    int maps = job.conf.getNumMapTasks();
    int last = Math.min(maps, finished + job.conf.getInt("rig.mapsAtOnce", maps));
    boolean waits = last == maps && finished > 0 && !reducer.getStateString().endsWith("copied.");
    while (!waits && finished < last) {
      finish(finished++);
    }
    for (TaskAttemptID failed : reducer.getFetchFailedMaps().toArray(new TaskAttemptID[0])) {
      if (failed != null && reported.add(failed.getTaskID().getId() + "_" + failed.getId())) {
        rerun(failed);
      }
    }
    return new MapTaskCompletionEventsUpdate(
        events.subList(first, events.size()).toArray(new TaskCompletionEvent[0]), false);
  }

  /** The map {@code rig.givenUp} fails for good, and two attempts of {@code rig.twice} succeed. */
  private void finish(int map) {
    boolean fails = map == job.conf.getInt("rig.givenUp", -1);
    announce(job.attempt(TaskType.MAP, map, 0), fails ? Status.TIPFAILED : Status.SUCCEEDED);
    if (map == job.conf.getInt("rig.twice", -1)) {
      announce(job.attempt(TaskType.MAP, map, 1), Status.SUCCEEDED);
    }
  }

  private void rerun(TaskAttemptID map) {
    announce(map, Status.OBSOLETE);
    announce(new TaskAttemptID(map.getTaskID(), map.getId() + 1), Status.SUCCEEDED);
  }

  @SuppressWarnings("deprecation")
  private void announce(TaskAttemptID map, Status status) {
    String[] nodes = job.conf.getTrimmedStrings("rig.nodes", "http://127.0.0.1:13562");
    int task = map.getTaskID().getId();
    TaskCompletionEvent event =
        new TaskCompletionEvent(events.size(), map, task, true, status, nodes[task % nodes.length]);
    // A reducer that meets failures gives up once it has stalled for half of this.
    event.setTaskRunTime(600_000);
    events.add(event);
  }
}
