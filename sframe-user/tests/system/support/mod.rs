//! What the tests share.

mod agent;
mod assertions;
mod cgroup;
mod container;
pub mod jits;
mod process;
mod profile;
pub mod python;
mod recorder;
mod scratch;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use self::agent::{Agent, Stored, samples_of_pprof, stored, stored_files};
pub use self::assertions::{COLD_COPIES, Excuse, UNTABLED_CODE};
pub use self::cgroup::Cgroup;
pub use self::container::Container;
pub use self::process::Process;
pub use self::profile::{Profile, Stack};
pub use self::recorder::{Recorder, SFRAME, record};
pub use self::scratch::Scratch;

/// CPU time for a program to spin, in milliseconds: about as many samples.
pub const SPIN_MS: &str = "400";
/// Makes a program spin until it is killed.
pub const FOREVER: &str = "0";

/// The frames from the entry point to `main`. What libc's are called depends on its symbols.
pub const MAIN: &str = "_start;?;?;main";
/// The frames that start a thread.
pub const THREAD: &str = "?;?";

/// A path that `cargo xtask test` provides.
pub fn provided(variable: &str) -> PathBuf {
    let path = env::var_os(variable);
    path.unwrap_or_else(|| panic!("{variable} is not set: run `cargo xtask test`")).into()
}

/// The path of a program listed in `xtask/src/programs/list.rs`.
pub fn program(name: &str) -> String {
    let path = provided("SFRAME_TEST_PROGRAMS").join(name);
    assert!(path.exists(), "{} is not built: run `cargo xtask test`", path.display());
    text(&path)
}

/// In emulated guests, sampling is this many times rarer and `SPIN` this many times longer.
pub fn slowdown() -> u64 {
    env::var("SFRAME_TEST_SLOWDOWN").map_or(1, |factor| factor.parse().unwrap())
}

pub fn text(path: &Path) -> String {
    path.to_str().expect("a UTF-8 path").to_owned()
}

pub fn command(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    command
}

/// The stack in which `chain.c` spins.
pub fn chain() -> String {
    let links: String = (1..=40).rev().map(|n| format!("link_{n};")).collect();
    format!("{MAIN};{links}spin")
}
