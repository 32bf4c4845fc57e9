//! Names that are kept somewhere else than in the program.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use rustix::process::Signal;

use super::files::CC;
use crate::support::{
    MAIN, Profile, Recorder, SPIN_MS, Scratch, Stack, chain, program, record, text,
};

const BUILD_ID: &str = "ab0123456789";

/// Makes `stripped`, and `full.debug` with its names.
fn split_program() -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&format!(
        "{CC} -g -static -Wl,--build-id=0x{BUILD_ID} $SOURCES/inlines.c -o full
         objcopy --only-keep-debug --compress-debug-sections=zstd full full.debug
         strip full -o stripped"
    ));
    scratch
}

#[track_caller]
fn assert_named(profile: &Profile, comm: &str) {
    let frames = "caller;inlined_outer;inlined_inner;callee;inlined_leaf";
    profile.assert_chain_in(comm, &format!("{MAIN};{frames}"));
}

#[track_caller]
fn assert_whole_but_unnamed(profile: &Profile, comm: &str) {
    let is_unnamed = |stack: &Stack| stack.user.iter().all(|name| name.contains("+0x"));
    profile.assert_all(
        &format!("{comm}, whole and unnamed"),
        |stack| stack.comm == comm && stack.kernel.is_empty(),
        |stack| stack.stop.is_none() && is_unnamed(stack),
    );
}

#[test]
fn debug_files_come_from_a_root_and_never_from_beyond_it() {
    let scratch = split_program();
    scratch.run(
        "for it in by-id by-link escape fifo; do
             mkdir -p $it/usr/lib/debug/.build-id/ab
             objcopy --add-gnu-debuglink=full.debug stripped $it/$it
         done
         id=usr/lib/debug/.build-id/ab/0123456789.debug
         cp full.debug by-id/$id; cp full.debug by-link/usr/lib/debug
         ln -s $PWD/full.debug escape/$id; ln -s ../full.debug escape/full.debug
         mkfifo fifo/$id fifo/full.debug",
    );
    let profile = scratch
        .record("for it in by-id by-link escape fifo; do chroot $it /$it $MS; rm -r $it; done");
    assert_named(&profile, "by-id");
    assert_named(&profile, "by-link");
    assert_whole_but_unnamed(&profile, "escape");
    assert_whole_but_unnamed(&profile, "fifo");
}

#[test]
fn a_stripped_program_is_pointed_out() {
    let scratch = split_program();
    let said = |name| record(&[&text(&scratch.path(name)), SPIN_MS]).stderr;
    let (stripped, full) = (said("stripped"), said("full"));
    assert!(stripped.contains("/stripped\". Install its debug symbols"), "{stripped}");
    assert!(!full.contains("Unnamed"), "{full}");
}

#[test]
fn mini_debug_info_and_a_dwz_supplement() {
    let scratch = split_program();
    scratch.run(
        "objcopy --only-keep-debug $P/chain symbols; xz symbols
         objcopy --strip-all --add-section .gnu_debugdata=symbols.xz $P/chain mini
         cp full twin; dwz -m common full twin; readelf -S full | grep -q gnu_debugalt",
    );
    let profile = scratch.record("./mini $MS; ./full $MS");
    profile.assert_chain_in("mini", &chain());
    assert_named(&profile, "full");
}

#[test]
fn the_vdso() {
    let scratch = Scratch::new();
    let source = r#"#include "spin.h"
        int main(int, char **argv) {
            struct timespec now;
            SPIN(atol(argv[1])) clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
        }"#;
    fs::write(scratch.path("clock.c"), source).unwrap();
    scratch.run(&format!("{CC} -I$SOURCES clock.c -o clock"));
    let entry =
        if cfg!(target_arch = "x86_64") { "clock_gettime" } else { "__kernel_clock_gettime" };
    let profile = scratch.record("./clock 1000");
    profile.assert_all(
        "the vDSO's entry point, under libc's",
        |stack| {
            // The signal that ends the program can come in libc's function too.
            stack.user.get(4).is_some_and(|name| name == "clock_gettime")
                && stack
                    .user
                    .get(5)
                    .is_some_and(|name| name != "__restore_rt" && !name.starts_with("libc"))
        },
        |stack| stack.stop.is_none() && stack.user[5] == entry,
    );
}

