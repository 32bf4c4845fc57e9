//! Opens files under a root that a hostile process may control.
//!
//! Paths are followed a name at a time. `openat2` would do it in one call, but systemd forbids that
//! to a service with `DynamicUser` or `RestrictSUIDSGID`.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    os::unix::ffi::OsStringExt as _,
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, FileType, FsWord, Mode, OFlags, StatxFlags};

use crate::sys::file::{self, HANDLE, MAX_LINKS, descriptor_path, open_at_once};

/// proc, sysfs, debugfs and tracefs. Their files pass for regular, but a read can block or act.
const KERNEL_FILE_SYSTEMS: [FsWord; 4] = [0x9fa0, 0x6265_6572, 0x6462_6720, 0x7472_6163];
/// Each folder on the way takes a descriptor.
const MAX_DEPTH: usize = 48;

/// A folder that no path or symbolic link leads out of. It keeps its file system in use.
pub struct Root(File);

impl Root {
    pub fn of_thread(tid: u32) -> Option<Self> {
        Self::at(format!("/proc/{tid}/root"))
    }

    pub fn at(path: impl AsRef<Path>) -> Option<Self> {
        Some(Self(rustix::fs::open(path.as_ref(), HANDLE, Mode::empty()).ok()?.into()))
    }

    pub fn handle(&self, path: &Path) -> Option<File> {
        let names = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
        // `..` goes back along these, since a folder can be moved out of the root meanwhile.
        let (mut trail, mut ahead, mut links) = (Vec::new(), names(path), 0);
        while let Some(name) = ahead.pop() {
            match name.as_encoded_bytes() {
                b"/" => trail.clear(),
                b"." => {}
                b".." => drop(trail.pop()),
                _ => {
                    let entry = entry_of(trail.last().unwrap_or(&self.0), &name)?;
                    let mode = file::status(&entry).ok()?.stx_mode;
                    if FileType::from_raw_mode(mode.into()).is_symlink() {
                        let target = rustix::fs::readlinkat(&entry, "", Vec::new()).ok()?;
                        ahead
                            .extend(names(&PathBuf::from(OsString::from_vec(target.into_bytes()))));
                        links += 1;
                    } else {
                        trail.push(entry);
                    }
                }
            }
            (links <= MAX_LINKS && trail.len() <= MAX_DEPTH).then_some(())?;
        }
        trail.pop().or_else(|| self.0.try_clone().ok())
    }

    /// A symbolic link gives a handle of the link itself.
    pub fn handle_of_entry(&self, name: &str) -> Option<File> {
        entry_of(&self.0, name.as_ref())
    }

    /// Opens a regular file for reading.
    pub fn open(&self, path: &Path) -> Option<File> {
        open_regular(&self.handle(path)?)
    }

    pub fn narrowed_to(&self, folder: &Path) -> Option<Self> {
        self.handle(folder).map(Self)
    }

    /// Equal for roots that show the same files.
    pub fn identity(&self) -> Option<(u64, u64)> {
        let wanted = StatxFlags::MNT_ID | StatxFlags::INO;
        let found = rustix::fs::statx(&self.0, "", AtFlags::EMPTY_PATH, wanted).ok()?;
        Some((found.stx_mnt_id, found.stx_ino))
    }
}

fn entry_of(folder: &File, name: &OsStr) -> Option<File> {
    Some(rustix::fs::openat(folder, name, HANDLE | OFlags::NOFOLLOW, Mode::empty()).ok()?.into())
}

/// Opens the file behind a [`HANDLE`] for reading, if it is an ordinary one.
pub fn open_regular(handle: &File) -> Option<File> {
    if !handle.metadata().ok()?.is_file()
        || KERNEL_FILE_SYSTEMS.contains(&rustix::fs::fstatfs(handle).ok()?.f_type)
    {
        return None;
    }
    open_at_once(descriptor_path(handle)).ok()
}

#[cfg(test)]
mod tests {
    use std::{fs, io::read_to_string, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn no_path_or_link_leads_out() {
        let outer = tempfile::tempdir().unwrap();
        let inner = outer.path().join("root");
        fs::create_dir_all(inner.join("a/b")).unwrap();
        fs::write(outer.path().join("file"), "outside").unwrap();
        fs::write(inner.join("file"), "inside").unwrap();
        for (link, target) in [("up", "../../../.."), ("top", "/"), ("loop", "loop")] {
            symlink(target, inner.join("a/b").join(link)).unwrap();
        }
        symlink(outer.path(), inner.join("outer")).unwrap();
        let root = Root::at(&inner).unwrap();
        let read = |path: &str| root.open(path.as_ref()).map(|file| read_to_string(file).unwrap());
        for path in ["/file", "../file", "a/b/up/file", "/a/b/top/../file", "a/./b/../../file"] {
            assert_eq!(read(path).as_deref(), Some("inside"), "{path}");
        }
        for path in ["outer/file", "a/b/loop", "a/b", "missing/../file"] {
            assert_eq!(read(path), None, "{path}");
        }
    }
}
