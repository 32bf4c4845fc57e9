//! `sframe annotate`, on programs with one hot line.

use std::fs;

use crate::support::{SFRAME, Scratch};

const C: &str = "volatile unsigned long sink;
__attribute__((noipa)) void work(void) {
    for (int turn = 0; turn < 200000; turn++) {
        sink = turn;
        for (int i = 0; i < 1000; i++) sink = sink * 31 + i; // hot
    }
}
int main(void) { work(); }
";
const RUST: &str = include_str!("../../programs/hot.rs");
const PYTHON: &str = "def work():
    for turn in range(2000):
        small = turn + 1
        large = 7 ** 20000  # hot
work()
";

/// What is printed for `work`, whose first row must be the hot line.
#[track_caller]
fn annotate(file: &str, source: &str, build: &str, command: &str) -> (Scratch, String) {
    let scratch = Scratch::new();
    fs::write(scratch.path(file), source).unwrap();
    let printed = scratch
        .run(&format!("{build}\n{SFRAME} record -F 997 -- {command}; {SFRAME} annotate work"));
    let (number, hot) = (1..).zip(source.lines()).find(|(_, line)| line.ends_with(" hot")).unwrap();
    let first = printed.lines().skip_while(|line| !line.ends_with("SOURCE")).nth(1).unwrap();
    assert!(first.ends_with(&format!("{file}:{number}  {}", hot.trim())), "{printed}");
    (scratch, printed)
}

#[test]
fn c_has_objdumps_instructions_until_it_is_rebuilt() {
    let (scratch, printed) = annotate("a.c", C, "gcc -O2 -g a.c -o app", "./app");
    let listed = scratch.run("objdump --disassemble=work --no-show-raw-insn app");
    let json = scratch.run(&format!("{SFRAME} annotate work --json"));
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let instructions = json["binaries"][0]["instructions"].as_array().unwrap();
    let ours: Vec<_> =
        instructions.iter().map(|it| format!("{:x}", it["address"].as_u64().unwrap())).collect();
    assert_eq!(
        ours,
        Vec::from_iter(listed.lines().filter_map(|it| Some(it.split_once(":\t")?.0.trim())))
    );
    let sum: u64 = instructions.iter().map(|it| it["total"].as_u64().unwrap()).sum();
    assert!(json["function"]["total"] == sum && printed.contains("INSTRUCTION"), "{printed}");

    let said = scratch.run(&format!(
        "mkdir old; mv app old/kept; gcc -O1 -g a.c -o app; {SFRAME} annotate work 2>&1 || echo $?"
    ));
    assert!(said.contains("no longer matches") && said.ends_with("1\n"), "{said}");
    assert_eq!(scratch.run(&format!("{SFRAME} annotate work --debug-dir old")), printed);
}

#[test]
fn rust_counts_what_is_inlined_on_the_line() {
    annotate("hot.rs", RUST, "", "$P/hot-rust");
}

#[test]
fn python_has_lines() {
    let (_, printed) = annotate("a.py", PYTHON, "", "/usr/bin/python3 a.py");
    assert!(!printed.contains("INSTRUCTION"), "{printed}");
}
