//! What is profiled: the options that say so, and their meaning.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use anyhow::{Context as _, Result, ensure};
use clap::{ArgGroup, Args};

use super::values::{self, Processes};
use crate::{
    sampler::{kernel::Scope, probes::Viewpoint, process},
    sys::user::{Invoker, with_own_rights},
};

#[derive(Args)]
#[group(skip)]
#[command(group = ArgGroup::new("scope").required(true).args(["all", "pid", "cgroup", "command"]))]
#[command(next_help_heading = "Scope (give one; children are included)")]
pub struct ScopeArguments {
    /// Every process in this PID namespace
    #[arg(short, long)]
    all: bool,
    /// Running processes, by id or by name
    #[arg(short, long, value_name = "PID[,PID…]", value_delimiter = ',', value_parser = values::processes)]
    pid: Vec<Processes>,
    /// A cgroup v2 folder, and those below it
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// Under sudo, run the command as root rather than as you
    #[arg(long, requires = "command", conflicts_with_all = ["all", "pid", "cgroup"])]
    as_root: bool,
    /// A command to run
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl From<ScopeArguments> for Target {
    fn from(scope: ScopeArguments) -> Self {
        match scope.cgroup {
            Some(path) => Self::Cgroup(path),
            None if !scope.pid.is_empty() => {
                Self::Pids(scope.pid.into_iter().flat_map(|it| it.0).collect())
            }
            None if !scope.command.is_empty() => {
                Self::Command { words: scope.command, as_root: scope.as_root }
            }
            None => Self::All,
        }
    }
}

pub enum Target {
    All,
    Pids(Vec<u32>),
    Cgroup(PathBuf),
    /// Unless `as_root`, it runs as the user who called sudo.
    Command {
        words: Vec<OsString>,
        as_root: bool,
    },
}

impl Target {
    /// Fails if there is no such process or command.
    pub fn scope(&self) -> Result<Scope> {
        Ok(match self {
            Self::All => Scope::All,
            Self::Pids(ids) => Scope::Processes(process::processes_of_threads(ids)?),
            Self::Cgroup(path) => Scope::Cgroup(path.clone()),
            Self::Command { words, .. } => {
                let program = words.first().context("no command follows --")?;
                ensure!(
                    with_own_rights(|| which::which(program)).is_ok(),
                    "cannot run {program:?}: no executable file has that name; {}",
                    where_to_look(program)
                );
                Scope::Launched
            }
        })
    }

    /// Where to look for the files that probes name.
    pub fn viewpoint(&self) -> Result<Viewpoint> {
        let pids = match (self, self.scope()?) {
            (Self::Command { words, .. }, _) => {
                let program = with_own_rights(|| which::which(&words[0])).ok();
                return Ok(Viewpoint { program, arguments: words[1..].to_vec(), pids: Vec::new() });
            }
            (_, Scope::Processes(pids)) => pids,
            (_, scope) => scope.cgroup_members().into_iter().flatten().collect(),
        };
        Ok(Viewpoint { pids, ..Viewpoint::default() })
    }
}

fn where_to_look(program: &OsStr) -> &'static str {
    if Invoker::of_sudo().is_some() && !program.as_encoded_bytes().contains(&b'/') {
        "sudo has a PATH of its own, so keep yours with `sudo env PATH=\"$PATH\" sframe …`"
    } else {
        "check it, and PATH"
    }
}
