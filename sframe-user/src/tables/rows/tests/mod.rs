mod damage;
mod derived;
mod lookup;
mod machine;
mod oracle;

use std::{collections::BTreeMap, fs::File};

use sframe_common::{
    arch::X86_64,
    packed::PackedRule,
    page::PAGE_BYTES,
    rule::{Action, Cfa, Place, Rule, Source, Step},
};

use super::{
    Row, Tables,
    expression::{Base, Evaluator, Value},
    file::Page,
};
use crate::tables::elf::{Binary, corpus};

const EH_FRAME: [&str; 2] = [".eh_frame", ".eh_frame_hdr"];

/// All pages of a file's code.
struct Flat {
    tables: Tables,
    pages: BTreeMap<u64, Page>,
}

impl Flat {
    fn new(binary: Binary) -> Self {
        let tables = Tables::new(binary);
        let code = tables.binary().code_segments().into_iter().map(|it| it.addresses);
        let numbers = code.flat_map(|it| it.start / PAGE_BYTES..it.end.div_ceil(PAGE_BYTES));
        let pages = numbers.map(|number| (number, checked_page(&tables, number as u32))).collect();
        Self { tables, pages }
    }

    fn of(name: &str) -> Self {
        Self::new(corpus::open(name))
    }

    fn without(name: &str, sections: &[&str]) -> Self {
        Self::new(corpus::without(&corpus::open(name), sections))
    }

    fn rule(&self, address: u64) -> Rule {
        let rows = &self.pages[&(address / PAGE_BYTES)].rows;
        rows[rows.partition_point(|row| row.offset <= address as u16) - 1].rule
    }

    /// How far the CFA is above SP.
    fn depth(&self, address: u64) -> i32 {
        let sp = self.tables.binary().arch().unwrap().sp;
        match self.rule(address).action {
            Action::Step(Step { cfa: Cfa::Register(base, depth), .. }) if base == sp => depth,
            other => panic!("at {address:#x}: {other:?}"),
        }
    }

    fn rows(&self) -> Vec<Row> {
        self.pages.values().flat_map(|page| page.rows.clone()).collect()
    }

    fn disagreements(&self) -> u32 {
        self.pages.values().map(|page| page.disagreements).sum()
    }
}

/// A page, which keeps the promises that hold for any input.
fn checked_page(tables: &Tables, number: u32) -> Page {
    let page = tables.page(number);
    assert_eq!(page.rows[0].offset, 0);
    assert!(page.rows.is_sorted_by(|a, b| a.offset < b.offset && a.rule != b.rule));
    assert!(page.rows.iter().all(|row| PackedRule::pack(row.rule).unpack() == row.rule));
    page
}

/// An x86_64 frame as SFrame alone describes it.
fn plain(cfa_offset: i32, source: Source) -> Rule {
    let cfa = Cfa::Register(X86_64.sp, cfa_offset);
    let step = Step { cfa, ra: Place::AtCfa(-8), fp: Place::Unchanged, bx: Place::Unknown };
    Rule { action: Action::Step(step), source }
}

fn with_code() -> impl Iterator<Item = String> {
    corpus::names().into_iter().filter(|name| {
        !name.starts_with("synth") && !name.ends_with(".o") && !name.ends_with("empty.so")
    })
}

#[test]
fn rows_agree_with_eh_frame_on_the_corpus() {
    for name in with_code() {
        let reference = corpus::path(name.trim_end_matches("-noshdr"));
        assert!(oracle::check(&Flat::of(&name), &reference) > 30, "{name}");
    }
}

#[test]
fn rows_agree_with_eh_frame_in_system_libraries() {
    for name in ["libc.so.6", "libcrypto.so.3"] {
        let path = corpus::system_library(name);
        let flat = Flat::new(Binary::open(File::open(&path).unwrap()).unwrap());
        assert!(oracle::check(&flat, &path) > 500_000, "{name}");
    }
}

#[test]
fn wrong_sframe_rows_are_overruled_and_counted() {
    // What the assemblers' and linkers' known faults (A1, A2, L7) amount to in each file.
    for (name, wrong) in [
        ("x86_64-2.40-pie", 0),
        ("x86_64-2.46.1-lld", 0),
        ("aarch64-2.46.1-pie-pac", 0),
        ("aarch64-2.40-be.so", 0),
        ("x86_64-2.46.1-pie", 1),
        ("x86_64-2.43-quirks.so", 5),
        ("x86_64-2.46.1-quirks.so", 5),
    ] {
        assert_eq!(Flat::of(name).disagreements(), wrong, "{name}");
    }
    // `nested_state` is wrong at one address, and loses all of them.
    let name = "x86_64-2.46.1-quirks.so";
    assert_eq!(Flat::without(name, &EH_FRAME).rule(0x1007), plain(24, Source::SFrame));
    let flat = Flat::of(name);
    assert!((0x1000..0x1009).all(|pc| flat.rule(pc).source == Source::EhFrame));
    assert_eq!(flat.rule(0x1020).source, Source::SFrame);
}

