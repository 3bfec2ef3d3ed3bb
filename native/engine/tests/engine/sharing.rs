//! A daemon that is asked for more than it can give.

use std::io::{Read, Write};
use std::sync::Arc;
use std::{io, thread};

use crossbeam_channel::Sender;
use faro_engine::{Config, Mode, Transport};
use faro_proto::MapSet;
use faro_proto::frame::{self, ClientFrame, Refusal, ServerFrame};
use faro_proto::handshake::Credentials;
use faro_proto::responder::Usage;
use faro_store::outputs::{self, DataFile, Extent, MapOutputs, MayWait, ReadError};

use crate::caller::*;
use crate::cluster::*;
use crate::network::{Host, Network};

/// With 16 MiB it has 24 slots, and takes 1,024 requests.
fn daemon(files: &Files) -> Node {
    let mode = Mode::Daemon { share: 50 };
    let node = Node::configured(Config { mode, memory: 16 * MIB, ..config(Transport::Socket) });
    node.serve(files);
    node
}

fn add_greedy(daemon: &Node, outputs: Arc<dyn MapOutputs>) {
    let greedy = daemon.engine.add_application("greedy", Credentials::new(b"greedy", false));
    greedy.unwrap().add_executor("0", outputs);
}

fn usage(daemon: &Node, application: &str) -> Usage {
    daemon.engine.usage(PATIENCE).unwrap()[application]
}

/// A link with `requests` requests for all of `set`, each with `credits`.
fn ask(mut caller: Caller, set: &MapSet, requests: u64, credits: usize) -> Caller {
    caller.send(ClientFrame::MapSet(set.clone()));
    (0..requests).for_each(|id| caller.send(ClientFrame::Request(request(id, set, credits))));
    caller
}

fn greedy(daemon: &Node) -> Caller {
    Caller::greet(daemon, "greedy", b"greedy").unwrap()
}

fn keep_reading(Caller { mut socket, .. }: Caller) {
    thread::spawn(move || io::copy(&mut socket, &mut io::sink()));
}

#[test]
fn an_application_with_too_many_requests_is_told_busy_which_costs_its_readers_no_retry() {
    let files = Files::uniform(0, 2, 1, 100);
    let daemon = daemon(&files);
    add_greedy(&daemon, daemon.engine.spark_outputs(files.directories()));
    let mut hoarder = ask(Caller::new(&daemon), &all_of(&files), 600, 0);
    let refusals = hoarder.drain();
    let is_busy = |frame: &_| matches!(frame, ServerFrame::Ended { refusal: Refusal::Busy, .. });
    assert!(refusals.len() == 600 - 512 && refusals.iter().all(is_busy), "{refusals:?}");
    let set = all_of(&files);
    assert_eq!(greedy(&daemon).fetch(&set, request(0, &set, 1)).unwrap().len(), 200);

    let client = Node::configured(Config { retries: 0, ..config(Transport::Socket) });
    let wanted = Wanted::from(&files, Some(daemon.engine.peer()));
    thread::scope(|scope| {
        let fetch = scope.spawn(|| wanted.fetch(&client));
        eventually("the reader is turned away", || usage(&daemon, "app").busy > 88 + 5);
        drop(hoarder);
        fetch.join().unwrap().unwrap();
    });
    assert_eq!(client.count("retries"), 0);
}

#[test]
fn links_that_never_read_hold_only_their_applications_share_of_the_slots() {
    let files = Files::uniform(0, 1, 1, 4 * MIB);
    let daemon = daemon(&files);
    add_greedy(&daemon, daemon.engine.spark_outputs(files.directories()));
    let stalled: Vec<_> = (0..30).map(|_| ask(greedy(&daemon), &all_of(&files), 8, 20)).collect();
    eventually("they hold their share", || usage(&daemon, "greedy").slots == 12);
    let client = Node::new(Transport::Socket);
    Wanted::from(&files, Some(daemon.engine.peer())).fetch(&client).unwrap();
    assert!(usage(&daemon, "greedy").slots <= 12);
    drop(stalled);
    eventually("nothing is held", || {
        matches!(usage(&daemon, "greedy"), Usage { links: 0, requests: 0, slots: 0, .. })
    });
}

#[test]
fn half_sent_frames_take_at_most_32_mib_for_each_application() {
    let files = Files::uniform(0, 1, 1, 100);
    let daemon = daemon(&files);
    add_greedy(&daemon, daemon.engine.spark_outputs(files.directories()));
    let frame = frame::prefixed(&vec![0; 16 * MIB]);
    let mut callers = [Caller::new(&daemon), greedy(&daemon), greedy(&daemon), greedy(&daemon)];
    callers.iter_mut().for_each(|caller| drop(caller.drain()));
    for caller in &mut callers {
        // The last may be closed before it has sent them all.
        let _ = caller.socket.write_all(&frame[..12 * MIB]);
    }
    eventually("one link is closed", || daemon.count("links.refused") == 1);
    assert_eq!(["app", "greedy"].map(|name| usage(&daemon, name).links), [1, 2]);
}

