//! Rules worked out from instructions, against the tables that compilers wrote for the same code.

use std::{fs::File, path::Path};

use sframe_common::{
    arch::Arch,
    rule::{Action, Cfa, Place, Source, Step},
    stop::Stop,
};

use super::{EH_FRAME, Flat};
use crate::tables::elf::{Binary, corpus};

/// In bytes of code that the tables cover.
#[derive(Debug, Default)]
struct Agreement {
    same: u64,
    unknown: u64,
    different: Vec<u64>,
}

/// Both can be right and still differ: in the CFA's register, and in where they look for a value
/// that is in two places.
fn agree(arch: &Arch, ours: Step, theirs: Step) -> bool {
    let is_linked = |step: Step| match (step.cfa, step.fp) {
        (Cfa::Register(base, offset), Place::AtCfa(slot)) => base == arch.fp && offset == -slot,
        _ => false,
    };
    let same_record = (ours.ra, ours.fp) == (theirs.ra, theirs.fp);
    let same_cfa = match (ours.cfa, theirs.cfa) {
        (Cfa::Register(a, _), Cfa::Register(b, _)) if a != b => {
            (is_linked(ours) || is_linked(theirs)) && same_record
        }
        (a, b) => a == b,
    };
    let same_place = |a, b| match (a, b) {
        (Place::AtCfa(a), Place::AtCfa(b)) => a == b,
        (Place::Register(..), Place::Register(..)) => a == b,
        _ => true,
    };
    same_cfa && same_place(ours.ra, theirs.ra) && same_place(ours.fp, theirs.fp)
}

fn compare(path: &Path) -> Agreement {
    let binary = Binary::open(File::open(path).unwrap()).unwrap();
    let (arch, code) = (binary.arch().unwrap(), binary.code_sections());
    let derived = Flat::new(corpus::without(&binary, &[EH_FRAME[0], EH_FRAME[1], ".sframe"]));
    let tables = Flat::new(corpus::without(&binary, &[".sframe"]));
    let mut agreement = Agreement::default();
    for pc in code.into_iter().flatten() {
        let (ours, theirs) = (derived.rule(pc), tables.rule(pc));
        let (Action::Step(step), Source::EhFrame) = (theirs.action, theirs.source) else {
            continue;
        };
        match ours.action {
            Action::Stop(_) => agreement.unknown += 1,
            Action::Step(ours) if agree(&arch, ours, step) => agreement.same += 1,
            _ => {
                if agreement.different.last() != Some(&(pc - 1)) {
                    println!("{pc:#x}: {:?}, but the table has {step:?}", ours.action);
                }
                agreement.different.push(pc);
            }
        }
    }
    let Agreement { same, unknown, different } = &agreement;
    println!("{}: {same} same, {unknown} unknown, {} different", path.display(), different.len());
    agreement
}

#[test]
fn derived_rules_agree_with_the_tables_of_system_libraries() {
    // Other files can be named, to measure them.
    let files = std::env::var_os("SFRAME_COMPARE").map(|it| std::env::split_paths(&it).collect());
    let usual = || ["x86_64", "aarch64"].map(|arch| library(arch, "libm.so.6")).to_vec();
    let results: Vec<_> = files.unwrap_or_else(usual).iter().map(|path| compare(path)).collect();
    for Agreement { same, unknown, different } in results {
        assert_eq!(different.len(), 0);
        assert!(same > 4 * unknown, "{same} bytes with a rule, {unknown} without");
    }
}

#[test]
fn derived_rules_agree_with_the_tables_of_code_that_signs_return_addresses() {
    for name in ["aarch64-2.46.1-pie-pac", "aarch64-2.46.1-bkey.so", "aarch64-2.46.1-exec-nofp"] {
        let Agreement { same, unknown, different } = compare(&corpus::path(name));
        assert!(different.is_empty() && same > 4 * unknown, "{name}");
    }
}

#[test]
fn on_arm64_a_function_after_a_switch_is_not_one_of_its_cases() {
    const CODE: [u32; 10] = [
        0xa9be_7bf3, // stp x19, x30, [sp, #-32]!
        0xb400_0040, // cbz x0, over the next
        0xd61f_0020, // br x1
        0xa8c2_7bf3, // ldp x19, x30, [sp], #32
        0xd65f_03c0, // ret
        0xa9bd_7bf3, // stp x19, x30, [sp, #-48]!
        0xd63f_0020, // blr x1
        0xd63f_0020, // blr x1
        0xa8c3_7bf3, // ldp x19, x30, [sp], #48
        0xd65f_03c0, // ret
    ];
    let (flat, start) = bare_arm64(&CODE);
    let depths: Vec<_> = (start..).step_by(4).take(CODE.len()).map(|pc| flat.depth(pc)).collect();
    assert_eq!(depths, [0, 32, 32, 32, 0, 0, 48, 48, 48, 0]);
}

