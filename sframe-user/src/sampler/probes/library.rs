//! Finds the file that a probe names, as the target sees it.

use std::{
    ffi::OsString,
    fs::{self, File},
    os::unix::{ffi::OsStrExt as _, fs::MetadataExt as _},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context as _, Result};
use foldhash::HashSet;
use sframe_common::arch::HOST;

use super::program::Candidate;
use crate::{
    sampler::{
        kernel::events::{FileName, Mapped, c_text},
        process,
    },
    sys::{
        file::{FileOffset, descriptor_path, open_at_once},
        user::{Invoker, with_own_rights},
    },
    tables::elf::Binary,
};

/// What is known of the target before it is traced.
#[derive(Default)]
pub struct Viewpoint {
    pub pids: Vec<u32>,
    /// The program that will be launched, and its arguments.
    pub program: Option<PathBuf>,
    pub arguments: Vec<OsString>,
}

/// `name` is a path, or a file's name with or without `lib` and `.so.N`. Processes can see several
/// files under one name.
pub fn find(name: &str, viewpoint: &Viewpoint) -> Result<Vec<Candidate>> {
    let is_it = |path: &Path| {
        if name.contains('/') { path == Path::new(name) } else { is_called(path, name) }
    };
    let mut files = mapped(viewpoint, is_it);
    if files.is_empty() {
        let path = if name.contains('/') {
            Some(name.into())
        } else {
            with_own_rights(|| search(name, viewpoint))
        };
        let path = path
            .with_context(|| format!("no library or program is called {name:?}: give its path"))?;
        files.push(open(&path).with_context(|| format!("cannot open {path:?}"))?);
    }
    distinct(files).map(|(mapped, file)| Candidate::new(mapped, file)).collect()
}

/// The files of code that the target has, or that it will load as far as its command tells.
pub fn all(viewpoint: &Viewpoint) -> Vec<Candidate> {
    let mut files = mapped(viewpoint, |_| true);
    if let Some(program) = &viewpoint.program {
        let mut paths = with_own_rights(|| listed(ldd().arg(program)));
        // As in `env LD_PRELOAD=FILE PROGRAM`, or `sh -c 'PROGRAM; …'`.
        let words = viewpoint
            .arguments
            .iter()
            .flat_map(|it| it.as_bytes().split(|byte| b" =:;".contains(byte)));
        paths.extend(
            words
                .filter(|it| it.contains(&b'/'))
                .map(|it| PathBuf::from(std::ffi::OsStr::from_bytes(it))),
        );
        paths.push(program.clone());
        let is_script =
            open(program).and_then(|(mapped, file)| Candidate::new(mapped, file)).is_err();
        paths.extend(is_script.then(|| with_own_rights(|| search("libc", viewpoint))).flatten());
        // musl's dynamic linker is its C library, and `ldd` knows only glibc's.
        let linkers: Vec<_> = paths.iter().filter_map(|path| linker(path)).collect();
        files.extend(paths.iter().chain(&linkers).filter_map(|path| open(path).ok()));
    }
    distinct(files).filter_map(|(mapped, file)| Candidate::new(mapped, file).ok()).collect()
}

fn linker(program: &Path) -> Option<PathBuf> {
    let binary = Binary::open(open(program).ok()?.1).ok()?;
    let path = c_text(binary.data(binary.segment(object::elf::PT_INTERP)?));
    Some(std::ffi::OsStr::from_bytes(path).into())
}

fn mapped(viewpoint: &Viewpoint, is_wanted: impl Fn(&Path) -> bool) -> Vec<(Mapped, File)> {
    let mut seen = HashSet::default();
    let mut is_new =
        |mapped: &Mapped, path: &Path| is_wanted(path) && seen.insert(mapped.file.clone());
    viewpoint.pids.iter().flat_map(|pid| process::mapped_files(*pid, &mut is_new)).collect()
}

/// As if we had mapped it.
fn open(path: &Path) -> Result<(Mapped, File)> {
    anyhow::ensure!(with_own_rights(|| fs::metadata(path))?.is_file(), "it is not a regular file");
    let file = with_own_rights(|| open_at_once(path))?;
    let (found, path) = (file.metadata()?, fs::read_link(descriptor_path(&file))?);
    let name = FileName { device: found.dev(), inode: found.ino(), generation: 0, path };
    let (file_offset, tid) = (FileOffset(0), std::process::id());
    Ok((Mapped { addresses: 0..0, file_offset, file: name, tid, time: None }, file))
}

fn distinct(files: Vec<(Mapped, File)>) -> impl Iterator<Item = (Mapped, File)> {
    let mut seen = HashSet::default();
    files
        .into_iter()
        .filter(move |(_, file)| seen.insert(file.metadata().map(|it| (it.dev(), it.ino())).ok()))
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
    let is_ours = |path: &Path| {
        open_at_once(path)
            .is_ok_and(|file| Binary::open(file).is_ok_and(|it| it.arch() == Some(HOST)))
    };
    let among = |command: &mut Command| {
        listed(command).into_iter().find(|it| is_called(it, name) && is_ours(it))
    };
    let program = viewpoint.program.as_ref();
    (program.filter(|program| is_called(program, name)).cloned())
        .or_else(|| among(ldd().arg(program?)))
        .or_else(|| among(Command::new("/sbin/ldconfig").arg("-p")))
        .or_else(|| which::which(name).ok())
        .or_else(|| Path::new(name).is_file().then(|| name.into()))
}

fn ldd() -> Command {
    let mut ldd = Command::new("ldd");
    // It runs the dynamic linker on a file that is the user's choice.
    Invoker::of_sudo().inspect(|invoker| invoker.run_as(&mut ldd));
    ldd
}

/// `ldd` and `ldconfig` both print `NAME … => PATH …`, or only the path of what is preloaded.
fn listed(command: &mut Command) -> Vec<PathBuf> {
    let listing = command.output().map(|output| output.stdout).unwrap_or_default();
    let path =
        |line: &str| Some(line.rsplit("=> ").next()?.trim().split(" (0x").next()?.to_owned());
    let listing = String::from_utf8_lossy(&listing);
    listing.lines().filter_map(path).filter(|path| path.contains('/')).map(PathBuf::from).collect()
}
