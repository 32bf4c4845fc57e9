//! A store of real recordings: a week's migration and queries, and a month's size.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use rustix::process::Signal;

use crate::{
    agent::{self, Load, get},
    meter::{self, MEBIBYTE},
    process, queries,
    recording::Recording,
    report::{self, Series, Targets},
    workload::Workshop,
};

const SFRAME: &str = env!("CARGO_BIN_EXE_sframe");
const INTERVAL: i64 = 15;
const DAY: i64 = 86_400 / INTERVAL;
/// Recording goes so many times faster than the agent's defaults.
const HASTE: u32 = 15;

/// `cores` are busy all the time. The store repeats so many `different` intervals.
pub fn run(load: Load, cores: u32, different: usize) -> Result<()> {
    let (workshop, mut targets) = (Workshop::new()?, Targets::default());
    let real = record(&workshop, load, cores, different)?;
    let mut aim = |measure: &str, limit, result| {
        let mut series = Series::default();
        series.push(result);
        targets.at_most(measure, limit, &series);
    };
    report::start_table("The store", &["Measure", "Result"]);
    println!(
        "| An interval as it is written, KiB | {:.1} |",
        bytes(&real)? / 1024.0 / different as f64
    );

    let once = fill(&workshop, "once", &real, different as i64, 3 * DAY)?;
    migrate(&workshop, &once)?;
    let each = bytes(&files(&once)?)? / different as f64;
    println!(
        "| A month in which nothing repeats beyond these, GiB | {:.2} |",
        each * (30 * DAY) as f64 / MEBIBYTE / 1024.0
    );

    let week = fill(&workshop, "week", &real, 7 * DAY, 7 * DAY)?;
    let expected: u64 = (real.iter().zip(0..))
        .map(|(file, at)| Ok(total(file)? * (at..7 * DAY).step_by(different).count() as u64))
        .sum::<Result<_>>()?;
    let (seconds, peak) = migrate(&workshop, &week)?;
    aim("Migrating a week, s", 30.0, seconds);
    println!("| The agent's peak RSS meanwhile, MiB | {peak:.0} |");
    println!("| The week's files | {} |", files(&week)?.len());

    let [seconds, peak] = queries::usage(Command::new(SFRAME).arg("report").arg(&week))?;
    aim("A week by `report`, s", 2.0, seconds);
    aim("A week by `report`, MiB", 64.0, peak);
    let idle = process::Running::start(Command::new("sleep").arg("inf"))?;
    let agent = start(&workshop, &week, idle.0.id())?;
    let before = meter::status_mebibytes(agent.pid(), "VmRSS:")?;
    let (seconds, file) = get(&agent, "/api/profile?since=8d")?;
    aim("A week by `/api/profile`, s", 2.0, seconds);
    aim(
        "A week by `/api/profile`, MiB more",
        64.0,
        meter::status_mebibytes(agent.pid(), "VmHWM:")? - before,
    );
    println!("| A week on the page, s | {:.2} |", get(&agent, "/api/view?since=8d")?.0);
    fs::write(workshop.path().join("served.pb.gz"), file)?;
    let totals = [total(&week)?, total(&workshop.path().join("served.pb.gz"))?];
    ensure!(totals == [expected; 2], "the totals are {totals:?}, and not {expected}");

    // The older days of a month are like the oldest whole one of the week.
    let days = files(&week)?.into_iter().filter(|it| it.to_string_lossy().ends_with("_1d.pb.gz"));
    let (days, all) = (Vec::from_iter(days), files(&week)?);
    let day_names =
        days.iter().filter_map(|it| Some(it.file_name()?.to_str()?.get(..8)?.to_owned()));
    let whole_day = day_names
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .nth(1)
        .context("no whole day")?;
    let of_day: Vec<_> = days
        .into_iter()
        .filter(|it| it.to_string_lossy().contains(&format!("/{whole_day}")))
        .collect();
    aim("A month, GiB", 1.0, (bytes(&all)? + 24.0 * bytes(&of_day)?) / MEBIBYTE / 1024.0);
    targets.print();
    Ok(())
}

