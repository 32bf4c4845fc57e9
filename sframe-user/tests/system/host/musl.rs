//! Debian builds musl without tables, and strips its shared library.

use crate::support::{Process, UNTABLED_CODE, command, record, text};

/// Userspace walks until it has derived the rules of up to three pages from their instructions. That
/// takes as many samples however long the run is, and must be a small share of it.
const SPIN_MS: &str = "1500";

fn assert_complete(flags: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let path = text(&folder.path().join("roots"));
    let mut compiler =
        command(&["musl-gcc", "-O2", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls"]);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/roots.c");
    compiler.args(flags).args([source, "-o", &path]);
    Process::output(compiler);

    let roots = |mode| record(&[&path, mode, SPIN_MS]);
    roots("main").assert_chain("_start;?;main;spin");
    roots("thread").assert_chain("?;?;in_thread;spin");
    roots("signal").assert_chain("_start;?;main;raise;?;?;on_signal;spin");
    roots("many-threads").assert_complete(UNTABLED_CODE, |_| true);
}

#[test]
fn dynamically_linked() {
    assert_complete(&[]);
}

#[test]
fn statically_linked() {
    assert_complete(&["-static"]);
}
