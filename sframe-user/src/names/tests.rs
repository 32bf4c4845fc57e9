use std::{
    fs::{self, File},
    ops::Range,
    os::unix::fs::MetadataExt as _,
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;

use super::*;
use crate::{
    sampler::{
        kernel::{
            events::{FileName, Mapped},
            loaded,
        },
        process::Files,
    },
    sys::file::{FileOffset, Kept},
    tables::symbols::{demangle, sections},
};

const INLINES: &str = r#"#include <stdio.h>
static inline __attribute__((always_inline)) void inner(void) { asm volatile(".globl mark; mark: nop"); }
static inline __attribute__((always_inline)) void middle(void) { inner(); }
static __attribute__((noinline)) void outer(void) { middle(); }
int main(void) { outer(); return puts("x"); }
"#;

/// A file named `program`, built from one source file.
pub struct Program(TempDir);

impl Program {
    fn build(name: &str, source: &str, compiler: &str) -> Self {
        let program = Self(TempDir::new().unwrap());
        fs::write(program.0.path().join(name), source).unwrap();
        program.shell(&format!("{compiler} {name} -o program"));
        program
    }

    pub fn with_inlines() -> Self {
        Self::build("a.c", INLINES, "gcc -O1 -g -Wl,--build-id=0x0123456789abcdef")
    }

    fn shell(&self, script: &str) -> String {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("program")
    }

    /// Where nm has the first symbol whose name contains `part`.
    pub fn address(&self, part: &str) -> u64 {
        let symbols = self.shell("nm --defined-only program");
        hex(&symbols.lines().find(|line| line[19..].contains(part)).unwrap()[..16])
    }

    pub fn module(&self) -> Arc<Module> {
        let found = fs::metadata(self.path()).unwrap();
        let file =
            FileName { device: found.dev(), inode: found.ino(), generation: 0, path: self.path() };
        let mapped =
            Mapped { addresses: 0..0, file_offset: FileOffset(0), file, tid: 0, time: None };
        Files::new().open(&mapped, &[]).module.clone().unwrap()
    }

    fn functions(&self, address: u64) -> Vec<String> {
        let module = self.module();
        functions(Namer::default().name(&module, address))
    }
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap()
}

fn functions(names: Vec<Name>) -> Vec<String> {
    names.into_iter().map(|name| name.function).collect()
}

#[test]
fn inlined_functions_have_their_lines_after_the_file_is_deleted() {
    let program = Program::with_inlines();
    let (module, mark) = (program.module(), program.address("mark"));
    drop(program);
    let names = Namer::default().name(&module, mark);
    let lines: Vec<_> = names.iter().map(|name| (&*name.function, name.line)).collect();
    assert_eq!(lines, [("inner", 2), ("middle", 3), ("outer", 4)]);
    assert!(names.iter().all(|name| name.source_file.ends_with("/a.c")));
}

#[test]
fn unnamed_kernel_code_is_ours_only_where_a_tracepoint_calls_it() {
    let ours = |stack: &str| instrumentation(stack.split(' '));
    assert_eq!(ours("bpf_prog_1_on_switch bpf_trace_run4 __schedule"), 2);
    assert_eq!(ours("[kernel] bpf_trace_run4 [kernel] __schedule bpf_trace_run2"), 2);
    assert_eq!(ours("[kernel] [kernel] schedule"), 0);
}

#[test]
fn damaged_dwarf_leaves_the_symbols() {
    let program = Program::with_inlines();
    program.shell("yes | head -c 999 > junk; objcopy --update-section .debug_info=junk program");
    assert_eq!(program.functions(program.address("mark")), ["outer"]);
}

#[test]
fn a_debug_link_counts_only_if_it_leads_to_the_right_file() {
    let program = Program::with_inlines();
    let (mark, outer) = (program.address("mark"), program.address("outer"));
    program.shell("objcopy --only-keep-debug program p.debug; cp program whole");
    program.shell("objcopy --strip-all --add-gnu-debuglink=p.debug program");
    assert_eq!(program.functions(mark), ["inner", "middle", "outer"]);
    program.shell("echo >> p.debug");
    assert_eq!(program.functions(mark), [format!("program+{outer:#x}")]);
    program.shell("objcopy --add-gnu-debuglink=p.debug whole program; rm p.debug; mkfifo p.debug");
    assert_eq!(program.functions(mark), ["inner", "middle", "outer"]);
}

#[test]
fn a_function_without_a_symbol_is_named_by_its_start() {
    let program = Program::with_inlines();
    let outer = program.address("outer");
    program.shell("strip -N outer -N mark -g program");
    assert_eq!(program.functions(outer + 1), [format!("program+{outer:#x}")]);
}

#[test]
fn a_rewritten_file_gives_no_names_from_its_new_content() {
    let program = Program::with_inlines();
    let (module, mark) = (program.module(), program.address("mark"));
    let mut early = Namer::default();
    early.name(&module, 0);
    program.shell("objcopy --redefine-sym outer=an_impostor -g program new; cat new > program");
    assert_eq!(functions(early.name(&module, mark)), ["outer"]);
    assert_eq!(functions(Namer::default().name(&module, mark)), [format!("program+{mark:#x}")]);
}

#[test]
fn symbols_name_only_their_own_code() {
    let source = "
        .globl __work, _work; .weak work
        w: __work: _work: work: nop
        .size w, 1; .size __work, 1; .size _work, 1; .size work, 1
        .balign 16; nop; .balign 16
        sizeless: .cfi_startproc; nop; .balign 16; .cfi_endproc
        .cfi_startproc; nop; .balign 16; .cfi_endproc
        \"old@V1\": nop; .size \"old@V1\", 1
    ";
    let program = Program::build("a.s", source, "gcc -shared -nostdlib");
    let at = |offset| program.address("__work") + offset;
    assert_eq!(program.functions(at(0)), ["work"]);
    assert_eq!(program.functions(at(16)), [format!("program+{:#x}", at(16))]);
    assert_eq!(program.functions(at(36)), ["sizeless"]);
    assert_eq!(program.functions(at(52)), [format!("program+{:#x}", at(48))]);
    assert_eq!(program.functions(at(64)), ["old"]);
}

#[test]
fn stubs_have_the_names_that_objdump_gives() {
    let flags = ["", "-Wl,-z,now", if cfg!(target_arch = "x86_64") { "-Wl,-z,ibtplt" } else { "" }];
    for flags in flags {
        let program = Program::build("a.c", INLINES, &format!("gcc {flags}"));
        for stub in program.shell("objdump -d program | grep '@plt>:$'").lines() {
            assert_eq!(program.functions(hex(&stub[..16]) + 4), [&stub[18..stub.len() - 2]]);
        }
    }
}

/// The names at the start of each function that `main` calls, and a little further on.
fn called_stubs(program: &Program) -> Vec<String> {
    let calls = program.shell(
        "objdump -d --no-show-raw-insn --disassemble=main program | awk '$2 ~ /^(call|bl)$/ { print $3 }'",
    );
    let stub = |line| [0, 5].map(|offset| program.functions(hex(line) + offset).concat());
    calls.lines().flat_map(stub).collect()
}

#[test]
fn stubs_of_every_linker_and_kind() {
    let source = "#include <stdio.h>\n#include <string.h>
        int main(int count, char **words) { return puts(*words) + strlen(*words); }";
    let mut all = vec!["bfd", "gold", "lld", "mold", "mold -Wl,-z,now", "lld -Wl,-z,now"];
    if cfg!(target_arch = "x86_64") {
        all.extend([
            "lld -Wl,-z,retpolineplt",
            "lld -Wl,-z,retpolineplt,-z,now",
            "bfd -Wl,-z,ibtplt",
        ]);
    }
    for flags in all {
        let program = Program::build("a.c", source, &format!("gcc -fuse-ld={flags}"));
        let expected = ["puts@plt", "puts@plt", "strlen@plt", "strlen@plt"];
        assert_eq!(called_stubs(&program), expected, "{flags}");
    }
    // Here a function of the program itself chooses where a stub leads.
    for linker in ["bfd", "lld", "mold"] {
        let program = Program::build("a.c", source, &format!("gcc -static -fuse-ld={linker}"));
        assert_eq!(
            called_stubs(&program),
            ["puts", "puts", "strlen@plt", "strlen@plt"],
            "{linker}"
        );
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_half_of_a_stub_that_asks_the_dynamic_linker() {
    let program = Program::build("a.c", INLINES, "gcc -Wl,-z,ibtplt");
    let push = program.shell("objdump -d -j .plt program | awk '/push +[$]0x0/ { print $1 }'");
    assert_eq!(program.functions(hex(push.trim().trim_end_matches(':'))), ["puts@plt"]);
}

#[test]
fn split_and_shared_dwarf() {
    let separate = "objcopy --only-keep-debug program p.debug
        objcopy --strip-debug --add-gnu-debuglink=p.debug program";
    for (flags, script) in [
        ("-gsplit-dwarf", "true"),
        ("-gsplit-dwarf -gz", separate),
        ("-gsplit-dwarf -gdwarf-4", "true"),
        ("-gsplit-dwarf -gdwarf-4", "dwp -e program; rm *.dwo"),
        ("", "cp program twin; dwz --dwarf-5 -m shared -M shared program twin; test -s shared"),
    ] {
        let program = Program::build("a.c", INLINES, &format!("gcc -O1 -g {flags}"));
        let mark = program.address("mark");
        program.shell(script);
        let names = Namer::default().name(&program.module(), mark);
        let lines: Vec<_> = names.iter().map(|name| (&*name.function, name.line)).collect();
        assert_eq!(lines, [("inner", 2), ("middle", 3), ("outer", 4)], "{flags}: {script}");
    }
}

#[test]
fn a_split_unit_of_another_build_gives_no_names() {
    let program = Program::build("a.c", INLINES, "gcc -O1 -g -gsplit-dwarf");
    program.shell("mv program first; sed -i s/middle/other/ a.c");
    program.shell("gcc -O1 -g -gsplit-dwarf a.c -o program; mv first program");
    assert_eq!(program.functions(program.address("mark")), ["outer"]);
}

#[test]
fn d_is_spelt_as_by_cxxfilt() {
    let program = Program::with_inlines();
    for symbol in [
        "_Dmain",
        "_D4shop8checkoutFAiKxS4shop4CartZd",
        "_D4shop4Cart5totalMxFNaNbNfHAyalZm",
        "_D4shop__T4pickTiVii3VAyaa2_6869Z4pickFDFNaiZbPFiZvZQg",
        "_D4shop4mainFZ5innerMFG4iMPxaYv",
    ] {
        let expected = program.shell(&format!("c++filt -s dlang {symbol}"));
        assert_ne!(expected.trim(), symbol);
        assert_eq!(demangle(symbol), expected.trim());
    }
    for damaged in ["_D", "_DYNAMIC", "_D4shopQa", "_D1aFPQbZv", "_D99999999999999999999a"] {
        assert_eq!(demangle(damaged), damaged);
    }
}

#[test]
fn ocaml_has_its_modules() {
    assert_eq!(demangle("camlStdlib__List__map_482"), "Stdlib.List.map_482");
    assert_eq!(demangle("camlShop.$2b$21_271"), "Shop.+!_271");
    assert_eq!(demangle("caml_start_program"), "caml_start_program");
}

#[test]
fn ada_is_spelt_as_by_cxxfilt_and_only_beside_its_runtime() {
    for symbol in ["_ada_shop", "shop__cart__total__2", "shop__Oadd", "shop__clerkTKB"] {
        for runtime in ["__gnat_initialize", "unrelated"] {
            let source = format!("void {symbol}() {{}} void {runtime}() {{}} int main() {{}}");
            let program = Program::build("a.c", &source, "gcc");
            let speller = if runtime == "unrelated" { "echo" } else { "c++filt -s gnat" };
            let expected = program.shell(&format!("{speller} {symbol}"));
            assert_eq!(program.functions(program.address(symbol)), [expected.trim()]);
        }
    }
}

#[test]
fn cpp_is_demangled_and_keeps_its_symbol() {
    let source = "namespace geo { template <class T> T area(T x) { return x; } }
        int main() { return geo::area(0); }";
    let program = Program::build("a.cc", source, "g++");
    let module = program.module();
    let name = &Namer::default().name(&module, program.address("area"))[0];
    assert_eq!(name.function, "geo::area<int>(int)");
    assert_eq!(name.system_name, "_ZN3geo4areaIiEET_S1_");
}

#[test]
fn rust_is_demangled_without_hashes() {
    let source = "mod geo { #[inline(never)] pub fn own_area() {} } fn main() { geo::own_area() }";
    let program = Program::build("app.rs", source, "rustc -C symbol-mangling-version=v0");
    assert_eq!(program.functions(program.address("own_area")), ["app::geo::own_area"]);
    assert_eq!(demangle("_ZN3app3geo4area17h0123456789abcdefE"), "app::geo::area");
}

#[test]
fn plain_and_damaged_symbols_stay_as_they_are() {
    for symbol in ["f", "i", "ZN1aE", "_Z", "_ZN99a", "_RNv"] {
        assert_eq!(demangle(symbol), symbol);
    }
}

#[test]
fn kernel_symbols_end_where_their_code_does() {
    let list = "0 A percpu\n1000 T _stext\n1000 T start\n1100 t next\n1200 T _etext\n1300 D data\n\
        90000 t late\t[b]\n100 t low\t[a]\n";
    let mut symbols = kernel::KernelSymbols::from_list(list.as_bytes());
    let expected: [(Range<u64>, _); 6] = [
        (0x1000..0x1100, Some("start")),
        (0x1100..0x1200, Some("next")),
        (0x1200..0x2000, None),
        (0x100..0x200, Some("low")),
        (0x90000..0x91000, Some("late")),
        (0xa0000..u64::MAX, None),
    ];
    let modules = ["a 256 0 - Live 0x100", "b 99999 1 a, Live 0x90000 (O)"];
    let modules = modules.map(|line| loaded::module(line).unwrap());
    for (addresses, name) in expected {
        for address in [addresses.start, addresses.end - 1] {
            let within = modules.iter().find(|module| module.addresses.contains(&address));
            assert_eq!(symbols.at(address, within), name);
        }
    }
    // Code that the list lacks never takes its neighbour's name.
    let newer = loaded::LoadedCode { addresses: 0x90040..0x90080, owner: loaded::Owner::Bpf(1) };
    assert_eq!(symbols.at(0x90040, Some(&newer)), None);
    assert_eq!(symbols.at(0x90040, None), None);
    assert_eq!(
        kernel::KernelSymbols::from_list(&b"0 T hidden\n0 T too\n"[..]).at(0x1000, None),
        None
    );
}

#[test]
fn a_rewrite_of_equal_size_before_the_first_sample_gives_no_names() {
    let program = Program::with_inlines();
    program.shell("touch -d '1 minute ago' program");
    let (module, mark) = (program.module(), program.address("mark"));
    program.shell("sed s/outer/other/g program > new; cat new > program");
    assert_eq!(functions(Namer::default().name(&module, mark)), [format!("program+{mark:#x}")]);
}

#[test]
fn compressed_dwarf_is_read_unless_it_claims_too_much() {
    for kind in ["zlib-gnu", "zstd", "zlib"] {
        let program = Program::with_inlines();
        program.shell(&format!("objcopy --compress-debug-sections={kind} program"));
        let mark = program.address("mark");
        assert_eq!(program.functions(mark), ["inner", "middle", "outer"], "{kind}");

        let file = File::options().read(true).write(true).open(program.path()).unwrap();
        let kept = Kept::new(file.try_clone().unwrap()).unwrap();
        let sections = sections::Sections::of(&kept).unwrap();
        let header = sections.named(".debug_info").or(sections.named(".zdebug_info")).unwrap();
        // Bytes 8 and 11 are in the size in both kinds of header, whose byte orders differ.
        let size = header.sh_offset.get(sections.endian) + 8;
        std::os::unix::fs::FileExt::write_all_at(&file, &[0x41, 0, 0, 0x41], size).unwrap();
        assert_eq!(program.functions(mark), ["outer"], "{kind}");
    }
}

#[test]
fn a_file_without_section_headers_has_its_dynamic_symbols() {
    for style in ["gnu", "sysv"] {
        let compiler = format!("gcc -rdynamic -Wl,--hash-style={style}");
        let program = Program::build("a.c", INLINES, &compiler);
        let main = program.address("main");
        program.shell("dd if=/dev/zero of=program bs=8 seek=5 count=1 conv=notrunc");
        assert_eq!(program.functions(main + 1), ["main"], "{style}");
    }
}

#[test]
fn folded_functions_give_no_chain_that_no_source_has() {
    let source = r#"
        static inline __attribute__((always_inline)) int NAME_step(int x) { return x * 7 + 3; }
        __attribute__((noinline)) int NAME(int x) { return NAME_step(x) ^ x; }
    "#;
    let source = ["left", "right"].map(|name| source.replace("NAME", name)).concat()
        + "int main(int count, char **words) { return left(count) + right(count + 1); }";
    for linker in ["gold", "bfd"] {
        let fold = if linker == "gold" { "-Wl,--icf=all" } else { "" };
        let compiler = format!("gcc -O1 -g -ffunction-sections -fuse-ld={linker} {fold}");
        let program = Program::build("a.c", &source, &compiler);
        assert_eq!(program.address("left") == program.address("right"), linker == "gold");
        for at in ["left", "right"].map(|name| program.address(name)) {
            let chain = program.functions(at);
            assert!(chain.iter().all(|it| it.starts_with(chain.last().unwrap())), "{chain:?}");
            assert!(linker == "gold" || chain.len() == 2, "{chain:?}");
        }
    }
}
