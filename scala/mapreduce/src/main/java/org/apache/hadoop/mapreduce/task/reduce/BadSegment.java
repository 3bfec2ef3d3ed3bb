package org.apache.hadoop.mapreduce.task.reduce;

import org.apache.hadoop.mapreduce.TaskAttemptID;

/** A map's segment did not come, or came damaged. */
final class BadSegment extends Exception {
  private static final long serialVersionUID = 1L;

  final transient TaskAttemptID map;

  BadSegment(TaskAttemptID map, Throwable cause) {
    super(cause);
    this.map = map;
  }
}