#[test]
fn sframe_gives_the_same_rules_without_eh_frame() {
    for name in with_code().filter(|name| !name.ends_with("noshdr") && name != "x86_64-2.45.1-gc") {
        let (both, alone) = (Flat::of(&name), Flat::without(&name, &EH_FRAME));
        let code = both.tables.binary().code_segments().into_iter().flat_map(|it| it.addresses);
        let confirmed: Vec<_> = code.filter(|pc| both.rule(*pc).source == Source::SFrame).collect();
        // These two assemblers drop or mistranslate every function of the quirks.
        let all_wrong = ["x86_64-2.40-quirks.so", "x86_64-2.43-quirks.so"].contains(&&*name);
        assert_eq!(confirmed.is_empty(), all_wrong, "{name}");
        for pc in confirmed {
            let mut rule = both.rule(pc);
            if let Action::Step(step) = &mut rule.action {
                step.bx = Place::Unknown;
            }
            assert_eq!(alone.rule(pc), rule, "{name} at {pc:#x}");
        }
    }
}

#[test]
fn a_disagreement_on_one_page_decides_for_all_pages_of_a_function() {
    let (name, start, end) = ("x86_64-2.46.1-hand", 0x401140, 0x411182);
    let (binary, sound) = (corpus::open(name), Flat::of(name));
    assert_eq!([start, end].map(|pc| sound.rule(pc).source), [Source::SFrame; 2]);
    assert_eq!(sound.tables.function_start(end), Some(start));
    assert_eq!(sound.tables.function_start(end + 1), None);

    // The table ends with the CFA offset of this function's last row.
    let last_word = corpus::file_ranges(&binary, ".sframe")[0].end - 1;
    let wrong = Flat::new(corpus::edited(&binary, |bytes| bytes[last_word] = 24));
    assert_eq!([start, end].map(|pc| wrong.rule(pc).source), [Source::EhFrame; 2]);
    assert_eq!(wrong.disagreements(), sound.disagreements() + 1);
}

#[test]
fn the_linkers_plt_faults_are_repaired_without_eh_frame() {
    let pie = Flat::without("x86_64-2.46.1-pie", &EH_FRAME);
    let plt_got = pie.tables.binary().sections(".plt.got")[0].extent.address;
    assert_eq!(pie.rule(plt_got), plain(8, Source::Code));

    let overlap = Flat::without("x86_64-2.43-overlap.so", &EH_FRAME);
    assert_eq!(overlap.rule(0x1031), plain(16, Source::SFrame));
    assert_eq!(overlap.rule(0x1038), Rule::NONE);
}

#[test]
fn outermost_frames_of_hand_made_tables_are_roots() {
    for (name, offset) in [("synth-v2-erratum2", 0x1014), ("synth-v3-nopcrel", 0x1010)] {
        let binary = corpus::open(name);
        let rows = checked_page(&Tables::new(binary), 0).rows;
        let root = Row { offset, rule: Rule { action: Action::Root, source: Source::SFrame } };
        assert_eq!(rows[rows.len() - 2..], [root, Row { offset: 0x1020, rule: Rule::NONE }]);
    }
}

#[test]
fn a_missing_or_unsorted_index_is_rebuilt() {
    let binary = corpus::open("x86_64-2.45.1-gc");
    let header = corpus::file_ranges(&binary, ".eh_frame_hdr").remove(0);
    let unsorted = corpus::edited(&binary, |bytes| bytes[header][12..].rotate_left(8));
    let missing = corpus::without(&binary, &[".eh_frame_hdr"]);
    let rows = Flat::new(binary).rows();
    assert!(rows.len() > 30);
    assert_eq!(Flat::new(unsorted).rows(), rows);
    assert_eq!(Flat::new(missing).rows(), rows);
}

