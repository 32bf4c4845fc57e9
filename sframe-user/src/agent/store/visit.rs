//! A store as another process reads it, while its agent may be at work.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context as _, Error, Result, ensure};

use super::{
    entry::Entry,
    folder::{FORMAT_FILE, check_format},
    hold::{Hold, MAX_HOLD},
    reading::Files,
};
use crate::{
    profile::input,
    sys::{file::open_at_once, text::printable},
};

pub struct Visit {
    folder: PathBuf,
    began: Instant,
    _hold: Hold,
}

impl Visit {
    pub fn begin(folder: &Path) -> Result<Self> {
        let hold = Hold::for_reading(open_at_once(folder.join(FORMAT_FILE)).ok());
        check_format(folder)?;
        Ok(Self { folder: folder.to_owned(), began: Instant::now(), _hold: hold })
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        let files = fs::read_dir(&self.folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let files = files.with_context(|| format!("cannot list {:?}", self.folder))?;
        Ok(files.iter().filter_map(|it| Entry::of_path(it.file_name().as_ref())).collect())
    }
}

impl Files for Visit {
    fn content(&self, entry: &Entry) -> Result<Option<Vec<u8>>> {
        match open_at_once(self.folder.join(entry.file_name())) {
            // A store drops old files while it is being read.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                ensure!(
                    self.began.elapsed() < MAX_HOLD,
                    "it may have been rolled up in this last hour"
                );
                Ok(None)
            }
            file => input::decompress(file?).map(Some),
        }
    }

    fn complain(&self, entry: &Entry, error: &Error) {
        let text = format!("cannot read {:?}: {error:#}", self.folder.join(entry.file_name()));
        log::warn!("{}; skipping it", printable(&text));
    }
}
