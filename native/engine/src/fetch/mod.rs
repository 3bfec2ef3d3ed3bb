//! One reduce task's fetch. It runs on the task's own thread, and only while it is pulled.
//!
//! It turns the chunks of many sources into one sequence of blocks, each once and in one piece. A
//! source that fails is resumed at its cursor, so nothing is repeated and nothing is skipped.

mod arrival;
mod plan;
mod stream;
mod verifier;
mod window;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use arrival::{Arrival, Chunk};
pub(crate) use arrival::{Landed, Reply};
use crossbeam_channel::{Receiver, Sender};
use faro_proto::chunk::{Contents, Piece};
use faro_proto::frame::{Path, Refusal};
use faro_proto::requester::{Failure, TICK};
pub use plan::{FetchError, HandBack, HandedBack, Peer, Plan, Progress, Source, Step};
use stream::{Stream, Verdict};
use verifier::Fault;
use window::Nudge;

use crate::Application;
use crate::engine::Shared;
use crate::reactor::Command;

/// How often a waiting fetch looks for free slots, ended pauses and a stopped engine.
const LOOK_AGAIN: Duration = Duration::from_millis(10);
/// How much work a caller may do before it is judged by the share of its time that it waits.
/// Its first chunks may have landed before it looks, and reading those must not count as being busy.
const GRACE: Duration = Duration::from_millis(4);

/// Consecutive pieces of one chunk.
pub(crate) struct Run {
    pub(crate) source: usize,
    pub(crate) chunk: Arc<Chunk>,
    /// Never empty.
    pub(crate) pieces: Vec<Piece>,
    /// Whether the pieces' blocks have been checked to their ends.
    pub(crate) verified: bool,
}

pub(crate) struct Fetch {
    shared: Arc<Shared>,
    application: Arc<Application>,
    plan: Plan,
    streams: Vec<Stream>,
    /// Unfinished sources: peers not yet asked, in random order; peers asked; and this host's.
    unopened: Vec<usize>,
    active: Vec<usize>,
    local: Vec<usize>,
    sender: Sender<Arrival>,
    arrivals: Receiver<Arrival>,
    /// The source of a block whose start has been delivered. No other may come between.
    streaming: Option<usize>,
    /// What came from the others meanwhile.
    deferred: VecDeque<Arrival>,
    ready: VecDeque<Run>,
    first_pulled: Option<Instant>,
    waiting_since: Option<Instant>,
    pub(crate) progress: Progress,
    pub(crate) handed_back: Vec<HandedBack>,
}

impl Fetch {
    pub(crate) fn new(
        shared: Arc<Shared>,
        application: Arc<Application>,
        mut plan: Plan,
    ) -> Result<Self, String> {
        let sources = mem::take(&mut plan.sources);
        if plan.max_requests == 0 || (plan.partitions.is_empty() && !sources.is_empty()) {
            return Err("a fetch needs at least one partition, and one request at a time".into());
        }
        let streams = sources.into_iter().map(|source| Stream::new(source, &plan));
        let streams: Vec<_> = streams.collect::<Result<_, _>>()?;
        let (mut unopened, local): (Vec<_>, _) =
            (0..streams.len()).partition(|&source| streams[source].peer.is_some());
        fastrand::shuffle(&mut unopened);
        let (sender, arrivals) = crossbeam_channel::unbounded();
        shared.fetches.fetch_add(1, Ordering::Relaxed);
        let mut fetch = Self {
            shared,
            application,
            plan,
            streams,
            unopened,
            active: Vec::new(),
            local,
            sender,
            arrivals,
            streaming: None,
            deferred: VecDeque::new(),
            ready: VecDeque::new(),
            first_pulled: None,
            waiting_since: None,
            progress: Progress::default(),
            handed_back: Vec::new(),
        };
        fetch.top_up(Instant::now());
        Ok(fetch)
    }

    /// The next run, waiting until `deadline` at most. Must not be called again after an error.
    pub(crate) fn next(&mut self, deadline: Instant) -> Result<Step<Run>, FetchError> {
        loop {
            if let Some(run) = self.ready.pop_front() {
                self.waiting_since = None;
                return Ok(Step::Ready(run));
            }
            let now = Instant::now();
            let age = now - *self.first_pulled.get_or_insert(now);
            self.top_up(now);
            let unfinished =
                self.local.last().into_iter().chain(&self.active).chain(&self.unopened);
            let Some(awaited) = self.streaming.or(unfinished.copied().next()) else {
                return Ok(Step::Finished);
            };
            if let Some(arrival) = self.next_arrival() {
                self.accept(arrival, now)?;
                continue;
            }
            let pause = match self.nudge(now) {
                Nudge::Done => continue,
                Nudge::Wait => LOOK_AGAIN,
                Nudge::NoSlot => LOOK_AGAIN / 20,
            };
            self.check_patience(awaited, now)?;
            if now >= deadline {
                return Ok(Step::Pending);
            }
            let arrival = self.await_arrival(age, deadline.min(now + pause));
            let woken = Instant::now();
            self.progress.waited += woken - now;
            if let Some(arrival) = arrival {
                self.accept(arrival, woken)?;
            }
        }
    }

