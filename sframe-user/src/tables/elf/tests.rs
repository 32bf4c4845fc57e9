use std::{env, fs::File, os::unix::process::ExitStatusExt, process::Command};

use super::{
    Binary, Role, corpus,
    segments::{Segment, bias},
};
use crate::sys::file::FileOffset;

const BIAS: u64 = 0x7f12_3450_0000;

/// The bytes of the file that a loader maps for `segment`.
fn file_pages(segment: &Segment, page: u64) -> (u64, u64) {
    let end = segment.file_offset.0 + segment.addresses.end - segment.addresses.start;
    (segment.file_offset.0 / page * page, end.next_multiple_of(page))
}

fn bias_of(segments: &[Segment], of: &Segment, (start, end): (u64, u64)) -> Option<u64> {
    let address = BIAS + of.addresses.start - of.file_offset.0 + start;
    bias(segments, address..address + (end - start), FileOffset(start))
}

#[test]
fn finds_the_bias_for_each_linker() {
    for name in ["2.46.1-pie", "2.40-exec-fp", "2.46.1-lld", "2.45.1-mold", "mixed-gold"] {
        let segments = corpus::open(&format!("x86_64-{name}")).code_segments();
        let code = &segments[0];
        assert_eq!(bias_of(&segments, code, file_pages(code, 4096)), Some(BIAS), "{name}");
    }
}

#[test]
fn tells_apart_code_segments_that_share_a_page() {
    for page in [4 << 10, 16 << 10, 64 << 10] {
        for (first_size, second_size) in [(0x40, 5 * page), (5 * page, 0x40), (page, 3 * page)] {
            let segment = |file_offset, shift, size| Segment {
                addresses: file_offset + shift..file_offset + shift + size,
                file_offset: FileOffset(file_offset),
            };
            let start = page + 0x120;
            let both = [
                segment(start, page, first_size),
                segment(start + first_size, 2 * page, second_size),
            ];
            for code in &both {
                let (start, end) = file_pages(code, page);
                assert_eq!(bias_of(&both, code, (start, end)), Some(BIAS), "{both:x?}");
                if end - start > 3 * page {
                    for part in [(start, start + 2 * page), (start + page, start + 2 * page)] {
                        assert_eq!(bias_of(&both, code, part), Some(BIAS), "{both:x?} {part:x?}");
                    }
                }
            }
            assert_eq!(bias_of(&both, &both[0], (0, page)), None);
        }
    }
}

#[test]
fn names_what_is_wrong_with_a_file() {
    let error = |bytes: &[u8]| corpus::from_bytes(bytes).err().unwrap().to_string();
    assert_eq!(error(b""), "not an ELF file");
    assert_eq!(error(b"#!/bin/sh\n"), "not an ELF file");
    assert!(error(b"\x7fELF\x01\x01\x01").contains("32-bit"));
    assert!(error(&corpus::open("x86_64-2.40-pie").bytes()[..100]).starts_with("damaged ELF"));
    let folder = File::open(corpus::path("")).unwrap();
    assert_eq!(Binary::open(folder).err().unwrap().to_string(), "not a regular file");
}

#[test]
fn damaged_section_headers_cost_only_the_sections() {
    const E_SHOFF: usize = 40;
    let path = corpus::system_library("libc.so.6");
    let sound = Binary::open(File::open(&path).unwrap()).unwrap();
    let damaged = corpus::edited(&sound, |bytes| bytes[E_SHOFF..][..8].fill(0xee));
    assert_eq!((sound.sections(".text").len(), damaged.sections(".text").len()), (1, 0));
    assert_eq!(damaged.code_segments()[0].addresses, sound.code_segments()[0].addresses);

    let id = hex::encode(damaged.build_id().unwrap());
    let notes = Command::new("readelf").arg("-n").arg(path).output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&notes).contains(&format!(": {id}\n")));
}

#[test]
fn tells_programs_from_libraries() {
    assert_eq!(corpus::open("x86_64-2.40-pie-noshdr").role(), Role::Executable);
    assert_eq!(corpus::open("aarch64-2.40-hand").role(), Role::Executable);
    assert_eq!(corpus::open("x86_64-2.40-ibt.so").role(), Role::Library);
    assert_eq!(corpus::open("aarch64-2.40-be.so").role(), Role::Freestanding);
}

#[test]
fn a_truncated_file_reads_as_zeros() {
    let binary = corpus::from_bytes(corpus::open("x86_64-2.46.1-hand").bytes()).unwrap();
    corpus::truncate(&binary);
    assert!(binary.bytes().iter().all(|byte| *byte == 0));
    assert!(binary.sections(".sframe").is_empty());
}

/// Runs itself in a child process, since handlers belong to the whole process.
#[test]
fn other_bus_errors_go_to_the_previous_handler() {
    const PREVIOUS: &str = "SFRAME_TEST_PREVIOUS_HANDLER";
    const FAULTS: &str = "SFRAME_TEST_FAULTS";
    extern "C" fn exit_with_42(_: libc::c_int) {
        // SAFETY: `_exit` is async-signal-safe.
        unsafe { libc::_exit(42) }
    }
    if let Ok(previous) = env::var(PREVIOUS) {
        let own = exit_with_42 as extern "C" fn(_) as usize;
        let no_core = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
        rustix::process::setrlimit(rustix::process::Resource::Core, no_core).unwrap();
        // SAFETY: Both dispositions are valid, and end only this child.
        unsafe {
            libc::signal(libc::SIGBUS, if previous == "own" { own } else { libc::SIG_DFL });
            let ours = corpus::from_bytes(corpus::open("x86_64-2.40-pie").bytes()).unwrap();
            if env::var_os(FAULTS).is_some() {
                let foreign = memmap2::Mmap::map(&ours.file().open().unwrap()).unwrap();
                corpus::truncate(&ours);
                foreign.as_ptr().read_volatile();
            } else {
                libc::raise(libc::SIGBUS);
            }
        }
        return;
    }
    for in_the_hosts_mapping in [None, Some((FAULTS, "1"))] {
        let run = |previous| {
            let mut child = Command::new(env::current_exe().unwrap());
            child.arg("other_bus_errors_go_to_the_previous_handler").env(PREVIOUS, previous);
            child.envs(in_the_hosts_mapping).output().unwrap().status
        };
        assert_eq!(run("own").code(), Some(42));
        assert_eq!(run("default").signal(), Some(libc::SIGBUS));
    }
}
