//! A running `sframe record`.

use std::{
    fs::{self, File},
    io::Read as _,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context as _, Result, ensure};
use rustix::process::Signal;
use serde_json::Value;

use crate::{meter, process::Running};

/// What a recording took, from launch to the written file.
pub struct Usage {
    /// Of sframe's own threads.
    pub cpu_time: Duration,
    /// Of all its BPF programs.
    pub in_kernel: Duration,
    /// When sampling ends.
    pub heap_mebibytes: f64,
    pub stats: Value,
}

pub fn number(stats: &Value, field: &str) -> Result<f64> {
    stats[field].as_f64().with_context(|| format!("the statistics have no {field}"))
}

pub fn of_command(folder: &Path, rate: u32, words: &[&str]) -> Result<Usage> {
    // The shell outlives the command, so that sframe's programs are still there to be read.
    let scope = [&["--", "sh", "-c", r#""$@" >/dev/null && echo && read -r _ || :"#, "sh"], words];
    let mut recording = Recording::start(folder, rate, &scope.concat(), Stdio::piped())?;
    let ended = recording.sframe.0.stdout.take().context("no stdout")?.read_exact(&mut [0]);
    ensure!(ended.is_ok(), "{words:?} failed:\n{}", recording.messages()?);
    recording.usage(|recording| {
        recording.sframe.0.stdin = None;
        Ok(())
    })
}

pub struct Recording {
    pub sframe: Running,
    folder: PathBuf,
}

impl Recording {
    /// Returns once sampling has begun. It works in `folder`, and writes `cpu.folded` there.
    pub fn start(folder: &Path, rate: u32, scope: &[&str], stdout: Stdio) -> Result<Self> {
        let record =
            ["record", "-F", &rate.to_string(), "--stats", "stats.json", "-o", "cpu.folded"];
        Self::start_as(folder, &[&record[..], scope].concat(), stdout)
    }

    /// The same, for any subcommand that samples.
    pub fn start_as(folder: &Path, arguments: &[&str], stdout: Stdio) -> Result<Self> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sframe"));
        command.args(arguments);
        command
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(stdout)
            .stderr(File::create(folder.join("stderr"))?);
        let mut recording = Self { sframe: Running(command.spawn()?), folder: folder.to_owned() };
        while recording.sframe.0.try_wait()?.is_none()
            && !recording.messages()?.contains("Sampling")
        {
            thread::sleep(Duration::from_millis(5));
        }
        ensure!(recording.messages()?.contains("Sampling"), "{}", recording.messages()?);
        Ok(recording)
    }

    pub fn pid(&self) -> u32 {
        self.sframe.0.id()
    }

    pub fn messages(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.folder.join("stderr"))?).into_owned())
    }

    pub fn interrupt(&mut self) -> Result<()> {
        self.sframe.signal(Signal::TERM)
    }

    pub fn stop(mut self) -> Result<Value> {
        self.interrupt()?;
        self.finish()
    }

    /// Has `end` end the recording, and gives what it took.
    pub fn usage(mut self, end: impl FnOnce(&mut Self) -> Result<()>) -> Result<Usage> {
        let in_kernel = meter::run_time_of_programs(self.pid())?;
        let heap_mebibytes = meter::anonymous_mebibytes(self.pid())?;
        end(&mut self)?;
        let cpu_time = self.sframe.final_cpu_time()?;
        Ok(Usage { cpu_time, in_kernel, heap_mebibytes, stats: self.finish()? })
    }

    /// Waits for its end, and gives its statistics.
    pub fn finish(mut self) -> Result<Value> {
        ensure!(
            self.sframe.0.wait()?.success(),
            "sframe or its command failed:\n{}",
            self.messages()?
        );
        Ok(serde_json::from_slice(&fs::read(self.folder.join("stats.json"))?)?)
    }
}
