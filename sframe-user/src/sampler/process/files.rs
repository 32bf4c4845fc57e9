//! The files that processes have mapped, kept open and shared by content.

use std::{
    fs::File,
    io::Write as _,
    os::unix::fs::FileExt as _,
    path::Path,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use rustix::fs::MemfdFlags;
use sframe_common::{arch::HOST, mappings::FIRST_TABLE};

use super::{
    Annex, Code, DebugFiles, Image, Module, locate,
    procfs::{self, without_deleted},
    rescue::Rescued,
    root,
};
use crate::{
    sampler::kernel::events::{FileName, Mapped},
    sys::{
        file::{self, FileOffset, Kept},
        patience::{self, Subject},
    },
    tables::{elf::Binary, rows::Tables},
};

/// A file that nothing maps is kept this long, for the next run of its program. It keeps its file
/// system from being unmounted.
const IDLE_TIME: Duration = Duration::from_secs(10);
const MAX_IDLE_FILES: usize = 256;
/// Larger files are not compared, and so not shared: it would delay their first samples.
const MAX_SHARED_BYTES: usize = 256 << 20;
const COMPARED_BYTES: usize = 4 << 20;
/// How far before its code the start of a file within another is looked for.
const MAX_MEMBER_HEAD_BYTES: u64 = 128 << 20;

/// A file's own, and the debug files that supply its rows, so that no container can supply another's.
type Likeness = ((u32, u128), Vec<Subject>);

pub struct Files {
    pub rescued: Rescued,
    /// With the mapping's offset for a file within another, and else with 0.
    by_name: HashMap<(FileName, u64), (Arc<OpenFile>, Instant)>,
    by_likeness: HashMap<Likeness, Weak<Image>>,
    by_table: HashMap<u32, Weak<Image>>,
    /// Shared, so that what is read from them is too.
    debug_files: HashMap<(u32, Vec<Subject>), Weak<DebugFiles>>,
    next_table: u32,
    vdso: Option<Arc<OpenFile>>,
}

pub struct OpenFile {
    /// `None` for a file that is not ELF, which is how some JIT compilers map their code.
    pub module: Option<Arc<Module>>,
    held: Held,
}

/// Holding a file keeps its inode number from being reused.
enum Held {
    /// The module's image may have been read from an equal file.
    Binary(Arc<Kept>),
    /// By a handle.
    Other {
        handle: File,
    },
    Nothing,
}

/// What reading a mapped file has shown.
enum Found {
    /// The last are those of its debug files that supply rows.
    Binary(Box<Image>, Option<DebugFiles>, Vec<Subject>),
    NotElf(File),
}

impl OpenFile {
    fn image(&self) -> Option<&Arc<Image>> {
        match &self.module.as_ref()?.code {
            Code::File(image) => Some(image),
            _ => None,
        }
    }

    /// Run-time address minus the file's own, if it is ELF and has code at the mapping's offset.
    pub fn bias(&self, mapped: &Mapped) -> Option<u64> {
        bias(self.image()?.tables.binary(), mapped)
    }

    /// JIT compilers map their code from files that have no name.
    fn may_hold_another(&self, mapped: &Mapped) -> bool {
        mapped.file_offset.0 != 0
            && match &self.held {
                Held::Binary(_) => self.bias(mapped).is_none(),
                Held::Other { handle } => file::status(handle).is_ok_and(|it| it.stx_nlink != 0),
                Held::Nothing => false,
            }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self.held, Held::Nothing)
    }

    fn is_current(&self, mapped: &Mapped) -> bool {
        match &self.held {
            Held::Binary(file) => {
                let source = self.image().map(|it| it.file()).filter(|it| !Arc::ptr_eq(it, file));
                file.untouched_status().is_some_and(|it| locate::has_what_was_mapped(&it, mapped))
                    && source.is_none_or(|source| source.is_untouched())
            }
            Held::Other { .. } => true,
            Held::Nothing => false,
        }
    }
}