    fn await_arrival(&self, age: Duration, until: Instant) -> Option<Arrival> {
        let (shared, mut arrival) = (&self.shared, None);
        // What a worker reads from a local disk would not wake a thread that sleeps in the reactor.
        let awaits_disk = self.local.last().is_some_and(|&local| self.streams[local].credits() > 0);
        // A caller that works more than it waits is better off with chunks received meanwhile.
        let is_busy = age > 2 * self.progress.waited + GRACE;
        let steer_until = if awaits_disk || is_busy { Instant::now() } else { until };
        let sleep = || arrival = self.arrivals.recv_deadline(until).ok();
        shared.helm.wait(shared, steer_until, || !self.arrivals.is_empty(), sleep);
        arrival.or_else(|| self.arrivals.try_recv().ok())
    }

    /// Each source's results stay in order: those that were deferred come first.
    fn next_arrival(&mut self) -> Option<Arrival> {
        let wanted = |arrival: &Arrival| self.streaming.is_none_or(|only| only == arrival.source);
        let deferred =
            self.deferred.iter().position(wanted).and_then(|at| self.deferred.remove(at));
        deferred.or_else(|| self.arrivals.try_recv().ok())
    }

    /// The reactor keeps the deadlines of requests. This one is for local disks and the pool.
    fn check_patience(&mut self, source: usize, now: Instant) -> Result<(), FetchError> {
        let waited = now - *self.waiting_since.get_or_insert(now);
        let (config, stream) = (&self.shared.config, &self.streams[source]);
        let lost = |cause| Verdict::Lost(stream.verifier.cursor().block, cause);
        let verdict = if self.shared.stopped.load(Ordering::Relaxed) {
            lost("the engine has been stopped".into())
        } else if waited <= config.timeout + config.retry_wait + 4 * TICK {
            return Ok(());
        } else if stream.credits() == 0 {
            Verdict::Unreachable(format!("no memory to fetch into for {}s", waited.as_secs()))
        } else if stream.peer.is_some() {
            Verdict::Unreachable(format!("no answer for {}s", waited.as_secs()))
        } else {
            lost(format!("a local disk has not answered for {}s", waited.as_secs()))
        };
        self.follow(source, verdict, now)
    }

    fn can_hand_back(&self, source: usize) -> bool {
        self.plan.hand_back != HandBack::Never
            && self.streaming.is_none()
            && !self.streams[source].tainted
    }

    fn accept(&mut self, arrival: Arrival, now: Instant) -> Result<(), FetchError> {
        let source = arrival.source;
        let can_hand_back = self.can_hand_back(source);
        if self.streaming.is_some_and(|only| only != source) {
            self.deferred.push_back(arrival);
            return Ok(());
        }
        let stream = &mut self.streams[source];
        let Some(request) = stream.request.as_mut().filter(|request| request.id == arrival.request)
        else {
            return Ok(());
        };
        self.waiting_since = None;
        let delivered = self.streaming.is_some();
        let verdict = match arrival.result {
            Ok(landed) => {
                request.credits -= 1;
                stream.note_answer(&self.shared, arrival.at);
                let Err(fault) = self.take_chunk(source, landed, now) else { return Ok(()) };
                self.shared.counters.damaged.add(1);
                let stream = &mut self.streams[source];
                log::warn!("reading from executor {:?}: {fault}", stream.map_set.executor);
                let verdict = stream.judge_fault(&fault, &self.shared.config, delivered);
                if !delivered {
                    stream.held.clear();
                    stream.verifier.restart_block();
                }
                verdict
            }
            Err(failure) => {
                stream.note_failure(&self.shared, &failure);
                let is_retry = failure != Failure::Refused(Refusal::Busy);
                let verdict =
                    stream.judge_failure(failure, &self.shared.config, !can_hand_back, now);
                self.shared
                    .counters
                    .retries
                    .add((is_retry && matches!(verdict, Verdict::Retry(_))).into());
                verdict
            }
        };
        self.follow(source, verdict, now)
    }

