use std::{
    fs,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use jiff::{Timestamp, Zoned, tz::TimeZone};

use super::*;
use crate::profile::{
    Profile, ValueType,
    output::{self, Format},
};

mod rolling;

const ROOMY: Retention = Retention {
    age: Duration::from_secs(3600),
    disk_bytes: 1 << 20,
    memory_bytes: 1 << 20,
    sum_bytes: 1 << 20,
};

fn aged(seconds: u64) -> Profile {
    Profile {
        start: SystemTime::now() - Duration::from_secs(seconds),
        duration: Duration::from_secs(1),
        ..Profile::empty(vec![ValueType::new("samples", "count")])
    }
}

fn ages(store: &Store) -> Vec<u64> {
    let age = |entry: &Entry| store.read(entry).unwrap().unwrap().start.elapsed().unwrap();
    store.entries().iter().map(|entry| age(entry).as_secs() / 1000).collect()
}

#[test]
fn entries_and_bookmarks_outlast_the_agent_and_a_clock_that_goes_back() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(Some(folder.path()), ROOMY).unwrap();
    store.append(&aged(1000)).unwrap();
    let first = store.entries()[0];
    store.set_bookmark("otlp", Bookmark { done: first.id, parts: 2 });
    let second_agent = Store::open(Some(folder.path()), ROOMY).err().unwrap();
    assert!(format!("{second_agent:#}").contains("another agent"));
    // Another test's child may hold the lock between its fork and its exec.
    let copy = tempfile::tempdir().unwrap();
    for file in fs::read_dir(&folder).unwrap().flatten() {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }

    fs::write(copy.path().join(".sframe-half"), "x").unwrap();
    let store = Store::open(Some(copy.path()), ROOMY).unwrap();
    assert!(!copy.path().join(".sframe-half").exists());
    assert_eq!(store.entries(), [first]);
    assert_eq!(store.follow("otlp"), Bookmark { done: first.id, parts: 2 });
    store.append(&aged(2000)).unwrap();
    assert_eq!(store.first_after(first.id), Some(store.entries()[1]));
    assert_eq!(ages(&store), [1, 2]);
}

#[test]
fn the_oldest_go_first_and_strangers_stay() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mine.pb.gz"), "x").unwrap();
    let size = output::encode(&aged(0), Format::Pprof).unwrap().len() as u64;
    let two = size * 5 / 2;
    for (path, retention, kept) in [
        (Some(folder.path().join("age")), ROOMY, &[3, 2, 1][..]),
        (Some(folder.path().to_owned()), Retention { disk_bytes: two, ..ROOMY }, &[2, 1]),
        (None, Retention { memory_bytes: two, ..ROOMY }, &[2, 1]),
    ] {
        let store = Store::open(path.as_deref(), retention).unwrap();
        [4000, 3000, 2000, 1000].iter().for_each(|age| store.append(&aged(*age)).unwrap());
        assert_eq!(ages(&store), kept);
        if let Some(path) = path {
            let files = fs::read_dir(path).unwrap().flatten();
            assert_eq!(files.filter_map(|it| Entry::of_path(&it.path())).count(), kept.len());
        }
    }
    assert!(folder.path().join("mine.pb.gz").exists());
}

#[test]
fn format_1_keeps_its_names_and_a_later_one_is_refused() {
    let entry = Entry::of_path("20250131T090000.250Z_15001ms_7.pb.gz".as_ref()).unwrap();
    let start = UNIX_EPOCH + Duration::from_millis(1_738_314_000_250);
    let duration = Duration::from_millis(15_001);
    assert_eq!(entry, Entry { id: 7, last_id: 7, window: None, start, duration, bytes: 0 });

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("FORMAT"), "sframe store 3\n").unwrap();
    let error = Store::open(Some(folder.path()), ROOMY).err().unwrap();
    assert!(format!("{error:#}").contains("format 3"));
}

#[test]
fn times_are_read_as_people_type_them() {
    let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let now = Zoned::new("2025-01-31T09:00:00Z".parse().unwrap(), berlin);
    let read = |text, start| {
        let time = time::parse(text, &now, start)?;
        Ok::<_, String>(Timestamp::try_from(time).unwrap().strftime("%d %H:%M").to_string())
    };
    let ages = ["15m", "15M", "900", "15 min ago", "15 minutes ago", "-15m", "now-15m"];
    let clocks = ["9:45", "09:45:00", "9:45 AM", "today 09:45", "08:45 UTC", "10:45+02:00"];
    let dates = ["2025-01-31 09:45", "2025-01-31T09:45", "2025/1/31 9:45", "2025-01-31 08:45 UTC"];
    let exact = ["2025-01-31t08:45:00z", "1738313100", "@1738313100", "1738313100000"];
    let printed = ["Fri, 31 Jan 2025 09:45:00 +0100", "Fri Jan 31 08:45:00 UTC 2025"];
    for text in [&ages[..], &clocks, &dates, &exact, &printed].concat() {
        assert_eq!(read(text, None).as_deref(), Ok("31 08:45"), "{text}");
    }
    for (text, time) in [
        ("now", "31 09:00"),
        ("23:00", "30 22:00"),
        ("3pm", "30 14:00"),
        ("yesterday", "29 23:00"),
        ("Yesterday at 03:10", "30 02:10"),
        ("2025-01-02", "01 23:00"),
        ("20250102", "01 23:00"),
        ("202501020930", "02 08:30"),
    ] {
        assert_eq!(read(text, None).as_deref(), Ok(time), "{text}");
    }
    let start = time::parse("09:50", &now, None).ok();
    assert_eq!(read("10:10", start).as_deref(), Ok("31 09:10"));
    // A reversed range stays reversed, for its reader to refuse. A night does not.
    assert_eq!(read("09:49", start).as_deref(), Ok("31 08:49"));
    assert_eq!(read("02:00", time::parse("23:00", &now, None).ok()).as_deref(), Ok("31 01:00"));
    for (text, cause) in [
        ("01/02/2025", "either way round"),
        ("2024-10-27 02:30", "clocks change"),
        ("1347", "time of day or an age"),
        ("13.47", "time of day or an age"),
        ("13:47-13:48", "a range"),
        ("9:00 - 9:30", "a range"),
        ("soon", "give an age"),
        ("", "give an age"),
        ("1e300", "give an age"),
    ] {
        assert!(read(text, None).unwrap_err().contains(cause), "{text}");
    }
}