/// Outputs on a disk whose reads queue up on a channel. Each ends when it is taken off.
struct Gated(Arc<dyn MapOutputs>, Sender<Sender<()>>);

impl MapOutputs for Gated {
    fn extents(
        &self,
        wanted: &outputs::Wanted,
        wait: MayWait,
        into: &mut Vec<Extent>,
    ) -> Result<(), ReadError> {
        self.0.extents(wanted, wait, into)
    }

    fn data(&self, wanted: &outputs::Wanted, wait: MayWait) -> Result<Arc<DataFile>, ReadError> {
        let file = self.0.data(wanted, wait)?;
        let disk = file.disk();
        if wait != Some(disk) {
            return Err(ReadError::MustWait(disk));
        }
        let (read, ended) = crossbeam_channel::bounded(0);
        drop(self.1.send(read));
        let _ = ended.recv();
        Ok(file)
    }
}

#[test]
fn many_links_and_deep_windows_leave_one_request_two_fifths_of_a_slow_disk() {
    // Without checksums a chunk is read where it is packed, so it needs the disk just once.
    let files = Files::new(0, vec![vec![30 * MIB]], None);
    let daemon = daemon(&files);
    let (gate, reads) = crossbeam_channel::unbounded();
    let gated = || Arc::new(Gated(daemon.engine.spark_outputs(files.directories()), gate.clone()));
    daemon.application.add_executor("0", gated());
    add_greedy(&daemon, gated());
    let set = all_of(&files);
    let mut callers: Vec<_> = (0..16).map(|_| ask(greedy(&daemon), &set, 16, 1000)).collect();
    callers.push(ask(Caller::new(&daemon), &set, 1, 1000));
    callers.into_iter().for_each(keep_reading);
    eventually("both have asked", || {
        ["app", "greedy"].iter().all(|it| usage(&daemon, it).slots > 0)
    });
    // The disk is slower than all else, however loaded this machine is.
    for _ in 0..100 {
        eventually("reads queue up", || reads.len() >= 2);
        drop(reads.recv());
    }
    let [modest, greedy] = ["app", "greedy"].map(|name| usage(&daemon, name).served_bytes);
    assert!(modest * 100 >= (modest + greedy) * 40, "{modest} bytes against {greedy}");
}

#[test]
#[ignore = "slow: integration-tests/fabrics --slow runs it"]
fn many_links_leave_one_link_two_fifths_of_the_interface_and_do_not_wait_when_it_stalls() {
    Network::run(|network| {
        let limit = "tc qdisc add dev Sockets root tbf rate 100mbit burst 128kb latency 20ms";
        network.shell(Host::Near, limit);
        let files = Files::new(0, vec![vec![30 * MIB]], None);
        let (mode, near) = (Mode::Daemon { share: 50 }, Host::Near.config(Transport::Socket));
        let daemon = Node::configured(Config { mode, memory: 16 * MIB, ..near });
        daemon.serve(&files);
        add_greedy(&daemon, daemon.engine.spark_outputs(files.directories()));
        let join = |caller: &(dyn Fn(&Node) -> Caller + Sync)| {
            network.on_far_host(|| ask(caller(&daemon), &all_of(&files), 8, 1000))
        };
        let served = || ["app", "greedy"].map(|name| usage(&daemon, name).served_bytes);
        let serve = |bytes: usize| {
            let before = served();
            let gains = || [0, 1].map(|it| served()[it] - before[it]);
            eventually("they are served", || gains().iter().sum::<u64>() >= bytes as u64);
            gains()
        };
        (0..16).for_each(|_| keep_reading(join(&greedy)));
        serve(16 * MIB);
        let mut modest = join(&Caller::new);
        let (stall, stalled) = crossbeam_channel::bounded(1);
        let reader = thread::spawn(move || {
            while stalled.is_empty() {
                modest.socket.read_exact(&mut [0; 1 << 16]).unwrap();
            }
            modest
        });
        // What the sockets already hold is TCP's to divide.
        serve(16 * MIB);
        let [modest, greedy] = serve(64 * MIB);
        assert!(modest * 100 >= (modest + greedy) * 40, "{modest} bytes against {greedy}");

        stall.send(()).unwrap();
        let _open = reader.join().unwrap();
        serve(48 * MIB);
        assert_eq!(usage(&daemon, "app").links, 1);
    });
}

#[test]
fn a_daemon_has_no_inbound_slots_and_serves_by_either_transport() {
    let files = Files::uniform(0, 3, 1, 300_000);
    for transport in TRANSPORTS {
        let daemon =
            Node::configured(Config { mode: Mode::Daemon { share: 50 }, ..config(transport) });
        let (client, wanted) = (Node::new(transport), Wanted::from(&files, daemon.serve(&files)));
        wanted.fetch(&client).unwrap();
        client.assert_moved_only_by(transport);
        let refusal = daemon.engine.read(&daemon.application, wanted.plan, None);
        assert_eq!(refusal.err().unwrap(), "a daemon has no memory to fetch into");
    }
}
