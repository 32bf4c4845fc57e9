//! From addresses to names.

mod debuginfod;
mod demangle;
mod dwarf;
mod dynamic;
mod functions;
mod go;
mod image;
mod kernel;
mod loaded;
mod memo;
mod mini_debug_info;
pub mod perf_map;
mod plt;
mod sections;
mod symbols;
#[cfg(test)]
pub mod tests;
mod units;

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

pub use debuginfod::Debuginfod;
use foldhash::{HashMap, HashSet};
pub use functions::{FunctionNames, readable};
use image::ImageNames;
use kernel::KernelNames;
use memo::Memo;
use perf_map::PerfMap;

use crate::{
    memory,
    process::{Annex, Code, DebugFiles, Image, Module},
};

/// Under a memory limit, what a file has told is dropped after this long without a question. A file
/// that found no room gets another try as often.
const IDLE_TIME: Duration = Duration::from_secs(300);
const MAX_WARNINGS: usize = 100;
const UNNAMED_KERNEL_CODE: &str = "[kernel]";

/// One function at an address, which has several where calls were inlined.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Name {
    pub function: String,
    /// As the linker knows it.
    pub system_name: String,
    /// Empty, and `line` 0, without debug information.
    pub source_file: String,
    pub line: u32,
}

impl Name {
    fn of_symbol(symbol: &str) -> Self {
        let function = demangle::demangle(symbol);
        Self { function, system_name: symbol.to_owned(), ..Self::default() }
    }

    pub fn placeholder(text: &str) -> Self {
        Self { function: text.to_owned(), system_name: text.to_owned(), ..Self::default() }
    }

    fn of_offset(module: &Module, offset: u64) -> Self {
        let file = module.path.file_name().unwrap_or_default().to_string_lossy();
        Self::placeholder(&format!("{file}+{offset:#x}"))
    }
}

/// How much is read from files.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// A function is called by its file and its start.
    Addresses,
    Functions,
    /// With inlined functions.
    #[default]
    Lines,
}

/// Names addresses, and keeps what it has read of each file for as long as the file is in use.
#[derive(Default)]
pub struct Namer {
    /// By table, and by the address of the debug files, which the entry keeps from being reused.
    images: HashMap<(u32, usize), KnownImage>,
    /// By module.
    perf_maps: HashMap<u64, KnownMap>,
    kernel: Option<KernelNames>,
    debuginfod: Option<Debuginfod>,
    detail: Detail,
    memo: Option<Memo>,
    /// The files that were too large for the memory limit.
    warned: HashSet<PathBuf>,
}

struct KnownImage {
    image: Weak<Image>,
    debug_files: Option<Weak<DebugFiles>>,
    names: ImageNames,
    last_used: Instant,
    is_used_in_batch: bool,
    /// When it was read, if some of it found no room.
    cut_short: Option<Instant>,
}

struct KnownMap {
    module: Weak<Module>,
    map: PerfMap,
    /// Whether the process ran just before the map was last read, so that more may follow.
    is_running: bool,
    is_fresh: bool,
}

impl Namer {
    pub fn ask(&mut self, debuginfod: Debuginfod) {
        self.debuginfod = Some(debuginfod);
    }

    /// For a caller that asks for the same addresses again.
    pub fn remember(&mut self) {
        self.memo = Some(Memo::default());
    }

    /// Also frees what has been read from files so far.
    pub fn set_detail(&mut self, detail: Detail) {
        self.detail = detail;
        self.images.clear();
        self.perf_maps.clear();
        self.memo = self.memo.take().map(|_| Memo::default());
    }

    /// The functions at `address`, innermost first. There is always at least one.
    pub fn name(&mut self, module: &Arc<Module>, address: u64) -> Vec<Name> {
        let name = match &module.code {
            Code::File(image) => return self.name_in_file(module, image, address),
            Code::Unreadable => Name::of_offset(module, address),
            Code::Generated => match self.perf_map(module).and_then(|it| it.map.at(address)) {
                Some(name) => Name::of_symbol(&String::from_utf8_lossy(name)),
                None => Name::placeholder("[generated code]"),
            },
            Code::Probe => Name::placeholder("[uprobes]"),
            Code::Unknown => Name::placeholder("[unknown]"),
            Code::Kernel => {
                let symbol = self.kernel.get_or_insert_with(KernelNames::open).at(address);
                symbol.map_or_else(|| Name::placeholder(UNNAMED_KERNEL_CODE), Name::of_symbol)
            }
        };
        vec![name]
    }

    fn name_in_file(&mut self, module: &Module, image: &Arc<Image>, address: u64) -> Vec<Name> {
        let key = (module.id, address);
        self.memo.as_ref().and_then(|memo| memo.get(key)).unwrap_or_else(|| {
            let names = self.image(module, image).at(module, image, address);
            self.memo.iter_mut().for_each(|memo| memo.insert(key, &names));
            names
        })
    }

