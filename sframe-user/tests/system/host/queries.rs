//! The questions of `sframe report`, against pprof's answers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::report::{assert_refused, folded, folder, report, rows};
use crate::support::{SFRAME, Scratch, provided, text};

type Figures = BTreeMap<String, Vec<u64>>;

#[track_caller]
pub fn ask(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&report(scratch, &format!("{arguments} --json"))).unwrap()
}

/// Under the names that pprof has for them.
fn ours(rows: &Value, fields: &[&str]) -> Figures {
    let row = |row: &Value| {
        let figures = fields.iter().map(|field| row[field].as_u64().unwrap()).collect();
        (row["name"].as_str().unwrap().replace("_[k]", ""), figures)
    };
    rows.as_array().unwrap().iter().map(row).collect()
}

fn number(cell: &str) -> u64 {
    cell.trim_end_matches(':').parse::<f64>().unwrap() as u64
}

fn name(cells: &[&str]) -> String {
    cells.join(" ").replace(" (inline)", "").replace(" (partial-inline)", "")
}

#[track_caller]
fn assert_agree(scratch: &Scratch, file: &str, [common, rare]: [&str; 2], key: &str) {
    let pprof = |options: &str| {
        let pprof = text(&provided("SFRAME_TEST_PPROF"));
        let whole = "-nodefraction=0 -edgefraction=0 -symbolize=none -sample_index=samples";
        scratch.run(&format!("'{pprof}' {whole} {options} {file}"))
    };
    for (options, theirs) in [
        (format!("--focus '{rare}'"), format!("-focus='{rare}'")),
        (format!("--ignore '{rare}'"), format!("-ignore='{rare}'")),
        (
            format!("--focus '{common}' --ignore '{rare}'"),
            format!("-focus='{common}' -ignore='{rare}'"),
        ),
        ("--lines".to_owned(), "-lines".to_owned()),
    ] {
        let top = pprof(&format!("-top {theirs}"));
        let theirs = top.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|row| {
            let cells: Vec<_> = row.split_whitespace().collect();
            (name(&cells[5..]), vec![number(cells[0]), number(cells[3])])
        });
        // pprof tidies the paths of sources.
        let tidy = |(name, figures): (String, Vec<u64>)| match name.split_once(' ') {
            Some((function, place)) if place.contains('/') => {
                (format!("{function} {}", place.rsplit('/').next().unwrap()), figures)
            }
            _ => (name, figures),
        };
        let ours =
            ours(&ask(scratch, &format!("{file} {options}"))["functions"], &["self", "total"]);
        assert!(!ours.is_empty(), "{options}");
        let [mut ours, mut theirs] =
            [Vec::from_iter(ours.into_iter().map(tidy)), theirs.map(tidy).collect()];
        ours.sort();
        theirs.sort();
        assert_eq!(ours, theirs, "{options}");
    }

    let peek = pprof(&format!("-peek='^{common}$'"));
    let (mut sides, mut side) = ([Figures::new(), Figures::new()], 0);
    for (figures, function) in peek
        .lines()
        .skip_while(|it| !it.contains("calls%"))
        .skip(1)
        .filter_map(|it| it.split_once('|'))
    {
        match figures.split_whitespace().collect::<Vec<_>>()[..] {
            [calls, _] => _ = sides[side].insert(name(&[function.trim()]), vec![number(calls)]),
            _ => side = 1,
        }
    }
    let function = &ask(scratch, &format!("{file} --callers '^{common}$'"))["functions"][0];
    assert!(sides.iter().all(|side| !side.is_empty()), "{peek}");
    assert_eq!(["callers", "callees"].map(|side| ours(&function[side], &["total"])), sides);

    let tags = pprof(&format!("-tags -tagshow='^{key}$'"));
    let theirs = tags.lines().filter_map(|line| {
        let (figure, value) = line.split_once("%): ")?;
        Some((value.to_owned(), vec![number(figure.split_whitespace().next()?)]))
    });
    let mut values = ours(&ask(scratch, &format!("{file} --by {key}"))["values"], &["total"]);
    values.remove("[none]");
    assert!(values.len() > 1, "{values:?}");
    assert_eq!(values, theirs.collect());
}

#[test]
fn the_answers_on_our_profile_are_pprofs() {
    let scratch = Scratch::new();
    // pprof keeps a compiler's clones apart, and the kernel has some.
    scratch.run(&format!(
        "{SFRAME} record -F 997 -o all.pb.gz -- sh -c '$P/inlines $MS; $P/chain $MS; $P/recurse $MS 20'
         {SFRAME} report all.pb.gz --ignore '_\\[k\\]$|\\.(isra|part|cold|constprop)|ld-linux' -o a.pb.gz"
    ));
    assert_agree(&scratch, "a.pb.gz", ["main", "link_2."], "process");
}

