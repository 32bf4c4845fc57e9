//! The programs that the tests profile. Sources are in `sframe-user/tests/programs`.

use super::Program;
use crate::arch::Arch;

const KEY_A: &[&str] = &["-mbranch-protection=pac-ret"];
const KEY_B: &[&str] = &["-mbranch-protection=pac-ret+b-key"];

const NO_EH_FRAME: &str = "-fno-asynchronous-unwind-tables";
const ZLIB: &str = "-Wl,--compress-debug-sections=zlib";
const ZSTD: &str = "-Wl,--compress-debug-sections=zstd";

pub const PROGRAMS: &[Program] = &[
    Program::new("calls", "calls.c").flags(&["-g", "-pthread"]),
    Program::new("waits", "waits.c").flags(&["-pthread"]),
    Program::new("questions", "questions.c").flags(&["-pthread"]),
    Program::new("leaky", "leaky.c").flags(&["-pthread", "-static"]),
    Program::new("unwinds", "unwinds.cc").flags(&["-static"]),
    Program::new("grows", "grows.go").flags(&["-ldflags=-s -w"]),
    Program::new("chain", "chain.c"),
    Program::new("chain-debug-frame", "chain.c").flags(&["-g", NO_EH_FRAME]).host_only(),
    Program::new("chain-debug-frame-zlib", "chain.c").flags(&["-g", NO_EH_FRAME, ZLIB]).host_only(),
    Program::new("chain-debug-frame-zstd", "chain.c").flags(&["-g", NO_EH_FRAME, ZSTD]).host_only(),
    Program::new("chain-no-pie", "chain.c").flags(&["-no-pie"]),
    Program::new("chain-sframe", "chain.c").sframe_only(),
    Program::new("chain-static-pie", "chain.c").flags(&["-static-pie"]),
    Program::new("chain-v1", "chain.c").sframe_only().binutils("2.40").host_only(),
    Program::new("chain-v2", "chain.c").sframe_only().binutils("2.43").host_only(),
    Program::new("chain-v2-pcrel", "chain.c").sframe_only().binutils("2.45.1").host_only(),
    Program::new("chain-v3", "chain.c").sframe_only().binutils("2.46.1").host_only(),
    Program::new("chain-no-tables", "chain.c")
        .flags(&["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]),
    Program::new("compat32", "compat32.c").only(Arch::X86_64).flags(&[
        "-m32",
        "-nostdlib",
        "-static",
    ]),
    Program::new("fibers", "fibers.c"),
    Program::new("flood", "flood.c").host_only(),
    Program::new("family", "family.c").flags(&["-pthread"]),
    Program::new("go", "goroutines.go").flags(&["-ldflags=-s -w"]),
    Program::new("go-labelled", "labelled.go").flags(&["-ldflags=-s -w"]),
    Program::new("go-cgo", "cgo.go").host_only(),
    Program::new("go-external", "goroutines.go")
        .flags(&["-buildmode=pie", "-ldflags=-s -w -linkmode=external"])
        .host_only(),
    Program::new("go-pie", "goroutines.go")
        .flags(&["-buildmode=pie", "-ldflags=-s -w"])
        .host_only(),
    Program::new("frames", "frames.c"),
    Program::new("frames-static", "frames.c").flags(&["-static", "-fstack-clash-protection"]),
    Program::new("own-start", "own_start.c").flags(&["-nostartfiles"]),
    Program::new("stubs", "stubs.c").flags(&["-fno-builtin", "-Wl,-z,lazy"]),
    Program::new("stubs-ibt", "stubs.c")
        .only(Arch::X86_64)
        .flags(&["-fno-builtin", "-Wl,-z,ibtplt"]),
    Program::new("hot-rust", "hot.rs").flags(&["-g"]).host_only(),
    Program::new("inlines", "inlines.c").flags(&["-g"]),
    Program::new("jit-fp", "jit.c").flags(&["-fno-omit-frame-pointer"]),
    Program::new("jit", "jit.c"),
    Program::new("jit-frames", "jit_frames.c").flags(&["-fno-omit-frame-pointer"]),
    Program::new("moves-code", "moves_code.c").host_only(),
    Program::new("mute-fuse", "mute_fuse.c"),
    Program::new("no-openat2", "no_openat2.c"),
    Program::new("strain", "strain.c").flags(&["-pthread"]).host_only(),
    Program::new("late-bpf", "late_bpf.c"),
    Program::new("names-cpp", "names.cc").host_only(),
    Program::new("names-cpp-static", "names.cc").flags(&["-static"]),
    Program::new("names-rust", "names.rs"),
    Program::new("pac-a", "chain.c").only(Arch::ARM64).flags(KEY_A),
    Program::new("pac-a-v1", "chain.c").only(Arch::ARM64).flags(KEY_A).sframe_only(),
    Program::new("pac-a-v2", "chain.c")
        .only(Arch::ARM64)
        .flags(KEY_A)
        .sframe_only()
        .binutils("2.45.1"),
    Program::new("pac-b", "chain.c").only(Arch::ARM64).flags(KEY_B),
    Program::new("pac-b-v1", "chain.c").only(Arch::ARM64).flags(KEY_B).sframe_only(),
    Program::new("pac-b-v2", "chain.c")
        .only(Arch::ARM64)
        .flags(KEY_B)
        .sframe_only()
        .binutils("2.45.1"),
    Program::new("pac-mask", "pac_mask.c").only(Arch::ARM64),
    Program::new("pac-places-v1", "places.c").only(Arch::ARM64).flags(KEY_A).sframe_only(),
    Program::new("pac-places-v2", "places.c")
        .only(Arch::ARM64)
        .flags(KEY_B)
        .sframe_only()
        .binutils("2.45.1"),
    Program::new("places", "places.c"),
    Program::new("read-zeros", "read_zeros.c"),
    Program::new("recurse", "recurse.c"),
    Program::new("roots", "roots.c").flags(&["-pthread"]),
    Program::new("reuse", "reuse.c"),
    Program::new("reuse-a.so", "reuse_library.c").flags(&["-DLETTER=a", "-DBYTES=200"]),
    Program::new("reuse-b.so", "reuse_library.c").flags(&["-DLETTER=b", "-DBYTES=400"]),
    Program::new("main-exits", "main_exits.c").flags(&["-pthread"]),
    Program::new("probed", "probed.c"),
    Program::new("same-pid", "same_pid.c"),
    Program::new("tour", "tour.c").flags(&["-pthread", "-Wl,-z,lazy"]),
    Program::new("tour-sframe", "tour.c").flags(&["-pthread"]).sframe_only(),
    Program::new("tour-static", "tour.c").flags(&["-pthread", "-static"]),
    Program::new("throw", "throw.cc").host_only(),
    Program::new("vanish", "vanish.c"),
    Program::new("vanish.so", "vanish.c").flags(&["-shared", "-fPIC"]),
    Program::new("then-exec", "then_exec.c").flags(&["-no-pie"]),
];