#[test]
fn bpf_programs_that_are_loaded_after_the_first_names() {
    // Each runs for longer than names are left to wait.
    let recorder = Recorder::start(&["--", &program("late-bpf"), "1500"]);
    recorder.process.wait_for_line("done");
    recorder.process.signal(Signal::INT);
    let profile = recorder.finish();
    for name in ["_first_[k]", "_second_[k]"] {
        profile.assert_all(
            name,
            |stack| stack.kernel.last().is_some_and(|leaf| leaf.ends_with(name)),
            |stack| stack.kernel.last().unwrap().starts_with("bpf_prog_"),
        );
    }
}

/// A debuginfod server on loopback, and the requests that it gets. Without a body it never answers.
fn serve(body: Option<Vec<u8>>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        let mut unanswered = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = sender.send(head.concat());
            let Some(body) = &body else {
                unanswered.push(stream);
                continue;
            };
            let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length";
            let _ = write!(stream, "{head}: {}\r\n\r\n", body.len());
            let _ = stream.write_all(body);
        }
    });
    (url, requests)
}

fn start(scratch: &Scratch, url: &str, options: &[&str]) -> Recorder {
    let cache = format!("XDG_CACHE_HOME={}", text(&scratch.path("cache")));
    let launcher = ["env", "-i", &cache, &format!("DEBUGINFOD_URLS={url}")];
    let command = ["--", &text(&scratch.path("stripped")), "400"];
    Recorder::start_under(&launcher, &[options, &command].concat())
}

#[test]
fn debuginfod_is_asked_only_on_request_and_only_once() {
    let scratch = split_program();
    let (url, requests) = serve(Some(fs::read(scratch.path("full.debug")).unwrap()));
    let ours =
        || requests.try_iter().filter(|it| it.contains(&format!("/buildid/{BUILD_ID}/debuginfo")));
    assert_whole_but_unnamed(&start(&scratch, &url, &[]).finish(), "stripped");
    assert_eq!(requests.try_iter().count(), 0);
    assert_named(&start(&scratch, &url, &["--debuginfod"]).finish(), "stripped");
    assert_eq!(ours().count(), 1);
    assert_named(&start(&scratch, "", &[&format!("--debuginfod={url}")]).finish(), "stripped");
    assert_eq!(ours().count(), 0);
}

#[test]
fn debuginfod_names_a_profile_late() {
    let scratch = split_program();
    let (url, _requests) = serve(Some(fs::read(scratch.path("full.debug")).unwrap()));
    let recording = start(&scratch, "", &[]).finish();
    let table = scratch.run(&format!(
        "rm stripped; XDG_CACHE_HOME=$PWD/cache {} report {} --debuginfod={url}",
        crate::support::SFRAME,
        recording.file("cpu.pb.gz")
    ));
    assert!(table.contains("  main\n") && !table.contains("stripped+0x"), "{table}");
}

#[test]
fn a_debuginfod_that_lies_or_hangs_costs_only_names() {
    let scratch = split_program();
    let (liar, _) = serve(Some(fs::read(program("inlines")).unwrap()));
    let (silent, _) = serve(None);
    let options = ["--debuginfod", "--debuginfod-timeout=2s"];
    let profile = start(&scratch, &format!("{liar} {silent}"), &options).finish();
    assert_whole_but_unnamed(&profile, "stripped");
    assert!(profile.stderr.contains("timeout"), "{}", profile.stderr);
    assert_eq!(scratch.run("ls -A cache/sframe/debuginfod"), "");

    let (silent, requests) = serve(None);
    let recorder = start(&scratch, &silent, &["--debuginfod", "--debuginfod-timeout=1h"]);
    requests.recv_timeout(std::time::Duration::from_secs(180)).unwrap();
    recorder.process.signal(Signal::INT);
    assert!(recorder.finish().stats.samples > 0);
}

#[test]
fn a_root_is_searched_where_openat2_is_forbidden() {
    let scratch = split_program();
    scratch.run(
        "mkdir -p jail/usr/lib/debug/.build-id/ab; cp stripped full.debug jail
         ln -s /full.debug jail/usr/lib/debug/.build-id/ab/0123456789.debug",
    );
    let script = scratch.script("chroot jail /stripped $MS");
    let profile = Recorder::start_under(&[&program("no-openat2")], &["--", "sh", "-c", &script]);
    assert_named(&profile.finish(), "stripped");
}