    /// Whether a better name may be had later, from a download or from a JIT compiler.
    pub fn expects_better(&mut self, module: &Arc<Module>, address: u64) -> bool {
        match &module.code {
            Code::File(image) => {
                self.debuginfod.is_some() && self.image(module, image).is_waiting(image)
            }
            _ => self
                .perf_map(module)
                .is_some_and(|it| it.is_running && it.map.at(address).is_none()),
        }
    }

    /// Ends a batch of addresses. Frees what was read from files that nobody holds any longer, and
    /// has the sources that grow read again for the next batch.
    pub fn forget_unused(&mut self) {
        self.images.retain(|_, known| {
            if let Some(image) = known.image.upgrade().filter(|_| known.is_used_in_batch) {
                (known.last_used, known.is_used_in_batch) = (Instant::now(), false);
                known.names.release_pages();
                image.tables.binary().release_pages();
            }
            let since = known.cut_short.unwrap_or(known.last_used);
            let is_stale = memory::is_limited() && since.elapsed() > IDLE_TIME;
            if is_stale && known.cut_short.is_some() {
                self.memo = self.memo.take().map(|_| Memo::default());
            }
            !is_stale
                && known.image.strong_count() > 0
                && known.debug_files.as_ref().is_none_or(|files| files.strong_count() > 0)
        });
        self.perf_maps.retain(|_, known| known.module.strong_count() > 0);
        self.perf_maps.values_mut().for_each(|known| known.is_fresh = false);
        self.kernel.iter_mut().for_each(KernelNames::expire);
    }

    fn image(&mut self, module: &Module, image: &Arc<Image>) -> &mut ImageNames {
        let found = match &module.annex {
            Annex::DebugFiles(found) => Some(found),
            _ => None,
        };
        let key = (image.table, found.map_or(0, |found| Arc::as_ptr(found).addr()));
        let known = self.images.entry(key).or_insert_with(|| {
            let (refusals, debuginfod) = (memory::refusals(), self.debuginfod.as_ref());
            let names = ImageNames::read(image, found.map(Arc::as_ref), debuginfod, self.detail);
            let is_cut_short = memory::refusals() > refusals;
            if is_cut_short
                && self.warned.len() < MAX_WARNINGS
                && self.warned.insert(module.path.clone())
            {
                log::warn!(
                    "--memory-limit leaves no room for all of {:?}: its frames lose lines or names",
                    module.path
                );
            }
            KnownImage {
                image: Arc::downgrade(image),
                debug_files: found.map(Arc::downgrade),
                names,
                last_used: Instant::now(),
                is_used_in_batch: true,
                cut_short: is_cut_short.then(Instant::now),
            }
        });
        known.is_used_in_batch = true;
        &mut known.names
    }

    fn perf_map(&mut self, module: &Arc<Module>) -> Option<&KnownMap> {
        let Annex::PerfMap(place) = &module.annex else { return None };
        if self.detail == Detail::Addresses {
            return None;
        }
        let known = self.perf_maps.entry(module.id).or_insert_with(|| KnownMap {
            module: Arc::downgrade(module),
            map: PerfMap::default(),
            is_running: true,
            is_fresh: false,
        });
        // After the process's end, whatever is written there is another's.
        if known.is_running && !known.is_fresh {
            (known.is_running, known.is_fresh) = (place.is_running(), true);
            known.map.refresh(place);
        }
        Some(known)
    }
}

/// How many of these kernel functions, innermost first, are our program and the way to it.
pub fn instrumentation<'a>(functions: impl Iterator<Item = &'a str>) -> usize {
    // BPF programs have names only for those with CAP_SYS_ADMIN, but their callers have.
    let possibly_ours = functions.take_while(|it| is_on_the_way(it) || *it == UNNAMED_KERNEL_CODE);
    let surely_ours = possibly_ours.zip(1..).filter(|(function, _)| is_on_the_way(function));
    surely_ours.last().map_or(0, |(_, count)| count)
}

fn is_on_the_way(function: &str) -> bool {
    const PREFIXES: [&str; 11] = [
        "trace_syscall_",
        "syscall_trace_",
        "perf_syscall_",
        "bpf_prog_",
        "bpf_trace_run",
        "__bpf_trace_",
        "__traceiter_",
        "perf_trace_",
        "trace_call_bpf",
        "bpf_get_stack",
        "__bpf_get_stack",
    ];
    PREFIXES.iter().any(|prefix| function.starts_with(prefix))
}

/// Orders the names of one function, with the one that people know first.
fn alias_rank(name: &[u8], local: bool) -> (bool, usize, usize, &[u8]) {
    (local, name.iter().take_while(|&&byte| byte == b'_').count(), name.len(), name)
}

/// Runs another crate's parser on untrusted input, where a panic must cost no more than a name.
fn survive<T>(parse: impl FnOnce() -> Option<T>) -> Option<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse)).ok().flatten()
}