#[test]
fn the_answers_on_gos_profile_are_pprofs() {
    let scratch = Scratch::new();
    scratch.run(r#"go run "$SOURCES/go_profiles.go""#);
    assert_agree(&scratch, "cpu.prof", ["main.main", "Getrusage"], "phase");
}

const SERVICE: &[u8] = b"api;main;parse.isra.0;copy 30\napi;main;parse;parse.cold 10\n\
                         api;main;send;copy 20\ngc-1;sweep 25\ngc-2;sweep 15\n";

#[test]
fn filters_reach_every_output_and_the_head_tells_their_share() {
    let scratch = folder(&[("a", SERVICE)]);
    let table = report(&scratch, "- --focus copy --ignore '^send$' <a");
    assert!(
        table.starts_with("Total: 30 samples\nKept:  30.0% of 100, by --focus and --ignore\n"),
        "{table}"
    );
    assert_eq!(
        folded(&scratch, "a --where 'thread=gc-* ' --where thread!=gc-2"),
        "gc-1;sweep 25\n"
    );
    let files = report(
        &scratch,
        "a --ignore sweep -o b.pb.gz -o b.svg -o b.html; gunzip <b.pb.gz | cat - b.svg b.html",
    );
    assert!(files.contains("parse") && !files.contains("sweep") && !files.contains("gc-1"));
    assert_refused(&scratch, "a --by thred", "\"thred\"; the labels are thread");
    assert_refused(&scratch, "a --callers nobody", "\"nobody\"");
    let said = report(&scratch, "a --focus 'f(int' 2>&1 || echo $?");
    assert!(said.contains(r"f\(int") && said.ends_with("2\n"), "{said}");
}

#[test]
fn clones_are_their_function_in_callers_and_in_the_tree() {
    let scratch = folder(&[("a", SERVICE)]);
    let callers = json!([{"name": "parse", "total": 30}, {"name": "send", "total": 20}]);
    assert_eq!(ask(&scratch, "a --callers copy")["functions"][0]["callers"], callers);
    let tree = report(&scratch, "a --tree");
    let start = tree.lines().find_map(|line| line.find("FUNCTION")).unwrap();
    let names: Vec<_> = tree.lines().skip(3).map(|line| &line[start..]).collect();
    assert_eq!(names, ["main", " parse", "  copy", "  parse", " send", "  copy", "sweep"]);
    assert_eq!(
        rows(&report(&scratch, "a --tree -n 2")),
        ["0 0.0% 60 60.0% main", "0 0.0% 40 40.0% parse"]
    );
}

#[test]
fn two_times_of_one_folder_are_listed_and_compared() {
    let scratch = folder(&[
        ("1.folded", b"api;f 1000\ndb;g 1000"),
        ("2.folded", b"api;f 1010\ndb;g 500"),
        ("3.folded", b"api;f 2020\ndb;g 3000"),
    ]);
    scratch.run("touch -d 2020-01-01T10:00:10Z 1.*; touch -d 2020-01-01T10:00:50Z 2.*; touch -d 2020-01-01T10:02Z 3.*");
    let steps =
        scratch.run(&format!("TZ=UTC {SFRAME} report . --over-time 1m --by thread | tr -s ' '"));
    let expected = " TIME TOTAL TOTAL% db api\n2020-01-01 10:00:00 3510 41.1% 1500 2010\n2020-01-01 10:02:00 5020 58.9% 3000 2020\n";
    assert!(steps.ends_with(expected), "{steps}");
    let changes = report(&scratch, ". --base-until 2020-01-01T10:01Z --by thread | tr -s ' '");
    assert!(changes.ends_with("1500 3000 +1500 db\n2010 2020 +10~ api\n"), "{changes}");
}

#[test]
fn a_change_is_led_by_the_function_that_explains_it() {
    let base = "a;main;run;old;alloc 3000\na;main;run;old;copy 3000\na;main;run;old;hash 4000\n";
    let added =
        "a;main;run;check;alloc 400\na;main;run;check;copy 300\na;main;run;check;hash 300\n";
    let scratch =
        folder(&[("base", base.as_bytes()), ("new", format!("{base}{added}").as_bytes())]);
    for options in ["", "--normalize"] {
        let said =
            report(&scratch, &format!("new --base base {options} --fail-above 5% 2>&1 || echo $?"));
        assert!(rows(&said)[0].ends_with(" check"), "{said}");
        assert!(said.contains("Failed: check has grown") && said.ends_with("3\n"), "{said}");
    }
    report(&scratch, "new --base base --fail-above 10");
    report(&scratch, "base --base new --fail-above 0 -o gain.svg");
}

#[test]
fn stripped_code_is_named_late_by_build_id() {
    let scratch = Scratch::new();
    scratch.run(&format!(
        "mkdir -p debug/deep other; objcopy --only-keep-debug $P/inlines debug/deep/anything
         cp $P/chain other/app; objcopy --strip-all $P/inlines app
         {SFRAME} record -F 997 -o stripped.pb.gz -- ./app $MS; rm app
         {SFRAME} record -F 997 -o named.pb.gz -- $P/inlines $MS"
    ));
    let heaviest = |arguments| {
        let tree = ask(&scratch, &format!("{arguments} --tree --lines"))["tree"].take();
        let rows = tree.as_array().unwrap().iter().take_while(|it| it["self"].as_u64() < Some(20));
        rows.map(|it| it["name"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(heaviest("stripped.pb.gz --debug-dir debug"), heaviest("named.pb.gz"));
    assert_ne!(heaviest("stripped.pb.gz"), heaviest("named.pb.gz"));
    let said = report(&scratch, "stripped.pb.gz --debug-dir other 2>&1");
    assert!(said.contains("app+0x") && said.contains("no debug file has the build id"), "{said}");
}
