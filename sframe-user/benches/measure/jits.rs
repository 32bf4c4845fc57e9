//! What Java's and Node's frames cost, and how they compare with those of their own profilers.

use std::{
    env, fs,
    io::Read as _,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context as _, Result};
use serde_json::Value;

use crate::{
    meter,
    process::{self, Copies, Running},
    recording::Recording,
    report::{self, Series, Targets},
    shares, source,
    walkers::{self, Pace},
    workload::{Build, Workload, Workshop},
};

const PACE: Pace = Pace { rate: 997, window: Duration::from_secs(1) };
const DEPTH: usize = 40;
const CLASSES: usize = 100;
const METHODS_A_CLASS: usize = 200;

pub fn run(rounds: u32) -> Result<()> {
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
    let (workshop, mut targets) = (Workshop::new()?, Targets::default());
    cost(&workshop, rounds, &mut targets)?;
    memory(&workshop, &mut targets)?;
    beside_async_profiler(workshop.path(), &mut targets)?;
    beside_node(workshop.path(), &mut targets)?;
    targets.print();
    Ok(())
}

/// Each runtime has some frames of its own under the chain, so its stacks are a little deeper.
fn write_chains(workshop: &Workshop) -> Result<()> {
    let links =
        |link: fn(usize, usize) -> String| (1..DEPTH).map(|n| link(n, n - 1)).collect::<String>();
    let (spin, top) = ("for (int i = 0; i < 2000; i++) n = n * 31 + i; return n;", DEPTH - 1);
    let java = links(|n, next| format!("static int f{n}(int n) {{ return f{next}(n) + 1; }}\n"));
    let main =
        format!("public static void main(String[] a) {{ for (int n = 0; ; ) n = f{top}(n); }}");
    let java = format!("class Chain {{ static int f0(int n) {{ {spin} }}\n{java}{main} }}");
    fs::write(workshop.path().join("Chain.java"), java)?;
    process::output(&mut workshop.tool("javac", &["Chain.java"]))?;
    let script = links(|n, next| format!("function f{n}(n) {{ return f{next}(n) + 1; }}\n"));
    let spin = "for (let i = 0; i < 2000; i++) n = (n * 31 + i) & 0xffff; return n;";
    let script = format!("function f0(n) {{ {spin} }}\n{script}for (let n = 0; ; ) n = f{top}(n);");
    Ok(fs::write(workshop.path().join("chain.js"), script)?)
}

fn cost(workshop: &Workshop, rounds: u32, targets: &mut Targets) -> Result<()> {
    write_chains(workshop)?;
    let columns = ["A chain of 40", "`bpf_get_stack`, in C", "sframe", "Ratio"];
    report::start_table("Nanoseconds a sample in the kernel", &columns);
    for (name, program, arguments) in [
        ("Java, compiled", "java", ["-XX:-Inline", "Chain"]),
        ("Java, interpreted", "java", ["-Xint", "Chain"]),
        ("Node, compiled", "node", ["--no-turbo-inlining", "chain.js"]),
        ("Node, interpreted", "node", ["--max-opt=0", "chain.js"]),
    ] {
        let [mut theirs, mut ours, mut ratio] = [(); 3].map(|()| Series::default());
        for _ in 0..rounds {
            let chain = Copies::start(
                &mut workshop.command(Workload::Chain(DEPTH), Build::FramePointers)?,
            )?;
            let (baseline, _) = walkers::frame_pointers(chain, PACE)?;
            let mut copies = Copies::start(&mut workshop.tool(program, &arguments))?;
            // Until it is compiled.
            copies.run_for(PACE.window)?;
            let walked = walkers::sframe(copies, PACE, workshop.path(), &[])?.nanoseconds;
            theirs.push(baseline);
            ours.push(walked);
            ratio.push(walked / baseline);
        }
        println!("| {name} | {theirs:.0} | {ours:.0} | {ratio} |");
        targets.at_most(&format!("÷ `bpf_get_stack`: {name}"), 3.0, &ratio);
    }
    Ok(())
}

