//! The programs that the oracle runs.

use std::{env, path::PathBuf, process::Command};

use sframe_common::stop::Stop;

use super::{Start, check, tally::Outcome};

/// More than any of our own programs needs to finish.
const TO_THE_END: u64 = 5_000_000;

fn program(name: &str) -> Command {
    let folder = env::var_os("SFRAME_TEST_PROGRAMS").expect("run `cargo xtask test`");
    Command::new(PathBuf::from(folder).join(name))
}

#[track_caller]
fn assert_never_wrong(command: &mut Command, start: Start, limit: u64) {
    let tally = check(command, start, limit);
    println!("\n{command:?}\n{tally}");
    assert_eq!(tally.count(|outcome| outcome == Outcome::Wrong), 0, "wrong walks");
    // A walker that always gave up would never be wrong.
    let (right, all) = (tally.count(|outcome| outcome == Outcome::Right), tally.count(|_| true));
    assert!(all >= 5_000 && right * 100 >= all * 99, "{right} of {all} walks are right");
}

#[test]
fn glibc_from_the_first_instruction() {
    assert_never_wrong(&mut program("tour"), Start::FirstInstruction, TO_THE_END);
}

#[test]
fn static_glibc() {
    assert_never_wrong(&mut program("tour-static"), Start::FirstInstruction, TO_THE_END);
}

#[test]
fn sframe_alone() {
    assert_never_wrong(&mut program("tour-sframe"), Start::EntryPoint, TO_THE_END);
}

#[test]
fn a_cpp_exception() {
    let tally = check(program("throw").arg("once"), Start::EntryPoint, TO_THE_END);
    println!("\n{tally}");
    let is_landing = |outcome| outcome == Outcome::Incomplete(Stop::UnsupportedRule);
    assert_eq!(tally.count(|it| it != Outcome::Right && !is_landing(it)), 0, "{tally}");
    // libgcc takes some 380 instructions to overwrite its frame, in each of two landings.
    assert!(tally.count(is_landing) < 1000 && tally.count(|_| true) > 20_000, "{tally}");
}

#[test]
fn a_table_that_lies_is_caught() {
    let tally = check(program("tour").arg("lie"), Start::EntryPoint, TO_THE_END);
    assert_eq!(tally.count(|outcome| outcome == Outcome::Wrong), 1, "{tally}");
}

/// These need more than a compiler. `cargo xtask oracle` follows the long ones further.
mod host {
    use super::*;

    fn assert_start_is_never_wrong(command: &mut Command) {
        let limit = env::var("SFRAME_ORACLE_STEPS").map_or(20_000, |steps| steps.parse().unwrap());
        assert_never_wrong(command, Start::EntryPoint, limit);
    }

    #[test]
    fn musl() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tour");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/tour.c");
        let mut compiler = Command::new("musl-gcc");
        compiler.args(["-O2", "-D_GNU_SOURCE", source, "-o"]).arg(&path);
        assert!(compiler.status().unwrap().success());
        assert_never_wrong(&mut Command::new(path), Start::FirstInstruction, TO_THE_END);
    }

    #[test]
    fn python3() {
        assert_start_is_never_wrong(Command::new("/usr/bin/python3").args(["-c", "import json"]));
    }

    #[test]
    fn xz() {
        assert_start_is_never_wrong(Command::new("/usr/bin/xz").args(["-1c", "/usr/bin/xz"]));
    }

    #[test]
    fn openssl() {
        assert_start_is_never_wrong(Command::new("/usr/bin/openssl").args(["sha512", "/bin/sh"]));
    }

    #[test]
    fn openssl_assembly() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("crypto");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/crypto.c");
        let mut compiler = Command::new("gcc");
        compiler.args(["-O2", source, "-l:libcrypto.so.3", "-o"]).arg(&path);
        assert!(compiler.status().unwrap().success());
        assert_start_is_never_wrong(&mut Command::new(path));
    }
}
