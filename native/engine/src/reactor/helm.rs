//! Which thread runs the reactor: its own, or a guest that is waiting for a chunk or a message.
//!
//! Waking a thread costs as much as a small message does, and a chunk is cheapest to read on the
//! core that received it. So the reactor's own thread stays away while guests keep coming. It does
//! not if there are blocks to serve, or anyone else is waiting.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use mio::Events;
use parking_lot::Mutex;

use super::{Command, Reactor};
use crate::engine::Shared;

/// How often the reactor's thread looks whether guests have stopped coming.
const LEASE: Duration = Duration::from_millis(1);
/// How long a guest polls before it sleeps on the poller.
const SPIN: Duration = Duration::from_micros(100);
/// How many frames and chunks one link may bring in before the others get a turn.
const RECEIVES_PER_TURN: usize = 64;
/// A guest stops at one chunk and its frame, to read it while it is in cache.
const RECEIVES_PER_GUEST_TURN: usize = 2;

#[derive(Default)]
pub(crate) struct Helm {
    reactor: Mutex<Option<(Reactor, Events)>>,
    owner: OnceLock<Thread>,
    has_guest: AtomicBool,
    /// Whether a guest has left since the owner last looked.
    visited: AtomicBool,
    /// How many threads are waiting, the guest included.
    waiters: AtomicUsize,
    /// Spares guests taking the reactor only to find that they must give it back.
    is_serving: AtomicBool,
}

impl Helm {
    /// Runs `reactor` until the engine stops.
    pub(super) fn own(&self, reactor: Reactor, shared: &Shared) {
        self.owner.get_or_init(thread::current);
        *self.reactor.lock() = Some((reactor, Events::with_capacity(256)));
        while !shared.stopped.load(SeqCst) {
            if self.has_guest.load(SeqCst) || self.visited.swap(false, SeqCst) {
                thread::park_timeout(LEASE);
            } else if let Some((reactor, events)) = &mut *self.reactor.lock() {
                reactor.survive(|reactor| reactor.turn(events, Duration::MAX, RECEIVES_PER_TURN));
                self.is_serving.store(reactor.is_serving(), Relaxed);
            }
        }
        let taken = self.reactor.lock().take();
        taken.into_iter().for_each(|(mut reactor, _)| reactor.stop_pipes());
    }

    /// Sends what waits in the mailbox and the pipes, unless another thread is running the reactor.
    /// Returns whether it did.
    pub(crate) fn flush(&self) -> bool {
        let mut held = self.reactor.try_lock();
        let Some(Some((reactor, _))) = held.as_deref_mut() else { return false };
        reactor.survive(|reactor| {
            reactor.now = Instant::now();
            reactor.obey_all();
            reactor.pump_pipes();
            reactor.settle();
        });
        true
    }

    /// Runs the reactor until `is_done` or `until`, if it may, and otherwise calls `sleep`.
    pub(crate) fn wait(
        &self,
        shared: &Shared,
        until: Instant,
        is_done: impl Fn() -> bool,
        sleep: impl FnOnce(),
    ) {
        let is_alone = self.waiters.fetch_add(1, SeqCst) == 0;
        let may_steer = is_alone && !self.is_serving.load(Relaxed) && Instant::now() < until;
        let is_quiet = may_steer && self.steer(shared, until, &is_done);
        if !(is_quiet && is_done()) {
            self.recall_owner();
            sleep();
        }
        if self.waiters.fetch_sub(1, SeqCst) > 1 {
            self.recall_owner();
        }
    }

    /// Returns whether the owner can stay away.
    fn steer(&self, shared: &Shared, until: Instant, is_done: impl Fn() -> bool) -> bool {
        self.has_guest.store(true, SeqCst);
        let mut held = self.reactor.try_lock().or_else(|| {
            shared.mailbox.send(Command::Wake);
            self.reactor.try_lock_until(until)
        });
        let mut is_quiet = false;
        if let Some(Some((reactor, events))) = held.as_deref_mut() {
            let began = Instant::now();
            let mut now = began;
            while !reactor.is_serving() && now < until {
                let patience = if now - began < SPIN { Duration::ZERO } else { until - now };
                reactor.survive(|reactor| reactor.turn(events, patience, RECEIVES_PER_GUEST_TURN));
                if is_done() {
                    break;
                }
                if !reactor.has_input() {
                    // The thread that will answer may be waiting for this core.
                    thread::yield_now();
                }
                now = Instant::now();
            }
            is_quiet = !reactor.is_serving();
        }
        drop(held);
        self.visited.store(true, SeqCst);
        self.has_guest.store(false, SeqCst);
        is_quiet
    }

    fn recall_owner(&self) {
        self.visited.store(false, SeqCst);
        self.owner.get().into_iter().for_each(Thread::unpark);
    }
}
