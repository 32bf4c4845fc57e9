//! Which system tests run where. An entry is part of a test's name, usually its module.
//! A test that is in no list runs on the host and in every guest.

/// Left out of guests: these need more than busybox, or gain nothing from another kernel.
pub const HOST_ONLY: &[&str] = &[
    "host::",
    "bad_input::",
    "damage::",
    "endings::",
    "jit::only_a_map",
    "inspect::",
    // Emulated, the profiler is still reading busybox when these brief processes end.
    "jit::",
    "names::",
    "overload::",
    "processes::three_hundred",
    "processes::pid_namespaces_nest",
    "sframe_versions::",
    "kernel::hidden_kernel_symbols",
    "chains::at_a_fixed_address",
    "depth::a_stack_of_1000",
    "frames::roots_in_the_dynamic_linker",
    "frames::static_glibc",
    "kernel::the_kernel_side_logs",
    "scopes::a_command",
    "scopes::several_pids",
];

/// Left out of the guests with older kernels: these depend on the architecture alone.
pub const NEWEST_KERNEL_ONLY: &[&str] =
    &["frames::", "generated_code::", "go::", "no_tables::", "package::"];

/// Left out on the host, which these would disturb.
pub const GUEST_ONLY: &[&str] = &["guest::"];

/// Left out by `--quick`, which also boots no guest.
pub const NOT_QUICK: &[&str] = &["host::", "sframe_versions::"];

/// The test binary's arguments for leaving these out.
pub fn skipping(names: &[&'static str]) -> impl Iterator<Item = &'static str> {
    names.iter().flat_map(|name| ["--skip", name])
}
