//! Files of every layout, name and size, and files that go away.

use std::fmt::Write as _;
use std::fs;

use crate::support::{
    COLD_COPIES, MAIN, Process, Recorder, Scratch, Stack, UNTABLED_CODE, chain, command,
};

pub const CC: &str = "gcc -O2 -D_GNU_SOURCE -fomit-frame-pointer -fno-optimize-sibling-calls";

#[test]
fn every_linker_and_layout() {
    let scratch = Scratch::new();
    scratch.run(&format!("{CC} -fPIE -ffunction-sections -c $SOURCES/chain.c"));
    let mut names = vec!["two-segments".to_owned()];
    let segments = scratch.run(
        "objcopy --rename-section .text.link_20=.far chain.o far.o
         gcc far.o -Wl,--section-start=.far=0x800000 -o two-segments; readelf -lW two-segments",
    );
    assert_eq!(segments.matches(" R E ").count(), 2, "{segments}");
    for linker in ["bfd", "lld", "mold", "gold"] {
        // gold cannot link a static PIE.
        for layout in ["-pie", "-no-pie", if linker == "gold" { "-static" } else { "-static-pie" }]
        {
            scratch.run(&format!("gcc chain.o -fuse-ld={linker} {layout} -o {linker}{layout}"));
            names.push(format!("{linker}{layout}"));
        }
    }
    let profile = scratch.record(&format!("for it in {}; do ./$it 250; done", names.join(" ")));
    for name in names {
        profile.assert_chain_in(&name, &chain());
    }
}

#[test]
fn a_deleted_library_and_a_program_in_memory() {
    let profile = Scratch::new().record(
        "cp $P/vanish.so lib.so; $P/vanish $MS unlink ./lib.so; $P/vanish $MS memfd $P/chain",
    );
    profile.assert_chain(&format!("{MAIN};enter_library;in_library"));
    profile.assert_chain(&chain());
}

/// A file can be opened only while its process lives, so on a busy machine some are missed.
#[test]
fn libraries_that_are_deleted_by_processes_of_20_ms() {
    let profile = Scratch::new()
        .record("for n in $(seq 50); do cp $P/vanish.so $n.so; $P/vanish 20 unlink ./$n.so; done")
        .cold();
    profile.assert_chain(&format!("{MAIN};enter_library;in_library"));
}

#[test]
fn running_programs_whose_files_were_replaced_or_have_odd_names() {
    let scratch = Scratch::new();
    let script = scratch.script(
        r#"odd=$(printf 'a b;c\nd\377'); literal='e\012f'; mkdir "$odd"
           for it in upgraded piped linked "$odd/$odd" "$literal"; do
               cp $P/chain "$it"; "./$it" 0 &
               until [ /proc/$!/exe -ef "$it" ]; do sleep 0.01; done; all="$all $!"
           done
           cp $P/recurse new; mv new upgraded; rm piped linked; mkfifo piped; ln -s /dev/zero linked
           echo ready; read _ || true
           ticks() { sed 's/.*) //' /proc/$1/stat | tail -n 1 | cut -d ' ' -f 12; }
           for pid in $all; do
               enough=$(($(ticks $pid) + 30))
               until [ $(ticks $pid) -ge $enough ]; do sleep 0.05; done; kill $pid
           done"#,
    );
    let mut shell = Process::spawn(command(&["sh", "-c", &script]));
    shell.wait_for_line("ready");
    let recorder = Recorder::start(&["-p", &shell.pid()]);
    shell.close_stdin();
    let profile = recorder.finish();
    for comm in ["upgraded", "piped", "linked", "a b:c\u{fffd}d\u{fffd}", r"e\012f"] {
        profile.assert_chain_in(comm, &chain());
    }
    let mut pprof = Vec::new();
    let file = fs::File::open(profile.file("cpu.pb.gz")).unwrap();
    std::io::copy(&mut flate2::read::GzDecoder::new(file), &mut pprof).unwrap();
    let pprof = String::from_utf8_lossy(&pprof);
    assert!(pprof.contains("/a b;c\u{fffd}d\u{fffd}/") && pprof.contains(r"/e\012f"));
}