#[test]
fn unmarked_trampolines_are_found_in_small_functions_and_gaps() {
    let signal = Rule { action: Action::Signal, source: Source::Code };
    let small = Flat::without("x86_64-2.40-hand", &EH_FRAME);
    // From the byte before it to the one after, where the PC is during the system call.
    assert!((0x40110f..=0x401117).all(|pc| small.rule(pc) == signal));
    assert_eq!([0x40110e, 0x401118].map(|pc| small.rule(pc)), [Rule::NONE; 2]);
    let marked = Flat::of("x86_64-2.46.1-hand");
    assert_eq!(marked.rule(0x40110f), signal);
    assert_eq!(marked.rule(0x401110), Rule { source: Source::SFrame, ..signal });

    // In the 64 KiB function, on both sides of a page's edge.
    let (binary, code) = (corpus::open("x86_64-2.40-hand"), X86_64.sigreturn[0]);
    for start in [0x40fffc, 0x410000] {
        let at = binary.extent_at(start).unwrap().file_offset.0 as usize;
        let large = corpus::edited(&binary, |it| it[at..][..code.len()].copy_from_slice(code));
        let gap = Flat::new(corpus::without(&large, &[".eh_frame", ".sframe"]));
        let found: Vec<_> = (0x40ff00..0x410100).filter(|pc| gap.rule(*pc) == signal).collect();
        assert_eq!(found, Vec::from_iter(start - 1..=start + code.len() as u64));
        let ends: Vec<_> = found.iter().filter(|pc| gap.tables.trampoline_ends_at(**pc)).collect();
        assert_eq!(ends, [&(start + code.len() as u64)]);
        assert_eq!(Flat::new(large).rule(start).source, Source::SFrame);
    }
}

#[test]
fn the_entry_point_of_a_program_is_a_root() {
    const E_ENTRY: usize = 24;
    const E_SHOFF: usize = 40;
    let root = |source| Rule { action: Action::Root, source };
    let roots = |flat: &Flat| {
        let entry = flat.tables.binary().entry().unwrap();
        (entry..).take_while(|pc| flat.rule(*pc) == root(Source::Code)).count()
    };
    assert_eq!(Flat::of("x86_64-2.46.1-hand").rule(0x401000), root(Source::SFrame));
    assert_eq!(Flat::of("x86_64-2.40-hand").rule(0x401000), root(Source::EhFrame));
    // The function's size, and without it what the code reaches.
    assert_eq!(roots(&Flat::without("x86_64-2.40-hand", &EH_FRAME)), 42);
    let bare = corpus::without(&corpus::open("x86_64-2.40-hand"), &[".eh_frame", ".sframe"]);
    let stripped = corpus::edited(&bare, |bytes| bytes[E_SHOFF..][..8].fill(0));
    assert_eq!([bare, stripped].map(|binary| roots(&Flat::new(binary))), [42, 42]);

    let entered = |name, entry: u64| {
        let set = |bytes: &mut [u8]| bytes[E_ENTRY..][..8].copy_from_slice(&entry.to_le_bytes());
        roots(&Flat::new(corpus::edited(&corpus::open(name), set)))
    };
    let library = "x86_64-2.40-ibt.so";
    assert_eq!(entered(library, corpus::open(library).sections(".text")[0].extent.address), 0);
    // Without dependencies, only an entry that no table covers is a dynamic linker's.
    assert_eq!([0x1000, 0x1009].map(|entry| entered("x86_64-2.40-quirks.so", entry)), [0, 7]);
}

#[test]
fn expressions_beyond_our_rules_have_no_value() {
    let evaluate = |bytes: &[u8]| {
        let encoding =
            gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 1 };
        let code = gimli::Expression(gimli::EndianSlice::new(bytes, gimli::RunTimeEndian::Little));
        Evaluator::new(&X86_64, encoding, 0x1234).evaluate(code, None)
    };
    let [rbp, rsp, r9, rip, deref, and, mul, plus, lit4, lit8] =
        [0x76, 0x77, 0x79, 0x80, 0x06, 0x1a, 0x1e, 0x22, 0x34, 0x38];
    let indexed = |base, scale| evaluate(&[base, 8, r9, 0, scale, mul, plus, deref, lit8, plus]);
    assert_eq!(indexed(rsp, lit8), Some(Value::Loaded(Base::SpPlusScaled(9), 8, 8)));
    assert_eq!(indexed(rsp, lit4), None);
    assert_eq!(indexed(rbp, lit8), None);
    let twice = Value::LoadedTwice(Base::Register(7), 8, 4, 0);
    assert_eq!(evaluate(&[rsp, 8, deref, lit4, plus, deref]), Some(twice));
    assert_eq!(evaluate(&[rsp, 0, deref, deref, deref]), None);
    assert_eq!(evaluate(&[rsp, 0, lit8, and]), None);
    assert_eq!(evaluate(&[rip, 0, lit4, and]), Some(Value::Constant(4)));
    // DW_OP_const2u 0x1000: this bit of the PC changes with the load bias.
    assert_eq!(evaluate(&[rip, 0, 0x0a, 0, 0x10, and]), None);
    // DW_OP_skip to itself.
    assert_eq!(evaluate(&[0x2f, 0xfd, 0xff]), None);
}
