//! Which system tests run where. An entry is part of a test's name, usually its module.
//! A test that is in no list runs on the host and in every guest.

use crate::setup::{conda, go};

/// Left out of guests: these need more than busybox, or gain nothing from another kernel.
const HOST_ONLY: &[&str] = &[
    "host::",
    UNDER_SYSTEMD,
    "bad_input::",
    "damage::",
    "endings::",
    "java::",
    "javascript::",
    "ruby::",
    "php::",
    "guest::languages::",
    "inspect::",
    // Emulated, the profiler is still reading busybox when these brief processes end.
    "jit::",
    "names::",
    "overload::",
    "python::a_freed",
    "processes::three_hundred",
    "processes::pid_namespaces_nest",
    "sframe_versions::",
    "tracing::values::",
    "kernel::hidden_kernel_symbols",
    "chains::at_a_fixed_address",
    "depth::beyond::",
    "frames::roots_in_the_dynamic_linker",
    "frames::static_glibc",
    "kernel::the_kernel_side_logs",
    "scopes::a_command",
    "scopes::several_pids",
];

/// Left out of the guests with older kernels: these depend on the architecture alone.
const NEWEST_KERNEL_ONLY: &[&str] =
    &["fibers::", "frames::", "go::", "no_tables::", "guest::generated_code::", "guest::package::"];

/// These are slow to emulate, and none depends on which architecture has which kernel.
const TWO_MACHINES_SUFFICE: &[&str] = &[
    "containers::",
    "crashes::",
    "depth::",
    "doctor::",
    "family::",
    "fields::",
    "foreign_probes::",
    "go_labels::",
    "latency::",
    "leaks::",
    "processes::",
    "python::",
    "scopes::",
    "tracing::",
    "waits::",
    "guest::deadlock::",
    "guest::hot_plug::",
    "guest::hung_files::",
    "guest::pointer_auth::with_sframe",
    "guest::probes::",
    "guest::whole_system::",
];

/// Of those, the ones that do not depend on the architecture either.
const ONE_MACHINE_SUFFICES: &[&str] = &[
    "containers::",
    "doctor::",
    "family::short_lived",
    "processes::a_reused_pid",
    "scopes::",
    "guest::deadlock::",
    "guest::hot_plug::",
    "guest::hung_files::",
    "guest::whole_system::kernel_threads",
];

/// These run in a guest of their own.
pub const UNDER_SYSTEMD: &str = "guest::unit::";

/// Left out on the host, which these would disturb.
pub const GUEST_ONLY: &[&str] = &["guest::"];

/// These start real servers or a browser, or need packages to be built.
pub const ONLY_WITH_ALL: &[&str] = &[
    "host::engines::",
    "host::push::clickhouse::",
    "host::push::networks::through_a_proxy",
    "host::kubernetes::chart::",
    "host::kubernetes::kubeconfig::",
    "host::kubernetes::privileges::the_charts",
    "host::packages::",
    "host::push::fleet::",
    "host::push::pyroscope::the_fake_accepts",
    "host::serve::clients::prometheus",
    "host::serve::page::",
];

/// Emulated, these take many minutes. So guests run them only for `cargo xtask jits`.
pub const JITS: &[&str] = &["java::", "javascript::", "ruby::", "php::"];
/// Nothing else runs these, whose programs take minutes to build.
pub const ONLY_WITH_JITS: &[&str] = &["php::each_thread_of_a_build_for_threads"];
/// Those of them that need no more than one build of each.
pub const JITS_IN_GUESTS: &[&str] =
    &["java::own::", "javascript::own::", "ruby::own::", "php::own::", "guest::languages::"];

const NEED_CONDA: &[&str] = &[
    "host::engines::our_image",
    "host::packages::the_binary_needs",
    "host::serve::page::firefox::",
    "java::versions::",
    "javascript::versions::",
    "ruby::versions::",
    "php::versions::",
    "php::an_unknown_version",
    "host::python::versions::",
    "sframe_versions::",
    "pointer_auth::with_sframe_v2",
    "host::kubernetes::chart::",
    "host::kubernetes::kubeconfig::",
    "host::kubernetes::privileges::the_charts",
];
const NEED_RECENT_GO: &[&str] =
    &["host::go::an_old_and_the_newest", "host::push::fleet::", "host::push::clickhouse::"];

/// The tests that cannot run on this machine, for want of micromamba.
pub fn skipped() -> Vec<&'static str> {
    match (conda::is_available(), go::is_recent()) {
        (true, _) => Vec::new(),
        (false, true) => NEED_CONDA.to_vec(),
        (false, false) => [NEED_CONDA, NEED_RECENT_GO].concat(),
    }
}

/// How often the guests repeat each other's tests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Matrix {
    Full,
    /// The host has run its tests, and time is short.
    Thin,
}

/// In a thin matrix, the guest least like the host runs most tests, and the one most like it
/// stands in for the host.
pub fn left_out_of_guest(matrix: Matrix, is_host_arch: bool, is_newest: bool) -> Vec<&'static str> {
    let mut left_out =
        [HOST_ONLY, if is_newest { &[] } else { NEWEST_KERNEL_ONLY }, &skipped()].concat();
    match (matrix, is_host_arch, is_newest) {
        (Matrix::Full, ..) => {}
        (Matrix::Thin, false, false) => left_out.extend(ONE_MACHINE_SUFFICES),
        (Matrix::Thin, true, true) => {
            let runs_on_host = |name: &&str| !GUEST_ONLY.iter().any(|it| name.starts_with(it));
            let repeats = TWO_MACHINES_SUFFICE.iter().chain(NEWEST_KERNEL_ONLY).copied();
            left_out.extend(repeats.filter(runs_on_host));
        }
        (Matrix::Thin, ..) => left_out.extend(TWO_MACHINES_SUFFICE),
    }
    left_out
}

/// The test binary's arguments for leaving these out.
pub fn skipping(names: &[&'static str]) -> impl Iterator<Item = &'static str> {
    names.iter().flat_map(|name| ["--skip", name])
}
