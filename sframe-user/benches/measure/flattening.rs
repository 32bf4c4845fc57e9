//! How long the tables of one large program take to make, from SFrame and from `.eh_frame`.

use std::{fmt::Write as _, fs};

use anyhow::{Result, ensure};

use crate::{
    Options, process,
    report::{self, Series, Targets},
    workload::Workshop,
};

const FUNCTIONS: usize = 500;
/// The object is linked this many times over, which is far quicker than compiling as much code.
const REPEATS: usize = 100;

/// Functions that differ in their size, their frames, the registers saved and their ways out.
fn varied_functions() -> Result<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut code = String::from("static long (*volatile call)(long);\n");
    for number in 0..FUNCTIONS {
        let (bytes, values) = (1 << random.u32(0..11), random.u32(0..7));
        write!(code, "__attribute__((used)) static long f{number}(long n) {{ ")?;
        write!(code, "volatile char a[{bytes}]; a[0] = {}; ", number % 100)?;
        for value in 0..values {
            write!(code, "long v{value} = call(n + {number}); ")?;
            if random.u32(0..4) == 0 {
                write!(code, "if (v{value} & 1) return call(n); ")?;
            }
        }
        let sum: String = (0..values).map(|value| format!(" + call(v{value})")).collect();
        writeln!(code, "return a[0]{sum}; }}")?;
    }
    Ok(code)
}

fn build(workshop: &Workshop) -> Result<()> {
    fs::write(workshop.path().join("varied.c"), varied_functions()?)?;
    let steps = [
        "gcc -O2 -fPIC -fomit-frame-pointer -Wa,--gsframe -c varied.c",
        &format!("gcc -shared -nostdlib -o both.so{}", " varied.o".repeat(REPEATS)),
        "objcopy -R .eh_frame -R .eh_frame_hdr both.so sframe.so",
        "objcopy -R .sframe both.so eh_frame.so",
    ];
    process::output(&mut workshop.tool("sh", &["-ec", &steps.join("\n")])).map(drop)
}

/// Rows, and milliseconds.
fn flatten(workshop: &Workshop, file: &str) -> Result<(usize, f64)> {
    let (rows, time) = sframe_user::bench::flatten(&workshop.path().join(file))?;
    ensure!(rows > 0, "{file} gave no rows");
    Ok((rows, time.as_secs_f64() * 1e3))
}

pub fn run(options: &Options, workshop: &Workshop, targets: &mut Targets) -> Result<()> {
    build(workshop)?;
    let mut copies = ["sframe", "eh_frame"].map(|section| (section, 0, Series::default()));
    let mut ratios = Series::default();
    for _ in 0..options.rounds {
        let mut times = Vec::new();
        for (section, rows, series) in &mut copies {
            let milliseconds;
            (*rows, milliseconds) = flatten(workshop, &format!("{section}.so"))?;
            series.push(milliseconds);
            times.push(milliseconds);
        }
        ratios.push(times[1] / times[0]);
    }
    let title = format!("Flattening {} functions", FUNCTIONS * REPEATS);
    report::start_table(&title, &["From", "Rows", "Milliseconds"]);
    for (section, rows, series) in copies {
        println!("| `.{section}` | {rows} | {series:.1} |");
    }
    targets.at_least("Time to flatten, `.eh_frame` ÷ SFrame", 2.0, &ratios);
    Ok(())
}
