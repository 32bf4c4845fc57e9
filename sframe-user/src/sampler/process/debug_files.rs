//! Finds the files that a binary's debug information was moved to.
//!
//! They are opened together with the binary. So they outlast a container, whose root we need not
//! hold.

use std::{
    ffi::{CStr, OsStr},
    fs::File,
    io::{self, Read as _},
    os::unix::ffi::OsStrExt as _,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Root, locate, split::Split};
use crate::{
    sampler::kernel::events::Mapped,
    sys::{file::Kept, patience::Subject},
    tables::{elf::Binary, rows::Elsewhere},
};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";
/// Bounds the time that a checksum takes.
const MAX_LINKED_BYTES: u64 = 4 << 30;

/// What was found for one binary.
pub struct DebugFiles {
    /// Best first.
    pub candidates: Vec<DebugFile>,
    /// What dwz moved out of the binary's own DWARF.
    pub supplement: Option<DebugFile>,
    pub split: Option<Arc<Split>>,
}

#[derive(Clone)]
pub struct DebugFile {
    pub file: Arc<Kept>,
    /// What dwz moved out of this file.
    pub supplement: Option<Box<DebugFile>>,
    /// What a debug link demands. Checking it reads the whole file, so that waits for a sample.
    checksum: Option<u32>,
    is_split: bool,
    has_frames: bool,
}

impl DebugFiles {
    /// Looks under the roots of `viewers`, then under ours.
    pub fn find(binary: &Binary, mapped: &Mapped, viewers: &[u32]) -> Option<Self> {
        let folder = mapped.file.path.parent()?;
        let mirror = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        let link = debug_link(binary);
        let mut found = Self { candidates: Vec::new(), supplement: None, split: None };
        let mut searched = Vec::new();
        for (viewer, root) in locate::roots(viewers) {
            let identity = root.identity();
            if searched.contains(&identity) {
                continue;
            }
            searched.push(identity);
            // The path is the process's choice. Under another's root it could name anything.
            let is_home = viewer == Some(mapped.tid) || locate::under(&root, mapped).is_some();
            let installed = binary.build_id().and_then(|id| DebugFile::installed(&root, id));
            found.candidates.extend(installed);
            if let Some((name, checksum)) = link {
                let beside = [folder.to_owned(), folder.join(".debug")];
                let folders = beside.iter().filter(|_| is_home).chain([&mirror]);
                let linked = folders.filter_map(|folder| {
                    let file = DebugFile::at(&root, &folder.join(name), None)?;
                    Some(DebugFile { checksum: Some(checksum), ..file })
                });
                found.candidates.extend(linked);
            }
            if is_home && found.supplement.is_none() {
                found.supplement = supplement(binary, &root, folder);
            }
            if is_home
                && found.split.is_none()
                && (found.candidates.iter().any(|it| it.is_split) || Split::is_wanted_by(binary))
            {
                found.split = Some(Arc::new(Split::under(&root, viewer, mapped)));
            }
        }
        let is_found = found.files().next().is_some() || found.split.is_some();
        is_found.then_some(found)
    }

    /// Equal for searches that found the same files, as long as those are kept.
    pub fn identity(&self) -> Vec<Subject> {
        self.files().map(Kept::subject).collect()
    }

    /// The candidates that have a `.debug_frame`, and how to open the first that is the right one.
    pub fn frames(&self) -> Option<(Vec<Subject>, Elsewhere)> {
        let files = Vec::from_iter(self.candidates.iter().filter(|it| it.has_frames).cloned());
        let subjects = Some(Vec::from_iter(files.iter().map(|it| it.file.subject())))
            .filter(|it| !it.is_empty())?;
        let open = move || {
            let file = files.iter().find(|it| it.file.is_unchanged() && it.has_right_checksum())?;
            Binary::open(file.file.open().ok()?).ok()
        };
        Some((subjects, Arc::new(open)))
    }

    pub fn are_untouched(&self) -> bool {
        self.files().all(Kept::is_untouched)
    }

    fn files(&self) -> impl Iterator<Item = &Kept> {
        let supplements = self.candidates.iter().filter_map(|it| it.supplement.as_deref());
        self.candidates.iter().chain(supplements).chain(&self.supplement).map(|it| &*it.file)
    }
}

