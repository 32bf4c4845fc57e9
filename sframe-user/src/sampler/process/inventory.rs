//! The code that one running process has, for a person to look over.

use std::{
    fs,
    io::{BufRead as _, BufReader, Read as _},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result};
use foldhash::HashMap;

use super::{Files, Module, Root, procfs};
use crate::sys::{
    file::descriptor_path,
    patience::{self, Subject},
};

const DPKG_LISTS: &str = "/var/lib/dpkg/info";
// These bound the search in a hostile root.
const MAX_LISTS: usize = 100_000;
const MAX_LIST_BYTES: u64 = 16 << 20;

pub struct Inventory {
    pub name: String,
    /// In the order of their addresses.
    pub files: Vec<Arc<Module>>,
    pub has_generated_code: bool,
    /// The Debian packages that they come from, by path.
    pub packages: HashMap<PathBuf, String>,
}

impl Inventory {
    pub fn of(pid: u32) -> Result<Self> {
        let read = move || procfs::executable_mappings(pid);
        let mappings = patience::attempt(Subject::Process(pid), read).flatten();
        let mappings = mappings.with_context(|| {
            format!("cannot read the mappings of PID {pid}: it has none, or it takes sudo")
        })?;
        let (mut open, mut files) = (Files::new(), Vec::<Arc<Module>>::new());
        let mut has_generated_code = false;
        for mapped in &mappings {
            let is_file = mapped.file.inode != 0;
            match is_file.then(|| open.open(mapped, &[mapped.tid, pid]).module.clone()).flatten() {
                Some(module) if files.iter().any(|it| it.path == module.path) => {}
                Some(module) => files.push(module),
                None => has_generated_code |= !mapped.file.path.to_string_lossy().starts_with("[v"),
            }
        }
        let paths: Vec<_> = files.iter().map(|it| it.path.clone()).collect();
        let search = move || packages(&Root::of_thread(mappings.first()?.tid)?, &paths);
        Ok(Self {
            name: String::from_utf8_lossy(&procfs::name(pid).unwrap_or_default()).into_owned(),
            files,
            has_generated_code,
            packages: patience::attempt(Subject::Process(pid), search)
                .flatten()
                .unwrap_or_default(),
        })
    }
}

fn packages(root: &Root, paths: &[PathBuf]) -> Option<HashMap<PathBuf, String>> {
    // A list may have `/lib` for what is now in `/usr/lib`.
    let outside_usr = |path: &[u8]| path.strip_prefix(b"/usr").unwrap_or(path).to_vec();
    let wanted: HashMap<_, _> =
        paths.iter().map(|it| (outside_usr(it.as_os_str().as_encoded_bytes()), it)).collect();
    let (folder, mut found) = (root.handle(Path::new(DPKG_LISTS))?, HashMap::default());
    for entry in fs::read_dir(descriptor_path(&folder)).ok()?.flatten().take(MAX_LISTS) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some(package) = name.strip_suffix(".list").and_then(|it| it.split(':').next()) else {
            continue;
        };
        // The name goes into a command for the user to run.
        let is_plain = package.bytes().all(|it| it.is_ascii_alphanumeric() || b"+-.".contains(&it));
        let list = root.open(&Path::new(DPKG_LISTS).join(&name));
        let Some(list) = list.filter(|_| is_plain && !package.starts_with('-')) else { continue };
        let lines = BufReader::new(list.take(MAX_LIST_BYTES)).split(b'\n').map_while(Result::ok);
        let owned = lines.filter_map(|line| wanted.get(&outside_usr(&line)));
        found.extend(owned.map(|path| (PathBuf::clone(path), package.to_owned())));
    }
    Some(found)
}
