//! Tests that would disturb a real machine, or that need the guests' CPU or kernel configuration.
//! Each begins with `require_guest`.

mod deadlock;
mod generated_code;
mod hot_plug;
mod hung_files;
mod languages;
mod package;
#[cfg(target_arch = "aarch64")]
mod pointer_auth;
mod probes;
mod unit;
mod whole_system;

use std::fs;

#[track_caller]
fn require_guest() {
    let arguments = fs::read_to_string("/proc/cmdline").unwrap();
    assert!(arguments.contains("sframe_test_guest=1"), "this runs only under `cargo xtask vm`");
}
