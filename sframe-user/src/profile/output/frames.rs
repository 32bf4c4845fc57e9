//! The frames of a single stack, for people or as JSON.

use std::io::{self, Write};

use serde::Serialize;

use crate::{
    profile::{Kind, mark},
    sys::text::printable,
};

#[derive(Serialize, PartialEq, Eq, Hash)]
pub struct NamedFrame {
    pub function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    module: String,
    address: u64,
    inlined: bool,
    pub kernel: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    language: Option<&'static str>,
    #[serde(skip)]
    mark: &'static str,
}

impl NamedFrame {
    pub fn new(
        kind: Kind,
        [function, file, module]: [&str; 3],
        line: u32,
        address: u64,
        inlined: bool,
    ) -> Self {
        Self {
            function: printable(function),
            file: (!file.is_empty()).then(|| printable(file)),
            line: (line != 0).then_some(line),
            module: printable(module),
            address,
            inlined,
            kernel: kind == Kind::Kernel,
            language: if let Kind::Script(language) = kind { Some(language.name) } else { None },
            mark: kind.mark(),
        }
    }
}

/// Ends with an empty line.
pub fn write<'a>(
    frames: impl Iterator<Item = &'a NamedFrame>,
    stop: Option<&str>,
    out: &mut impl Write,
) -> io::Result<()> {
    for frame in frames {
        write!(out, "    {}{}", frame.function, frame.mark)?;
        match (&frame.file, frame.line) {
            (Some(file), Some(line)) => {
                writeln!(out, "  {file}:{line}{}", if frame.inlined { " (inlined)" } else { "" })?
            }
            _ if frame.kernel || frame.module.is_empty() => writeln!(out)?,
            _ => writeln!(out, "  ({})", frame.module)?,
        }
    }
    if let Some(stop) = stop {
        writeln!(out, "    {}", mark::incomplete(stop))?;
    }
    writeln!(out)
}
