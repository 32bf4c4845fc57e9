//! More of Go: its layouts, its scheduler, signals and cgo.

use std::process::Command;

use super::files::CC;
use crate::go::{CHAIN, IS_OLD, OLD_GO, assert_callers, assert_main_chain};
use crate::support::{
    COLD_COPIES, MAIN, SPIN_MS, Scratch, Stack, UNTABLED_CODE, program, provided, record, text,
};

/// From C into Go.
const BACK: &str = "runtime.cgocallback;?;runtime.cgocallbackg;runtime.cgocallbackg1;?";

#[test]
fn position_independent() {
    assert_main_chain("go-pie");
}

#[test]
fn linked_by_the_system() {
    assert_main_chain("go-external");
}

/// Stripped and linked by the system, so that only `moduledata` leads to their inlined functions.
#[test]
fn an_old_and_the_newest_version() {
    let scratch = Scratch::new();
    for go in ["/usr/lib/go-1.19/bin/go".to_owned(), text(&provided("SFRAME_TEST_NEWEST_GO"))] {
        scratch.run(&format!(
            "env -u GOROOT CGO_ENABLED=1 '{go}' build -o built -buildmode=pie \
             -ldflags='-s -w -linkmode=external' $SOURCES/goroutines.go"
        ));
        scratch.record("./built $MS chain").assert_chain(&format!("...;{CHAIN}"));
        scratch.run(&format!("env -u GOROOT '{go}' build -o labelled $SOURCES/labelled.go"));
        crate::go_labels::assert_follow_their_work(&text(&scratch.path("labelled")));
    }
}

#[test]
fn without_section_headers() {
    let folder = tempfile::tempdir().unwrap();
    let (bare, copy) = (folder.path().join("bare"), folder.path().join("copy"));
    let mut bytes = std::fs::read(program("go")).unwrap();
    // e_shoff, e_shnum and e_shstrndx
    bytes[40..48].fill(0);
    bytes[60..64].fill(0);
    std::fs::write(&bare, bytes).unwrap();
    // Another test's child could inherit a file that is open for writing here, and make it busy.
    let mut install = Command::new("install");
    assert!(install.args([&bare, &copy]).status().unwrap().success());
    record(&[copy.to_str().unwrap(), SPIN_MS, "chain"]).assert_chain(&format!("...;{CHAIN}"));
}

#[test]
fn goroutines_growing_stacks_and_signals() {
    let profile = record(&[&program("go"), "1000", "goroutine", "morestack", "signal"]);
    profile.assert_chain(&format!("runtime.goexit;main.worker;{CHAIN}"));
    assert_callers(&profile, "runtime.newstack", "runtime.morestack");

    let handles = |stack: &Stack| stack.user.iter().any(|name| name == "runtime.sigtramp");
    let raised = |stack: &Stack| {
        let frames = stack.user.join(";");
        frames.starts_with("runtime.goexit;runtime.main;main.main;main.repeat;main.raise;syscall.")
    };
    assert!(profile.count(|stack| handles(stack) && raised(stack)) >= 10);
    // The handler has a stack of its own, and a signal can come while Go switches stacks.
    let reasons = &["stack_copy_short", "unknown_register"];
    let is_excused = |stack: &Stack| stack.stop.as_deref().is_none_or(|it| reasons.contains(&it));
    profile.assert_none("an unexpected reason", |stack| handles(stack) && !is_excused(stack));
    let whole = profile.count(|stack| handles(stack) && stack.stop.is_none());
    assert!(whole * 10 >= profile.count(handles) * 8, "{:?}", profile.stats);
}

#[test]
fn calls_to_c_and_back() {
    let profile = record(&[&program("go-cgo"), "1500"]);
    let call = "runtime.goexit;main.callC;main._Cfunc_c_outer;runtime.cgocall;\
                runtime.systemstack_switch";
    let in_c = format!("{call};runtime.asmcgocall;c_outer");
    profile.assert_chain_but(COLD_COPIES, &format!("{in_c};c_spin"));
    profile.assert_chain_but(
        COLD_COPIES,
        &format!("{in_c};callback;crosscall2;{BACK};main.callback;main.spin"),
    );
}

#[test]
fn a_busy_collector() {
    let profile = record(&[&program("go"), "3000", "garbage"]);
    let is_whole = |stack: &Stack| stack.stop.is_none();
    let samples = profile.stats.samples;
    profile.assert_complete(if *IS_OLD { OLD_GO } else { UNTABLED_CODE }, |_| true);
    assert!(*IS_OLD || profile.count(is_whole) * 1000 >= samples * 995, "{:?}", profile.stats);
    assert!(
        profile.count(|it| it.user.iter().any(|name| name == "runtime.gcDrain")) > samples / 20
    );
}

#[test]
fn a_library_keeps_the_frames_of_its_host() {
    let scratch = Scratch::new();
    let host = r#"#include "spin.h"
        void Work(void);
        FRAME static void host(long ms) { SPIN(ms) Work(); }
        int main(int, char **argv) { host(atol(argv[1])); }"#;
    std::fs::write(scratch.path("host.c"), host).unwrap();
    scratch.run(&format!(
        "CGO_ENABLED=1 go build -buildmode=c-shared -o libwork.so $SOURCES/library.go
         {CC} -I$SOURCES host.c ./libwork.so -o host"
    ));
    let profile = scratch.record("./host 1500");
    let chain = format!("{MAIN};host;Work;crosscall2;{BACK};main.Work;main.spin");
    profile.assert_chain_but(COLD_COPIES, &chain);
}
