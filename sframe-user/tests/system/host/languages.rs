//! Other compilers, languages and C libraries.

use std::path::Path;

use crate::frames::assert_whole_in_handlers;
use crate::support::{
    Excuse, MAIN, Process, Profile, SPIN_MS, Stack, UNTABLED_CODE, chain, command, program, record,
    text,
};

/// Builds one of the test programs' sources, and profiles it.
fn build_and_record(compiler: &[&str], source: &str, args: &[&str]) -> Profile {
    let folder = tempfile::tempdir().unwrap();
    let path = text(&folder.path().join("built"));
    let mut compiler = command(compiler);
    compiler.current_dir(&folder).args(["-O2", "-fomit-frame-pointer"]);
    compiler.args(["-fno-optimize-sibling-calls", "-o", &path]);
    compiler.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(source));
    Process::output(compiler);
    record(&[&[path.as_str()], args].concat())
}

#[test]
fn clang() {
    let clang = ["clang", "-D_GNU_SOURCE", "-Dnoipa=noinline"];
    build_and_record(&clang, "chain.c", &[SPIN_MS]).assert_chain(&chain());
}

#[test]
fn musl_signal_handlers() {
    let profile =
        build_and_record(&["musl-gcc", "-D_GNU_SOURCE"], "frames.c", &[SPIN_MS, "signals"]);
    assert_whole_in_handlers(&profile, "_start;?;main");
}

#[test]
fn ada_follows_callers_and_not_lexical_parents() {
    let profile = build_and_record(&["gnatmake", "-q", "-fno-inline"], "nested.adb", &[]);
    profile.assert_all(
        "called by Sibling",
        |stack| stack.user.last().is_some_and(|leaf| leaf == "nested.outer.inner"),
        |stack| {
            let calls = "nested;nested.outer;nested.outer.sibling;nested.outer.inner";
            stack.stop.is_none() && stack.matches(&format!("{MAIN};{calls}"))
        },
    );
}

#[test]
fn cpp_exceptions_in_flight() {
    let profile = record(&[&program("throw"), "1000"]);
    // As it lands an exception, libgcc overwrites what its table points to, so the stack ends there.
    let is_landing = |stack: &Stack| {
        let unwinders = ["_Unwind_RaiseException", "_Unwind_Resume"];
        stack.stop.as_deref() == Some("unsupported_rule")
            && stack.user.len() <= 2
            && unwinders.contains(&stack.user[0].as_str())
    };
    profile.assert_complete(UNTABLED_CODE, |stack| !is_landing(stack));
    // Its `rep movsq` makes that a few percent of the time on some CPUs, and over a tenth on others.
    profile.assert_complete(Excuse { percent: 25, ..UNTABLED_CODE }, |_| true);
    let throwing = ["main", "catcher", "guarded", "thrower", "__cxa_throw"];
    profile.assert_all(
        "thrown from thrower",
        |stack| stack.user.iter().any(|name| name == "__cxa_throw"),
        |stack| {
            // gcc moves what only exceptions reach into a function's `.cold` part.
            let names = stack.user.iter().map(|name| name.trim_end_matches(".cold"));
            names.skip(3).take(throwing.len()).eq(throwing)
        },
    );
}

#[test]
fn a_fiber_of_boosts_is_whole() {
    let scratch = crate::support::Scratch::new();
    scratch.run("g++ -O2 $SOURCES/fiber.cc -lboost_context -o fiber");
    scratch.record("./fiber $MS").assert_all(
        "whole",
        |stack| stack.spins_in("spin"),
        |stack| {
            stack.stop.is_none()
                && stack.user[0] == "make_fcontext"
                && stack.user[1].contains("fiber_entry")
        },
    );
}
