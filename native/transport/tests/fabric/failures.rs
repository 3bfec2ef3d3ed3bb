//! Bad writes and cards, and peers that freeze, die or close.

use std::thread;
use std::time::{Duration, Instant};

use faro_memory::Pool;
use faro_transport::fabric::Sleep;

use crate::node::*;
use crate::process::Remote;

#[test]
fn a_write_outside_its_bounds_is_refused_and_frees_its_slot() {
    let (mut writer, mut reader) = (Node::new(8, PAGE), Node::new(2, PAGE));
    let to = writer.target(&reader);
    let foreign_target = reader.target(&writer);
    let foreign_slot = Pool::new(1, PAGE).unwrap().take().unwrap();
    let slot = || writer.outbound.take().unwrap();
    let cases = [
        (to, slot(), PAGE + 1, 0, "longer than its slot"),
        (to, slot(), PAGE, PAGE + 1, "outside the peer's slots"),
        (to, slot(), 2, usize::MAX, "outside the peer's slots"),
        (to, foreign_slot, 1, 0, "not from the outbound pool"),
        (foreign_target, slot(), 1, 0, "another endpoint's"),
    ];
    for (to, slot, length, offset, reason) in cases {
        writer.endpoint.write(to, slot, length, offset, 0, 0);
        assert_eq!(writer.endpoint.before_sleep(), Sleep::AtMost(Duration::ZERO));
        writer.progress(Instant::now());
        let error = writer.written.pop().unwrap().1.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    writer.assert_all_written(0);
}

#[test]
fn a_bad_card_is_refused_by_name() {
    let mut node = Node::new(1, PAGE);
    let card = node.endpoint.card().to_vec();
    let mut refusal = |card: &[u8]| node.endpoint.target(card).unwrap_err().to_string();
    let altered = |at: usize, bytes: &[u8]| {
        let mut card = card.clone();
        card[at..][..bytes.len()].copy_from_slice(bytes);
        card
    };
    for length in 0..card.len() {
        assert!(refusal(&card[..length]).contains("malformed"));
    }
    let protocol = 4 + usize::from(card[0]);
    let (family, pool_length) = (protocol + 16, card.len() - 8);
    assert!(refusal(&altered(0, &[0xff; 4])).contains("malformed"));
    assert!(refusal(&altered(4, b"opx")).contains("the peer's fabric is \"opx"));
    assert!(refusal(&altered(protocol, &[99, 0, 0, 0])).contains("protocol 99"));
    assert!(refusal(&altered(protocol + 4, &[99, 0, 0, 0])).contains("version 99"));
    assert!(refusal(&altered(family, &[99])).contains("address does not match"));
    assert!(refusal(&altered(pool_length, &[0; 8])).contains("bounds"));
}

#[test]
fn a_write_with_the_wrong_key_changes_nothing_and_spares_other_peers() {
    let [mut stale, mut writer, mut reader] = [(); 3].map(|()| Node::new(2, PAGE));
    let mut card = reader.endpoint.card().to_vec();
    let key = card.len() - 24;
    card[key] ^= 0x55;
    let to = stale.endpoint.target(&card).unwrap();
    stale.write(to, PAGE, 0, 1);
    drive([&mut stale, &mut reader], |[stale, _]| !stale.written.is_empty());

    let to = writer.target(&reader);
    writer.write(to, PAGE, PAGE, 2);
    drive([&mut writer, &mut reader], |[_, reader]| !reader.landed.is_empty());
    assert_eq!(reader.landed, [2]);
    assert!(reader.inbox[0].iter().all(|&byte| byte == 0));
}

#[test]
fn writes_to_a_peer_that_never_answers_fail_in_order_and_free_their_slots() {
    let (mut writer, silent) = (Node::new(4, PAGE), Node::new(4, PAGE));
    let to = writer.target(&silent);
    (0..4).for_each(|tag| writer.write(to, PAGE, 0, tag));
    writer.progress(Instant::now());
    assert!(writer.written.is_empty());
    assert_ne!(writer.endpoint.before_sleep(), Sleep::OnDescriptor);

    writer.progress(Instant::now() + MUCH_LATER);
    assert_eq!(writer.outbound.available(), 4);
    assert_eq!(writer.written.len(), 4);
    for (tag, (context, result)) in (0..).zip(writer.written) {
        assert_eq!(context, tag);
        assert!(result.unwrap_err().to_string().contains("took no write for 3s"));
    }
}

#[test]
fn a_killed_peer_fails_its_own_writes_and_no_others() {
    let remote = Remote::spawn();
    let (mut writer, mut reader) = (Node::new(64, SLOT), Node::new(1, SLOT));
    let doomed = writer.endpoint.target(&remote.card).unwrap();
    writer.connect(doomed);
    remote.freeze();
    (0..64).for_each(|tag| writer.write(doomed, SLOT, 0, tag));
    drop(remote);
    drive([&mut writer], |[writer]| writer.written.len() == 64);
    assert!(writer.written.drain(..).any(|(_, result)| result.is_err()));

    let to = writer.target(&reader);
    writer.write(to, SLOT, 0, 99);
    drive([&mut writer, &mut reader], |[w, r]| !w.written.is_empty() && r.landed == [99]);
    writer.assert_all_written(1);
    assert!(*reader.inbox[0] == pattern(99, SLOT));
}

#[test]
fn writes_stuck_at_a_frozen_peer_become_overdue_and_dropping_frees_their_slots() {
    let remote = Remote::spawn();
    let mut writer = Node::new(128, SLOT);
    let to = writer.endpoint.target(&remote.card).unwrap();
    writer.connect(to);
    remote.freeze();
    // More than the kernel's buffers or the peer's posted receives can absorb.
    (0..128).for_each(|tag| writer.write(to, SLOT, 0, tag));
    writer.progress(Instant::now());
    writer.progress(Instant::now() + MUCH_LATER);

    let stuck = 128 - writer.outbound.available();
    // An RDMA device finishes, by itself, all that its frozen process had room for.
    assert!(stuck > 0 || rdma_is_tested());
    assert_eq!(writer.written.len() + stuck, 128);
    assert_eq!(writer.endpoint.overdue(Instant::now() + 2 * MUCH_LATER), stuck);
    drop(writer.endpoint);
    assert_eq!(writer.outbound.available(), 128);
}

#[test]
fn dropping_an_endpoint_with_writes_in_flight_frees_their_slots() {
    let (mut writer, mut reader) = (Node::new(64, SLOT), Node::new(1, SLOT));
    let to = writer.target(&reader);
    writer.endpoint.probe(to, 1, 1);
    drive([&mut writer, &mut reader], |[_, reader]| reader.landed == [1]);
    (0..64).for_each(|tag| writer.write(to, SLOT, 0, tag));
    assert!(writer.outbound.available() < 64);
    drop(writer.endpoint);
    assert_eq!(writer.outbound.available(), 64);
}

#[test]
fn unread_writes_do_no_harm_when_either_end_closes() {
    for writer_closes in [false, true] {
        let [mut writer, mut reader, other] = [(); 3].map(|()| Node::new(8, PAGE));
        let to = writer.target(&reader);
        writer.endpoint.probe(to, 0, 0);
        drive([&mut writer, &mut reader], |[_, reader]| reader.landed == [0]);
        (1..=8).for_each(|tag| writer.write(to, PAGE, 0, tag));
        drive([&mut writer], |[writer]| writer.written.len() == 9);
        if writer_closes {
            drop(writer);
            thread::sleep(Duration::from_millis(100));
            // Dialling makes the provider look for news of its other connections.
            let to = reader.target(&other);
            reader.endpoint.probe(to, 0, 0);
            drive([&mut reader], |[reader]| reader.landed.len() == 9);
        }
        drop(reader.endpoint);
        assert_eq!(*reader.inbox[0] == pattern(8, PAGE), writer_closes || rdma_is_tested());
    }
}

#[test]
fn nothing_lands_in_the_pool_of_a_dropped_endpoint() {
    let (mut writer, mut reader) = (Node::new(32, SLOT), Node::new(32, SLOT));
    let to = writer.target(&reader);
    (0..32).for_each(|tag| writer.write(to, SLOT, tag as usize * SLOT, tag));
    drive([&mut writer, &mut reader], |[_, reader]| !reader.landed.is_empty());
    drop(reader.endpoint);
    reader.inbox.iter_mut().for_each(|slot| slot.fill(0));
    drive([&mut writer], |[writer]| writer.written.len() == 32);
    assert!(reader.inbox.iter().all(|slot| slot.iter().all(|&byte| byte == 0)));
}

#[test]
fn a_writer_that_goes_in_the_middle_of_a_write_leaves_its_target_working() {
    const HUGE: usize = 16 << 20;
    let (mut doomed, mut reader) = (Node::new(1, HUGE), Node::new(1, HUGE));
    let to = doomed.target(&reader);
    doomed.endpoint.probe(to, 1, 1);
    drive([&mut doomed, &mut reader], |[_, reader]| reader.landed == [1]);
    doomed.write(to, HUGE, 0, 2);
    reader.progress(Instant::now());
    drop(doomed);

    let mut writer = Node::new(1, PAGE);
    let to = writer.target(&reader);
    writer.write(to, PAGE, HUGE - PAGE, 3);
    drive([&mut writer, &mut reader], |[_, reader]| reader.landed.contains(&3));
    assert_eq!(reader.inbox[0][HUGE - PAGE..], pattern(3, PAGE));
}
