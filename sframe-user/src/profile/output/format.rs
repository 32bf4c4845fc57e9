//! The formats of files, and which writer each has.

use std::{io::Write, os::unix::ffi::OsStrExt as _, path::Path};

use anyhow::Context as _;

use super::{folded, html, pprof, svg, timeline};
use crate::profile::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pprof,
    Folded,
    Svg,
    Html,
    Timeline,
}

impl Format {
    const EXTENSIONS: [(&str, Self); 6] = [
        (".pb.gz", Self::Pprof),
        (".pprof", Self::Pprof),
        (".folded", Self::Folded),
        (".svg", Self::Svg),
        (".html", Self::Html),
        (".json", Self::Timeline),
    ];

    pub fn of_path(path: &Path) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Folded);
        }
        let name = path.as_os_str().as_bytes().to_ascii_lowercase();
        let known = Self::EXTENSIONS.iter().find(|(end, _)| name.ends_with(end.as_bytes()));
        known.map(|&(_, format)| format).with_context(|| {
            let extensions = Self::EXTENSIONS.map(|(extension, _)| extension).join(", ");
            format!("cannot tell the format of {path:?}: end its name in one of {extensions}")
        })
    }
}

pub fn write(profile: &Profile, format: Format, out: &mut dyn Write) -> anyhow::Result<()> {
    match format {
        Format::Pprof => Ok(pprof::write_compressed(profile, out)?),
        Format::Folded => folded::Stacks::of(profile).write(out),
        Format::Svg => svg::write(profile, out).context("cannot draw the flame graph"),
        Format::Html => html::write(profile, None, out),
        Format::Timeline => timeline::write(profile, out),
    }
}

pub fn encode(profile: &Profile, format: Format) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(profile, format, &mut bytes).map(|()| bytes)
}

/// As [`write()`], but a format with room for one value gets the measured one rather than the count,
/// and none below 0. The profile then stays so: pprof must have had its turn.
pub fn write_in_turn(
    profile: &mut Profile,
    format: Format,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    if format != Format::Pprof {
        profile.drop_count();
        profile.set_negatives_apart();
    }
    write(profile, format, out)
}
