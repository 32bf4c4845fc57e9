//! Command lines as people type them who know perf.

use std::fs;

use crate::support::{FOREVER, Process, SFRAME, Scratch, command, program, text};

#[test]
fn a_name_a_pipe_and_perfs_options_work() {
    let scratch = Scratch::new();
    let name = format!("h{}", std::process::id());
    fs::copy(program("chain"), scratch.path(&name)).unwrap();
    let _target = Process::spawn(command(&[&text(&scratch.path(&name)), FOREVER]));
    let folded = scratch
        .run(&format!("{SFRAME} record -F 997 -g --call-graph dwarf -o - -p {name} -- sleep 0.5"));
    assert!(folded.contains(";link_1;spin "), "{folded}");
    assert!(folded.lines().all(|line| line.starts_with(&name)), "{folded}");
}

#[test]
fn a_commands_output_stays_out_of_the_pipe() {
    let folded = Scratch::new()
        .run(&format!("{SFRAME} record -o - -- sh -c 'echo hello; exec $P/chain $MS'"));
    assert!(folded.contains(";link_1;spin ") && !folded.contains("hello"), "{folded}");
}

#[test]
fn other_habits_get_our_spelling() {
    for (words, hint) in [
        ("record true", "put -- before it"),
        ("record -p 4194304 -- true", "-d 10"),
        ("record -p no-such-name", "no-such-name"),
    ] {
        let said = Scratch::new().run(&format!("{SFRAME} {words} 2>&1 || echo failed"));
        assert!(said.contains(hint) && said.ends_with("failed\n"), "{said}");
    }
}
