//! `sframe leaks`. The allocator is probed, so each program is static, or has copies of its libraries.

use std::collections::BTreeMap;

use crate::support::Scratch;
use crate::tracing::{counts, read_counts, scratch_with};

/// The bytes under each function that `main` calls.
#[track_caller]
fn held(scratch: &Scratch, environment: &str, arguments: &str) -> BTreeMap<String, u64> {
    scratch.run(&format!(
        "{environment} ./sframe leaks -o hits.folded --stats stats.json {arguments}"
    ));
    let mut held = BTreeMap::new();
    for (stack, bytes) in read_counts(scratch) {
        // The C libraries differ in their frames before `main`, and hold some blocks of their own.
        let is_planted = |name: &&str| {
            ["by_", "lose_", "tidy", "old", "young", "hoard"].iter().any(|it| name.starts_with(it))
        };
        if let Some(function) = stack.split(';').find(is_planted) {
            *held.entry(function.trim_end_matches("()").to_owned()).or_default() += bytes;
        }
    }
    held
}

fn two_leaks() -> BTreeMap<String, u64> {
    counts([("lose_name", 30 * 24), ("lose_table", 6 * 1000)])
}

fn every_form() -> BTreeMap<String, u64> {
    counts([
        ("by_malloc", 1),
        ("by_large_malloc", 5_000_000),
        ("by_calloc", 21),
        ("by_realloc", 50),
        ("by_failed_realloc", 60),
        ("by_aligned_alloc", 128),
        ("by_posix_memalign", 700),
        ("by_strdup", 12),
        ("by_mmap", 2 << 16),
    ])
}

#[test]
fn two_leaks_are_found_among_tidy_allocation() {
    assert_eq!(held(&scratch_with(&["leaky"]), "", "-- ./leaky two"), two_leaks());
}

#[test]
fn every_form_of_allocation_counts_once() {
    assert_eq!(held(&scratch_with(&["leaky"]), "", "-- ./leaky forms"), every_form());
}

mod host {
    use super::*;

    const OWN_LIBRARIES: &str = "LD_LIBRARY_PATH=$PWD/lib";
    const FLAGS: &str = "-O2 -D_GNU_SOURCE -fno-optimize-sibling-calls -pthread -w";

    fn built(compiler: &str, rest: &str) -> Scratch {
        let scratch = scratch_with(&[]);
        scratch.run(&format!(
            "mkdir lib; {compiler} {FLAGS} -o app $SOURCES/{rest}
             ldd app 2>/dev/null | awk '/=> \\// {{ print $3 }}' | xargs -r cp -t lib"
        ));
        scratch
    }

    #[test]
    fn the_total_is_valgrinds() {
        let scratch = built("gcc", "leaky.c");
        let theirs = scratch.run("valgrind ./app two 2>&1 | sed -n 's/.*in use at exit: //p'");
        let ours = scratch.run(&format!("{OWN_LIBRARIES} ./sframe leaks -- ./app two"));
        let total = ours.lines().next().unwrap().replace(',', "");
        assert_eq!(total, format!("Still held: {}", theirs.trim().replace(',', "")));
        assert!(ours.contains("lose_table") && !ours.contains("tidy"), "{ours}");
        assert_eq!(held(&scratch, OWN_LIBRARIES, "-- ./app forms"), every_form());
    }

    #[test]
    fn jemalloc_is_followed() {
        let scratch = built("gcc", "leaky.c -l:libjemalloc.so.2");
        assert_eq!(held(&scratch, OWN_LIBRARIES, "-- ./app two"), two_leaks());
        assert_eq!(held(&scratch, OWN_LIBRARIES, "-- ./app forms"), every_form());
    }

    #[test]
    fn musl_is_followed() {
        for link in ["-static", "-Wl,--dynamic-linker=$PWD/lib/ld-musl.so.1"] {
            let scratch = built("musl-gcc", &format!("leaky.c {link}"));
            scratch.run("cp /lib/ld-musl-*.so.1 lib/ld-musl.so.1");
            assert_eq!(held(&scratch, "", "-- ./app two"), two_leaks(), "{link}");
            assert_eq!(held(&scratch, "", "-- ./app forms"), every_form(), "{link}");
        }
    }

    #[test]
    fn new_counts_once() {
        for libraries in ["", "-l:libjemalloc.so.2"] {
            let scratch = built("g++", &format!("unwinds.cc {libraries}"));
            let expected = counts([("by_new", 77), ("by_aligned_new", 256)]);
            assert_eq!(held(&scratch, OWN_LIBRARIES, "-- ./app"), expected, "{libraries}");
        }
    }

    #[test]
    fn young_blocks_can_be_hidden() {
        let scratch = scratch_with(&["leaky"]);
        assert_eq!(held(&scratch, "", "--older 2900ms -- ./leaky ages"), counts([("old", 111)]));
    }

    #[test]
    fn a_full_table_is_reported_and_invents_nothing() {
        let said = scratch_with(&["leaky"])
            .run("./sframe leaks --memory-limit 128M -- ./leaky hoard 140000 2>&1 </dev/null");
        assert!(said.contains(" in 131,072 blocks"), "{said}");
        assert!(said.contains("--memory-limit"), "{said}");
    }
}