fn record(workshop: &Workshop, load: Load, cores: u32, count: usize) -> Result<Vec<PathBuf>> {
    let here = thread::available_parallelism()?.get() as u32;
    let (work, rate) =
        (agent::start_work(load, workshop, here)?, (19 * HASTE * cores / here).to_string());
    let (interval, pids) = (format!("{}ms", INTERVAL as u32 * 1000 / HASTE), agent::pids(&work));
    let arguments = ["agent", "--store=real", "--interval", &interval, "-F", &rate, "-p", &pids];
    let _agent = Recording::start_as(workshop.path(), &arguments, Stdio::null())?;
    loop {
        thread::sleep(Duration::from_millis(200));
        if let Some(enough) = files(&workshop.path().join("real"))?.get(1..=count) {
            return Ok(enough.to_vec());
        }
    }
}

fn files(store: &Path) -> Result<Vec<PathBuf>> {
    let all = fs::read_dir(store)?.flatten().map(|it| it.path());
    let mut files: Vec<_> = all.filter(|it| it.extension().is_some_and(|it| it == "gz")).collect();
    files.sort();
    Ok(files)
}

fn bytes(files: &[PathBuf]) -> Result<f64> {
    files.iter().map(|it| Ok(it.metadata()?.len() as f64)).sum()
}

/// A store of format 1 with `count` intervals, the first of which is `age` intervals old.
fn fill(
    workshop: &Workshop,
    name: &str,
    real: &[PathBuf],
    count: i64,
    age: i64,
) -> Result<PathBuf> {
    let (store, now) = (workshop.path().join(name), Timestamp::now().as_second());
    fs::create_dir(&store)?;
    fs::write(store.join("FORMAT"), "sframe store 1\n")?;
    for (at, file) in (0..count).zip(real.iter().cycle()) {
        let start = Timestamp::from_second(now - (age - at) * INTERVAL)?;
        let (date, id) = (start.strftime("%Y%m%dT%H%M%S%.3fZ"), start.as_millisecond());
        fs::hard_link(file, store.join(format!("{date}_{INTERVAL}000ms_{id}.pb.gz")))?;
    }
    Ok(store)
}

fn start(workshop: &Workshop, store: &Path, pid: u32) -> Result<Recording> {
    let (store, pid) = (store.to_string_lossy(), pid.to_string());
    let arguments = [
        "agent",
        "--store",
        &store,
        "--store-size=100G",
        "--listen=0",
        "--interval=1h",
        "-p",
        &pid,
    ];
    Recording::start_as(workshop.path(), &arguments, Stdio::null())
}

/// Its seconds, and the agent's peak memory. The agent samples a busy program meanwhile, and is then
/// killed, so that the store has nothing more.
fn migrate(workshop: &Workshop, store: &Path) -> Result<(f64, f64)> {
    let busy = process::Running::start(Command::new("nice").args([
        "-n19",
        "sh",
        "-c",
        "while :; do :; done",
    ]))?;
    let recent = Timestamp::now().as_millisecond() - 1_200_000;
    let is_due = |path: &PathBuf| {
        let id = path.to_string_lossy().rsplit(['_', '.']).nth(2).and_then(|it| it.parse().ok());
        id.is_some_and(|id: i64| id < recent)
    };
    let last = files(store)?.into_iter().rfind(is_due).context("nothing is old")?;
    let (began, agent) = (Instant::now(), start(workshop, store, busy.0.id())?);
    while last.exists() {
        ensure!(
            began.elapsed().as_secs() < 900,
            "the migration does not end: {}",
            agent.messages()?
        );
        thread::sleep(Duration::from_millis(20));
    }
    let figures = (began.elapsed().as_secs_f64(), meter::status_mebibytes(agent.pid(), "VmHWM:")?);
    let [samples, _, lost] = agent::counts(&agent)?;
    ensure!(
        lost == 0.0 && (samples > 0.0 || figures.0 < 2.0),
        "{samples} samples, and {lost} lost"
    );
    agent.sframe.signal(Signal::KILL)?;
    Ok(figures)
}

fn total(input: &Path) -> Result<u64> {
    let json = process::output(Command::new(SFRAME).args(["report", "--json", "-n1"]).arg(input))?;
    serde_json::from_str::<serde_json::Value>(&json)?["total"].as_u64().context("no total")
}
