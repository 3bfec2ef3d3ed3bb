//! Pipes, as the layer above the engine sees them: records to any peer, in order and exactly once,
//! or else word that the pipe broke.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use faro_memory::Budget;
use faro_proto::frame::Violation;

use crate::engine::Shared;
use crate::reactor::Command;
use crate::{Application, Engine, Mode, Peer};

/// What sends and takes an engine's records. The reactor calls it, so it must never wait.
pub trait PipeUser: Send + Sync {
    /// Takes a record from some peer. An error breaks that peer's pipe.
    fn received(&self, record: &[u8]) -> Result<(), Violation>;
    /// Hands over what is to be sent.
    fn fill(&self, outlet: &mut dyn Outlet);
    /// A record that was sent with `receipt` has reached the user at `peer`.
    fn acknowledged(&self, peer: Peer, receipt: u64);
    /// Any number of the last records for `peer` may be lost. The next one opens a new pipe.
    fn broken(&self, peer: Peer, cause: &str);
    /// Called a few times a second. Returns the peers whose pipes must stay open, and watched.
    fn tick(&self, now: Instant) -> HashSet<Peer>;
    /// The engine has stopped.
    fn stopped(&self);
}

/// Where a [`PipeUser`] puts its records.
pub trait Outlet {
    /// Queues 1 to [`faro_proto::pipe::MAX_RECORD`] bytes, whether or not there is room.
    fn send(&mut self, peer: Peer, record: Vec<u8>, receipt: Option<u64>);
    /// Whether bulk data should be queued for `peer` now.
    fn has_room(&self, peer: Peer) -> bool;
}

/// How a [`PipeUser`]'s own threads get the reactor's attention.
pub struct Pipes(Arc<Shared>);

impl Engine {
    /// Opens the engine to one application's pipes, which it otherwise refuses. `user` is told how
    /// many bytes of the budget it may hold. Returns nothing if the engine has a user already, or
    /// is a daemon's.
    pub fn open_pipes<U: PipeUser + 'static>(
        &self,
        application: &Arc<Application>,
        user: impl FnOnce(usize) -> U,
    ) -> Option<(Pipes, Arc<U>)> {
        if self.shared.config.mode != Mode::Peer {
            return None;
        }
        let user = Arc::new(user(Budget::message_bytes(self.shared.config.memory)));
        self.shared.pipe_user.set((Arc::clone(application), Arc::clone(&user) as _)).ok()?;
        if self.shared.stopped.load(Ordering::SeqCst) {
            user.stopped();
        }
        Some((Pipes(Arc::clone(&self.shared)), user))
    }
}

impl Pipes {
    /// Has [`PipeUser::fill`] called soon, perhaps on this thread.
    pub fn flush(&self) {
        if !self.0.helm.flush() {
            self.0.mailbox.send(Command::Wake);
        }
    }

    /// Waits until `is_done`, first by running the reactor on this thread until `until` at the
    /// latest, which spares a quick answer two hand-offs, and then by calling `sleep`.
    pub fn wait(&self, until: Instant, is_done: impl Fn() -> bool, sleep: impl FnOnce()) {
        self.0.helm.wait(&self.0, until, is_done, sleep);
    }
}
