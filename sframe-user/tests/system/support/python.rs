//! The builds of CPython that tests run, and the scripts in `programs/python`.

use std::env;
use std::path::Path;

use super::{Process, command, provided, text};

pub const PLACES: &str = include_str!("../../programs/python/places.py");
pub const GRAPH: &str = include_str!("../../programs/python/graph.py");
pub const SUCCESSORS: &str = include_str!("../../programs/python/successors.py");
pub const DAMAGE: &str = include_str!("../../programs/python/damage.py");
pub const OPENS: &str = include_str!("../../programs/python/opens.py");
pub const WAITS: &str = include_str!("../../programs/python/waits.py");

/// The words that start it.
#[derive(Debug)]
pub struct Python(Vec<String>);

impl Python {
    pub fn at(program: &Path) -> Self {
        Self(vec![text(program)])
    }

    pub fn preloading(self, library: &Path) -> Self {
        Self([vec!["env".to_owned(), format!("LD_PRELOAD={}", text(library))], self.0].concat())
    }

    /// In a guest it has only the most basic modules.
    pub fn debian() -> Self {
        let Ok(root) = env::var("SFRAME_TEST_GUEST_PYTHON") else {
            return Self::at(Path::new("/usr/bin/python3"));
        };
        let triple = format!("{}-linux-gnu", env::consts::ARCH);
        Self(vec![
            "env".to_owned(),
            format!("LD_LIBRARY_PATH={root}/lib/{triple}:{root}/usr/lib/{triple}"),
            format!("PYTHONHOME={root}/usr"),
            format!("{root}/usr/bin/python3.11"),
        ])
    }

    /// Those that `cargo xtask` has chosen.
    pub fn others() -> Vec<Self> {
        env::split_paths(&provided("SFRAME_TEST_PYTHONS")).map(|it| Self::at(&it)).collect()
    }

    pub fn words<'a>(&'a self, source: &'a str, arguments: &[&'a str]) -> Vec<&'a str> {
        let own = self.0.iter().map(String::as_str);
        own.chain(["-c", source]).chain(arguments.iter().copied()).collect()
    }

    /// Returns once the script waits for a line of input.
    #[track_caller]
    pub fn ready(&self, source: &str, arguments: &[&str]) -> Process {
        let process = Process::spawn(command(&self.words(source, arguments)));
        process.wait_for_line("ready");
        process
    }
}
