//! A child that a test can wait for, and that never outlives the test.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus};
use tempfile::TempDir;

/// Only a hang reaches this, even in an emulator on a busy machine.
const PATIENCE: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Process {
    child: Child,
    logs: TempDir,
}

impl Process {
    /// Starts the command in a process group of its own, with its stdin held open.
    pub fn spawn(mut command: Command) -> Self {
        let logs = tempfile::tempdir().unwrap();
        let log = |name| File::create(logs.path().join(name)).unwrap();
        command.stdin(Stdio::piped()).stdout(log("stdout")).stderr(log("stderr")).process_group(0);
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe {
            command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?));
        }
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, logs }
    }

    /// Runs the command, which must succeed, and returns what it printed.
    #[track_caller]
    pub fn output(command: Command) -> String {
        let mut process = Self::spawn(command);
        process.close_stdin();
        process.assert_exits_with(0);
        process.stdout()
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    pub fn stdout(&self) -> String {
        self.log("stdout")
    }

    pub fn stderr(&self) -> String {
        self.log("stderr")
    }

    /// In user mode, in hundredths of a second.
    pub fn cpu_time(&self) -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid())).unwrap();
        stat.rsplit_once(") ").unwrap().1.split(' ').nth(11).unwrap().parse().unwrap()
    }

    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    pub fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin.take();
    }

    pub fn signal(&self, signal: Signal) {
        process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Signals the process and its descendants, as a terminal does.
    pub fn signal_group(&self, signal: Signal) {
        process::kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for a line with this beginning, on stdout or stderr.
    #[track_caller]
    pub fn wait_for_line(&self, start: &str) {
        self.wait_until(&format!("a line that starts with {start:?}"), || {
            let logs = [self.stdout(), self.stderr()];
            logs.iter().flat_map(|log| log.lines()).any(|line| line.starts_with(start))
        });
    }

    #[track_caller]
    pub fn assert_exits_with(&self, expected: i32) {
        self.wait_until("its end", || !self.is_running());
        let status = self.status().unwrap();
        assert_eq!(status.exit_status(), Some(expected), "{status:?}; stderr:\n{}", self.stderr());
    }

    /// Leaves the child unreaped, so that its group's id stays ours until `drop` has used it.
    fn status(&self) -> Option<WaitIdStatus> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        process::waitid(WaitId::Pid(Pid::from_child(&self.child)), options).unwrap()
    }

    /// Fails if the process ends first.
    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn() -> bool) {
        let start = Instant::now();
        loop {
            let could_still_happen = self.is_running() && start.elapsed() < PATIENCE;
            let asked = Instant::now();
            if condition() {
                return;
            }
            assert!(could_still_happen, "waited in vain for {what}; stderr:\n{}", self.stderr());
            // A costly question must leave the CPUs to those that it waits for.
            thread::sleep(POLL_INTERVAL.max(asked.elapsed() * 4).min(MAX_POLL_INTERVAL));
        }
    }

    fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join(name)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}
