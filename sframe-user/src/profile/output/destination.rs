//! Where a result goes.

use std::{
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Write},
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::StatxAttributes;

use crate::sys::{
    error::of_kind,
    file::{self, Resolved, descriptor_path},
    user::with_own_rights,
};

/// A path that was found to be writable.
#[derive(Debug)]
pub struct Destination {
    path: PathBuf,
    outlet: Outlet,
}

#[derive(Debug)]
enum Outlet {
    /// Replaced by renaming. Links are resolved, so that they stay links.
    File(Resolved),
    /// A handle of a device, a FIFO or an inherited descriptor.
    Stream(File),
    // These two cannot always be opened anew, and share their position with our parent.
    Stdout,
    Stderr,
}

impl Destination {
    /// Proves that `path` can be written, without touching it or leaving anything behind.
    pub fn check(path: &Path) -> Result<Self> {
        let outlet = Outlet::of(path).with_context(|| format!("cannot write {path:?}"))?;
        Ok(Self { path: path.to_owned(), outlet })
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self.outlet, Outlet::Stdout)
    }

    /// As it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A file appears whole or not at all.
    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut stream: Box<dyn Write> = match &self.outlet {
            Outlet::File(place) => return self.explain(place.folder.replace(&place.name, write)),
            Outlet::Stream(handle) => {
                let open = || Ok(File::options().append(true).open(descriptor_path(handle))?);
                Box::new(self.explain(with_own_rights(open))?)
            }
            Outlet::Stdout => Box::new(io::stdout()),
            Outlet::Stderr => Box::new(io::stderr()),
        };
        let mut out = BufWriter::new(&mut stream);
        self.explain(write(&mut out).and_then(|()| Ok(out.flush()?)))
    }

    fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.with_context(|| format!("cannot write {:?}", self.path))
    }
}

impl Outlet {
    fn of(path: &Path) -> Result<Self> {
        const IS_A_FOLDER: &str = "it names a directory; give the name of a file";
        if path == Path::new("-") {
            return Ok(Self::Stdout);
        }
        // The kernel follows the links first, so that its rules for shared folders hold for us.
        match with_own_rights(|| fs::metadata(path)) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(advice(error)),
            _ => ensure!(!path.as_os_str().as_bytes().ends_with(b"/"), IS_A_FOLDER),
        }
        let mut place = Resolved::find(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                let folder = path.parent().filter(|_| !path.is_symlink());
                let folder = folder.map_or("that it leads to".to_owned(), |it| format!("{it:?}"));
                of_kind(
                    error.kind(),
                    anyhow!("the directory {folder} does not exist; create it first"),
                )
            }
            _ => advice(error),
        })?;
        if let Some(handle) = &place.found {
            let found = handle.metadata()?;
            ensure!(!found.is_dir(), IS_A_FOLDER);
            match place.name.as_bytes() {
                b"1" if place.folder.is_at("/proc/self/fd") => return Ok(Self::Stdout),
                b"2" if place.folder.is_at("/proc/self/fd") => return Ok(Self::Stderr),
                _ => {}
            }
            ensure!(!found.file_type().is_socket(), "it is a socket; give the name of a file");
            ensure!(!place.is_planted(&found), "it is another user's FIFO; choose another path");
            // Opening would block on a FIFO, and closing it would end its reader's input.
            place.check_writable().map_err(advice)?;
            if !found.is_file() || place.folder.is_in_proc() {
                place.check_links(false).map_err(advice)?;
                return Ok(Self::Stream(place.found.take().context("it is gone")?));
            }
            ensure!(
                !file::status(handle)?.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
                "a file that is a mount point cannot be replaced; mount its directory instead"
            );
        }
        place.check_links(true).and_then(|()| place.folder.check_writable()).map_err(advice)?;
        Ok(Self::File(place))
    }
}

fn advice(error: io::Error) -> anyhow::Error {
    let remedy = match error.kind() {
        ErrorKind::PermissionDenied => "change the permissions or choose another path",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "free some space or choose another path"
        }
        _ => "choose another path",
    };
    of_kind(error.kind(), anyhow!("{error}; {remedy}"))
}
