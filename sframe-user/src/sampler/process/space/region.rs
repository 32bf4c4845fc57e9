//! What one mmap has made, and what lies behind it.

use std::{
    os::unix::ffi::OsStrExt as _,
    sync::{Arc, OnceLock, atomic::AtomicU64},
};

use sframe_common::time::Time;

use crate::{
    sampler::{
        kernel::events::Mapped,
        process::{Code, Files, Image, Module, files::OpenFile, procfs::without_deleted},
    },
    sys::clock,
};

/// Later mappings can split it.
pub struct Region {
    pub(super) mapped: Mapped,
    pub(super) backing: OnceLock<Backing>,
    /// When a walk last missed it, on the clock of versions.
    pub(super) needed: AtomicU64,
}

pub(super) enum Backing {
    Generated,
    Module {
        module: Arc<Module>,
        bias: u64,
        _file: Option<Arc<OpenFile>>,
        /// When the file could not be opened, if that may pass: it had just been touched, or it hung.
        missed_at: Option<Time>,
    },
}

fn is_vdso(mapped: &Mapped) -> bool {
    mapped.file.inode == 0 && mapped.file.path.as_os_str() == "[vdso]"
}

pub(super) fn is_anonymous(mapped: &Mapped) -> bool {
    (mapped.file.inode == 0 && !is_vdso(mapped) && !is_probe_page(mapped))
        // Shared memory, and huge pages, are in files of the kernel's own.
        || matches!(without_deleted(&mapped.file.path).to_str(), Some("/dev/zero" | "/anon_hugepage"))
}

/// For code that is in no file, perf and `/proc` give different offsets.
pub(super) fn file_start(mapped: &Mapped) -> u64 {
    mapped.addresses.start.wrapping_sub(if mapped.file.inode == 0 {
        0
    } else {
        mapped.file_offset.0
    })
}

pub(super) fn is_probe_page(mapped: &Mapped) -> bool {
    mapped.file.inode == 0 && mapped.file.path.as_os_str().as_bytes().starts_with(b"[uprobes")
}

impl Region {
    /// Its file is opened when a sample first needs it.
    pub fn new(mapped: Mapped) -> Self {
        Self { mapped, backing: OnceLock::new(), needed: AtomicU64::new(0) }
    }

    /// Opens its file now, while it is most likely still there.
    pub fn opened(mapped: Mapped, files: &mut Files, pid: u32, parent: u32) -> Self {
        let region = Self::new(mapped);
        region.backing.get_or_init(|| region.open(files, &[region.mapped.tid, pid, parent]));
        region
    }

    pub fn is_generated(&self) -> bool {
        matches!(self.backing.get(), Some(Backing::Generated))
    }

    pub(super) fn image(&self) -> Option<(&Arc<Image>, u64)> {
        let Backing::Module { module, bias, .. } = self.backing.get()? else { return None };
        let Code::File(image) = &module.code else { return None };
        Some((image, *bias))
    }

    pub fn runtime(&self) -> Option<(&Arc<Image>, u64)> {
        self.image().filter(|(image, _)| image.runtime.is_some())
    }

    /// An inode number can be reused, but not while we hold its file open.
    pub(super) fn is_same_code(&self, newer: &Self) -> bool {
        let same_module = match (self.backing.get(), newer.backing.get()) {
            (
                Some(Backing::Module { module: old, .. }),
                Some(Backing::Module { module: new, .. }),
            ) => old.id == new.id,
            _ => false,
        };
        same_module && file_start(&self.mapped) == file_start(&newer.mapped)
    }

    pub(super) fn open(&self, files: &mut Files, viewers: &[u32]) -> Backing {
        let mapped = &self.mapped;
        if is_anonymous(mapped) {
            return Backing::Generated;
        }
        if is_probe_page(mapped) {
            return Backing::Module {
                module: Module::new("[uprobes]", Code::Probe),
                bias: 0,
                _file: None,
                missed_at: None,
            };
        }
        let file = if is_vdso(mapped) { files.vdso(mapped) } else { files.open(mapped, viewers) };
        let Some(module) = file.module.clone() else { return Backing::Generated };
        let (module, bias) = match &module.code {
            Code::File(_) => match file.bias(mapped) {
                Some(bias) => (module, bias),
                None => (Module::new(&module.path, Code::Unreadable), file_start(mapped)),
            },
            _ => (module, file_start(mapped)),
        };
        let may_pass = || mapped.time.is_some() || mapped.file.subject().is_stuck();
        let missed_at = (file.is_missing() && may_pass()).then(clock::now);
        Backing::Module { module, bias, _file: Some(file), missed_at }
    }
}
