//! `sframe report`, on our files and on those of others.

use std::{collections::BTreeMap, fs};

use crate::support::{Process, SFRAME, SPIN_MS, Scratch, command, program, provided, record, text};

const STACKS: &str = "app;main;parse;parse 3\napp;main;write;ksys_write_[k] 1\n";

pub fn folder(files: &[(&str, &[u8])]) -> Scratch {
    let scratch = Scratch::new();
    files.iter().for_each(|(name, bytes)| fs::write(scratch.path(name), bytes).unwrap());
    scratch
}

#[track_caller]
pub fn report(scratch: &Scratch, arguments: &str) -> String {
    scratch.run(&format!("'{SFRAME}' report {arguments}"))
}

#[track_caller]
pub fn folded(scratch: &Scratch, arguments: &str) -> String {
    report(scratch, &format!("{arguments} -o .out.folded && cat .out.folded"))
}

#[track_caller]
pub fn assert_refused(scratch: &Scratch, arguments: &str, reason: &str) {
    let script = scratch.script(&format!("exec '{SFRAME}' report {arguments}"));
    let process = Process::spawn(command(&["sh", "-c", &script]));
    process.assert_exits_with(1);
    assert!(process.stderr().contains(reason), "{}", process.stderr());
}

/// The lines below the titles, with single spaces.
pub fn rows(table: &str) -> Vec<String> {
    let rows = table.lines().skip_while(|line| !line.ends_with("FUNCTION")).skip(1);
    rows.map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// Every function's self and total are those that Google's pprof finds.
#[track_caller]
fn assert_agrees_with_pprof(scratch: &Scratch, files: &str, sample_type: &str, unit: &str) {
    let pprof = text(&provided("SFRAME_TEST_PPROF"));
    let options = format!("-symbolize=none -top -nodefraction=0 -sample_index={sample_type}");
    let top = scratch.run(&format!("'{pprof}' {options} -unit={unit} {files}"));
    let number = |cell: &str| cell.trim_end_matches(char::is_alphabetic).parse::<f64>().unwrap();
    // pprof leaves nanoseconds whole, where the table ends at microseconds.
    let theirs = top.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|row| {
        let cells: Vec<_> = row.split_whitespace().collect();
        let name = cells[5..].join(" ").replace(" (inline)", "").replace(" (partial-inline)", "");
        (name, [0, 3].map(|at| number(cells[at]) as u64 / if unit == "ns" { 1000 } else { 1 }))
    });
    let table = report(scratch, &format!("{files} -n 0 --sample-type {sample_type}"));
    let ours = rows(&table).into_iter().map(|row| {
        let cells: Vec<_> = row.splitn(5, ' ').collect();
        let values = [0, 2].map(|at| number(&cells[at].replace('.', "")) as u64);
        (cells[4].trim_end_matches("_[k]").to_owned(), values)
    });
    let ours: BTreeMap<_, _> = ours.collect();
    assert!(!ours.is_empty(), "{table}");
    assert_eq!(ours, theirs.collect());
}

#[test]
fn a_recording_converts_merges_and_filters() {
    let script = r#"for program; do "$program" "$0"; done"#;
    let recording = record(&["sh", "-c", script, SPIN_MS, &program("inlines"), &program("chain")]);
    let (pprof, lines) = (recording.file("cpu.pb.gz"), recording.file("cpu.folded"));
    let original = fs::read_to_string(&lines).unwrap();
    let scratch = Scratch::new();
    assert_eq!(folded(&scratch, &pprof), original);
    assert_eq!(folded(&scratch, &lines), original);

    report(&scratch, &format!("{pprof} {lines} -o sum.pb.gz"));
    let total = format!("Total: {} samples", 2 * recording.stats.samples);
    assert!(report(&scratch, "sum.pb.gz").starts_with(&total));

    let chain = original.lines().filter(|line| line.starts_with("chain;"));
    let chain: String = chain.map(|line| format!("{line}\n")).collect();
    assert_eq!(folded(&scratch, &format!("{pprof} --where thread=chain")), chain);
    let either = format!("{pprof} --where thread=chain --where thread=other");
    assert_eq!(folded(&scratch, &either), chain);
    assert_eq!(folded(&scratch, &format!("{either} --where process=inlines")), "");
    assert_refused(&scratch, &format!("{pprof} --where proces=x"), "pid, process, thread, tid");
    // pprof keeps a compiler's clones apart, and the kernel and the dynamic linker have some.
    let clones = r"'\.(isra|part|cold|constprop|llvm)|_\[k\]$|ld-linux'";
    report(&scratch, &format!("{either} --ignore {clones} -o chain.pb.gz"));
    assert_agrees_with_pprof(&scratch, "chain.pb.gz chain.pb.gz", "cpu", "ns");
}

