//! How one server's slots, requests, links and turns are shared among its applications.

use std::collections::{BTreeMap, VecDeque};

use super::interface::{Flight, Restraint, Sample};
use crate::chunk::CHUNK_SIZE;
use crate::{ApplicationId, LinkId};

/// What serving a chunk costs apart from its bytes, as so many more of them.
const CHUNK_COST: u64 = 8 << 10;
/// How far an application that has paused may catch up. It covers the wait for new credits.
const CATCH_UP: u64 = 16 * CHUNK_SIZE as u64;

/// What there is to share.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// How much one application may hold of what the others leave, in percent. Below 100, some is
    /// always left for a newcomer.
    pub share: u8,
    /// Outbound slots.
    pub slots: usize,
    /// Open requests.
    pub requests: usize,
    /// Authenticated links.
    pub links: usize,
}

impl Capacity {
    /// For a server with one application.
    pub const UNLIMITED: Self =
        Self { share: 100, slots: usize::MAX, requests: usize::MAX, links: usize::MAX };
}

/// What an application holds, and what it has been given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Open links.
    pub links: usize,
    /// Open requests.
    pub requests: usize,
    /// Chunks that are being packed or have not yet left.
    pub slots: usize,
    /// The bytes of all its chunks.
    pub served_bytes: u64,
    /// How often it has been answered "busy".
    pub busy: u64,
}

#[derive(Default)]
struct Account {
    usage: Usage,
    /// Its links that have something to send, in the order of their turns.
    queue: VecDeque<LinkId>,
    /// What it has cost. The application with the least goes next.
    cost: u64,
    sample: Sample,
    restraint: Option<Restraint>,
}

pub(super) struct Shares {
    capacity: Capacity,
    accounts: BTreeMap<ApplicationId, Account>,
    /// What all the applications hold.
    total: Usage,
    /// The highest cost at which a turn has been given.
    front: u64,
}

impl Shares {
    pub(super) fn new(capacity: Capacity) -> Self {
        Self { capacity, accounts: BTreeMap::new(), total: Usage::default(), front: 0 }
    }

    pub(super) fn usage(&self, application: ApplicationId) -> Usage {
        self.accounts.get(&application).map(|account| account.usage).unwrap_or_default()
    }

    pub(super) fn change(&mut self, application: ApplicationId, change: impl Fn(&mut Usage)) {
        change(&mut self.accounts.entry(application).or_default().usage);
        change(&mut self.total);
    }

    /// Its links must have closed.
    pub(super) fn remove(&mut self, application: ApplicationId) {
        self.accounts.remove(&application);
    }

    fn allowance(&self, capacity: usize, total: usize, own: usize) -> usize {
        (capacity.saturating_sub(total - own).saturating_mul(self.capacity.share.into()))
            .div_ceil(100)
    }

    pub(super) fn admits_link(&self, application: ApplicationId) -> bool {
        let own = self.usage(application).links;
        own < self.allowance(self.capacity.links, self.total.links, own)
    }

    pub(super) fn admits_request(&self, application: ApplicationId) -> bool {
        let own = self.usage(application).requests;
        own < self.allowance(self.capacity.requests, self.total.requests, own)
    }

    fn slots_allowed(&self, usage: &Usage) -> usize {
        self.allowance(self.capacity.slots, self.total.slots, usage.slots)
    }

    /// Whether it holds over half of the slots that it may.
    pub(super) fn is_short_of_slots(&self, application: ApplicationId) -> bool {
        let usage = self.usage(application);
        usage.slots > self.slots_allowed(&usage) / 2
    }

    /// Whether no other application has a request open.
    pub(super) fn is_alone(&self, application: ApplicationId) -> bool {
        self.usage(application).requests == self.total.requests
    }

    pub(super) fn enqueue(&mut self, application: ApplicationId, link: LinkId) {
        let account = self.accounts.entry(application).or_default();
        account.cost = account.cost.max(self.front.saturating_sub(CATCH_UP));
        account.queue.push_back(link);
    }

    pub(super) fn sends_on_socket(&mut self, application: ApplicationId, link: LinkId) {
        self.accounts.entry(application).or_default().sample.add(link);
    }

    pub(super) fn look(&mut self, mut flight: impl FnMut(LinkId) -> Flight) {
        let mut waiting = Vec::new();
        if self.accounts.values().filter(|account| account.sample.is_active()).count() > 1 {
            for (&application, account) in &mut self.accounts {
                if account.sample.waits(&mut flight) {
                    waiting.push((account.cost, application));
                }
            }
        }
        waiting.sort_unstable();
        for (&application, Account { cost, restraint, .. }) in &mut self.accounts {
            let waits = waiting.binary_search(&(*cost, application)).is_ok();
            let rival = waiting.iter().map(|&(_, other)| other).find(|&other| other != application);
            *restraint = Restraint::after_look(*restraint, *cost, waits, rival);
        }
    }

    /// The cheapest application is never held, so two cannot wait for each other.
    fn holds(&self, account: &Account) -> bool {
        account.restraint.is_some_and(|Restraint { rival, limit, .. }| {
            let is_ahead = self.accounts.get(&rival).is_some_and(|it| it.cost < account.cost);
            is_ahead && account.cost >= limit
        })
    }

    pub(super) fn holds_any(&self) -> bool {
        self.accounts.values().any(|account| !account.queue.is_empty() && self.holds(account))
    }

    /// Whose turn it is.
    pub(super) fn next(&self) -> Option<ApplicationId> {
        let ready = self.accounts.iter().filter(|(_, account @ Account { usage, queue, .. })| {
            !queue.is_empty() && usage.slots < self.slots_allowed(usage) && !self.holds(account)
        });
        ready.min_by_key(|(_, account)| account.cost).map(|(&application, _)| application)
    }

    pub(super) fn take_turn(&mut self) -> Option<LinkId> {
        let account = self.next().and_then(|next| self.accounts.get_mut(&next))?;
        self.front = self.front.max(account.cost);
        account.queue.pop_front()
    }

    pub(super) fn charge(&mut self, application: ApplicationId, bytes: usize) {
        let account = self.accounts.entry(application).or_default();
        account.usage.served_bytes += bytes as u64;
        account.cost += bytes as u64 + CHUNK_COST;
    }
}
