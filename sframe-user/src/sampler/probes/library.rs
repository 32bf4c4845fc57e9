//! Finds the file that a probe names, as the target sees it.

use std::{
    fs::File,
    os::unix::fs::MetadataExt as _,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context as _, Result, ensure};
use sframe_common::arch::HOST;

use crate::{
    sampler::process,
    sys::{
        file::open_at_once,
        user::{Invoker, with_own_rights},
    },
    tables::elf::Binary,
};

/// What is known of the target before it is traced.
#[derive(Default)]
pub struct Viewpoint {
    pub pids: Vec<u32>,
    /// The program that will be launched.
    pub program: Option<PathBuf>,
}

/// `name` is a path, or a file's name with or without `lib` and `.so.N`. Processes can see several
/// files under one name.
pub fn find(name: &str, viewpoint: &Viewpoint) -> Result<Vec<Binary>> {
    let is_it = |path: &Path| {
        if name.contains('/') { path == Path::new(name) } else { is_called(path, name) }
    };
    let mut files: Vec<File> =
        viewpoint.pids.iter().flat_map(|pid| process::mapped_files(*pid, is_it)).collect();
    if files.is_empty() {
        let path = if name.contains('/') {
            Some(name.into())
        } else {
            with_own_rights(|| search(name, viewpoint))
        };
        let path = path
            .with_context(|| format!("no library or program is called {name:?}: give its path"))?;
        files.push(
            with_own_rights(|| open_at_once(&path))
                .with_context(|| format!("cannot open {path:?}"))?,
        );
    }
    let identity = |file: &File| file.metadata().map(|found| (found.dev(), found.ino())).ok();
    files.sort_by_key(identity);
    files.dedup_by_key(|file| identity(file));
    let read = |file| {
        let binary = Binary::open(file)?;
        ensure!(binary.arch() == Some(HOST), "the file is for another architecture");
        Ok(binary)
    };
    files.into_iter().map(read).collect()
}

fn is_called(path: &Path, name: &str) -> bool {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let is_version = |rest: &str| {
        rest.is_empty()
            || rest.starts_with(".so")
            || (rest.starts_with(['.', '-'])
                && rest[1..].starts_with(|first: char| first.is_ascii_digit()))
    };
    [Some(&*file), file.strip_prefix("lib")]
        .into_iter()
        .flatten()
        .any(|file| file.strip_prefix(name).is_some_and(is_version))
}

/// The program itself, the libraries that it would load, those of the system, and then programs.
fn search(name: &str, viewpoint: &Viewpoint) -> Option<PathBuf> {
    // Both tools print `NAME … => PATH …`.
    let listed = |command: &mut Command| {
        let listing = String::from_utf8_lossy(&command.output().ok()?.stdout).into_owned();
        let mut paths = listing
            .lines()
            .filter_map(|line| Some(Path::new(line.split_once("=> ")?.1.split(" (0x").next()?)));
        let is_ours = |path: &Path| {
            open_at_once(path)
                .is_ok_and(|file| Binary::open(file).is_ok_and(|it| it.arch() == Some(HOST)))
        };
        paths.find(|path| is_called(path, name) && is_ours(path)).map(Path::to_owned)
    };
    let program = viewpoint.program.as_ref();
    (program.filter(|program| is_called(program, name)).cloned())
        .or_else(|| {
            let mut ldd = Command::new("ldd");
            // It runs the dynamic linker on a file that is the user's choice.
            Invoker::of_sudo().inspect(|invoker| invoker.run_as(&mut ldd));
            listed(ldd.arg(program?))
        })
        .or_else(|| listed(Command::new("/sbin/ldconfig").arg("-p")))
        .or_else(|| which::which(name).ok())
        .or_else(|| Path::new(name).is_file().then(|| name.into()))
}
