//! Which of a server's threads pack chunks that need no disk.

use std::io::Write;
use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender};
use faro_engine::{Config, Transport};
use faro_proto::DiskId;
use faro_proto::frame::ClientFrame;
use faro_proto::handshake::Credentials;
use faro_store::outputs::{self, DataFile, Extent, MapOutputs, MayWait, ReadError};

use crate::caller::*;
use crate::cluster::*;
use crate::disks::Faulty;

/// Too long for a crowded reactor to copy, and too short for `sendfile`.
const BLOCK: usize = 48 << 10;

/// Outputs that report each time a worker opens them without leave to wait on a disk.
struct Watched(Arc<dyn MapOutputs>, Sender<()>);

impl MapOutputs for Watched {
    fn extents(
        &self,
        wanted: &outputs::Wanted,
        wait: MayWait,
        into: &mut Vec<Extent>,
    ) -> Result<(), ReadError> {
        self.0.extents(wanted, wait, into)
    }

    fn data(&self, wanted: &outputs::Wanted, wait: MayWait) -> Result<Arc<DataFile>, ReadError> {
        if wait.is_none() && thread::current().name() == Some("faro-worker") {
            self.1.send(()).unwrap();
        }
        self.0.data(wanted, wait)
    }
}

/// A server of `files` with its caches warm, and the chunks that its reactor hands over.
fn watched(files: &Files) -> (Node, Receiver<()>) {
    let server = Node::configured(Config { workers: 4, ..config(Transport::Socket) });
    let (report, handed_over) = crossbeam_channel::unbounded();
    let outputs = Watched(server.engine.spark_outputs(files.directories()), report);
    server.application.add_executor(&files.executor, Arc::new(outputs));
    fetch_at_once(&server, files, 1);
    (server, handed_over)
}

/// Sends `count` requests for the one block of `files` in a single write, and checks the answers.
fn fetch_at_once(server: &Node, files: &Files, count: u64) {
    let (mut caller, set) = (Caller::new(server), all_of(files));
    caller.send(ClientFrame::MapSet(set.clone()));
    let requests = (0..count).map(|id| ClientFrame::Request(request(id, &set, 1)));
    let frames: Vec<_> = requests.flat_map(|frame| caller.session.sending.seal(&frame)).collect();
    caller.socket.write_all(&frames).unwrap();
    let block = std::fs::read(files.path(0, "data")).unwrap();
    (0..count).for_each(|_| assert!(caller.last_chunk().unwrap() == block));
}

#[test]
fn workers_share_the_copying_only_when_requests_queue_up() {
    let files = Files::uniform(0, 1, 1, BLOCK);
    let (server, handed_over) = watched(&files);
    fetch_at_once(&server, &files, 1);
    assert!(handed_over.is_empty());
    fetch_at_once(&server, &files, 8);
    assert!((1..8).contains(&handed_over.len()), "{}", handed_over.len());
}

#[test]
fn short_chunks_are_not_worth_a_worker() {
    let files = Files::uniform(0, 1, 1, 1000);
    let (server, handed_over) = watched(&files);
    fetch_at_once(&server, &files, 8);
    assert!(handed_over.is_empty());
}

#[test]
fn nothing_is_handed_over_while_hung_disks_could_take_the_last_worker() {
    let files = Files::uniform(0, 1, 1, BLOCK);
    let (server, handed_over) = watched(&files);
    let (_cure, gate) = crossbeam_channel::bounded(0);
    let mut stuck = Caller::new(&server);
    server.assert_slots_return();
    for disk in 1..=3 {
        let set = map_set(&disk.to_string(), [files.id(0)]);
        let hung = Faulty::Hung(DiskId(u64::MAX - disk), gate.clone());
        server.application.add_executor(&set.executor, Arc::new(hung));
        stuck.send(ClientFrame::MapSet(set.clone()));
        stuck.send(ClientFrame::Request(request(disk, &set, 1)));
    }
    eventually("each disk has a read", || server.count("slots.inUse") == 3);
    fetch_at_once(&server, &files, 8);
    assert!(handed_over.is_empty());
}

#[test]
fn no_request_leaves_the_reactor_while_another_application_could_take_its_turns() {
    let files = Files::uniform(0, 1, 1, BLOCK);
    let (server, handed_over) = watched(&files);
    let other = server.engine.add_application("other", Credentials::new(b"other", false)).unwrap();
    other.add_executor(&files.executor, server.engine.spark_outputs(files.directories()));
    let (mut rival, set) = (Caller::greet(&server, "other", b"other").unwrap(), all_of(&files));
    rival.send(ClientFrame::MapSet(set.clone()));
    rival.send(ClientFrame::Request(request(0, &set, 0)));
    assert!(rival.drain().is_empty());
    fetch_at_once(&server, &files, 8);
    assert!(handed_over.is_empty());
}
