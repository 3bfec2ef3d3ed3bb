//! Damaged files, hung disks and faulty callbacks.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use faro_engine::{Config, HandBack, Plan, Step, Transport};
use faro_proto::DiskId;
use faro_store::outputs::{self, DataFile, Extent, MapOutputs, MayWait, ReadError};

use crate::cluster::*;

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_damaged_file_fails_the_fetch_at_its_map_and_is_never_handed_back() {
    type Damage = fn(&Path);
    let flip: Damage = |path| edit(path, |bytes| bytes[15] ^= 4);
    let truncate: Damage = |path| edit(path, |bytes| bytes.truncate(12));
    let delete: Damage = |path| fs::remove_file(path).unwrap();
    let empty_block: Damage = |path| edit(path, |bytes| bytes.copy_within(8..16, 16));
    let damages = [
        ("data", flip, "checksum"),
        ("data", truncate, "shorter"),
        ("data", delete, "no such file"),
        ("index", flip, "checksum"),
        ("index", truncate, "index"),
        ("index", delete, "no such file"),
        ("index", empty_block, "empty"),
        ("checksum.ADLER32", flip, "checksum"),
        ("checksum.ADLER32", truncate, "checksums"),
    ];
    for transport in TRANSPORTS {
        let [client, server] = [(); 2].map(|()| Node::new(transport));
        for ((suffix, damage, cause), length) in
            damages.into_iter().flat_map(|it| [(it, 100), (it, 300_000)])
        {
            let files = Files::uniform(0, 3, 3, length);
            damage(&files.path(1, suffix));
            for peer in [server.serve(&files), client.serve(&files).and(None)] {
                let mut wanted = Wanted::new(&[(&files, peer)], 0..3, 0..2);
                wanted.plan.hand_back = HandBack::IfUnreachable;
                let error = wanted.fetch(&client).unwrap_err();
                assert!(error.block / 2 == 1 && error.cause.contains(cause), "{suffix}: {error:?}");
            }
        }
        [&client, &server].into_iter().for_each(Node::assert_slots_return);
    }
}

#[test]
fn a_damaged_block_that_fits_the_window_delivers_no_byte_and_a_longer_one_never_ends() {
    let files = Files::uniform(0, 1, 1, 2 * MIB);
    edit(&files.path(0, "data"), |bytes| bytes[0] ^= 1);
    let [client, server] = [(); 2].map(|()| Node::new(Transport::Socket));
    let delivered = [0..1, MIB..2 * MIB];
    for (window, expected) in [2 * MIB, MIB].into_iter().zip(delivered) {
        let mut plan = Wanted::from(&files, server.serve(&files)).plan;
        plan.window = window;
        let (mut reader, mut total) = (client.open(plan), 0);
        while let Ok(step) = reader.fill(PATIENCE) {
            let Step::Ready(count) = step.map(<[u8]>::len) else { panic!("it ended well") };
            reader.consume(count);
            total += count;
        }
        assert!(expected.contains(&total), "{total}");
    }
}

#[test]
fn verifying_finds_damage_in_the_block_being_delivered_and_reads_no_further() {
    let [client, server] = [(); 2].map(|()| Node::new(Transport::Socket));
    for damaged in [0, 1] {
        let files = Files::uniform(0, 2, 1, 2 * MIB);
        edit(&files.path(damaged, "data"), |bytes| bytes[0] ^= 1);
        let mut reader =
            client.open(Plan { window: MIB, ..Wanted::from(&files, server.serve(&files)).plan });
        assert!(matches!(reader.fill(PATIENCE), Ok(Step::Ready(_))) && !reader.is_verified());
        assert_eq!(reader.verify(PATIENCE).is_err(), damaged == 0);
        assert_eq!(reader.is_verified(), damaged != 0);
    }
}

/// Map outputs on a disk that answers only once the channel closes, or that panic.
pub enum Faulty {
    Hung(DiskId, Receiver<()>),
    Panicking,
}

impl MapOutputs for Faulty {
    fn extents(
        &self,
        _: &outputs::Wanted,
        wait: MayWait,
        _: &mut Vec<Extent>,
    ) -> Result<(), ReadError> {
        let Self::Hung(disk, gate) = self else { panic!("a faulty callback") };
        if wait != Some(*disk) {
            return Err(ReadError::MustWait(*disk));
        }
        let _ = gate.recv();
        Err(ReadError::Io { path: "hung".into(), source: std::io::ErrorKind::TimedOut.into() })
    }

    fn data(&self, _: &outputs::Wanted, _: MayWait) -> Result<Arc<DataFile>, ReadError> {
        unreachable!("there are no extents")
    }
}

#[test]
fn a_hung_disk_meets_its_deadline_and_stalls_no_other() {
    let timeout = Duration::from_secs(3);
    let [client, server] = [(); 2]
        .map(|()| Node::configured(Config { timeout, retries: 0, ..config(Transport::Socket) }));
    let [sick, healthy] = [0, 1].map(|executor| Files::uniform(executor, 3, 1, 100_000));
    let (cure, gate) = crossbeam_channel::bounded(0);
    let peer = server.serve(&healthy);
    for node in [&client, &server] {
        let hung = Faulty::Hung(DiskId(u64::MAX), gate.clone());
        node.application.add_executor(&sick.executor, Arc::new(hung));
    }
    let stuck = [peer; 30].into_iter().chain([None]).map(|peer| Wanted::from(&sick, peer));
    let stuck: Vec<_> = stuck.map(|wanted| (client.open(wanted.plan.clone()), wanted)).collect();
    Wanted::from(&healthy, peer).fetch(&client).unwrap();
    for (mut reader, wanted) in stuck.into_iter().step_by(30) {
        let cause = wanted.finish(&mut reader).unwrap_err().cause;
        assert!(cause.contains("no answer for 3s") || cause.contains("local disk"), "{cause}");
    }
    drop(cure);
    [&client, &server].into_iter().for_each(Node::assert_slots_return);
}

#[test]
fn a_panicking_callback_fails_its_own_fetch_and_the_reactor_goes_on() {
    let [client, server] = [(); 2].map(|()| Node::new(Transport::Socket));
    let [faulty, sound] = [0, 1].map(|executor| Files::uniform(executor, 3, 1, 100));
    server.application.add_executor(&faulty.executor, Arc::new(Faulty::Panicking));
    let peer = server.serve(&sound);
    assert!(Wanted::from(&faulty, peer).fetch(&client).unwrap_err().cause.contains("a bug"));
    Wanted::from(&sound, peer).fetch(&client).unwrap();
    assert_eq!(server.count("links"), 1);
}
