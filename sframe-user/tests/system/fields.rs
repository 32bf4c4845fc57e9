//! What hits show of their data, `--if`, and the names by which probes are found.

use serde_json::{Value, json};

use crate::support::python::{OPENS, Python};
use crate::support::{Process, SFRAME, command};
use crate::tracing::{counted, counts, functions, scratch_with};

const FAILED_SETTINGS: &str = r#"ret < 0 && filename ~ "*.conf""#;

fn hits(printed: &str) -> Vec<Value> {
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn two_failed_opens_are_found_among_thousands() {
    let printed = scratch_with(&["questions"]).run(&format!(
        "./sframe trace syscall:openat --if '{FAILED_SETTINGS}' --json -- ./questions opens"
    ));
    let found: Vec<_> = hits(&printed)
        .iter()
        .map(|hit| json!([hit["fields"]["filename"], hit["error"], functions(hit)]))
        .collect();
    let expected = [
        json!(["/nowhere/app.conf", "ENOENT", "main;read_settings;try_open;syscall"]),
        json!(["/dev/null/\x1b[2Jplugin.conf", "ENOTDIR", "main;read_plugins;try_open;syscall"]),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_failed_open_has_its_python_frames() {
    let python = Python::debian();
    let trace = [SFRAME, "trace", "syscall:openat", "--if", FAILED_SETTINGS, "--json", "--"];
    let printed = Process::output(command(&[&trace[..], &python.words(OPENS, &[])].concat()));
    let [hit] = &hits(&printed)[..] else { panic!("{printed}") };
    let frames = hit["frames"].as_array().unwrap().iter();
    let scripts: Vec<_> =
        frames.filter(|it| it["language"].is_string()).map(|it| &it["function"]).collect();
    assert_eq!(scripts, ["attempt", "load_settings", "<module>"], "{hit}");
    assert!(hit["complete"] == true && hit["error"] == "ENOENT", "{hit}");
    assert_eq!(hit["fields"]["filename"], "/nowhere/app.conf");
}

mod host {
    use super::*;

    #[test]
    fn a_programs_strings_stay_text_and_out_of_files() {
        let printed = scratch_with(&["questions"]).run(&format!(
            "./sframe trace syscall:openat --if '{FAILED_SETTINGS}' -- ./questions opens
             ./sframe trace syscall:openat --if '{FAILED_SETTINGS}' -o a.pb.gz -o a.svg -- ./questions opens
             if gunzip <a.pb.gz | cat - a.svg | grep -q nowhere; then exit 1; fi"
        ));
        assert!(printed.contains(r#"filename="/nowhere/app.conf""#), "{printed}");
        assert!(printed.contains("ret=ENOENT") && printed.contains("duration="), "{printed}");
        assert!(printed.contains("plugin.conf") && !printed.contains('\x1b'), "{printed:?}");
    }

    #[test]
    fn conditions_count_exactly() {
        let scratch = scratch_with(&["questions"]);
        for (condition, expected) in [
            (r#"filename == "present.conf""#, 1000),
            (r#"filename ~ "absent.*" && !(filename ~ "*.txt")"#, 1000),
            (r#"filename ~ "absent.???" || ret == ENOTDIR"#, 1001),
            (r#"arg1 ~ "*sent*" && ret >= 0"#, 1000),
        ] {
            let arguments =
                format!("syscall:openat --if '{condition} && flags == 0' -- ./questions opens");
            assert_eq!(
                counted(&scratch, &arguments).values().sum::<u64>(),
                expected,
                "{condition}"
            );
        }
    }

    #[test]
    fn a_mistake_is_pointed_at_and_the_fields_are_listed() {
        let said = scratch_with(&[]).run(
            r#"./sframe trace syscall:openat --if 'ret < 0 && flename ~ "x"' -- echo ran 2>&1 || echo status $?"#,
        );
        let column = |part: &str| said.lines().rev().find_map(|line| line.find(part));
        assert_eq!(column("^"), column("flename ~"), "{said}");
        assert!(said.contains("filename") && said.ends_with("status 2\n"), "{said}");
        assert!(!said.contains("ran\n"), "{said}");
    }

    #[test]
    fn a_tracepoints_fields_have_their_names() {
        let printed = scratch_with(&["calls"])
            .run("./sframe trace tracepoint:sched:sched_process_exec --json -- ./calls once");
        let [hit] = &hits(&printed)[..] else { panic!("{printed}") };
        assert_eq!(hit["fields"]["filename"], "./calls");
    }

    #[test]
    fn wildcards_are_listed_and_probed() {
        let scratch = scratch_with(&["calls"]);
        let listed = scratch.run("./sframe trace --list 'syscall:opena?'");
        assert!(listed.starts_with("syscall:openat  ") && listed.lines().count() == 1, "{listed}");
        assert!(["dfd", "filename", "flags", "mode", "ret"].iter().all(|it| listed.contains(it)));
        assert!(!listed.contains("__"), "{listed}");
        assert_eq!(
            counted(&scratch, "'uprobe:./calls:once*' -- ./calls once"),
            counts([("main;once", 1), ("main;once;once_inner", 1)])
        );
    }

    #[test]
    fn names_in_a_debug_file_and_in_gos_table_can_be_probed() {
        let scratch = scratch_with(&["calls", "grows"]);
        scratch.run(
            "objcopy --only-keep-debug calls calls.debug
             objcopy --strip-all --add-gnu-debuglink=calls.debug calls",
        );
        assert_eq!(
            counted(&scratch, "uprobe:./calls:once_inner -- ./calls once"),
            counts([("main;once;once_inner", 1)])
        );
        let printed = scratch
            .run("./sframe trace uprobe:./grows:main.grow --if 'arg0 == 98' --json -- ./grows");
        let callers: Vec<_> = printed
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok().filter(Value::is_object))
            .map(|hit| hit["frames"][1]["function"].clone())
            .collect();
        assert_eq!(callers, ["main.grow"; 4], "{printed}");
    }
}