#[test]
fn a_launched_program_with_an_odd_name() {
    let profile =
        Scratch::new().record(r#"odd=$(printf 'a b;c\nd\377'); cp $P/chain "$odd"; "./$odd" $MS"#);
    profile.assert_chain_in("a b:c\u{fffd}d\u{fffd}", &chain());
}

/// 20,000 functions, each with a frame size of its own and 150 rows. Every 500th is on the stack.
#[test]
fn three_million_rows_and_another_program_after_them() {
    let [common, saved, open, close, call] = match cfg!(target_arch = "x86_64") {
        true => [
            "16, 1, 0x1b, 12, 7, 8, 0x90, 1",
            "0",
            r"sub $\size, %rsp",
            r"add $\size, %rsp",
            "call",
        ],
        false => [
            "30, 1, 0x1b, 12, 31, 0",
            "0x9e, 2",
            r"str x30, [sp, -16]!; ldr x9, =\size - 16; sub sp, sp, x9",
            r"ldr x9, =\size - 16; add sp, sp, x9; ldr x30, [sp], 16",
            "bl",
        ],
    };
    // The table is spelt out in bytes, because 3 million directives take the assembler too long.
    // After each function's `ret`, the CFA moves with every byte of padding.
    let rows = r"A\016\020A\016\040".repeat(74);
    let mut source = format!(
        r#".section .note.GNU-stack, ""
        .section .eh_frame, "a"
        .Lcie: .long 1f - 0f
        0: .long 0; .byte 1; .asciz "zR"; .byte 1, 0x78, {common}; .balign 4, 0
        1:
        .macro function name, size, cfa, callee
        .text; .globl \name; .type \name, %function
        \name: 2: {open}
        3: {call} \callee
        {close}; ret
        4: .skip 152
        5: .size \name, . - \name
        .section .eh_frame, "a"
        .long 1f - 0f
        0: .long 0b - .Lcie; .long 2b - .; .long 5b - 2b; .byte 0
        .byte 2, 3b - 2b, {saved}, 14; .uleb128 \cfa
        .byte 2, 4b - 3b; .ascii "{rows}"; .balign 4, 0
        1:
        .endm
        "#
    );
    let return_address = if cfg!(target_arch = "x86_64") { 8 } else { 0 };
    for n in 1..=20_000 {
        let callee = if n > 500 { format!("f{}", n - 500) } else { "spin".to_owned() };
        let cfa = n * 16 + 16;
        writeln!(source, "function f{n}, {}, {cfa}, {callee}", cfa - return_address).unwrap();
        if cfg!(target_arch = "aarch64") {
            source += ".text; .ltorg\n";
        }
    }
    let scratch = Scratch::new();
    fs::write(scratch.path("huge.s"), source).unwrap();
    let main = r#"#include "spin.h"
        void f20000(long);
        void spin(long ms) { SPIN(ms); }
        int main(int, char **argv) { f20000(atol(argv[1])); return 0; }"#;
    fs::write(scratch.path("main.c"), main).unwrap();
    scratch.run(&format!("{CC} -I$SOURCES main.c huge.s -o huge"));

    // The frames add up to 6 MiB, beyond any stack copy, so the first samples only fetch tables.
    let profile = scratch.record("./huge 4000; $P/chain $MS").cold();
    let links: String = (1..=40).rev().map(|n| format!("f{};", n * 500)).collect();
    let expected = format!("{MAIN};{links}spin");
    let in_huge = |stack: &Stack| stack.comm == "huge" && stack.spins_in("spin");
    profile.assert_none("a wrong frame", |stack| {
        in_huge(stack) && !stack.is_leaf_end_of(&expected, stack.user.len())
    });
    profile.assert_all_but(COLD_COPIES, &expected, in_huge, |stack| {
        stack.stop.is_none() && stack.matches(&expected)
    });
    profile.assert_chain_in("chain", &chain());
}

#[test]
fn a_file_never_gets_the_tables_of_one_that_looks_alike() {
    let scratch = Scratch::new();
    scratch.run(&format!(
        "build() {{ {CC} -shared -fPIC -Wl,--build-id=0x0123456789abcdef $SOURCES/reuse_library.c $*; }}
         build -DLETTER=a -DBYTES=200 -o lib.so; build -DLETTER=b -DBYTES=400 -o theirs.so
         [ $(stat -c %s lib.so) = $(stat -c %s theirs.so) ]
         touch -d 2020-01-01 lib.so theirs.so; chown 4242 theirs.so
         for it in before another after; do cp $P/reuse $it; done"
    ));
    let profile = scratch.record(
        "./before $MS ./lib.so ./lib.so; ./another $MS ./theirs.so ./theirs.so
         cat theirs.so >lib.so; touch -d 2020-01-01 lib.so; ./after $MS ./lib.so ./lib.so",
    );
    for (comm, wrong) in [("before", "b_"), ("another", "a_"), ("after", "a_")] {
        let has_wrong = |stack: &Stack| stack.user.iter().any(|name| name.starts_with(wrong));
        profile.assert_none("the other's function", |stack| stack.comm == comm && has_wrong(stack));
    }
    for comm in ["another", "after"] {
        profile.assert_chain_in(comm, &format!("{MAIN};?;b_middle;b_leaf"));
    }
}

#[test]
fn more_files_than_descriptors() {
    let scratch = Scratch::new();
    scratch.run("for n in $(seq 150); do cp $P/chain it-$n; echo $n >>it-$n; done");
    let script = scratch.script("for it in it-*; do ./$it 10; done");
    let profile = Recorder::start_under(&["prlimit", "--nofile=100"], &["--", "sh", "-c", &script])
        .finish()
        .cold();
    profile.assert_complete(UNTABLED_CODE, |stack| stack.comm.starts_with("it-"));
    profile.assert_chain(&chain());
}