/// The agent's, on a JVM that spends its time evenly in all its methods.
fn memory(workshop: &Workshop, targets: &mut Targets) -> Result<()> {
    let each = |count, text: &dyn Fn(usize) -> String| (0..count).map(text).collect::<String>();
    let body = "(int n) { for (int i = 0; i < 300; i++) n = n * 31 + i; return n; }";
    let methods = each(METHODS_A_CLASS, &|n| format!("static int m{n}{body}\n"));
    let calls = each(METHODS_A_CLASS, &|n| format!("n = m{n}(n);"));
    let class =
        |n| format!("class C{n} {{ {methods} static int all(int n) {{ {calls} return n; }} }}\n");
    let round = each(CLASSES, &|n| format!("n = C{n}.all(n);"));
    let main = format!(
        "class Many {{ public static void main(String[] a) {{ for (int turn = 0, n = 0; ; turn++) {{ \
         {round} if (turn == 400) System.out.println(); }} }} }}"
    );
    fs::write(workshop.path().join("Many.java"), each(CLASSES, &class) + &main)?;
    process::output(&mut workshop.tool("javac", &["Many.java"]))?;
    let mut java =
        workshop.tool("java", &["-XX:-Inline", "-Xbatch", "-XX:TieredStopAtLevel=1", "Many"]);
    let mut jvm = Running::start(java.stdout(Stdio::piped()))?;
    jvm.0.stdout.take().context("no stdout")?.read_exact(&mut [0])?;

    let mebibytes = |frames| {
        let options =
            ["agent", "--store", frames, "--interval", "2s", "-F", "997", "--frames", frames];
        let pid = jvm.0.id().to_string();
        let agent = Recording::start_as(
            workshop.path(),
            &[&options[..], &["-p", &pid]].concat(),
            Stdio::null(),
        )?;
        // Long enough to meet nearly every method.
        std::thread::sleep(Duration::from_secs(61));
        let maps = meter::map_bytes(agent.pid())? as f64 / meter::MEBIBYTE;
        anyhow::Ok(meter::anonymous_mebibytes(agent.pid())? + maps)
    };
    let mut added = Series::default();
    added.push(mebibytes("mixed")? - mebibytes("native")?);
    targets.at_most("Added MiB of heap and maps, for 20,000 compiled methods", 16.0, &added);
    Ok(())
}

/// Records a function of `run.sh`, and gives its folded stacks.
fn record(folder: &Path, words: &[&str]) -> Result<String> {
    let script = source("run.sh").to_string_lossy().into_owned();
    process::output(Command::new("sh").args([&script, "prepare"]).args(words).current_dir(folder))?;
    Recording::start(folder, 997, &[&["--", "sh", &script, "run"], words].concat(), Stdio::null())?
        .finish()?;
    Ok(fs::read_to_string(folder.join("cpu.folded"))?)
}

/// In runs of their own, since async-profiler makes the JVM keep finer tables.
fn beside_async_profiler(folder: &Path, targets: &mut Targets) -> Result<()> {
    let library =
        env::var("SFRAME_BENCH_ASYNC_PROFILER").context("run `cargo xtask bench jits`")?;
    let agent = format!(
        "-J-agentpath:{library}=start,event=itimer,interval=1ms,collapsed,dot,ann,file=theirs.folded"
    );
    record(folder, &["compile_java", &agent])?;
    let method = |frame: &str| {
        let name =
            ["_[j]", "_[i]", "_[0]", "_[1]"].iter().find_map(|mark| frame.strip_suffix(mark))?;
        (name.contains('.') && !name.contains(' ')).then(|| name.to_owned())
    };
    let theirs = shares::of_folded(&fs::read_to_string(folder.join("theirs.folded"))?, method);
    let ours = shares::of_folded(&record(folder, &["compile_java"])?, method);
    shares::compare("Java", "async-profiler", &theirs, &ours, targets);
    Ok(())
}

/// Both profile one run. V8 keeps collections apart, so ours are left out too.
fn beside_node(folder: &Path, targets: &mut Targets) -> Result<()> {
    let folded =
        record(folder, &["compile_typescript", "--cpu-prof", "--cpu-prof-name=theirs.json"])?;
    let folded: Vec<_> = folded.lines().filter(|it| !it.contains("Heap::CollectGarbage")).collect();
    let ours = shares::of_folded(&folded.join("\n"), |frame| {
        Some(frame.strip_suffix(")_[js]")?.rsplit_once(" (")?.0.to_owned())
    });
    let profile: Value = serde_json::from_slice(&fs::read(folder.join("theirs.json"))?)?;
    let count = |node: &Value| {
        let call = Some(&node["callFrame"]).filter(|it| it["url"] != "")?;
        let name =
            call["functionName"].as_str().filter(|it| !it.is_empty()).unwrap_or("(anonymous)");
        Some((name.to_owned(), node["hitCount"].as_f64()?))
    };
    let theirs =
        shares::of_counts(profile["nodes"].as_array().into_iter().flatten().filter_map(count));
    shares::compare("JavaScript", "`--cpu-prof`", &theirs, &ours, targets);
    Ok(())
}
