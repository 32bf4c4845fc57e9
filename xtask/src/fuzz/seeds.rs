//! The inputs that fuzzing starts from.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::Target;
use crate::paths;
use crate::shell::{self, Run};

const PERF_MAP: &str =
    "1000 100 outer\n0x1040 0x20 JS:*inner a.js:1\r\nff0 20 across\n10 8 unended";

const SYMBOLS: &str = r#"
    $CC -fno-builtin -Wl,-z,lazy "$TESTS/programs/stubs.c" -o stubs
    $CC -shared -fPIC -s "$TESTS/programs/vanish.c" -o dynamic
    head -c 40 dynamic >headless; head -c 8 /dev/zero >>headless; tail -c +49 dynamic >>headless
    objcopy --only-keep-debug stubs mini; xz -f mini
    objcopy --strip-all --add-section .gnu_debugdata=mini.xz stubs mini; rm mini.xz"#;
const DWARF: &str = r#"
    for how in 2 4 5 '5 -gdwarf64' '4 -gz=zlib-gnu' '5 -gz' '5 -Wl,--compress-debug-sections=zstd'; do
        $CC -gdwarf-$how "$TESTS/programs/inlines.c" -o "dwarf-$how"
    done"#;
const MANGLED: &str = r#"
    g++ -std=c++20 -c "$TESTS/programs/modern.cc" -o .object
    rustc --edition=2024 --emit=obj -Csymbol-mangling-version=v0 "$TESTS/programs/names.rs" -o .rust
    nm -j .object .rust | grep '^_[ZR]' | awk 'NR % 8 == 0 { printf "%s", $0 > NR; close(NR) }'
    rm .object .rust"#;
const PROFILES: &str = r#"
    cp "$TESTS"/stores/*.folded "$TESTS"/stores/*/*.pb.gz .
    gunzip --keep --force ./*.pb.gz
    printf '# note\r\napp;main;work_[k] 1.5\r\n7\n' >loose.folded"#;

/// Adds to what earlier runs have left in `folder`.
pub fn write(target: Target, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    match target {
        Target::Sframe => corpus(folder, true),
        Target::Flatten => {
            corpus(folder, false)?;
            c_programs(folder)?;
            go_programs(folder)
        }
        Target::Pclntab | Target::GoNames => go_programs(folder),
        Target::PerfMap => Ok(fs::write(folder.join("map"), PERF_MAP)?),
        Target::Events => events(folder),
        Target::Symbols => script(SYMBOLS, folder),
        Target::Dwarf => script(DWARF, folder),
        Target::Demangle => script(MANGLED, folder),
        Target::Profile => script(PROFILES, folder),
    }
}

fn script(script: &str, folder: &Path) -> Result<()> {
    shell::step("sh")
        .args(["-ec", script])
        .env("CC", "gcc -O2 -D_GNU_SOURCE -Wl,-z,noseparate-code,-z,norelro")
        .env("TESTS", paths::workspace().join("sframe-user/tests"))
        .current_dir(folder)
        .run()
}

fn corpus(folder: &Path, with_bare_tables: bool) -> Result<()> {
    for entry in fs::read_dir(paths::workspace().join("sframe-user/tests/corpus"))? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            continue;
        }
        let (bytes, seed) = (fs::read(entry.path())?, folder.join(entry.file_name()));
        if !bytes.starts_with(b"\x7fELF") {
            continue;
        }
        fs::write(&seed, &bytes)?;
        let is_header = |it: &[u8]| matches!(it, [0xe2, 0xde, 1..=3] | [0xde, 0xe2, 1..=3]);
        if let Some(start) = bytes.windows(3).position(is_header).filter(|_| with_bare_tables) {
            let table = &bytes[start..bytes.len().min(start + 2048)];
            fs::write(seed.with_added_extension("table"), table)?;
        }
    }
    Ok(())
}

/// What the corpus lacks: `.debug_frame`, and code without any table.
fn c_programs(folder: &Path) -> Result<()> {
    let variants: [(&str, &[&str]); 4] = [
        ("no-tables", &["-s"]),
        ("debug-frame", &["-g1"]),
        ("debug-frame-zlib", &["-g1", "-Wl,--compress-debug-sections=zlib"]),
        ("debug-frame-zstd", &["-g1", "-Wl,--compress-debug-sections=zstd"]),
    ];
    for (name, flags) in variants {
        let mut gcc = shell::step("gcc");
        gcc.args(["-O2", "-D_GNU_SOURCE", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"])
            .args(flags);
        gcc.arg(paths::workspace().join("sframe-user/tests/programs/chain.c"));
        gcc.arg("-o").arg(folder.join(name)).run()?;
    }
    Ok(())
}

fn go_programs(folder: &Path) -> Result<()> {
    const E_MACHINE: usize = 18;
    for (arch, machine) in [("X86_64", 62), ("ARM64", 183)] {
        for format in ["GO_1_18", "GO_1_20"] {
            let seed = folder.join(format!("{format}-{arch}"));
            let mut gcc = shell::step("gcc");
            gcc.args(["-nostdlib", "-static", "-s", "-Wl,-n,--no-warn-rwx-segments"]);
            gcc.args(["-D", arch, "-D", format]).arg(paths::workspace().join("fuzz/seeds/go.S"));
            gcc.arg("-o").arg(&seed).run()?;
            let mut bytes = fs::read(&seed)?;
            bytes[E_MACHINE] = machine;
            fs::write(&seed, bytes)?;
        }
    }
    Ok(())
}

fn events(folder: &Path) -> Result<()> {
    // COMM, EXIT, FORK and MMAP2, with 1 in every field.
    let perf = [3u32, 4, 7, 10].map(|kind| {
        let header = [kind.to_ne_bytes(), [0, 0, 96, 0]];
        [header.concat(), 1u32.to_ne_bytes().repeat(22)].concat()
    });
    fs::write(folder.join("perf"), perf.concat())?;
    // A chunk, a handover and a sample, all of one origin.
    let walker = [3, 2, 1].map(|kind| [&[3, 32, kind][..], &[0; 7], &[1; 24]].concat());
    Ok(fs::write(folder.join("walker"), walker.concat())?)
}