impl Files {
    pub fn new() -> Self {
        Self {
            rescued: Rescued::default(),
            by_name: HashMap::default(),
            by_likeness: HashMap::default(),
            by_table: HashMap::default(),
            debug_files: HashMap::default(),
            next_table: FIRST_TABLE,
            vdso: None,
        }
    }

    /// A file that cannot be opened gives a [`Code::Unreadable`] module.
    pub fn open(&mut self, mapped: &Mapped, viewers: &[u32]) -> Arc<OpenFile> {
        let whole = self.open_part(mapped, viewers, 0);
        let member = whole
            .may_hold_another(mapped)
            .then(|| self.open_part(mapped, viewers, mapped.file_offset.0));
        member.filter(|it| it.image().is_some()).unwrap_or(whole)
    }

    /// Unless `within` is 0, that is the ELF file that the archive has there.
    fn open_part(&mut self, mapped: &Mapped, viewers: &[u32], within: u64) -> Arc<OpenFile> {
        let (rescued, key) = (self.rescued.take(mapped), (mapped.file.clone(), within));
        let known = self.by_name.get(&key).map(|(known, _)| Arc::clone(known));
        let file = match known {
            Some(known) if known.is_current(mapped) => known,
            known => {
                let find =
                    |mapped: &_, viewers: &_| rescued.or_else(|| locate::handle(mapped, viewers));
                (self.read(mapped, viewers, within, find).or(known.filter(|it| it.is_missing())))
                    .unwrap_or_else(|| missing(&mapped.file.path))
            }
        };
        self.by_name.insert(key, (Arc::clone(&file), Instant::now()));
        file
    }

    /// Whether a file of this name is open, and holds a runtime.
    pub fn knows_runtime(&self, name: &FileName) -> bool {
        let image = self.by_name.get(&(name.clone(), 0)).and_then(|(file, _)| file.image());
        image.is_some_and(|image| image.runtime.is_some())
    }

