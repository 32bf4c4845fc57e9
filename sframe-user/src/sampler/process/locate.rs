//! Finds the file behind a mapping, as its process sees it. The process may be hostile, in a
//! container, or gone.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt as _,
    time::{Duration, UNIX_EPOCH},
};

use rustix::fs::{FsWord, Mode, Statx};

use super::root::{self, Root};
use crate::{
    sampler::kernel::events::Mapped,
    sys::{
        clock,
        file::{self, HANDLE},
    },
};

pub fn open(mapped: &Mapped, viewers: &[u32]) -> Option<File> {
    root::open_regular(&handle(mapped, viewers)?)
}

/// A handle of the mapped file and no other. `viewers` are threads that may have it mapped, or that
/// may share the process's root.
pub fn handle(mapped: &Mapped, viewers: &[u32]) -> Option<File> {
    let through_mapping = viewers.iter().filter_map(|tid| {
        let link = format!(
            "/proc/{tid}/map_files/{:x}-{:x}",
            mapped.addresses.start, mapped.addresses.end
        );
        let handle = File::from(rustix::fs::open(&link, HANDLE, Mode::empty()).ok()?);
        // After a copy-up, overlayfs shows the mapping and the file under different inodes.
        let same_name = || {
            is_layered(&handle) && fs::read_link(&link).is_ok_and(|path| path == mapped.file.path)
        };
        (is_the_inode(&handle, mapped) || same_name()).then_some(handle)
    });
    let through_root = roots(viewers).filter_map(|(_, root)| under(&root, mapped));
    through_mapping
        .chain(through_root)
        .find(|handle| file::status(handle).is_ok_and(|found| has_what_was_mapped(&found, mapped)))
}

/// The roots of those viewers that are still there, then ours.
pub fn roots(viewers: &[u32]) -> impl Iterator<Item = (Option<u32>, Root)> {
    let theirs = viewers.iter().filter_map(|tid| Some((Some(*tid), Root::of_thread(*tid)?)));
    theirs.chain(std::iter::once("/").filter_map(|ours| Some((None, Root::at(ours)?))))
}

/// A handle of the mapped file, if its path leads to it under this root.
pub fn under(root: &Root, mapped: &Mapped) -> Option<File> {
    root.handle(&mapped.file.path).filter(|handle| is_the_inode(handle, mapped))
}

fn is_the_inode(handle: &File, mapped: &Mapped) -> bool {
    handle.metadata().is_ok_and(|found| {
        (found.dev(), found.ino()) == (mapped.file.device, mapped.file.inode)
            // overlayfs can keep the layer's number in an inode's high bits.
            || (found.ino() as u32 == mapped.file.inode as u32 && is_layered(handle))
    })
}

/// Whether `stat` shows another device than mappings do.
fn is_layered(handle: &File) -> bool {
    const OVERLAYFS: FsWord = 0x794c_7630;
    const BTRFS: FsWord = 0x9123_683e;
    rustix::fs::fstatfs(handle).is_ok_and(|fs| matches!(fs.f_type, OVERLAYFS | BTRFS))
}

/// The same inode can have new content: it was overwritten, or its number was reused.
pub fn has_what_was_mapped(found: &Statx, mapped: &Mapped) -> bool {
    // A writer can set the other date back. Only a deletion is known to have moved this one.
    let date = if found.stx_nlink == 0 { found.stx_mtime } else { found.stx_ctime };
    let date = Duration::new(date.tv_sec.try_into().unwrap_or(0), date.tv_nsec % 1_000_000_000);
    let written = UNIX_EPOCH.checked_add(date).and_then(clock::time_of);
    written.zip(mapped.time).is_none_or(|(written, mapped)| written <= mapped)
}
