//! Writes with nothing wrong.

use std::collections::HashSet;
use std::time::{Duration, Instant};
use std::{iter, thread};

use faro_transport::fabric::Sleep;

use crate::node::*;
use crate::process::{alone, status};

#[test]
fn writes_land_whole_in_their_slots_with_their_tags() {
    let lengths = [0, 1, 63, 1024, 4097, 65_537, SLOT - 1, SLOT];
    let tags = [0, 1, 0x0102_0304, 0x8000_0000, u32::MAX, 5, 6, 7];
    let (mut writer, mut reader) = (Node::new(8, SLOT), Node::new(8, SLOT));
    let description = writer.endpoint.description().replace("net on", "tcp on");
    assert!(description.starts_with(&config().provider), "{description}");
    let to = writer.target(&reader);
    for (index, (length, tag)) in iter::zip(lengths, tags).enumerate() {
        writer.write(to, length, index * SLOT, tag);
    }
    drive([&mut writer, &mut reader], |[w, r]| w.written.len() == 8 && r.landed.len() == 8);

    writer.assert_all_written(8);
    assert_eq!(HashSet::from_iter(reader.landed), HashSet::from(tags));
    assert!(writer.landed.is_empty() && reader.written.is_empty());
    for (slot, (length, tag)) in iter::zip(&reader.inbox, iter::zip(lengths, tags)) {
        assert!(slot[..length] == pattern(tag, length), "the write of {length} bytes differs");
        assert!(slot[length..].iter().all(|&byte| byte == 0));
    }
}

#[test]
fn peers_that_dial_each_other_at_once_keep_up_a_long_stream_both_ways() {
    const COUNT: usize = 2000;
    let (mut a, mut b) = (Node::new(COUNT, PAGE), Node::new(COUNT, PAGE));
    let (to_b, to_a) = (a.target(&b), b.target(&a));
    // In rounds that overflow the provider's queues, yet drain in time on an emulated device.
    for total in (100..=COUNT).step_by(100) {
        for index in total - 100..total {
            a.write(to_b, 1024, index * PAGE, index as u32);
            b.write(to_a, 1024, index * PAGE, index as u32);
        }
        drive([&mut a, &mut b], |nodes| {
            nodes.iter().all(|node| node.landed.len() == total && node.written.len() == total)
        });
    }
    for node in [a, b] {
        node.assert_all_written(COUNT);
        assert!((0..COUNT).all(|index| node.inbox[index][..1024] == pattern(index as u32, 1024)));
    }
}

#[test]
fn a_probe_lands_and_touches_no_slot() {
    let (mut writer, mut reader) = (Node::new(1, PAGE), Node::new(1, PAGE));
    reader.inbox[0].fill(0xaa);
    let to = writer.target(&reader);
    writer.endpoint.probe(to, 77, 1);
    drive([&mut writer, &mut reader], |[w, r]| !w.written.is_empty() && r.landed == [77]);
    writer.assert_all_written(1);
    assert!(reader.inbox[0].iter().all(|&byte| byte == 0xaa));
}

#[test]
fn an_endpoint_can_write_to_itself() {
    let mut node = Node::new(1, PAGE);
    let card = node.endpoint.card().to_vec();
    let to = node.endpoint.target(&card).unwrap();
    node.write(to, PAGE, 0, 9);
    drive([&mut node], |[node]| !node.written.is_empty() && node.landed == [9]);
    assert_eq!(*node.inbox[0], pattern(9, PAGE));
}

#[test]
fn many_peers_are_served_without_a_thread_and_then_let_the_endpoint_sleep() {
    const PEERS: usize = 24;
    alone(&[], || {
        let threads = status("Threads");
        let mut hub = Node::new(PEERS, PAGE);
        let mut peers: Vec<_> = (0..PEERS).map(|_| Node::new(1, PAGE)).collect();
        for (index, peer) in peers.iter_mut().enumerate() {
            let (to_peer, to_hub) = (hub.target(peer), peer.target(&hub));
            hub.write(to_peer, PAGE, 0, index as u32);
            peer.write(to_hub, PAGE, index * PAGE, index as u32);
            drive([&mut hub, peer], |[hub, peer]| {
                [hub.landed.len(), hub.written.len()] == [index + 1; 2]
                    && [peer.landed.len(), peer.written.len()] == [1; 2]
            });
        }
        hub.assert_all_written(PEERS);
        for (index, peer) in peers.iter().enumerate() {
            assert_eq!(*peer.inbox[0], pattern(index as u32, PAGE));
            assert_eq!(*hub.inbox[index], pattern(index as u32, PAGE));
        }
        assert_eq!(status("Threads"), threads);

        let settle = |hub: &mut Node| {
            let deadline = Instant::now() + DEADLINE;
            while hub.endpoint.before_sleep() != Sleep::OnDescriptor {
                assert!(Instant::now() < deadline, "an idle endpoint keeps polling");
                hub.progress(Instant::now());
            }
        };
        settle(&mut hub);
        drop(peers);
        thread::sleep(Duration::from_millis(100));
        settle(&mut hub);
    });
}

#[test]
fn only_new_addresses_wear_an_endpoint() {
    let mut node = Node::new(1, PAGE);
    let mut card = node.endpoint.card().to_vec();
    for _ in 0..5000 {
        node.endpoint.target(&card).unwrap();
    }
    assert!(!node.endpoint.is_worn());
    // Accepting a card sends nothing, so these ports are never dialled.
    let port = 4 + usize::from(card[0]) + 18;
    for number in 1..5000_u16 {
        card[port..][..2].copy_from_slice(&number.to_be_bytes());
        node.endpoint.target(&card).unwrap();
    }
    assert!(node.endpoint.is_worn());
}

#[test]
fn a_stream_in_one_direction_outlasts_the_providers_credits() {
    let (mut writer, mut reader) = (Node::new(32, PAGE), Node::new(1, PAGE));
    let to = writer.target(&reader);
    let mut tags = 0..1000;
    drive([&mut writer, &mut reader], |[writer, reader]| {
        let room = writer.outbound.available();
        tags.by_ref().take(room).for_each(|tag| writer.write(to, 64, 0, tag));
        writer.written.len() == 1000 && reader.landed.len() == 1000
    });
    writer.assert_all_written(1000);
    reader.landed.sort_unstable();
    assert!(reader.landed.into_iter().eq(0..1000));
}
