//! A finished profile, as the library's users see it.

use std::path::Path;

use super::{Error, ErrorKind};
use crate::profile::{
    self, Kind, Sample, label, mark,
    output::{Destination, pprof},
};

/// Samples with names, added up by thread and stack.
pub struct Profile(pub(super) profile::Profile);

/// One stack of one thread. Its texts come from the sampled program, and are untrusted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stack {
    /// `None`, like `tid`, after a profile's first 4,096 threads.
    pub pid: Option<u32>,
    /// The thread's id.
    pub tid: Option<u32>,
    /// The thread's name.
    pub thread: String,
    /// Innermost first. Inlined functions are frames of their own.
    pub frames: Vec<Frame>,
    /// Why the stack does not reach its outermost frame, such as `no_unwind_info`.
    pub incomplete: Option<String>,
    /// How many samples had this stack.
    pub count: u64,
}

/// One function on a stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Demangled. Without a symbol, it is a file and an offset, as in `libfoo.so+0x1200`.
    pub function: String,
    /// `None`, like `line`, without debug information.
    pub source_file: Option<String>,
    /// The line that is running, or that made the call.
    pub line: Option<u32>,
    /// Whether the function is the kernel's.
    pub is_kernel: bool,
    /// For a script's function, its language, such as `Python`.
    pub language: Option<&'static str>,
}

impl Profile {
    /// Each distinct stack, in no order.
    pub fn stacks(&self) -> impl Iterator<Item = Stack> {
        self.0.samples.iter().map(|sample| self.stack(sample))
    }

    fn stack(&self, sample: &Sample) -> Stack {
        let (code, marks): (Vec<_>, Vec<_>) = self.0.frames(sample).partition(|it| it.is_code);
        let frame = |frame: profile::Frame| Frame {
            function: frame.function.name.clone(),
            source_file: Some(frame.function.source_file.clone()).filter(|it| !it.is_empty()),
            line: Some(frame.line).filter(|line| *line != 0),
            is_kernel: frame.kind == Kind::Kernel,
            language: match frame.kind {
                Kind::Script(language) => Some(language.name),
                _ => None,
            },
        };
        let id = |key| sample.number_label(key).map(|id| id as u32);
        Stack {
            pid: id(label::PID),
            tid: id(label::TID),
            thread: sample.text_label(label::THREAD).unwrap_or_default().to_owned(),
            frames: code.into_iter().map(frame).collect(),
            incomplete: marks
                .first()
                .and_then(|it| mark::reason(&it.function.name))
                .map(Into::into),
            count: sample.weight(),
        }
    }

    /// Writes a gzipped pprof file, whole or not at all.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn write_pprof(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let write = || {
            Destination::check(path.as_ref())?
                .write(|out| Ok(pprof::write_compressed(&self.0, out)?))
        };
        write().map_err(|cause| Error::new(cause, ErrorKind::InvalidInput))
    }
}
