//! lightswitch, where it is installed. It samples every process whatever `--pids` says, so it runs
//! under `programs/guard.c` and `programs/follow.c`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Context as _, Result, ensure};
use rustix::process::Signal;

use crate::{
    process::{self, Copies, Running},
    source,
    walkers::{self, Pace, Walked},
};

/// It loads the rows of one file for each process in this time, and a stack needs libc's too.
const SESSION: Duration = Duration::from_secs(5);

pub struct Lightswitch {
    program: PathBuf,
    folder: PathBuf,
}

impl Lightswitch {
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        let Ok(program) = which::which("lightswitch") else { return Ok(None) };
        let compile = |file, flags: &[&str]| {
            process::output(Command::new("gcc").arg(source(file)).args(flags).current_dir(folder))
        };
        compile("guard.c", &["-o", "guard"])?;
        compile("follow.c", &["-shared", "-fPIC", "-o", "follow.so"])?;
        Ok(Some(Self { program, folder: folder.to_owned() }))
    }

    /// The rate must be prime.
    pub fn measure(&self, copies: Copies, pace: Pace) -> Result<Walked> {
        let log = self.folder.join("lightswitch.log");
        self.record(copies, pace, File::create(&log)?).with_context(|| {
            format!("lightswitch failed:\n{}", fs::read_to_string(&log).unwrap_or_default())
        })
    }

    fn record(&self, mut copies: Copies, pace: Pace, log: File) -> Result<Walked> {
        let mut command = Command::new(self.folder.join("guard"));
        command.arg(self.folder.join("follow.so")).arg(&self.program);
        command.args(["--sample-freq", &pace.rate.to_string(), "--sender", "local-disk"]);
        command.args(["--debug-info-backend", "none", "--profile-name", "lightswitch.svg"]);
        command.arg("--cache-dir-base").arg(&self.folder).current_dir(&self.folder);
        for (cpu, pid) in copies.pids_by_cpu() {
            command.env(format!("FOLLOW_ON_CPU_{cpu}"), pid.to_string());
            command.args(["--pids", &pid.to_string()]);
        }
        let mut profiler = Running::start(command.stdout(log.try_clone()?).stderr(log))?;
        profiler.wait_until_idle()?;
        walkers::warm_up(&mut copies, pace, &mut Some(&mut profiler))?;
        thread::sleep(SESSION);
        let nanoseconds = walkers::cost(&mut copies, pace, Some(&mut profiler))?;
        profiler.signal(Signal::INT)?;
        ensure!(profiler.0.wait()?.success(), "it did not end well");

        // Its own count of successes includes stacks that merely ran out of unwind rows. It leaves
        // `_start` out of its graph.
        let graph = fs::read_to_string(self.folder.join("lightswitch.svg"))?;
        let whole_percent = 100.0 * samples_in(&graph, "main") / samples_in(&graph, "all").max(1.0);
        Ok(Walked { nanoseconds, whole_percent, frames: 0.0 })
    }
}

/// Reads a flame graph's titles, such as `main (1,234 samples, 99.00%)`.
fn samples_in(graph: &str, function: &str) -> f64 {
    let start = format!("<title>{function} (");
    let counts = graph.split(&start).skip(1).filter_map(|rest| rest.split(' ').next());
    counts.filter_map(|count| count.replace(',', "").parse::<f64>().ok()).fold(0.0, |a, b| a + b)
}
