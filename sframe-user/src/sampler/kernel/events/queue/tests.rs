use std::{
    collections::{BTreeSet, VecDeque},
    ops::Deref,
    sync::atomic::Ordering::Relaxed,
};

use bytemuck::{Zeroable, bytes_of};
use fastrand::Rng;
use perf_event_open_sys::bindings::PERF_RECORD_COMM;
use sframe_common::{
    record::{Origin, SampleHeader, kind},
    time::Time,
};

use super::{Event, Queue, Rings};

const PID: u32 = 7;

/// Three CPUs that go on while they are read. Each event is known by its time.
struct Machine {
    random: Rng,
    /// The most events between two reads.
    pace: usize,
    /// How many records a side-band ring holds.
    capacity: usize,
    time: u64,
    sideband: [Vec<u64>; 3],
    /// Samples that have their times, and are still being walked.
    walking: Vec<u64>,
    records: VecDeque<u64>,
    changes: BTreeSet<u64>,
    samples: u64,
}

impl Machine {
    fn new(seed: u64, pace: usize, capacity: usize) -> Self {
        let (sideband, walking, records, changes) = Default::default();
        let random = Rng::with_seed(seed);
        Self { random, pace, capacity, time: 0, sideband, walking, records, changes, samples: 0 }
    }

    fn change(&mut self, cpu: usize) {
        self.time += 1;
        self.changes.insert(self.time);
        if self.sideband[cpu].len() < self.capacity {
            self.sideband[cpu].push(self.time);
        }
    }

    fn sample(&mut self) {
        (self.time, self.samples) = (self.time + 1, self.samples + 1);
        self.walking.push(self.time);
    }

    fn run(&mut self) {
        for _ in 0..self.random.usize(..=self.pace) {
            match self.random.usize(..4) {
                cpu @ ..3 => self.change(cpu),
                _ => self.sample(),
            }
        }
        self.records.extend(self.walking.extract_if(.., |_| self.pace == 0 || self.random.bool()));
    }
}

impl Rings for Machine {
    fn read_sideband(&mut self, mut take: impl FnMut(&[u8], bool)) {
        for cpu in 0..self.sideband.len() {
            self.run();
            let renamed = |time: u64| {
                let header = [&PERF_RECORD_COMM.to_ne_bytes()[..], &[0, 0], &32_u16.to_ne_bytes()];
                [&header.concat(), bytes_of(&[PID; 2]), b"name\0\0\0\0", &time.to_ne_bytes()]
                    .concat()
            };
            let times = std::mem::take(&mut self.sideband[cpu]);
            take(
                &Vec::from_iter(times.iter().copied().flat_map(renamed)),
                times.len() == self.capacity,
            );
        }
    }

    fn next_record(&mut self) -> Option<impl Deref<Target = [u8]>> {
        if self.random.usize(..8) == 0 {
            self.run();
        }
        let origin =
            Origin { time: Time::from_nanos(self.records.pop_front()?), pid: PID, tid: PID };
        Some(bytes_of(&SampleHeader { kind: kind::SAMPLE, origin, ..Zeroable::zeroed() }).to_vec())
    }
}

/// What is ready, as a letter for each event's kind, and its time.
fn take(queue: &mut Queue<Machine>) -> Vec<(char, u64)> {
    let ready = queue.take_ready().into_iter().inspect(|timed| queue.backlog.remove(timed));
    let letter = |event| match event {
        Event::Sample(_) => 's',
        Event::LossBegan => '(',
        Event::LossEnded => ')',
        _ => 'c',
    };
    ready.map(|timed| (letter(timed.event), timed.time.nanos)).collect()
}

#[test]
fn rings_are_merged_in_time_order() {
    let mut queue = Queue::new(Machine::new(0, 0, 9), usize::MAX);
    queue.rings.change(2);
    queue.rings.sample();
    queue.rings.change(0);
    queue.drain();
    assert_eq!(take(&mut queue), [('c', 1), ('s', 2), ('c', 3)]);
    assert!(!queue.is_unsettled());
}

#[test]
fn a_loss_encloses_the_samples_that_it_may_concern() {
    let mut queue = Queue::new(Machine::new(0, 0, 2), usize::MAX);
    queue.rings.sample();
    (0..3).for_each(|_| queue.rings.change(0));
    queue.rings.sample();
    queue.drain();
    assert_eq!(take(&mut queue), [('s', 1), ('c', 2), ('c', 3), ('(', 3), ('s', 5)]);
    assert!(queue.is_unsettled());
    queue.drain();
    assert_eq!(take(&mut queue), [(')', 5)]);
}

/// Rings overflow, walks end out of order, and the reader falls behind.
#[test]
fn a_sample_follows_every_earlier_change_or_word_of_its_loss() {
    let (mut losses, mut dropped) = (0, 0);
    for seed in 0..300 {
        let (capacity, budget) =
            [(999, usize::MAX), (4, usize::MAX), (999, 8 << 10)][seed as usize % 3];
        let mut queue = Queue::new(Machine::new(seed, 4, capacity), budget);
        let (mut heard, mut samples) = (BTreeSet::new(), BTreeSet::new());
        // The end of a loss has `/proc` read, which makes up for the changes until then.
        let (mut is_losing, mut made_up_for) = (false, 0);
        for round in 0..60 {
            queue.rings.pace = if round < 50 { 4 } else { 0 };
            queue.drain();
            if round < 50 && queue.rings.random.usize(..4) != 0 {
                continue;
            }
            for (letter, time) in take(&mut queue) {
                match letter {
                    'c' => assert!(heard.last() < Some(&time) && heard.insert(time), "seed {seed}"),
                    's' => {
                        let mut earlier = queue.rings.changes.range(made_up_for.min(time)..time);
                        assert!(is_losing || earlier.all(|it| heard.contains(it)), "seed {seed}");
                        assert!(samples.insert(time), "seed {seed}");
                    }
                    _ => {
                        assert_eq!(is_losing, letter == ')', "seed {seed}");
                        (is_losing, made_up_for) = (!is_losing, queue.rings.time + 1);
                        losses += u32::from(is_losing);
                    }
                }
            }
        }
        assert!(!is_losing && !queue.is_unsettled(), "seed {seed}");
        assert_eq!(
            samples.len() as u64 + queue.dropped_samples,
            queue.rings.samples,
            "seed {seed}"
        );
        assert_eq!(queue.backlog.bytes.load(Relaxed), 0);
        assert!(seed % 3 != 0 || heard == queue.rings.changes && made_up_for == 0, "seed {seed}");
        dropped += queue.dropped_samples;
    }
    assert!(losses > 100 && dropped > 100, "{losses} losses, {dropped} dropped");
}
