//! What an engine costs with many peers, with many files, and with nothing to do.

use std::time::Duration;
use std::{fs, thread};

use faro_engine::{Config, Peer, Transport};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

use crate::cluster::*;
use crate::process::{Servers, alone};

fn entries(directory: &str) -> usize {
    fs::read_dir(directory).unwrap().count()
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap()
}

/// A line of `/proc/self/status`, in bytes.
fn status(name: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<usize>().unwrap() << 10
}

fn a_thousand_peers(transport: Transport) {
    Servers::take_role();
    alone(|| {
        let files = Files::uniform(0, 1, 1, 5000);
        let servers: Vec<_> = (0..4).map(|_| Servers::start(transport, 250, &files)).collect();
        let sources: Vec<_> =
            servers.iter().flat_map(|it| &it.peers).map(|&peer| (&files, peer)).collect();
        let client = Node::configured(Config { memory: 64 * MIB, ..config(transport) });
        Wanted::new(&sources[..1], 0..1, 0..1).fetch(&client).unwrap();
        let threads = entries("/proc/self/task");
        Wanted::new(&sources, 0..1, 0..1).fetch(&client).unwrap();
        assert_eq!((client.count("links"), entries("/proc/self/task")), (1000, threads));
        client.assert_moved_only_by(transport);

        let (before, idle) = (cpu_time(), Duration::from_secs(2));
        thread::sleep(idle);
        let used = cpu_time() - before;
        assert!(used < idle / 100, "an idle engine used {used:?} in {idle:?}");
    });
}

#[test]
fn a_thousand_socket_peers_need_no_more_threads_than_one_and_idle_for_free() {
    a_thousand_peers(Transport::Socket);
}

#[test]
fn a_thousand_fabric_peers_need_no_more_threads_than_one_and_idle_for_free() {
    a_thousand_peers(Transport::Fabric);
}

/// The most resident and the most pinned memory that a client with a budget of 64 MiB adds to this
/// process, while it slowly reads several times that much from `peers`.
fn memory_of_a_slow_consumer(
    transport: Transport,
    files: &Files,
    peers: &[Option<Peer>],
) -> [usize; 2] {
    let sources: Vec<_> = peers.iter().map(|&peer| (files, peer)).collect();
    let (mut wanted, before) = (Wanted::new(&sources, 0..u32::MAX, 0..1), status("VmRSS"));
    let client = Node::configured(Config { memory: 64 * MIB, ..config(transport) });
    let (mut reader, mut pinned) = (client.open(wanted.plan.clone()), 0);
    while wanted.take(&mut reader).unwrap() {
        thread::sleep(Duration::from_millis(1));
        pinned = pinned.max(status("VmPin") + status("VmLck"));
    }
    assert!(wanted.blocks.is_empty());
    client.assert_moved_only_by(transport);
    [status("VmHWM") - before, pinned]
}

fn three_hundred_peers_and_a_slow_consumer(transport: Transport) {
    Servers::take_role();
    alone(|| {
        let files = Files::uniform(0, 4, 1, 200_000);
        let servers = Servers::start(transport, 300, &files);
        let [resident, pinned] = memory_of_a_slow_consumer(transport, &files, &servers.peers);
        eprintln!("{resident} resident, {pinned} pinned");
        assert!(resident < 64 * MIB && pinned < 64 * MIB);
        // Only RDMA pins memory, so only there does this say much about it.
        assert_eq!(
            pinned > 0,
            transport == Transport::Fabric && config(transport).provider != "tcp"
        );
    });
}

#[test]
fn three_hundred_socket_peers_and_a_slow_consumer_stay_inside_the_budget() {
    three_hundred_peers_and_a_slow_consumer(Transport::Socket);
}

#[test]
fn three_hundred_fabric_peers_and_a_slow_consumer_stay_inside_the_budget() {
    three_hundred_peers_and_a_slow_consumer(Transport::Fabric);
}

#[test]
fn serving_a_hundred_thousand_maps_stays_inside_the_descriptor_limit_and_the_caches_bounds() {
    alone(|| {
        setrlimit(Resource::Nofile, Rlimit { current: Some(256), maximum: Some(256) }).unwrap();
        let files = Files::new(0, vec![vec![20]; 101], None).repeated(100_000);
        let [client, server] = [(); 2]
            .map(|()| Node::configured(Config { memory: 16 * MIB, ..config(Transport::Socket) }));
        Wanted::from(&files, server.serve(&files)).fetch(&client).unwrap();
        assert!(server.count("files.open") <= 64);
        assert!((1..=2 * MIB as u64).contains(&server.count("index.bytes")));
        // A server that runs out of descriptors refuses the request, which is then tried again.
        assert_eq!((client.count("socket.blocks"), client.count("retries")), (100_000, 0));
    });
}
