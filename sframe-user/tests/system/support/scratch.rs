//! A folder in which a test's scripts make and run files.

use std::path::PathBuf;

use tempfile::TempDir;

use super::{Process, Profile, Recorder, SPIN_MS, chain, command, provided, record, text};

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Prefixes a script so that it runs here and stops at a failure. `$P` is the folder of test
    /// programs, `$SOURCES` that of their sources, and `$MS` the time to spin.
    pub fn script(&self, script: &str) -> String {
        let (here, programs) = (text(self.0.path()), text(&provided("SFRAME_TEST_PROGRAMS")));
        let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");
        // Under sudo, PATH is still that of a user.
        let path = "PATH=$PATH:/usr/sbin:/sbin";
        let variables = format!("{path} P='{programs}' SOURCES='{sources}' MS={SPIN_MS}");
        format!("set -e; cd '{here}'; export {variables}\n{script}")
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        Process::output(command(&["sh", "-c", &self.script(script)]))
    }

    /// `sframe` is a shell's words for another copy of it, or another way to run it.
    #[track_caller]
    pub fn assert_records_chain(&self, sframe: &str) {
        // After `record -F HZ -o` comes a file in the folder that any user must be able to write to.
        let script =
            format!(r#"shift; cp $P/chain known; chmod 777 "${{5%/*}}"; exec env {sframe} "$@""#);
        let launcher = ["sh", "-c", &self.script(&script), "sh"];
        Recorder::start_under(&launcher, &["--", "./known", SPIN_MS])
            .finish()
            .assert_chain(&chain());
    }

    #[track_caller]
    pub fn assert_records_python(&self, sframe: &str) {
        let source = "def work(): sum(n * n for n in range(5000000))\nwork()";
        let folded = self.run(&format!(
            "echo '{source}' >job.py; {sframe} record -o job.folded -- /usr/bin/python3 job.py; cat job.folded"
        ));
        assert!(folded.contains(";<module> (job.py)_[py];work (job.py)_[py];"), "{folded}");
    }

    #[track_caller]
    pub fn assert_brief_wait_ends_in_its_kind(&self, sframe: &str) {
        let folded = self.run(&format!(
            "{sframe} record --off-cpu -o wait.folded -- sleep 0.05; grep nanosleep wait.folded"
        ));
        let leaf = |line: &str| line.contains(";do_nanosleep_[k];[wait: sleep] ");
        assert!(folded.lines().all(leaf), "{folded}");
    }

    #[track_caller]
    pub fn record(&self, script: &str) -> Profile {
        record(&["sh", "-c", &self.script(script)])
    }
}
