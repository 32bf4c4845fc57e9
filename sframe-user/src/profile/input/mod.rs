//! Files as profiles, whoever wrote them.

mod allowance;
mod folded;
mod foreign;
mod options;
mod pprof;

use std::{
    fs::File,
    io::{self, Read},
    os::fd::AsFd as _,
    os::unix::ffi::OsStrExt as _,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use anyhow::{Context as _, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use walkdir::WalkDir;

use crate::profile::Profile;

pub use self::options::Options;

const MAX_BYTES: u64 = 512 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// What is taken from a folder.
const EXTENSIONS: [&str; 7] =
    [".pb.gz", ".pprof", ".pb", ".prof", ".folded", ".folded.gz", ".collapsed"];

fn is_pipe(path: &Path) -> bool {
    path == Path::new("-")
}

/// The path itself, or the profiles in and below a folder, by name.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if is_pipe(path) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = WalkDir::new(path).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in entries.filter_entry(|it| it.depth() == 0 || it.file_name().as_bytes()[0] != b'.')
    {
        let entry = entry?;
        let name = entry.file_name().as_bytes().to_ascii_lowercase();
        if EXTENSIONS.iter().any(|end| name.ends_with(end.as_bytes())) && entry.path().is_file() {
            files.push(entry.into_path());
        }
    }
    ensure!(!files.is_empty(), "no file in {path:?} ends in one of {}", EXTENSIONS.join(", "));
    Ok(files)
}

/// The content tells the format. A profile that does not say when it was made gets its file's time.
pub fn read(path: &Path, options: &Options) -> Result<Profile> {
    let read = || -> Result<Profile> {
        let file = if is_pipe(path) {
            io::stdin().as_fd().try_clone_to_owned()?.into()
        } else {
            File::open(path)?
        };
        let mut bytes = read_limited(&file)?;
        if bytes.starts_with(GZIP_MAGIC) {
            bytes = decompress(&bytes[..])?;
        }
        if let Some(explanation) = foreign::explain(&bytes) {
            bail!(explanation);
        }
        // Every pprof file has a zero byte: the length of its first string.
        let mut profile = if bytes.contains(&0) {
            let (mut profile, default) = pprof::decode(&bytes)?;
            match &options.sample_type {
                Some(name) => profile.keep_sample_type(name)?,
                None => {
                    profile.add_cpu_time();
                    profile.lead_with(default);
                }
            }
            profile
        } else {
            folded::decode(&String::from_utf8_lossy(&bytes), path, options)?
        };
        if profile.start == UNIX_EPOCH {
            profile.start = file.metadata()?.modified()?;
        }
        Ok(profile)
    };
    read().with_context(|| format!("cannot read {path:?}"))
}

/// The content of a `.gz` file.
pub fn decompress(compressed: impl Read) -> Result<Vec<u8>> {
    read_limited(MultiGzDecoder::new(compressed)).context("cannot decompress it")
}

/// With all its sample types, in their order.
pub fn decode_pprof(bytes: &[u8]) -> Result<Profile> {
    Ok(pprof::decode(bytes)?.0)
}

fn read_limited(source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it holds more than {} MiB", MAX_BYTES >> 20);
    Ok(bytes)
}