#[test]
fn the_profiles_of_go_agree_with_pprof() {
    let scratch = Scratch::new();
    scratch.run(r#"go run "$SOURCES/go_profiles.go""#);
    assert_agrees_with_pprof(&scratch, "cpu.prof", "cpu", "ns");
    assert_agrees_with_pprof(&scratch, "heap.prof heap.prof", "inuse_space", "B");
    assert_agrees_with_pprof(&scratch, "mutex.prof", "delay", "ns");
    let blocks = folded(&scratch, "heap.prof --where bytes=4096 --sample-type alloc_objects");
    assert!(blocks.contains(";main.contend 400\n"), "{blocks}");
    assert_refused(&scratch, "cpu.prof heap.prof", "samples/count and inuse_space/bytes");
    assert_refused(&scratch, "mutex.prof --sample-type cpu", "contentions/count, delay/nano");
}

#[test]
fn the_table_counts_recursion_once_and_cannot_steer_a_terminal() {
    let scratch = folder(&[("a", STACKS.as_bytes()), ("b", b"\x1b[2J;\x1b[31mred\x07 1")]);
    let expected = [
        "3 75.0% 3 75.0% parse",
        "1 25.0% 1 25.0% ksys_write_[k]",
        "0 0.0% 4 100.0% main",
        "0 0.0% 1 25.0% write",
    ];
    assert_eq!(rows(&report(&scratch, "a")), expected);
    assert!(rows(&report(&scratch, "a --no-comm")).contains(&"0 0.0% 4 100.0% app".to_owned()));
    assert!(!report(&scratch, "b").contains(['\x1b', '\x07']));
}

#[test]
fn folded_files_round_trip_however_they_were_saved() {
    let marks = "#1;[incomplete: too_deep];f(int, char);_[incomplete;g_[k]_;h_[k] 7\nidle 2\n";
    let untidy = "\u{feff}# by hand 2\r\n\r\napp;main;parse;parse\t2.0  \r\n#note\r\
                  app;main;parse;parse 1\napp;main;write;ksys_write_[k]   0.9";
    let scratch = folder(&[("marks", marks.as_bytes()), ("untidy", untidy.as_bytes())]);
    assert_eq!(folded(&scratch, "marks"), marks);
    report(&scratch, "marks -o marks.pb.gz && gzip -k untidy");
    assert_eq!(folded(&scratch, "marks.pb.gz"), marks);
    assert_eq!(folded(&scratch, "untidy"), STACKS);
    assert_eq!(folded(&scratch, "untidy.gz"), STACKS);
}

#[test]
fn locations_without_names_get_file_and_offset_and_damage_is_named() {
    // One sample of 5 at location 70, which is at 0x30 in mapping 9: /l/x.so from 0x20 to 0x40.
    let file = |location: u8| {
        let rest = b"\x10\x05\x0a\x04\x08\x01\x10\x02\x1a\x08\x08\x09\x10\x20\x18\x40\x28\x03\
                     \x22\x06\x08\x46\x10\x09\x18\x30\x32\x00\x32\x01n\x32\x05count\x32\x07/l/x.so";
        [&[0x12, 4, 0x08, location][..], rest].concat()
    };
    let scratch = folder(&[
        ("good", &file(70)),
        ("dangling", &file(71)),
        ("cut", &file(70)[..file(70).len() - 2]),
        ("words", b"a;b 1\n\na;b many\n"),
        ("huge", b"a;b 9223372036854775807\na;c 1"),
        ("pairs", b"a;b 1 2\na;c 3 4"),
    ]);
    assert_eq!(rows(&report(&scratch, "good")), ["5 100.0% 5 100.0% x.so+0x10"]);
    assert_refused(&scratch, "dangling", "location 71");
    assert_refused(&scratch, "cut", "nor a whole pprof profile");
    assert_refused(&scratch, "words", "\"words\": line 3");
    assert_refused(&scratch, "huge -o out.svg", "2^63");
    assert_refused(&scratch, "pairs", "two values");
    assert_refused(&scratch, ".", "no file in");
    scratch
        .run("head -c 16M /dev/zero | gzip > part; for i in $(seq 40); do cat part; done > bomb");
    assert_refused(&scratch, "bomb", "more than 512 MiB");
}

#[test]
fn files_in_a_folder_are_picked_by_time() {
    let scratch = folder(&[("old", b"a;old 1"), ("new.folded", b"a;new 1"), ("notes.txt", b"x")]);
    scratch.run("touch -d 2020-01-01T12:00:00Z old; mkdir below");
    report(&scratch, "old -o below/old.pb.gz");
    assert_eq!(folded(&scratch, "."), "a;new 1\na;old 1\n");
    assert_eq!(folded(&scratch, ". --since 1h"), "a;new 1\n");
    assert_eq!(folded(&scratch, ". --until 2020-01-01T07:01:00-05:00"), "a;old 1\n");
    assert_refused(&scratch, ". --until 2020-01-01T12:59:00+01:00", "no profile is from");
}

#[test]
fn a_base_gives_changes() {
    let scratch =
        folder(&[("old", b"v1;main;f 6\nv1;main;g 2"), ("new", b"v2;main;f 1\nv2;main;g 3")]);
    let expected = ["6 1 -5~ 6 1 -5~ f", "2 3 +1~ 2 3 +1~ g", "0 0 0 8 4 -4~ main"];
    assert_eq!(rows(&report(&scratch, "new --base old")), expected);
    assert_eq!(folded(&scratch, "new --base old --normalize"), "v2;main;f 3 1\nv2;main;g 1 3\n");

    let svg = report(&scratch, "new --base old -o d.svg -o d.pb.gz && cat d.svg");
    let colour = |name: &str| -> Vec<u8> {
        let frame = svg.split_once(&format!("<title>{name} (")).unwrap().1;
        let parts = frame.split_once("rgb(").unwrap().1.split([',', ')']);
        parts.take(3).map(|part| part.parse().unwrap()).collect()
    };
    assert!(colour("g")[0] > colour("g")[2] && colour("f")[0] < colour("f")[2]);
    let pprof = text(&provided("SFRAME_TEST_PPROF"));
    let top = scratch.run(&format!("'{pprof}' -symbolize=none -top d.pb.gz"));
    assert!(top.contains("-5 62.50%"), "{top}");
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let scratch = Scratch::new();
    scratch.run("seq 20000 | sed 's/.*/a;f& 1/' > many");
    let script = format!("('{SFRAME}' report many -n 0 2>log; echo $? >>log) | head -1; cat log");
    assert_eq!(scratch.run(&script), "Total: 20000 samples\n0\n");
}

#[test]
fn runs_at_different_rates_merge_and_compare_by_time() {
    let scratch = Scratch::new();
    scratch.run(&format!(
        "cp $P/chain slow; cp $P/chain fast
         '{SFRAME}' record -e cpu-clock -c 5000000 -o slow.pb.gz -- ./slow 1000 2>&1 | grep 'at 200 Hz'
         '{SFRAME}' record -F 997 -o fast.pb.gz -- ./fast 1000"
    ));
    let merged = folded(&scratch, "slow.pb.gz fast.pb.gz");
    let [slow, fast] = ["slow;", "fast;"].map(|name| crate::waits::time_in(&merged, name));
    assert!((0.8..1.25).contains(&(slow / fast)) && (8e5..15e5).contains(&slow), "{merged}");
    let compared = folded(&scratch, "slow.pb.gz --base fast.pb.gz");
    let spin = compared.lines().find_map(|line| line.split_once(";spin ")?.1.split_once(' '));
    let (base, value) =
        spin.map(|(a, b)| (a.parse::<f64>().unwrap(), b.parse::<f64>().unwrap())).unwrap();
    assert!((0.8..1.25).contains(&(base / value)), "{compared}");
}

#[test]
fn the_range_that_is_used_is_printed() {
    let scratch = folder(&[("a.folded", STACKS.as_bytes())]);
    let said = scratch.run(&format!("TZ=UTC '{SFRAME}' report . --since 20200131 2>&1"));
    assert!(said.starts_with("Reading profiles from 2020-01-31 00:00:00 UTC\n"), "{said}");
    assert_refused(&scratch, ". --since 13:48 --until 13:47", "--since is later than --until");
}

#[test]
fn other_tools_files_are_read_or_named() {
    let legacy_cpu = [0_u64, 3, 0, 10_000, 0, 1, 1, 0x1234, 0, 1, 0].map(u64::to_le_bytes).concat();
    let scratch = folder(&[
        ("py-spy", b"work (app.py:4) 30\n 10\n"),
        ("cpu.prof", &legacy_cpu),
        ("heap.txt", b"heap profile: 1: 8 [2: 16] @ heap/1048576\n1: 8 [2: 16] @ 0x1234\n"),
    ]);
    assert!(report(&scratch, "py-spy").starts_with("Total: 40 samples"));
    assert_refused(&scratch, "cpu.prof", "gperftools' legacy format");
    assert_refused(&scratch, "heap.txt", "pprof -proto");
    scratch.run(&format!("'{SFRAME}' record -o timeline.json -- $P/chain 100"));
    assert_refused(&scratch, "timeline.json", "timeline");
}

#[test]
fn a_files_default_type_is_the_one_shown() {
    // One sample, of 5 a/n and 7 b/n. The last field makes the string at its index the default.
    let file = b"\x0a\x04\x08\x01\x10\x03\x0a\x04\x08\x02\x10\x03\x12\x04\x10\x05\x10\x07\
                 \x32\x00\x32\x01a\x32\x01b\x32\x01n";
    let scratch = folder(&[("none", file), ("first", &[&file[..], b"\x70\x01"].concat())]);
    assert!(report(&scratch, "first").starts_with("Total: 5 a"));
    assert!(report(&scratch, "none").starts_with("Total: 7 b"));
}

#[test]
fn a_small_file_that_stands_for_much_takes_little_memory() {
    let strings = b"\x0a\x04\x08\x01\x10\x01\x32\x00\x32\x01n";
    let samples = [&strings[..], &b"\x12\x02\x10\x01".repeat(4_000_000)].concat();
    let scratch = folder(&[("samples", &samples), ("lines", &b"a;b 1\n".repeat(4_000_000))]);
    for name in ["samples", "lines"] {
        let table = scratch
            .run(&format!("gzip {name}; prlimit --data=128000000 '{SFRAME}' report {name}.gz"));
        assert!(table.starts_with("Total: 4000000"), "{table}");
    }
}
