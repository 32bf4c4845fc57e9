//! What the kernel tells us.

use std::{ops::Range, path::PathBuf};

use bytes::Bytes;
use sframe_common::{
    address::{CodeAddress, ReturnAddress},
    frame::FrameWord,
    record::{Resumed, SampleHeader},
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

pub struct RawSample {
    pub header: SampleHeader,
    pub(super) frames: Bytes,
    pub copy: Option<Box<StackCopy>>,
}

impl RawSample {
    pub fn new(header: SampleHeader, frames: Bytes, copy: Option<Box<StackCopy>>) -> Self {
        Self { header, frames, copy }
    }

    /// Only a snapshot cannot tell the cgroup.
    pub fn is_snapshot(&self) -> bool {
        self.header.cgroup == 0
    }

    pub fn kernel_frames(&self) -> impl Iterator<Item = CodeAddress> {
        let words = self.words().take(self.header.kernel_frames.into()).enumerate();
        words.map(|(depth, pc)| if depth == 0 { CodeAddress(pc) } else { ReturnAddress(pc).call() })
    }

    pub fn user_frames(&self) -> impl Iterator<Item = FrameWord> {
        self.words().skip(self.header.kernel_frames.into()).map(bytemuck::cast)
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
            Event::KernelCode { .. } | Event::LossBegan | Event::LossEnded => 0,
        }
    }

    /// Roughly the memory that it takes while it waits, less the chunks, which it may share.
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.event {
                Event::Sample(sample) => {
                    let bytes = |copy: &StackCopy| size_of_val(copy) + size_of_val(&*copy.chunks);
                    sample.frames.len() + sample.copy.as_deref().map_or(0, bytes)
                }
                Event::Change { change: Change::Mapped(mapped), .. } => {
                    128 + mapped.file.path.as_os_str().len()
                }
                _ => 128,
            }
    }
}

/// The bytes before the first NUL.
pub fn c_text(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
