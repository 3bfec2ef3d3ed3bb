//! Whether one link's requests use the fabric: probing it, noticing a stall, and trying again.

use std::time::{Duration, Instant};

use crate::Tag;
use crate::frame::Path;

/// How long a probe, or a chunk that is known to have been written, may take to land. With the
/// heartbeat's period on either side of it, a stalled fabric is left within five seconds.
const PATIENCE: Duration = Duration::from_millis(3500);
const FIRST_RETRY: Duration = Duration::from_secs(10);
const LAST_RETRY: Duration = Duration::from_secs(600);

/// What a link may do with the fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FabricUse {
    /// Nothing.
    Never,
    /// Use it while it works, and the socket otherwise.
    Preferred,
    /// Use it, or fail.
    Required,
}

enum State {
    /// To be probed when there is a request, and `retry` has come.
    Down {
        retry: Option<Instant>,
    },
    Probing {
        probe: Tag,
        since: Instant,
    },
    Up {
        probe: Tag,
        since: Instant,
        landed: u64,
        written: u64,
        behind_since: Option<Instant>,
    },
}

pub(super) struct Route {
    pub(super) usage: FabricUse,
    state: State,
    /// Failures since it last worked for [`LAST_RETRY`]. Each doubles the wait before the next probe.
    failures: u32,
}

impl Route {
    pub(super) fn new(usage: FabricUse) -> Self {
        Self { usage, state: State::Down { retry: None }, failures: 0 }
    }

    /// How a new request should travel, or nothing if it should wait for a probe. Only a fabric
    /// that has never failed is worth waiting for when the socket would do.
    pub(super) fn path(&self) -> Option<Path> {
        match (&self.state, self.usage) {
            (State::Up { .. }, _) => Some(Path::Fabric),
            (_, FabricUse::Never) => Some(Path::Socket),
            (_, FabricUse::Preferred) if self.failures > 0 => Some(Path::Socket),
            _ => None,
        }
    }

    pub(super) fn wants_probe(&self, now: Instant) -> bool {
        match (&self.state, self.usage) {
            (State::Down { .. }, FabricUse::Required) => true,
            (State::Down { retry }, FabricUse::Preferred) => retry.is_none_or(|at| at <= now),
            _ => false,
        }
    }

    /// The offer in force.
    pub(super) fn probe(&self) -> Option<Tag> {
        match self.state {
            State::Probing { probe, .. } | State::Up { probe, .. } => Some(probe),
            State::Down { .. } => None,
        }
    }

    pub(super) fn probing(&mut self, probe: Tag, now: Instant) {
        self.state = State::Probing { probe, since: now };
    }

    pub(super) fn probe_landed(&mut self, now: Instant) {
        if let State::Probing { probe, .. } = self.state {
            self.state = State::Up { probe, since: now, landed: 0, written: 0, behind_since: None };
        }
    }

    pub(super) fn chunk_landed(&mut self, now: Instant) {
        if let State::Up { landed, written, behind_since, .. } = &mut self.state {
            *landed += 1;
            *behind_since = (landed < written).then_some(now);
        }
    }

    /// The server says that it has written `count` chunks. Without its word, a stalled fabric
    /// would look like a slow disk.
    pub(super) fn chunks_written(&mut self, count: u64, now: Instant) {
        if let State::Up { landed, written, behind_since, .. } = &mut self.state {
            *written = count;
            *behind_since = (landed < written).then(|| behind_since.unwrap_or(now));
        }
    }

    /// What is wrong, if the fabric has kept this link waiting too long.
    pub(super) fn stall(&self, now: Instant) -> Option<String> {
        let (what, since) = match self.state {
            State::Probing { since, .. } => ("a probe write", since),
            State::Up { behind_since: Some(since), .. } => ("the peer's writes", since),
            _ => return None,
        };
        (now - since >= PATIENCE).then(|| {
            format!(
                "{what} did not land within {PATIENCE:?}; check the RDMA network between the hosts"
            )
        })
    }

    /// Leaves a fabric that failed. Returns whether it is the first time lately.
    pub(super) fn fail(&mut self, now: Instant) -> bool {
        if matches!(self.state, State::Up { since, .. } if now - since >= LAST_RETRY) {
            self.failures = 0;
        }
        let wait = FIRST_RETRY.saturating_mul(2u32.saturating_pow(self.failures)).min(LAST_RETRY);
        self.state = State::Down { retry: Some(now + wait) };
        self.failures += 1;
        self.failures == 1
    }

    /// Leaves the fabric because an endpoint was reopened, which is no failure.
    pub(super) fn reset(&mut self) {
        self.state = State::Down { retry: None };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_for_a_probe_doubles_until_the_fabric_has_worked_for_long() {
        let (mut route, mut now) = (Route::new(FabricUse::Preferred), Instant::now());
        let waits = [1, 1, 1, 600, 1].map(|worked| {
            route.probing(Tag::of_probe(1), now);
            route.probe_landed(now);
            now += Duration::from_secs(worked);
            route.fail(now);
            let wait = (0..).find(|&wait| route.wants_probe(now + Duration::from_secs(wait)));
            now += Duration::from_secs(wait.unwrap());
            wait.unwrap()
        });
        assert_eq!(waits, [10, 20, 40, 10, 20]);
    }
}