#[test]
fn on_arm64_a_record_that_is_loaded_through_fp_restores_fp() {
    const CODE: [u32; 6] = [
        0xa9bf_7bfd, // stp x29, x30, [sp, #-16]!
        0x9100_03fd, // mov x29, sp
        0xd63f_0020, // blr x1
        0xa940_7bbd, // ldp x29, x30, [x29]
        0x9100_43ff, // add sp, sp, #16
        0xd65f_03c0, // ret
    ];
    let (flat, start) = bare_arm64(&CODE);
    let Action::Step(step) = flat.rule(start + 20).action else { panic!("no rule") };
    assert_eq!((step.ra, step.fp), (Place::Register(30, 0), Place::Unchanged));
}

/// A file with no tables and no symbols, and the address of `code` in it.
fn bare_arm64(code: &[u32]) -> (Flat, u64) {
    let binary = corpus::open("aarch64-2.46.1-exec-nofp");
    let bare = corpus::without(&binary, &[EH_FRAME[0], EH_FRAME[1], ".sframe", ".symtab", ".text"]);
    // Clear of the entry point.
    let offset = 0x400;
    let at = corpus::file_ranges(&binary, ".text")[0].start + offset;
    let code: Vec<_> = code.iter().flat_map(|it| it.to_le_bytes()).collect();
    let flat =
        Flat::new(corpus::edited(&bare, |bytes| bytes[at..][..code.len()].copy_from_slice(&code)));
    (flat, binary.sections(".text")[0].extent.address + offset as u64)
}

#[test]
fn the_dynamic_linker_of_arm64_is_right_where_its_table_is_not() {
    let path = library("aarch64", "ld-linux-aarch64.so.1");
    let flat = Flat::new(Binary::open(File::open(path).unwrap()).unwrap());
    let binary = flat.tables.binary();
    assert_eq!(flat.rule(binary.entry().unwrap()).action, Action::Root);

    // ldp x17, x30, [sp], #16; br x16
    let ending = [0xa8c1_7bf1_u32, 0xd61f_0200].map(u32::to_le_bytes).concat();
    let text = binary.sections(".text")[0].extent;
    let pop = text.address + memchr::memmem::find(binary.data(text), &ending).unwrap() as u64;
    let resolver = flat.tables.function_start(pop).unwrap();
    assert_eq!([resolver, pop, pop + 4].map(|pc| flat.depth(pc)), [16, 16, 0]);
    for pc in resolver..=pop {
        assert!(matches!(flat.rule(pc).action, Action::Step(it) if it.ra == Place::AtCfa(-8)));
    }
}

#[test]
fn on_arm64_a_jump_buffer_is_not_taken_for_the_stack() {
    let libc = Binary::open(File::open(library("aarch64", "libc.so.6")).unwrap()).unwrap();
    let actions: Vec<_> = Flat::new(libc).rows().iter().map(|row| row.rule.action).collect();
    assert!(actions.contains(&Action::Stop(Stop::UnsupportedRule)));
    let is_buffer = |it: &Action| matches!(it, Action::Step(it) if it.cfa == Cfa::Register(0, 0));
    assert!(!actions.iter().any(is_buffer));
}

#[test]
fn the_c_library_has_one_planted_root_and_no_fork_that_is_a_root() {
    // Older AArch64 libraries have no `clone3`.
    for (arch, clones) in [("x86_64", 2..=2), ("aarch64", 1..=2)] {
        let rows =
            Flat::new(Binary::open(File::open(library(arch, "libc.so.6")).unwrap()).unwrap())
                .rows();
        let count = |select: fn(Action) -> bool| {
            rows.windows(2)
                .filter(|it| !select(it[0].rule.action) && select(it[1].rule.action))
                .count()
        };
        assert_eq!(count(|action| action == Action::PlantedRoot), 1, "{arch}");
        assert!(
            clones.contains(&count(|action| matches!(action, Action::AfterClone(_)))),
            "{arch}"
        );
    }
}

#[test]
fn stubs_have_rules_whichever_linker_made_them() {
    let names = [
        "x86_64-2.46.1-lld",
        "x86_64-2.45.1-mold",
        "x86_64-mixed-gold",
        "x86_64-2.40-ibt.so",
        "aarch64-2.46.1-pie-pac",
        "aarch64-2.40-be.so",
    ];
    for name in names {
        let flat = Flat::without(name, &[EH_FRAME[0], EH_FRAME[1], ".sframe"]);
        let (binary, arch) = (flat.tables.binary(), flat.tables.binary().arch().unwrap());
        let depth = |pc| flat.depth(pc);
        let start = |section| binary.sections(section)[0].extent.address;
        let called = if arch.bx.is_some() { 8 } else { 0 };
        if !name.ends_with("be.so") {
            assert_eq!([".init", ".fini"].map(|it| depth(start(it))), [called; 2], "{name}");
        }
        // On x86_64 all but mold's stubs push their number before they go to the first.
        let pushed = if arch.bx.is_some() && !name.ends_with("mold") { 8 } else { 0 };
        assert_eq!(depth(start(".plt")), called + pushed, "{name}");
        assert_eq!(depth(start(".plt") + 32), called, "{name}");
    }
}

/// The machine's own, or the cross toolchain's.
fn library(arch: &str, name: &str) -> std::path::PathBuf {
    if arch == std::env::consts::ARCH {
        corpus::system_library(name)
    } else {
        format!("/usr/{arch}-linux-gnu/lib/{name}").into()
    }
}
