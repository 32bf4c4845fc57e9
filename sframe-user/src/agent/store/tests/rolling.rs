//! Roll-ups, against sums that are kept beside them.

use std::{
    collections::BTreeMap,
    fs,
    ops::Range,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use super::ROOMY;
use crate::{
    agent::store::{Bookmark, Reading, Retention, Store, Visit, all_time},
    profile::{
        Label, LabelValue, Profile, Sample, ValueType,
        query::{Filter, Kept},
        roll::{Fields, Fineness, Heading, Roll},
    },
};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const FOREVER: Retention =
    Retention { age: Duration::from_secs(1 << 32), disk_bytes: 1 << 30, ..ROOMY };

/// By service and stack.
type Totals = BTreeMap<(String, Vec<String>), [i64; 2]>;

/// A midnight in UTC.
fn first() -> SystemTime {
    UNIX_EPOCH + HOUR * 24 * 20_000
}

fn interval(random: &mut fastrand::Rng, start: SystemTime, period: i64) -> Profile {
    let types = vec![ValueType::new("samples", "count"), ValueType::cpu()];
    let mut profile = Profile { start, duration: MINUTE, period, ..Profile::empty(types) };
    for _ in 0..random.usize(..6) {
        let stack =
            (0..random.usize(..4)).map(|_| profile.add_mark(format!("f{}", random.u8(..4))));
        let (locations, count) = (stack.collect(), random.i64(1..300));
        let value = LabelValue::Text(format!("s{}", random.u8(..3)));
        let (labels, time) = ([Label { key: "service".into(), value }].into(), count * period);
        let values = vec![count, if random.u8(..8) == 0 { time + 1 } else { time }];
        profile.samples.push(Sample { locations, values, labels });
    }
    profile
}

fn add(totals: &mut Totals, profile: &Profile, samples: &[Sample]) {
    for sample in samples {
        let stack = profile.frames(sample).map(|it| it.function.name.clone()).collect();
        let sums = totals.entry((sample.text_label("service").unwrap().into(), stack)).or_default();
        sums.iter_mut().zip(&sample.values).for_each(|(sum, value)| *sum += value);
    }
}

struct Filled {
    folder: tempfile::TempDir,
    store: Store,
    intervals: Vec<Profile>,
}

impl Filled {
    /// Intervals of a minute, some way apart, and at two rates.
    fn new(hours: u32, retention: Retention) -> Self {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
        let store = Store::open(Some(folder.path()), retention).unwrap();
        let minutes = (0..hours * 60).filter(|it| it % 97 < 7);
        let make =
            |at| interval(&mut random, first() + MINUTE * at, if at % 700 < 600 { 50 } else { 9 });
        let intervals: Vec<_> = minutes.map(make).collect();
        intervals.iter().for_each(|it| store.append(it).unwrap());
        Self { folder, store, intervals }
    }

    fn roll_up(&self, hours: u32) {
        self.store.roll_up(first() + HOUR * hours, &|| false).unwrap();
    }

    fn expected(&self, range: &Range<SystemTime>) -> Totals {
        let (mut totals, wanted) = (Totals::new(), self.intervals.iter());
        wanted
            .filter(|it| range.contains(&it.start))
            .for_each(|it| add(&mut totals, it, &it.samples));
        totals
    }

    fn files(&self) -> usize {
        Visit::begin(self.folder.path()).unwrap().entries().unwrap().len()
    }
}

fn visited(folder: &Path, range: &Range<SystemTime>, fineness: Fineness) -> Totals {
    let (visit, mut totals) = (Visit::begin(folder).unwrap(), Totals::new());
    let entries = visit.entries().unwrap();
    for batch in Reading::new(visit, entries, range.clone(), fineness, 4000) {
        let profile = batch.roll.into_profile().unwrap().0;
        add(&mut totals, &profile, &profile.samples);
    }
    totals
}

fn copy(from: &Path) -> tempfile::TempDir {
    let to = tempfile::tempdir().unwrap();
    for file in fs::read_dir(from).unwrap().flatten() {
        fs::copy(file.path(), to.path().join(file.file_name())).unwrap();
    }
    to
}

#[test]
fn totals_stay_exact_at_every_age_and_in_every_range_of_whole_steps() {
    for sum_bytes in [5000, 1 << 20] {
        let (filled, mut random) =
            (Filled::new(60, Retention { sum_bytes, ..FOREVER }), fastrand::Rng::with_seed(1));
        for hours in [1, 7, 30, 49, 61, 100] {
            filled.roll_up(hours);
            for fineness in [Fineness::Totals, Fineness::AsItIs] {
                let start = first() + MINUTE * 5 * random.u32(..700);
                for range in [all_time(), start..start + MINUTE * 5 * random.u32(1..400)] {
                    let found = visited(filled.folder.path(), &range, fineness);
                    assert!(found == filled.expected(&range), "{hours} h, {range:?}");
                }
            }
        }
        assert!(filled.files() * if sum_bytes > 5000 { 15 } else { 2 } < filled.intervals.len());
    }
}

#[test]
fn recent_intervals_keep_their_own_times_through_a_filter() {
    let filled = Filled::new(12, FOREVER);
    filled.roll_up(13);
    assert!(filled.files() <= 4);
    let filter = Filter { conditions: vec!["service=s1".parse().unwrap()], ..Filter::default() };
    let mut intervals = filled.intervals.iter();
    for batch in filled.store.query(&all_time(), Fineness::AsItIs, &|| false) {
        assert!(batch.roll.coverage.coarsest.is_zero());
        let (mut profile, steps) = batch.roll.into_profile().unwrap();
        filter.apply(&mut profile, &mut Kept::default());
        let times: Vec<_> = steps.times().map(|it| it.start).collect();
        for ((start, samples), total) in
            steps.split(&profile, &times).iter().zip(steps.totals(&profile))
        {
            let (mut found, mut expected) =
                (Totals::new(), filled.expected(&(*start..*start + MINUTE)));
            add(&mut found, &profile, samples);
            expected.retain(|(service, _), _| service == "s1");
            assert_eq!((*start, &found), (intervals.next().unwrap().start, &expected));
            assert_eq!(total as i64, found.values().map(|it| it[0]).sum::<i64>());
        }
    }
    assert!(intervals.next().is_none());
}

#[test]
fn a_reader_keeps_its_files_and_what_is_left_behind_counts_once() {
    let filled = Filled::new(30, FOREVER);
    let reader = Visit::begin(filled.folder.path()).unwrap();
    [20, 31, 100].into_iter().for_each(|hours| filled.roll_up(hours));
    assert!(filled.files() > filled.intervals.len());
    let (killed, all) = (copy(filled.folder.path()), filled.expected(&all_time()));
    assert!(visited(killed.path(), &all_time(), Fineness::Totals) == all);

    drop(reader);
    // Another test's child may hold the lock between its fork and its exec.
    while filled.store.remove_replaced() > 0 {}
    let restarted = Store::open(Some(killed.path()), FOREVER).unwrap();
    assert_eq!(restarted.entries(), filled.store.entries());
    while restarted.remove_replaced() > 0 {}
    assert_eq!(Visit::begin(killed.path()).unwrap().entries().unwrap().len(), filled.files());
    assert!(visited(killed.path(), &all_time(), Fineness::Totals) == all);
}

#[test]
fn what_is_unsent_or_unreadable_stays_as_it_is() {
    let filled = Filled::new(12, FOREVER);
    let entries = filled.store.entries();
    filled.store.follow("otlp");
    filled.store.set_bookmark("otlp", Bookmark { done: entries[20].id, parts: 0 });
    let path = filled.folder.path().join(entries[3].file_name());
    let content = fs::read(&path).unwrap();
    fs::write(&path, &content[..20]).unwrap();
    filled.roll_up(100);
    let plain = filled.store.entries().into_iter().filter(|it| it.window.is_none());
    assert!(plain.eq([entries[3]].into_iter().chain(entries[21..].iter().copied())));

    fs::write(&path, content).unwrap();
    let restarted = copy(filled.folder.path());
    Store::open(Some(restarted.path()), FOREVER)
        .unwrap()
        .roll_up(first() + HOUR * 100, &|| false)
        .unwrap();
    assert!(
        visited(restarted.path(), &all_time(), Fineness::Totals) == filled.expected(&all_time())
    );
}

#[test]
fn a_damaged_roll_up_adds_all_of_itself_or_nothing() {
    let filled = Filled::new(3, FOREVER);
    let batch = filled.store.query(&all_time(), Fineness::AsItIs, &|| false).next().unwrap();
    let (sound, mut random) = (batch.roll.encode(), fastrand::Rng::with_seed(5));
    let mut refusals = 0;
    for _ in 0..3000 {
        let (mut bytes, mut roll) = (sound.clone(), Roll::new(Fineness::Coarse(MINUTE * 5)));
        bytes[random.usize(..sound.len())] = random.u8(..);
        match Fields::of(&bytes).and_then(|it| roll.add(&it, Heading::default(), &all_time())) {
            Ok(()) => _ = roll.into_profile().map(|(profile, steps)| steps.totals(&profile)),
            Err(_) => {
                assert!(
                    roll.is_empty()
                        && Fields::of(&roll.encode()).map_or(0, |it| it.samples.len()) == 0
                );
                refusals += 1;
            }
        }
    }
    assert!((100..2900).contains(&refusals), "{refusals}");
}
