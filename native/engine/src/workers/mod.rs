//! A fixed pool of threads for what the reactor must not wait on, with a queue for each disk.

mod lane;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use faro_proto::DiskId;
use faro_store::outputs::MayWait;
use lane::{Lane, Owner};
use parking_lot::{Condvar, Mutex, MutexGuard};

/// How long stopping waits for a thread, which a hung disk may hold for ever.
const STOP_PATIENCE: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct State {
    /// In the order of their turns.
    lanes: Vec<Lane<Job>>,
    alive: usize,
    stopping: bool,
}

impl State {
    fn lane(&mut self, disk: MayWait) -> &mut Lane<Job> {
        let position = self.lanes.iter().position(|lane| lane.disk == disk).unwrap_or_else(|| {
            self.lanes.push(Lane::new(disk));
            self.lanes.len() - 1
        });
        &mut self.lanes[position]
    }

    /// With a single disk there is nothing for its sickness to hold up.
    fn has_several_disks(&self) -> bool {
        self.lanes.iter().filter(|lane| lane.disk.is_some()).count() > 1
    }

    /// One of several disks gets half of the threads at most, so a sick one leaves the rest working.
    fn limit(&self, threads: usize) -> usize {
        if self.has_several_disks() { threads / 2 } else { threads - 1 }
    }

    fn take(&mut self, threads: usize) -> Option<(MayWait, Owner, Job)> {
        let limit = self.limit(threads);
        let mut lanes = self.lanes.iter_mut().enumerate();
        let (position, (owner, job)) =
            lanes.find_map(|(at, lane)| Some((at, lane.take(limit)?)))?;
        self.lanes[position..].rotate_left(1);
        Some((self.lanes.last()?.disk, owner, job))
    }
}

pub(crate) struct Workers {
    threads: usize,
    queue_limit: usize,
    state: Mutex<State>,
    changed: Condvar,
}

impl Workers {
    pub(crate) fn new(threads: usize, queue_limit: usize) -> Arc<Self> {
        Arc::new(Self { threads, queue_limit, state: Mutex::default(), changed: Condvar::new() })
    }

    pub(crate) fn start(self: &Arc<Self>) -> io::Result<()> {
        for _ in 0..self.threads {
            let workers = Arc::clone(self);
            thread::Builder::new().name("faro-worker".into()).spawn(move || workers.work())?;
            self.state.lock().alive += 1;
        }
        Ok(())
    }

    /// Makes a disk known before its first job, so that the others leave it its share.
    pub(crate) fn add_disk(&self, disk: DiskId) {
        self.state.lock().lane(Some(disk));
    }

    /// Whether a disk has all the jobs of `owner` that it may. They hold slots that others need.
    pub(crate) fn is_full(&self, disk: MayWait, owner: Owner) -> bool {
        let mut state = self.state.lock();
        disk.is_some()
            && state.lane(disk).is_full(owner, self.queue_limit)
            && state.has_several_disks()
    }

    /// Whether the jobs that are waiting or running leave a thread for one more.
    pub(crate) fn has_idle(&self) -> bool {
        self.state.lock().lanes.iter().map(Lane::len).sum::<usize>() < self.threads - 1
    }

    /// Queues a job that may wait on `disk` and on nothing else.
    pub(crate) fn submit(&self, disk: MayWait, owner: Owner, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if !state.stopping {
            state.lane(disk).push(owner, Box::new(job));
            drop(state);
            self.changed.notify_one();
        }
    }

    pub(crate) fn stop(&self) {
        let mut state = self.state.lock();
        if mem::replace(&mut state.stopping, true) {
            return;
        }
        state.lanes.iter_mut().for_each(Lane::clear);
        self.changed.notify_all();
        self.changed.wait_while_until(
            &mut state,
            |state| state.alive > 0,
            Instant::now() + STOP_PATIENCE,
        );
    }

    fn work(&self) {
        let mut state = self.state.lock();
        while !state.stopping {
            let Some((disk, owner, job)) = state.take(self.threads) else {
                self.changed.wait(&mut state);
                continue;
            };
            // One job's coming or going can free several that were held back for its owner.
            let limit = state.limit(self.threads);
            if state.lane(disk).next(limit).is_some() {
                self.changed.notify_one();
            }
            // The panic hook has reported it, and the job's owner has a deadline.
            let _ = MutexGuard::unlocked(&mut state, || panic::catch_unwind(AssertUnwindSafe(job)));
            state.lane(disk).finish(owner);
        }
        state.alive -= 1;
        self.changed.notify_all();
    }
}
