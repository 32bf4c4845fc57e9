//! What the kernel tells us.

use std::{ops::Range, path::PathBuf};

use bytes::Bytes;
use sframe_common::{
    address::{CodeAddress, ReturnAddress},
    frame::FrameWord,
    record::{ExcerptHeader, Resumed, SampleHeader, kind},
    script::{Entry, Section},
    time::Time,
};

use super::StackCopy;
use crate::{
    sampler::kernel::loaded::LoadedCode,
    sys::{file::FileOffset, patience::Subject},
};

pub struct Timed {
    pub time: Time,
    pub event: Event,
}

pub enum Event {
    Sample(RawSample),
    Change {
        pid: u32,
        change: Change,
    },
    /// A thread that was sampled off its CPU is back on one.
    Resumed(Resumed),
    Excerpt(Excerpt),
    /// BPF code has come into the kernel, or has left it.
    KernelCode {
        extent: LoadedCode,
        is_loaded: bool,
    },
    /// Changes may be missing from here on, so what we know of any process needs a check.
    LossBegan,
    /// No change is missing from here on.
    LossEnded,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Forked {
        parent: u32,
    },
    Executed {
        name: Box<[u8]>,
    },
    Renamed {
        name: Box<[u8]>,
    },
    Mapped(Mapped),
    /// Other threads may live on.
    MainThreadExited,
}

/// An executable mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapped {
    pub addresses: Range<u64>,
    pub file_offset: FileOffset,
    pub file: FileName,
    /// The thread that made it.
    pub tid: u32,
    /// When it was made, if we saw that happen.
    pub time: Option<Time>,
}

/// All that the kernel says about which file a mapping is of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileName {
    pub device: u64,
    /// 0 where there is no file.
    pub inode: u64,
    /// 0 where unknown.
    pub generation: u64,
    pub path: PathBuf,
}

impl FileName {
    pub fn subject(&self) -> Subject {
        Subject::File { device: self.device, inode: self.inode }
    }
}

/// A copy of one of the spans that name a script function.
pub struct Excerpt {
    pub header: ExcerptHeader,
    pub bytes: Box<[u8]>,
}

pub struct RawSample {
    pub header: SampleHeader,
    pub(super) frames: Bytes,
    pub copy: Option<Box<StackCopy>>,
    /// A hit's values and texts, as [`Fields`](sframe_common::probe::Fields) has them, or nothing.
    pub fields: Box<[u8]>,
}

impl RawSample {
    pub fn new(header: SampleHeader, frames: Bytes, copy: Option<Box<StackCopy>>) -> Self {
        Self { header, frames, copy, fields: Box::default() }
    }

    /// Only a snapshot cannot tell the cgroup.
    pub fn is_snapshot(&self) -> bool {
        self.header.cgroup == 0
    }

    pub fn kernel_frames(&self) -> impl Iterator<Item = CodeAddress> {
        let words = self.words().take(self.header.kernel_frames.into()).enumerate();
        words.map(|(depth, pc)| if depth == 0 { CodeAddress(pc) } else { ReturnAddress(pc).call() })
    }

    /// What the kernel has read of a runtime.
    pub fn script(&self) -> Option<(Section, impl Iterator<Item = Entry>)> {
        let rest = self.frames.get(usize::from(self.header.kernel_frames) * 8..);
        let rest = rest.filter(|_| self.header.kind == kind::SCRIPTED_SAMPLE)?;
        let (section, entries) = rest.as_chunks::<{ size_of::<Entry>() }>().0.split_first()?;
        let section: Section = bytemuck::pod_read_unaligned(section);
        let entries = entries.iter().take(section.entries.into());
        Some((section, entries.map(|entry| bytemuck::pod_read_unaligned(entry))))
    }

    pub fn user_frames(&self) -> impl Iterator<Item = FrameWord> {
        let (first, step) = self.user_words();
        self.words().skip(first).step_by(step).map(bytemuck::cast)
    }

    /// Those of the user frames, if a runtime was read.
    pub fn stack_pointers(&self) -> impl Iterator<Item = u64> {
        let (first, step) = self.user_words();
        self.words().skip(if step == 1 { usize::MAX } else { first + 1 }).step_by(step)
    }

    /// The same, if that runtime is a JIT compiler. Only those of its own frames mean anything.
    pub fn own_entries(&self) -> impl Iterator<Item = Entry> {
        let (first, step) = self.user_words();
        let part =
            |at| self.words().skip(if step < 4 { usize::MAX } else { first + at }).step_by(step);
        part(2).zip(part(3)).map(|words| bytemuck::cast(<[u64; 2]>::from(words)))
    }

    /// The first user frame's word, and the words a frame.
    fn user_words(&self) -> (usize, usize) {
        let first = usize::from(self.header.kernel_frames);
        self.script().map_or((first, 1), |(section, _)| {
            (first + 2 + 2 * usize::from(section.entries), section.words_a_frame.max(2).into())
        })
    }

    fn words(&self) -> impl Iterator<Item = u64> {
        self.frames.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word))
    }
}

impl Timed {
    /// The process that has caused it, or 0.
    pub(super) fn pid(&self) -> u32 {
        match &self.event {
            Event::Sample(sample) => sample.header.origin.pid,
            Event::Change { pid, .. } => *pid,
            Event::Resumed(resumed) => resumed.origin.pid,
            Event::Excerpt(excerpt) => excerpt.header.pid,
            Event::KernelCode { .. } | Event::LossBegan | Event::LossEnded => 0,
        }
    }

    /// Roughly the memory that it takes while it waits, less the chunks, which it may share.
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.event {
                Event::Sample(sample) => {
                    let bytes = |copy: &StackCopy| size_of_val(copy) + size_of_val(&*copy.chunks);
                    sample.frames.len()
                        + sample.fields.len()
                        + sample.copy.as_deref().map_or(0, bytes)
                }
                Event::Change { change: Change::Mapped(mapped), .. } => {
                    128 + mapped.file.path.as_os_str().len()
                }
                Event::Excerpt(excerpt) => excerpt.bytes.len(),
                _ => 128,
            }
    }
}

/// The bytes before the first NUL.
pub fn c_text(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
