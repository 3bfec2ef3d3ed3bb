//! Multicasts, barriers and all-gathers between real engines.

use std::time::Duration;

use faro_collective::{Group, Options, Outcome, Schedule};

use crate::cluster::*;

fn broadcast(groups: &[Group], root: usize, length: usize) {
    let value = bytes(length, length);
    let own = |group: &Group| if group.rank() == root { value.clone() } else { b"unused".to_vec() };
    let outcomes = everywhere(groups, |group| group.broadcast(root, own(group)));
    let expected = Outcome::Bytes(value);
    assert!(outcomes.iter().all(|it| *it == expected), "{length} bytes from rank {root}");
}

#[test]
fn each_schedule_brings_every_member_the_message_and_each_block_once() {
    for transport in TRANSPORTS {
        let cluster = Cluster::with(&config(transport), transport == TRANSPORTS[1], 3);
        let sent = || cluster.nodes.iter().map(|node| node.count("sent.blocks")).sum::<u64>();
        let cases = Schedule::ALL.into_iter().flat_map(|it| [3, 4, 7].map(|size| (it, size)));
        for (context, (schedule, size)) in (0..).zip(cases) {
            let options = Options { schedule, block_size: 40_000, ..Options::default() };
            let (groups, before) = (cluster.join_all(context, size, options), sent());
            broadcast(&groups, context as usize % size, 440_001);
            assert_eq!(sent() - before, 12 * (size as u64 - 1));
            cluster.finish(&groups);
        }
    }
}

#[test]
fn collectives_work_in_groups_of_any_size() {
    for transport in TRANSPORTS {
        let cluster = Cluster::new(transport, 2);
        for size in [2, 1, 3, 5, 8, 33] {
            let groups = cluster.join_all(size as u64, size, Options::default());
            for (turn, length) in [0, 1000, 150_000].into_iter().enumerate() {
                broadcast(&groups, (size - 1) * turn / 2, length);
                let part = |rank: usize| bytes(rank, if rank == 1 { length } else { rank });
                let gathered = everywhere(&groups, |group| group.all_gather(part(group.rank())));
                let expected = Outcome::Parts((0..size).map(|rank| part(rank).into()).collect());
                assert!(gathered.iter().all(|it| *it == expected), "{size} members");
            }
            cluster.finish(&groups);
        }
    }
}

#[test]
fn gathered_parts_stay_in_the_message_that_brought_them() {
    let cluster = Cluster::new(TRANSPORTS[0], 2);
    let groups = cluster.join::<4>(1);
    let gathered = everywhere(&groups, |group| group.all_gather(bytes(group.rank(), 150_000)));
    let Outcome::Parts(parts) = &gathered[3] else { panic!("an all-gather brought no parts") };
    // Rank 1 passes on rank 0's part after its own, with a length between them.
    assert_eq!(parts[0].as_ptr().addr(), parts[1].as_ptr_range().end.addr() + size_of::<u32>());
    cluster.finish(&groups);
}

#[test]
fn nobody_leaves_a_barrier_before_the_last_member_enters_it() {
    for transport in TRANSPORTS {
        let cluster = Cluster::new(transport, 3);
        let groups = cluster.join::<5>(1);
        for last in &groups {
            let others = groups.iter().filter(|group| group.rank() != last.rank());
            let early: Vec<_> = others.map(Group::barrier).collect();
            assert!(early.iter().all(|it| it.wait(Duration::from_millis(5)) == Ok(None)));
            done(last.barrier());
            early.into_iter().for_each(done);
        }
        cluster.finish(&groups);
    }
}

#[test]
fn no_block_is_sent_to_a_member_that_is_not_ready() {
    for transport in TRANSPORTS {
        let cluster = Cluster::new(transport, 2);
        let groups @ [root, other] = &cluster.join(1);
        let queued = [root.broadcast(0, bytes(1, 2 * MIB)), root.broadcast(0, bytes(2, MIB))];
        done(root.send(1, 0, Vec::new()));
        message(other.receive(None, None));
        assert_eq!(cluster.nodes[0].count("sent.blocks"), 0);
        // A close waits for what was started before it.
        let closed = root.close();
        for (request, value) in queued.into_iter().zip([bytes(1, 2 * MIB), bytes(2, MIB)]) {
            let expected = Ok(Outcome::Bytes(value));
            assert!(other.broadcast(0, Vec::new()).finish() == expected);
            assert!(request.finish() == expected);
        }
        done(closed);
        cluster.finish(&groups[1..]);
    }
}
