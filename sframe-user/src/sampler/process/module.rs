//! What lies behind a mapping.

use std::{
    ops::Range,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use sframe_common::go;

use super::{DebugFiles, Generated};
use crate::{
    runtimes::{self, Language, Runtime},
    sampler::kernel::loaded::LoadedCode,
    sys::{file::Kept, patience},
    tables::rows::Tables,
};

/// A body of code under the name by which a process mapped it.
pub struct Module {
    /// Never reused.
    pub id: u64,
    /// As the process sees it, or a name in brackets such as `[vdso]`. Untrusted.
    pub path: PathBuf,
    pub code: Code,
    pub annex: Annex,
}

/// Where a module has names outside its own code.
pub enum Annex {
    None,
    /// These go by path, not by content, so that no container can name another's code.
    DebugFiles(Arc<DebugFiles>),
    /// Code that was loaded into the kernel.
    Loaded(LoadedCode),
}

pub enum Code {
    /// An ELF file, or the vDSO. Frames have the file's own addresses.
    File(Arc<Image>),
    /// A file that we could not open or understand. Frames have offsets into the file.
    Unreadable,
    /// Generated code, in one process. Frames have the tickets of [`Generated::ticket`].
    Generated(Arc<Generated>),
    /// The kernel's page for uprobes. Frames have run-time addresses, as in all that follow.
    Probe,
    /// An address in no known mapping.
    Unknown,
    Kernel,
    /// One function of a script, whose source file is the module's path. Frames have its lines.
    Script {
        language: &'static Language,
        function: String,
    },
    /// Code that a runtime has generated for its own use, or a stand-in for frames of its own.
    Stub {
        name: String,
        is_gap: bool,
    },
}

/// The content of a file, shared by all its paths and processes.
pub struct Image {
    /// The number of its rows in the kernel's maps. Never reused.
    pub table: u32,
    pub tables: Tables,
    pub build_id: Option<Box<[u8]>>,
    pub runtime: Option<Runtime>,
    interpreter: OnceLock<Vec<Range<u64>>>,
    go_layout: OnceLock<Option<go::Layout>>,
}

impl Image {
    pub fn new(table: u32, tables: Tables) -> Self {
        Self {
            table,
            build_id: tables.binary().build_id().map(Into::into),
            runtime: runtimes::recognise(tables.binary()),
            interpreter: OnceLock::new(),
            go_layout: OnceLock::new(),
            tables,
        }
    }

    /// All the code of the function that runs the runtime's frames.
    pub fn interpreter(self: &Arc<Self>) -> &[Range<u64>] {
        self.interpreter.get_or_init(|| {
            let Some(main) = self
                .runtime
                .as_ref()
                .filter(|it| it.reader().is_some())
                .map(|it| it.landmark.clone())
            else {
                return Vec::new();
            };
            let (image, function) = (Arc::clone(self), main.clone());
            let parts =
                move || image.file().while_unchanged(|| Some(image.tables.parts_of(function)));
            patience::attempt(self.file().subject(), parts).flatten().unwrap_or(vec![main])
        })
    }

    /// `None` unless it is Go code that sets labels.
    pub fn go_layout(self: &Arc<Self>) -> Option<go::Layout> {
        *self.go_layout.get_or_init(|| {
            let image = Arc::clone(self);
            let find =
                move || image.file().while_unchanged(|| runtimes::go::label_layout(&image.tables));
            patience::attempt(self.file().subject(), find).flatten()
        })
    }

    pub fn file(&self) -> &Arc<Kept> {
        self.tables.binary().file()
    }
}

impl Module {
    pub fn new(path: impl Into<PathBuf>, code: Code) -> Arc<Self> {
        Self::with_annex(path, code, Annex::None)
    }

    pub fn with_annex(path: impl Into<PathBuf>, code: Code, annex: Annex) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            path: path.into(),
            code,
            annex,
        })
    }
}
