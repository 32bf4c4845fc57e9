//! Commands that die of a signal under `record`.

use std::fs;

use crate::support::{SFRAME, Scratch};

/// What was said, and the user's functions in it, leaf first.
fn crash(scratch: &Scratch, command: &str) -> (String, Vec<String>) {
    let said =
        scratch.run(&format!("{SFRAME} record -o a.folded -- {command} 2>&1 || echo status $?"));
    let frames = said.lines().filter_map(|line| line.strip_prefix("    ")?.split(' ').next());
    let frames = frames.filter(|name| !name.ends_with("_[k]")).map(str::to_owned).collect();
    (said, frames)
}

#[test]
fn a_null_write_in_a_worker_is_shown_with_its_callers() {
    let scratch = Scratch::new();
    let (said, frames) = crash(&scratch, "$P/questions crash");
    assert!(said.contains("died of SIGSEGV at address 0x0 in thread worker"), "{said}");
    assert!(frames.len() == 5 && frames[..3] == ["store", "update", "worker"], "{said}");
    assert!(said.ends_with("status 139\n"), "{said}");
    assert!(fs::read_to_string(scratch.path("a.folded")).unwrap().contains(";worker "));
}

mod host {
    use super::*;

    #[test]
    fn an_abort_has_a_stack_and_a_kill_has_none() {
        let (said, frames) = crash(&Scratch::new(), "$P/questions abort");
        assert!(said.contains("died of SIGABRT") && said.ends_with("status 134\n"), "{said}");
        assert!(frames.windows(2).any(|pair| pair == ["abort", "give_up"]), "{said}");
        let (said, frames) = crash(&Scratch::new(), "sh -c 'kill -9 $$'");
        assert!(said.contains("died of SIGKILL") && frames.is_empty(), "{said}");
    }

    #[test]
    fn a_signal_that_is_handled_is_no_crash() {
        let (said, _) = crash(&Scratch::new(), "sh -c 'trap : SEGV; kill -SEGV $$'");
        assert!(!said.contains("died") && !said.contains("status"), "{said}");
    }
}
