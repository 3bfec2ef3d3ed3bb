//! The jobs for one disk, and whose goes next.
//!
//! A request has one chunk at the workers at a time, so in a single queue an application would get
//! the disk in proportion to its requests. Here applications take turns, and none runs more jobs at
//! once than the busiest of the others has.

use std::collections::VecDeque;

use faro_proto::ApplicationId;
use faro_store::outputs::MayWait;

/// How many of the others' jobs end before an application with none stops counting. Its next job
/// has to come by way of the reactor, and would otherwise find the disk taken.
const LINGER: u32 = 4;

/// Whom a job is for, unless it is the engine's own.
pub(super) type Owner = Option<ApplicationId>;

struct Claim<J> {
    owner: Owner,
    jobs: VecDeque<J>,
    running: usize,
    linger: u32,
}

impl<J> Claim<J> {
    fn len(&self) -> usize {
        self.jobs.len() + self.running
    }
}

pub(super) struct Lane<J> {
    pub(super) disk: MayWait,
    /// In the order of their turns.
    claims: Vec<Claim<J>>,
}

impl<J> Lane<J> {
    pub(super) fn new(disk: MayWait) -> Self {
        Self { disk, claims: Vec::new() }
    }

    pub(super) fn push(&mut self, owner: Owner, job: J) {
        match self.claims.iter_mut().find(|claim| claim.owner == owner) {
            Some(claim) => claim.jobs.push_back(job),
            None => self.claims.push(Claim { owner, jobs: [job].into(), running: 0, linger: 0 }),
        }
    }

    pub(super) fn clear(&mut self) {
        self.claims.iter_mut().for_each(|claim| claim.jobs.clear());
    }

    /// How many jobs are waiting or running.
    pub(super) fn len(&self) -> usize {
        self.claims.iter().map(Claim::len).sum()
    }

    /// Whether there are `limit` jobs, and `owner` has its even part of them.
    pub(super) fn is_full(&self, owner: Owner, limit: usize) -> bool {
        let own = self.claims.iter().find(|claim| claim.owner == owner).map_or(0, Claim::len);
        self.len() >= limit && own * self.claims.len() >= limit
    }

    /// Which claim may start a job, if fewer than `threads` are running.
    pub(super) fn next(&self, threads: usize) -> Option<usize> {
        if self.claims.iter().map(|claim| claim.running).sum::<usize>() >= threads {
            return None;
        }
        let may_run = |claim: &Claim<J>| {
            let rivals =
                self.claims.iter().filter(|it| it.owner.is_some() && it.owner != claim.owner);
            let most = rivals.map(|rival| rival.len().max(1)).max();
            !claim.jobs.is_empty() && most.is_none_or(|most| claim.running < most)
        };
        let ready = self.claims.iter().enumerate().filter(|(_, claim)| may_run(claim));
        ready.min_by_key(|(_, claim)| claim.running).map(|(position, _)| position)
    }

    pub(super) fn take(&mut self, threads: usize) -> Option<(Owner, J)> {
        let position = self.next(threads)?;
        self.claims[position..].rotate_left(1);
        let claim = self.claims.last_mut()?;
        claim.running += 1;
        Some((claim.owner, claim.jobs.pop_front()?))
    }

    /// One of `owner`'s jobs has ended.
    pub(super) fn finish(&mut self, owner: Owner) {
        self.claims.retain_mut(|claim| {
            if claim.owner == owner {
                (claim.running, claim.linger) = (claim.running - 1, LINGER);
            } else if claim.len() == 0 {
                claim.linger -= 1;
            }
            claim.len() > 0 || claim.linger > 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GREEDY: Owner = Some(ApplicationId(1));
    const MODEST: Owner = Some(ApplicationId(2));

    fn crowded() -> Lane<()> {
        let mut lane = Lane::new(None);
        (0..100).for_each(|_| lane.push(GREEDY, ()));
        lane
    }

    #[test]
    fn one_request_gets_as_much_of_a_disk_that_reads_one_at_a_time_as_a_hundred() {
        for threads in [1, 3, 15] {
            let (mut lane, mut disk, mut modest) = (crowded(), VecDeque::new(), 0);
            let mut ended = MODEST;
            for _ in 0..1000 {
                // The free threads look for work before the reactor has sent the next job.
                disk.extend(std::iter::from_fn(|| lane.take(threads)));
                lane.push(ended, ());
                disk.extend(std::iter::from_fn(|| lane.take(threads)));
                (ended, ()) = disk.pop_front().unwrap();
                lane.finish(ended);
                modest += usize::from(ended == MODEST);
            }
            assert!(modest >= 450, "{modest} of 1000 on {threads} threads");
        }
    }

    #[test]
    fn an_application_gets_every_thread_back_soon_after_another_has_left() {
        let mut lane = crowded();
        lane.push(MODEST, ());
        assert_eq!(std::iter::from_fn(|| lane.take(8)).count(), 2);
        lane.finish(MODEST);
        for _ in 0..LINGER {
            lane.finish(GREEDY);
            lane.take(8).unwrap();
        }
        assert_eq!(std::iter::from_fn(|| lane.take(8)).count(), 7);
    }

    #[test]
    fn a_full_queue_turns_away_only_those_who_filled_it() {
        let lane = crowded();
        assert!(lane.is_full(GREEDY, 100) && !lane.is_full(MODEST, 100));
    }
}