    pub fn vdso(&mut self, mapped: &Mapped) -> Arc<OpenFile> {
        let copy = |_: &Mapped, _: &[u32]| {
            let mut file = File::from(rustix::fs::memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
            file.write_all(procfs::own_vdso()?).ok().map(|()| file)
        };
        let vdso = self.vdso.take().or_else(|| self.read(mapped, &[], 0, copy));
        Arc::clone(self.vdso.insert(vdso.unwrap_or_else(|| missing(&mapped.file.path))))
    }

    /// `find` gives a handle of the file.
    fn read(
        &mut self,
        mapped: &Mapped,
        viewers: &[u32],
        within: u64,
        find: impl FnOnce(&Mapped, &[u32]) -> Option<File> + Send + 'static,
    ) -> Option<Arc<OpenFile>> {
        let (table, owned) = (self.next_table, (mapped.clone(), viewers.to_vec()));
        let look = move || examine(find(&owned.0, &owned.1)?, (table, within), &owned.0, &owned.1);
        let path = without_deleted(&mapped.file.path);
        Some(Arc::new(match patience::attempt(mapped.file.subject(), look)?? {
            Found::Binary(image, debug_files, suppliers) => {
                let held = Held::Binary(Arc::clone(image.file()));
                let image = self.share(*image, suppliers);
                let debug_files = debug_files.map(|found| self.share_debug_files(&image, found));
                let annex = debug_files.map_or(Annex::None, Annex::DebugFiles);
                OpenFile { module: Some(Module::with_annex(path, Code::File(image), annex)), held }
            }
            Found::NotElf(handle) => OpenFile { module: None, held: Held::Other { handle } },
        }))
    }

    /// An equal image of the same owner, or else this one. Nobody else can rewrite that file.
    fn share(&mut self, image: Image, suppliers: Vec<Subject>) -> Arc<Image> {
        let own = Arc::clone(image.file());
        let key = (own.likeness(), suppliers);
        let known = self.by_likeness.get(&key).and_then(Weak::upgrade);
        let is_equal = |known: &Arc<Image>| {
            let (own, other) = (Arc::clone(&own), Arc::clone(known.file()));
            !other.subject().is_stuck()
                && patience::attempt(own.subject(), move || are_equal(&own, &other)) == Some(true)
        };
        known.filter(is_equal).unwrap_or_else(|| {
            let image = Arc::new(image);
            self.next_table = self.next_table.checked_add(1).unwrap_or(FIRST_TABLE);
            self.by_likeness.insert(key, Arc::downgrade(&image));
            self.by_table.insert(image.table, Arc::downgrade(&image));
            image
        })
    }

    fn share_debug_files(&mut self, image: &Image, found: DebugFiles) -> Arc<DebugFiles> {
        // Which files those are is not known yet.
        if found.split.is_some() {
            return Arc::new(found);
        }
        let known = self.debug_files.entry((image.table, found.identity())).or_default();
        let shared =
            known.upgrade().filter(|it| it.are_untouched()).unwrap_or_else(|| found.into());
        *known = Arc::downgrade(&shared);
        shared
    }

    /// Lets go of the files that no process has needed for a while. Returns the tables that are gone.
    pub fn close_idle(&mut self) -> Vec<u32> {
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
        self.by_likeness.retain(|_, image| image.strong_count() > 0);
        self.debug_files.retain(|_, files| files.strong_count() > 0);
        self.by_table
            .extract_if(|_, image| image.strong_count() == 0)
            .map(|(table, _)| table)
            .collect()
    }
}

fn bias(binary: &Binary, mapped: &Mapped) -> Option<u64> {
    let offset = mapped.file_offset.0.checked_sub(binary.file().offset())?;
    binary.load_bias(mapped.addresses.clone(), FileOffset(offset))
}

fn examine(
    handle: File,
    (table, within): (u32, u64),
    mapped: &Mapped,
    viewers: &[u32],
) -> Option<Found> {
    let (file, page) = (root::open_regular(&handle)?, rustix::param::page_size() as u64);
    let is_elf = |start: &u64| {
        let mut magic = [0; 4];
        file.read_exact_at(&mut magic, *start).is_ok() && magic == *b"\x7fELF"
    };
    let pages = within.saturating_sub(MAX_MEMBER_HEAD_BYTES) / page..=within / page;
    let Some(start) = pages.rev().map(|it| it * page).find(is_elf) else {
        return Some(Found::NotElf(handle));
    };
    let binary = Binary::open_at(file, start).and_then(|binary| {
        anyhow::ensure!(within == 0 || bias(&binary, mapped).is_some(), "it has no code there");
        anyhow::ensure!(binary.arch() == Some(HOST), "it is for another architecture");
        Ok(binary)
    });
    let report = |error: &_| log::debug!("cannot read {:?}: {error:#}", mapped.file.path);
    let binary = binary.inspect_err(report).ok()?;
    let debug_files = DebugFiles::find(&binary, mapped, viewers);
    let lacks_frames = binary.sections(".debug_frame").is_empty();
    let (suppliers, frames) =
        debug_files.as_ref().and_then(DebugFiles::frames).filter(|_| lacks_frames).unzip();
    let image = Image::new(table, Tables::with_debug_frame(binary, frames));
    image.file().release_pages();
    Some(Found::Binary(Box::new(image), debug_files, suppliers.unwrap_or_default()))
}

fn are_equal(own: &Kept, other: &Kept) -> bool {
    let mut pieces = own.bytes().chunks(COMPARED_BYTES).zip(other.bytes().chunks(COMPARED_BYTES));
    let is_equal = |(ours, theirs)| {
        let is_equal = ours == theirs;
        [own, other].into_iter().for_each(Kept::release_pages);
        is_equal
    };
    // A file that has been touched may no longer have the bytes that its tables were made from.
    other.is_untouched()
        && (own.subject() == other.subject()
            || own.bytes().len() == other.bytes().len()
                && own.bytes().len() <= MAX_SHARED_BYTES
                && pieces.all(is_equal))
}

fn missing(path: &Path) -> Arc<OpenFile> {
    log::debug!("cannot open {path:?}");
    let module = Module::new(without_deleted(path), Code::Unreadable);
    Arc::new(OpenFile { module: Some(module), held: Held::Nothing })
}
