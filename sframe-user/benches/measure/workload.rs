//! The programs that are sampled until they are killed, and the folder that the benchmark works in.

use std::{
    fmt::{self, Write as _},
    fs,
    path::Path,
    process::Command,
};

use anyhow::Result;
use tempfile::TempDir;

use crate::{process, source};

/// `_start`, two frames of libc's, and `main`.
const OUTER_FRAMES: usize = 4;
const PRELUDE: &str = "#define F __attribute__((noinline, noipa)) int\n";

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    /// A title, and a part of `real.go`. Go keeps frame pointers, so both walkers get one binary.
    Go(&'static str, &'static str),
    /// Spins under this many frames of distinct functions, of 32 to 144 bytes each.
    Chain(usize),
    /// The same under one function.
    Recursion(usize),
    /// Takes a new random path of 32 frames through 4,096 functions every few microseconds.
    RandomPaths,
    /// The installed one, which has only one build.
    Cc1plus,
}

impl fmt::Display for Workload {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Go(title, _) => write!(out, "{title}"),
            Self::Chain(depth) => write!(out, "{depth} frames"),
            Self::Recursion(depth) => write!(out, "a recursion of {depth}"),
            Self::RandomPaths => write!(out, "random paths"),
            Self::Cc1plus => write!(out, "cc1plus"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Build {
    Tables,
    FramePointers,
}

pub struct Workshop(TempDir);

impl Workshop {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// A command that works in this folder.
    pub fn tool(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.path());
        command
    }

    /// Builds the workload when it is first asked for.
    pub fn command(&self, workload: Workload, build: Build) -> Result<Command> {
        match workload {
            Workload::Go(_, part) => self.go(part),
            Workload::Chain(depth) => self.compile(&format!("chain{depth}"), &chain(depth)?, build),
            Workload::Recursion(depth) => self.compile("recursion", &recursion(depth), build),
            Workload::RandomPaths => self.compile("many", &random_paths()?, build),
            Workload::Cc1plus => {
                let words = self.real_program("compile_cpp")?;
                let mut command = self.tool(&words[0], &[]);
                command.args(&words[1..]);
                Ok(command)
            }
        }
    }

    /// Prepares a function of `programs/run.sh`, and gives the words that run it in this folder.
    pub fn real_program(&self, function: &str) -> Result<[String; 4]> {
        let script = source("run.sh").to_string_lossy().into_owned();
        process::output(&mut self.tool("sh", &[&script, "prepare", function]))?;
        Ok(["sh", &script, "run", function].map(str::to_owned))
    }

    fn go(&self, part: &str) -> Result<Command> {
        let program = self.path().join("real");
        if !program.exists() {
            let mut go = self.tool("go", &["build", "-o", "real"]);
            process::output(go.arg(source("real.go")).env("CGO_ENABLED", "0"))?;
        }
        let root = process::output(&mut self.tool("go", &["env", "GOROOT"]))?;
        let mut command = Command::new(program);
        command.arg(part).env("CGO_ENABLED", "0").env("GOROOT", root.trim());
        Ok(command)
    }

    fn compile(&self, stem: &str, code: &str, build: Build) -> Result<Command> {
        let flags = match build {
            Build::Tables => "-O2 -fomit-frame-pointer -Wa,--gsframe",
            Build::FramePointers => "-O2 -fno-omit-frame-pointer",
        };
        // Kept from run to run, since the largest takes a quarter of a minute.
        let recipe = xxhash_rust::xxh3::xxh3_64(format!("{flags}{code}").as_bytes());
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{stem}-{recipe:x}"));
        if !program.exists() {
            fs::write(self.path().join("workload.c"), code)?;
            let mut gcc = self.tool("gcc", &["workload.c", "-o"]);
            process::output(gcc.arg(&program).args(flags.split(' ')))?;
        }
        Ok(Command::new(program))
    }
}

fn chain(depth: usize) -> Result<String> {
    let last = depth.saturating_sub(OUTER_FRAMES + 1);
    let mut code = String::from(PRELUDE);
    code += "F f0(int n) { volatile int spin = n; while (spin) {} return n; }\n";
    for level in 1..=last {
        let (bytes, callee) = (16 + level % 8 * 16, level - 1);
        writeln!(
            code,
            "F f{level}(int n) {{ volatile char a[{bytes}]; a[0] = n; return f{callee}(n) + a[0]; }}"
        )?;
    }
    writeln!(code, "int main(void) {{ return f{last}(1) + 1; }}")?;
    Ok(code)
}

fn recursion(depth: usize) -> String {
    format!(
        "{PRELUDE}F f(int n) {{ volatile int spin = !n; while (spin) {{}} return f(n - 1) + spin; }}\n\
         int main(void) {{ return f({depth}) + 1; }}\n"
    )
}

fn random_paths() -> Result<String> {
    const FUNCTIONS: usize = 4096;
    let mut code = format!(
        "{PRELUDE}extern int (*const next[{FUNCTIONS}])(unsigned long, int);\n\
         F leaf(void) {{ volatile int n = 20000; while (n) n--; return n; }}\n"
    );
    for number in 0..FUNCTIONS {
        let (bytes, padding) = (16 + number % 8 * 16, number * 7 % 61);
        writeln!(
            code,
            "F f{number}(unsigned long seed, int depth) {{ volatile char a[{bytes}]; a[0] = 0; \
             asm(\".rept {padding}; nop; .endr\"); seed = seed * 6364136223846793005 + 1; \
             return (depth ? next[seed >> 52](seed, depth - 1) : leaf()) + a[0]; }}"
        )?;
    }
    let all: Vec<_> = (0..FUNCTIONS).map(|number| format!("f{number}")).collect();
    writeln!(code, "int (*const next[])(unsigned long, int) = {{{}}};", all.join(","))?;
    let depth = 32 - OUTER_FRAMES - 2;
    writeln!(code, "int main(void) {{ for (unsigned long n = 0;; n++) f0(n, {depth}); }}")?;
    Ok(code)
}
