//! The four schedules, as pure functions.

use std::collections::BTreeSet;

use faro_collective::{Schedule, Transfer};

fn check(schedule: Schedule, members: usize, blocks: usize) {
    let case = format!("{schedule}, {members} members, {blocks} blocks");
    let (mut sent, mut received) = (BTreeSet::new(), BTreeSet::new());
    for rank in 0..members {
        let plan = schedule.plan(members, blocks, rank);
        for transfers in [&plan.sends, &plan.receives] {
            assert!(transfers.is_sorted_by(|a, b| a.step < b.step), "two at once: {case}");
        }
        let mut arrivals = vec![None; blocks];
        for &Transfer { step, peer, block } in &plan.receives {
            assert!(arrivals[block].replace(step).is_none(), "a block comes twice: {case}");
            received.insert((step, peer, rank, block));
        }
        assert!(arrivals.iter().all(|step| step.is_some() == (rank > 0)), "rank {rank}: {case}");
        for &Transfer { step, peer, block } in &plan.sends {
            assert!(arrivals[block] < Some(step), "a block leaves before it comes: {case}");
            sent.insert((step, rank, peer, block));
        }
    }
    assert_eq!(sent, received, "{case}");
    let depth = (members as f64).log2().ceil() as usize;
    let stated = match schedule {
        _ if members == 1 => 0,
        Schedule::BinomialPipeline => blocks + depth - 1,
        Schedule::Chain => blocks + members - 2,
        Schedule::Tree => blocks * depth,
        Schedule::Sequential => blocks * (members - 1),
    };
    let taken = sent.last().map_or(0, |&(step, ..)| step + 1);
    assert_eq!(taken, stated, "{case}");
}

#[test]
fn every_member_gets_every_block_exactly_once_in_the_stated_steps() {
    for schedule in Schedule::ALL {
        for members in 1..=64 {
            (1..=13).chain([64]).for_each(|blocks| check(schedule, members, blocks));
        }
        check(schedule, 1000, 25);
    }
}

#[test]
fn a_schedule_is_known_by_its_name() {
    assert!(Schedule::ALL.iter().all(|&it| it.to_string().parse() == Ok(it)));
    assert!("star".parse::<Schedule>().unwrap_err().contains("\"star\" is not"));
}
