//! The files that processes have mapped, kept open and shared by content.

use std::{
    ffi::OsStr,
    fs::File,
    hash::{BuildHasher as _, RandomState},
    io::Write as _,
    os::unix::{
        ffi::OsStrExt as _,
        fs::{FileExt as _, MetadataExt as _},
    },
    path::Path,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use anyhow::Context as _;
use foldhash::HashMap;
use rustix::fs::MemfdFlags;
use sframe_common::{arch::HOST, mappings::FIRST_TABLE};
use xxhash_rust::xxh3::Xxh3;

use super::rescue::Rescued;
use super::{Annex, Code, DebugFiles, Image, Module, Stamp, debug_files::Identity, locate, procfs};
use crate::{
    elf::Binary,
    kernel::events::{FileName, Mapped},
    rows::Tables,
};

/// A file that nothing maps stays open this long, for the next run of its program. An open file
/// keeps its file system from being unmounted.
const IDLE_TIME: Duration = Duration::from_secs(10);
const MAX_IDLE_FILES: usize = 256;
/// Files up to this size are identified by all their bytes.
const HASHED_BYTES: usize = 1 << 20;

pub struct Files {
    pub rescued: Rescued,
    by_name: HashMap<FileName, (Arc<OpenFile>, Instant)>,
    by_content: HashMap<u128, Weak<Image>>,
    /// Shared, so that what is read from them is too.
    debug_files: HashMap<(u32, Vec<Identity>), Weak<DebugFiles>>,
    next_table: u32,
    /// Keeps anyone from making a file that passes for another.
    hash_seed: u64,
    vdso: Option<Arc<OpenFile>>,
}

pub struct OpenFile {
    /// `None` for a file that is not ELF, which is how some JIT compilers map their code.
    pub module: Option<Arc<Module>>,
    /// Holding the file keeps its inode number from being reused.
    held: Option<(File, Option<Stamp>)>,
}

impl OpenFile {
    fn image(&self) -> Option<&Image> {
        match &self.module.as_ref()?.code {
            Code::File(image) => Some(image),
            _ => None,
        }
    }

    fn is_current(&self, mapped: &Mapped) -> bool {
        let Some((file, opened)) = &self.held else { return false };
        // The image may have been read from an equal file, which can change by itself.
        self.module.is_none()
            || (Stamp::of_file(file) == *opened
                && self.image().is_none_or(Image::is_unchanged)
                && file.metadata().is_ok_and(|found| !locate::is_written_after(&found, mapped)))
    }
}

impl Files {
    pub fn new() -> Self {
        Self {
            rescued: Rescued::default(),
            by_name: HashMap::default(),
            by_content: HashMap::default(),
            debug_files: HashMap::default(),
            next_table: FIRST_TABLE,
            hash_seed: RandomState::new().hash_one(0),
            vdso: None,
        }
    }

    /// A file that cannot be opened gives a [`Code::Unreadable`] module.
    pub fn open(&mut self, mapped: &Mapped, viewers: &[u32]) -> Arc<OpenFile> {
        let rescued = self.rescued.take(mapped);
        let known = self.by_name.get(&mapped.file).map(|(known, _)| Arc::clone(known));
        let file = match known {
            Some(known) if known.is_current(mapped) => known,
            known => match rescued.or_else(|| locate::open(mapped, viewers)) {
                Some(file) => self.read(mapped, viewers, file),
                None => known.filter(|known| known.held.is_none()).unwrap_or_else(|| {
                    log::debug!("cannot open {:?}", mapped.file.path);
                    unopened(&mapped.file.path)
                }),
            },
        };
        self.by_name.insert(mapped.file.clone(), (Arc::clone(&file), Instant::now()));
        file
    }

    pub fn vdso(&mut self, mapped: &Mapped) -> Arc<OpenFile> {
        let copy = || {
            let mut file = File::from(rustix::fs::memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
            file.write_all(procfs::own_vdso()?).ok().map(|()| file)
        };
        let vdso = self
            .vdso
            .take()
            .or_else(|| Some(self.read(mapped, &[], copy()?)))
            .unwrap_or_else(|| unopened(&mapped.file.path));
        Arc::clone(self.vdso.insert(vdso))
    }

    fn read(&mut self, mapped: &Mapped, viewers: &[u32], file: File) -> Arc<OpenFile> {
        let (path, opened) = (&mapped.file.path, Stamp::of_file(&file));
        let mut magic = [0; 4];
        let is_elf = file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"\x7fELF";
        let code = is_elf.then(|| match self.image(&file) {
            Ok(image) => Code::File(image),
            Err(error) => {
                log::debug!("cannot read {path:?}: {error:#}");
                Code::Unreadable
            }
        });
        let annex = match &code {
            Some(Code::File(image)) => {
                self.debug_files(image, mapped, viewers).map_or(Annex::None, Annex::DebugFiles)
            }
            _ => Annex::None,
        };
        let module = code.map(|code| Module::with_annex(without_deleted(path), code, annex));
        Arc::new(OpenFile { module, held: Some((file, opened)) })
    }

    fn debug_files(
        &mut self,
        image: &Image,
        mapped: &Mapped,
        viewers: &[u32],
    ) -> Option<Arc<DebugFiles>> {
        let found = DebugFiles::find(image.tables.binary(), mapped, viewers)?;
        let known = self.debug_files.entry((image.table, found.identity())).or_default();
        let shared = known.upgrade().unwrap_or_else(|| Arc::new(found));
        *known = Arc::downgrade(&shared);
        Some(shared)
    }

    fn image(&mut self, file: &File) -> anyhow::Result<Arc<Image>> {
        let opened = Stamp::of_file(file).context("it has no date")?;
        let binary = Binary::open(file.try_clone()?)?;
        anyhow::ensure!(binary.arch() == Some(HOST), "it is for another architecture");
        let content = self.identify(&binary)?;
        binary.release_pages();
        let known = self.by_content.get(&content).and_then(Weak::upgrade);
        if let Some(image) = known.filter(|image| image.is_unchanged()) {
            return Ok(image);
        }
        let image = Arc::new(Image { table: self.next_table, tables: Tables::new(binary), opened });
        self.next_table = self.next_table.checked_add(1).unwrap_or(FIRST_TABLE);
        self.by_content.insert(content, Arc::downgrade(&image));
        Ok(image)
    }

    fn identify(&self, binary: &Binary) -> anyhow::Result<u128> {
        let bytes = binary.bytes();
        let mut hash = Xxh3::with_seed(self.hash_seed);
        if bytes.len() <= HASHED_BYTES {
            hash.update(bytes);
            return Ok(hash.digest128());
        }
        // Reading all of a large file would delay its first sample. Its build id and its ends can
        // be forged, so it is shared only with files of the same owner and date.
        let file = binary.file().metadata()?;
        let owner_and_date =
            [file.uid().into(), file.len(), file.mtime() as u64, file.mtime_nsec() as u64];
        hash.update(bytemuck::bytes_of(&owner_and_date));
        hash.update(binary.build_id().unwrap_or(bytemuck::bytes_of(&[file.dev(), file.ino()])));
        hash.update(&bytes[..4096]);
        hash.update(&bytes[bytes.len() - 4096..]);
        Ok(hash.digest128())
    }

    /// Closes the files that no process has needed for a while.
    pub fn close_idle(&mut self) {
        self.rescued.close_old();
        let is_idle = |file: &Arc<OpenFile>| Arc::strong_count(file) == 1;
        let mut ages: Vec<Duration> = self
            .by_name
            .values()
            .filter(|(file, _)| is_idle(file))
            .map(|(_, used)| used.elapsed())
            .collect();
        ages.sort_unstable();
        let max_age = ages.get(MAX_IDLE_FILES).map_or(IDLE_TIME, |age| IDLE_TIME.min(*age));
        self.by_name.retain(|_, (file, used)| !is_idle(file) || used.elapsed() < max_age);
        self.by_content.retain(|_, image| image.strong_count() > 0);
        self.debug_files.retain(|_, files| files.strong_count() > 0);
    }
}

fn unopened(path: &Path) -> Arc<OpenFile> {
    let module = Module::new(without_deleted(path), Code::Unreadable);
    Arc::new(OpenFile { module: Some(module), held: None })
}

pub(super) fn without_deleted(path: &Path) -> &OsStr {
    let path = path.as_os_str().as_bytes();
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path))
}
