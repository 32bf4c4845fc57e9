use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use fastrand::Rng;
use sframe_common::{
    record::{Origin, Resumed},
    time::Time,
};

use super::{Delivery, Effort, Policy, Sample, Trigger};

#[derive(Clone, Copy)]
enum Record {
    Began(u64),
    Ended(u64, u64),
    /// A snapshot has found the thread waiting.
    Found(u64),
}
use Record::{Began, Ended, Found};

/// Gives each wait's start and length, and the count of losses. The run ends at 1,000.
fn run_under(policy: Policy, records: &[Record], going_on: Option<u64>) -> (Vec<(u64, u64)>, u64) {
    let (sender, waits) = mpsc::channel();
    let sink = move |it: &Sample| sender.send((it.time.nanos, it.value as u64)).unwrap();
    let mut delivery = Delivery::new(policy, sink);
    let origin = |time| Origin { time: Time::from_nanos(time), pid: 1, tid: 2 };
    for &record in records {
        match record {
            Ended(began, end) => {
                delivery.end_wait(Resumed {
                    kind: 0,
                    origin: origin(end),
                    began: origin(began).time,
                });
            }
            Began(time) | Found(time) => {
                let sample = Sample {
                    time: origin(time).time,
                    trigger: Trigger::Blocked,
                    value: 0,
                    is_snapshot: matches!(record, Found(_)),
                    finished_in_userspace: false,
                    fields: &[],
                    pid: 1,
                    tid: 2,
                    process_name: b"",
                    thread_name: b"",
                    placement: &Arc::default(),
                    frames: &[],
                    stop: None,
                };
                delivery.accept(&sample, Effort::default());
            }
        }
    }
    delivery.end_all_waits(origin(1000).time, going_on.map(origin).as_slice());
    let waits: Vec<_> = waits.try_iter().collect();
    assert_eq!(delivery.stats.samples, waits.len() as u64);
    (waits, delivery.stats.lost)
}

fn run(records: &[Record], going_on: Option<u64>) -> (Vec<(u64, u64)>, u64) {
    run_under(Policy { min_wait: Some(Duration::ZERO), ..Policy::default() }, records, going_on)
}

#[test]
fn a_lost_record_invents_no_time() {
    assert_eq!(
        run(&[Began(10), Ended(10, 15), Began(20)], Some(20)),
        (vec![(10, 5), (20, 980)], 0)
    );
    // The end, before the thread's exit; the end and the next start; the end, before another wait.
    assert_eq!(run(&[Began(10)], None), (vec![], 1));
    assert_eq!(run(&[Began(10), Ended(500, 600)], None), (vec![], 1));
    assert_eq!(run(&[Began(10)], Some(500)), (vec![], 1));
    assert_eq!(run(&[Began(10), Began(20), Ended(20, 27)], None), (vec![(20, 7)], 1));
}

#[test]
fn a_snapshot_counts_once_whether_it_is_early_or_late() {
    assert_eq!(run(&[Found(12), Ended(12, 20)], None), (vec![(12, 8)], 0));
    assert_eq!(run(&[Ended(12, 20), Found(12)], None), (vec![(12, 8)], 0));
    assert_eq!(run(&[Began(10), Found(12), Ended(10, 20)], None), (vec![(10, 10)], 0));
}

#[test]
fn short_waits_are_left_out_and_the_limit_holds() {
    let records = [(0, 4), (10, 15), (20, 26), (30, 37)].map(|(a, b)| [Began(a), Ended(a, b)]);
    let policy =
        Policy { min_wait: Some(Duration::from_nanos(5)), limit: Some(2), ..Policy::default() };
    assert_eq!(run_under(policy, records.as_flattened(), None), (vec![(10, 5), (20, 6)], 0));
}

#[test]
fn just_the_waits_with_both_records_count_when_those_are_lost_or_repeated() {
    for seed in 0..2000 {
        let (mut random, repeats) = (Rng::with_seed(seed), seed % 2 == 1);
        let (mut records, mut whole, mut unended, mut time) = (Vec::new(), Vec::new(), 0, 0);
        for _ in 0..20 {
            let (began, length) = (time + random.u64(1..20), random.u64(1..20));
            time = began + length;
            let [starts, ends] = [(); 2].map(|()| random.usize(..if repeats { 3 } else { 2 }));
            records.extend([Began(began)].repeat(starts));
            records.extend([Ended(began, time)].repeat(ends));
            whole.extend((starts > 0 && ends > 0).then_some((began, length)));
            unended += u64::from(starts > 0 && ends == 0);
        }
        let (waits, lost) = run(&records, None);
        assert_eq!(waits, whole, "seed {seed}");
        assert!(lost == unended || repeats && lost > unended, "seed {seed}");
    }
}
