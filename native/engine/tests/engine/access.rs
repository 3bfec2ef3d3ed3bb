//! A peer reads its own application's blocks and nothing else, whatever it asks for.

use faro_engine::Transport;
use faro_proto::frame::{ClientFrame, Refusal, ServerFrame};
use faro_proto::handshake::Credentials;
use faro_proto::{Cursor, MapId, MapIndex, MapSet, ShuffleId};
use faro_store::outputs::synthetic;

use crate::caller::*;
use crate::cluster::*;

/// One engine that serves two applications. Each has an executor "0" with the same shuffle and map
/// ids, and only the other has an executor "1". The engine's caches hold all of the other's.
struct Shared {
    server: Node,
    ours: Files,
    theirs: [Files; 2],
}

impl Shared {
    fn new() -> Self {
        let (server, ours) = (Node::new(Transport::Socket), Files::uniform(0, 1, 2, 10));
        server.serve(&ours);
        let theirs = [0, 1].map(|executor| Files::uniform(executor, 2, 2, 99));
        let other = server.engine.add_application("other", Credentials::new(b"theirs", false));
        let (other, mut owner) =
            (other.unwrap(), Caller::greet(&server, "other", b"theirs").unwrap());
        for files in &theirs {
            other.add_executor(&files.executor, server.engine.spark_outputs(files.directories()));
            let set = all_of(files);
            assert_eq!(owner.fetch(&set, request(0, &set, 1)).unwrap().len(), 2 * 99);
        }
        Self { server, ours, theirs }
    }

    fn fetch(&self, set: &MapSet) -> Result<Vec<u8>, Refusal> {
        Caller::new(&self.server).fetch(set, request(0, set, 1))
    }
}

#[test]
fn a_secret_opens_only_its_own_application() {
    let shared = Shared::new();
    for (name, secret) in [("other", "secret"), ("app", "theirs"), ("app", ""), ("", "secret")] {
        let rejection = Caller::greet(&shared.server, name, secret.as_bytes()).err().unwrap();
        assert!(rejection.to_string().contains("authentication failed"), "{rejection}");
    }
}

#[test]
fn an_executors_name_is_never_a_path_or_another_applications() {
    let shared = Shared::new();
    let root = shared.theirs[1].root.path().to_str().unwrap();
    for name in ["1", "", "..", "../1", "0/../1", "other/1", "0\0", "0 ", "00", root] {
        let refusal = shared.fetch(&map_set(name, [shared.theirs[1].id(0)])).unwrap_err();
        assert!(refusal.to_string().contains("not served here"), "{name:?}: {refusal}");
    }
}

#[test]
fn ids_name_only_the_callers_own_files_however_the_caches_are_filled() {
    let shared @ Shared { ours, theirs, .. } = &Shared::new();
    assert_eq!(shared.fetch(&all_of(ours)), Ok(synthetic::block(ours.id(0), 0, 10)));
    let sets = [theirs[0].id(1), theirs[1].id(0), MapId(u64::MAX)].map(|id| map_set("0", [id]));
    for set in sets.into_iter().chain([MapSet { shuffle: ShuffleId(u32::MAX), ..all_of(ours) }]) {
        let refusal = shared.fetch(&set).unwrap_err();
        assert!(refusal.to_string().ends_with("no such file"), "{set:?}: {refusal}");
    }
}

#[test]
fn the_hash_of_another_applications_map_set_names_nothing() {
    let shared = Shared::new();
    let (mut caller, set) = (Caller::new(&shared.server), all_of(&shared.theirs[0]));
    caller.send(ClientFrame::Request(request(0, &set, 1)));
    assert_eq!(caller.drain(), [ServerFrame::NeedMapSet(set.hash())]);
}

#[test]
fn ranges_and_cursors_reach_no_byte_outside_the_blocks() {
    let shared = Shared::new();
    let (mut caller, set) = (Caller::new(&shared.server), all_of(&shared.ours));
    let mut fetch = |maps: [u32; 2], [start, end]: [u32; 2], [block, offset]: [u64; 2]| {
        let mut request = request(0, &set, 1);
        request.query.maps = MapIndex(maps[0])..MapIndex(maps[1]);
        (request.query.partitions, request.from) = (start..end, Cursor { block, offset });
        caller.fetch(&set, request)
    };
    let tail = synthetic::block(shared.ours.id(0), 0, 10).split_off(7);
    assert_eq!(fetch([0, 1], [0, 1], [0, 7]), Ok(tail));
    for maps in [[1, 0], [1, u32::MAX], [u32::MAX, u32::MAX]] {
        assert_eq!(fetch(maps, [0, u32::MAX], [0, 0]), Ok(vec![]), "{maps:?}");
    }
    for from in [[1, 0], [u64::MAX, 0], [0, 10], [0, u64::MAX], [u64::MAX, u64::MAX]] {
        assert_eq!(fetch([0, 1], [0, 1], from), Ok(vec![]), "{from:?}");
    }
    for partitions in [[2, 3], [0, u32::MAX], [256, 257], [u32::MAX - 1, u32::MAX]] {
        let refusal = fetch([0, 1], partitions, [0, 0]).unwrap_err();
        assert!(matches!(refusal, Refusal::Lost(..)), "{partitions:?}: {refusal}");
    }
    let mut backwards = request(0, &set, 1);
    backwards.query.partitions.start = 2;
    caller.send(ClientFrame::Request(backwards));
    assert_closed(caller.socket);
}