impl DebugFile {
    /// `None` unless `file` is ELF with this build id.
    pub fn with_build_id(file: File, build_id: &[u8]) -> Option<Self> {
        Self::read(file, Some(build_id)).map(|(file, _)| file)
    }

    /// The build id of the file that dwz moved parts of this one to.
    pub fn supplement_id(&self) -> Option<Vec<u8>> {
        let binary = Binary::open(self.file.open().ok()?).ok()?;
        Some(supplement_link(&binary)?.1.to_vec())
    }

    pub fn has_right_checksum(&self) -> bool {
        self.checksum.is_none_or(|checksum| {
            self.file.open().is_ok_and(|file| {
                let mut reader = flate2::CrcReader::new(file.take(MAX_LINKED_BYTES));
                io::copy(&mut reader, &mut io::sink()).is_ok() && reader.crc().sum() == checksum
            })
        })
    }

    fn installed(root: &Root, build_id: &[u8]) -> Option<Self> {
        Self::at(root, &installed_path(build_id)?, Some(build_id))
    }

    fn at(root: &Root, path: &Path, build_id: Option<&[u8]>) -> Option<Self> {
        let (file, binary) = Self::read(root.open(path)?, build_id)?;
        Some(Self { supplement: supplement(&binary, root, path.parent()?).map(Box::new), ..file })
    }

    fn read(file: File, build_id: Option<&[u8]>) -> Option<(Self, Binary)> {
        let binary = Binary::open(file).ok()?;
        let (file, is_split) = (Arc::clone(binary.file()), Split::is_wanted_by(&binary));
        let own_id = binary.build_id().or_else(|| Some(standard_link(&binary, true)?.1));
        let is_it = build_id.is_none() || own_id == build_id;
        let has_frames = !binary.sections(".debug_frame").is_empty();
        file.release_pages();
        is_it.then_some((
            Self { file, supplement: None, checksum: None, is_split, has_frames },
            binary,
        ))
    }
}

fn installed_path(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first().filter(|(_, rest)| rest.len() < 64)?;
    Some(format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{}.debug", hex::encode(rest)).into())
}

fn supplement(binary: &Binary, root: &Root, folder: &Path) -> Option<DebugFile> {
    let (path, build_id) = supplement_link(binary)?;
    [folder.join(path), installed_path(build_id)?]
        .iter()
        .find_map(|path| DebugFile::with_build_id(root.open(path)?, build_id))
}

/// A file name and its checksum.
fn debug_link(binary: &Binary) -> Option<(&OsStr, u32)> {
    let (path, rest) = link(binary, ".gnu_debuglink")?;
    Some((path.file_name()?, u32::from_ne_bytes(*rest.last_chunk()?)))
}

/// A path and a build id.
fn supplement_link(binary: &Binary) -> Option<(&Path, &[u8])> {
    link(binary, ".gnu_debugaltlink").or_else(|| standard_link(binary, false))
}

/// The same in DWARF 5's form. A supplement has it too, for its id.
fn standard_link(binary: &Binary, is_supplement: bool) -> Option<(&Path, &[u8])> {
    let [_, _, kind, rest @ ..] = link_section(binary, ".debug_sup")? else { return None };
    let (path, [_length, id @ ..]) = split_at_path(rest)? else { return None };
    ((*kind != 0) == is_supplement).then_some((path, id))
}

/// The path that a section starts with, and the bytes after it.
fn link<'a>(binary: &'a Binary, section: &str) -> Option<(&'a Path, &'a [u8])> {
    split_at_path(link_section(binary, section)?)
}

fn link_section<'a>(binary: &'a Binary, name: &str) -> Option<&'a [u8]> {
    let bytes = binary.data(binary.sections(name).first()?.extent);
    Some(bytes).filter(|bytes| bytes.len() <= libc::PATH_MAX as usize)
}

fn split_at_path(bytes: &[u8]) -> Option<(&Path, &[u8])> {
    let path = CStr::from_bytes_until_nul(bytes).ok()?.to_bytes();
    Some((Path::new(OsStr::from_bytes(path)), &bytes[path.len() + 1..]))
}