    fn follow(&mut self, source: usize, verdict: Verdict, now: Instant) -> Result<(), FetchError> {
        self.cancel(source);
        let current = self.streams[source].verifier.cursor().block;
        match verdict {
            Verdict::Retry(pause) => self.streams[source].retry_at = Some(now + pause),
            Verdict::Unreachable(cause) if self.can_hand_back(source) => {
                let wasted = self.streams[source].asked_since.map(|since| now - since);
                self.hand_back(source, cause, wasted);
            }
            Verdict::Unreachable(cause) => {
                return Err(FetchError { origin: source, block: current, cause });
            }
            Verdict::Lost(block, cause) => return Err(FetchError { origin: source, block, cause }),
        }
        Ok(())
    }

    fn hand_back(&mut self, source: usize, cause: String, wasted: Option<Duration>) {
        let block = self.streams[source].verifier.cursor().block;
        self.handed_back.push(HandedBack { source, block, cause, wasted });
        self.cancel(source);
        self.finish(source);
    }

    /// Verifies a chunk, and makes ready what of it can be delivered.
    fn take_chunk(&mut self, source: usize, landed: Landed, now: Instant) -> Result<(), Fault> {
        let stream = &mut self.streams[source];
        let (path, encrypted) = (landed.path, landed.cipher.is_some());
        let chunk =
            Arc::new(landed.open(self.shared.inbound_is_exposed, mem::take(&mut stream.borrowed))?);
        let contents = Contents::read(&chunk)?;
        stream.verifier.accept(&stream.query, &contents, &chunk)?;
        stream.progressed(now);

        let Contents { mut pieces, last, .. } = contents;
        let bytes = pieces.iter().map(|piece| piece.bytes.len() as u64).sum();
        if stream.peer.is_some_and(Peer::is_service) {
            self.shared.counters.service_bytes.add(bytes);
        }
        let unfinished = pieces.pop_if(|piece| !piece.ends_block());
        self.count(path, encrypted, bytes, pieces.len() as u64);
        let run = |pieces| Run { source, chunk: Arc::clone(&chunk), pieces, verified: true };
        let stream = &mut self.streams[source];
        if !pieces.is_empty() {
            self.ready.extend(stream.held.drain(..).chain([run(pieces)]));
            self.streaming = None;
        }
        if let Some(piece) = unfinished {
            let too_long = piece.block.length > self.plan.window as u64;
            stream.held.push(run(vec![piece]));
            if too_long || self.streaming.is_some() {
                self.stream_block(source);
            }
        }
        if last {
            let request = self.streams[source].request.take().filter(|_| path.is_some());
            self.progress.in_requests +=
                request.map_or(Duration::ZERO, |request| now - request.opened);
            self.finish(source);
        }
        Ok(())
    }

    /// Starts delivering a block that cannot be held until its end.
    fn stream_block(&mut self, source: usize) {
        let may_leave = self.plan.hand_back == HandBack::RatherThanStream
            && self.streams[source].peer.is_some_and(|peer| !peer.is_service());
        if may_leave && self.can_hand_back(source) {
            return self.hand_back(source, "a block is too long to hold".into(), None);
        }
        self.streaming = Some(source);
        self.ready
            .extend(self.streams[source].held.drain(..).map(|run| Run { verified: false, ..run }));
    }

    fn count(&mut self, path: Option<Path>, encrypted: bool, bytes: u64, blocks: u64) {
        let (counters, progress) = (&self.shared.counters, &mut self.progress);
        let (all_bytes, all_blocks) = match path {
            Some(Path::Socket) => (&counters.socket_bytes, &counters.socket_blocks),
            Some(Path::Fabric) => (&counters.fabric_bytes, &counters.fabric_blocks),
            None => (&counters.local_bytes, &counters.local_blocks),
        };
        let (own_bytes, own_blocks) = match path {
            Some(_) => (&mut progress.remote_bytes, &mut progress.remote_blocks),
            None => (&mut progress.local_bytes, &mut progress.local_blocks),
        };
        all_bytes.add(bytes);
        all_blocks.add(blocks);
        counters.encrypted_bytes.add(if encrypted { bytes } else { 0 });
        *own_bytes += bytes;
        *own_blocks += blocks;
    }

    fn cancel(&mut self, source: usize) {
        let stream = &mut self.streams[source];
        stream.borrowed = false;
        if let Some(request) = stream.request.take().filter(|_| stream.peer.is_some()) {
            self.shared.mailbox.send(Command::Cancel(request.id));
        }
    }

    fn finish(&mut self, source: usize) {
        self.streams[source].held.clear();
        self.active.retain(|&other| other != source);
        self.local.retain(|&other| other != source);
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        mem::take(&mut self.active).into_iter().for_each(|source| self.cancel(source));
        self.shared.fetches.fetch_sub(1, Ordering::Relaxed);
    }
}
