//! Running `sframe record`.

use std::thread;

use tempfile::TempDir;

use super::{Process, Profile, command, slowdown, text};

pub const SFRAME: &str = env!("CARGO_BIN_EXE_sframe");

const OUTPUTS: [(&str, &str); 4] =
    [("-o", "cpu.folded"), ("-o", "cpu.pb.gz"), ("-o", "cpu.svg"), ("--stats", "stats.json")];

/// Profiles a command, which must succeed, from its first instruction to its last.
#[track_caller]
pub fn record(command: &[&str]) -> Profile {
    let mut recorder = Recorder::start(&[&["--"], command].concat());
    recorder.process.close_stdin();
    recorder.finish()
}

/// `sframe record` at 997 Hz, divided by the slowdown, writing every format.
pub struct Recorder {
    pub process: Process,
    outputs: TempDir,
}

impl Recorder {
    /// Returns once sampling has begun.
    #[track_caller]
    pub fn start(args: &[&str]) -> Self {
        Self::start_under(&[], args)
    }

    /// The same, with sframe's command line passed to a launcher such as `unshare`.
    #[track_caller]
    pub fn start_under(launcher: &[&str], args: &[&str]) -> Self {
        Self::start_at(997, launcher, args)
    }

    #[track_caller]
    pub fn start_at(rate: u64, launcher: &[&str], args: &[&str]) -> Self {
        let outputs = tempfile::tempdir().unwrap();
        let rate = (rate / slowdown()).to_string();
        let mut command = command(&[launcher, &[SFRAME, "record", "-F", &rate]].concat());
        for (option, name) in OUTPUTS {
            command.args([option, &text(&outputs.path().join(name))]);
        }
        // Emulated, the verifier takes seconds over the readers of runtimes, which most tests never reach.
        let has_runtime = |test: &str| {
            ["python", "java", "ruby", "php", "languages"].iter().any(|it| test.contains(it))
        };
        if slowdown() > 1 && !thread::current().name().is_some_and(has_runtime) {
            command.args(["--frames", "native"]);
        }
        command.args(args);
        let process = Process::spawn(command);
        process.wait_for_line("Sampling");
        Self { process, outputs }
    }

    /// Waits for sframe to succeed.
    #[track_caller]
    pub fn finish(self) -> Profile {
        self.finish_with(0)
    }

    /// Waits for sframe to exit with this status.
    #[track_caller]
    pub fn finish_with(self, expected: i32) -> Profile {
        self.process.assert_exits_with(expected);
        Profile::read(self.outputs, self.process.stderr())
    }
}
