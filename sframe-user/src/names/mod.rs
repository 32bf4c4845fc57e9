//! Modules and addresses go in. Functions come out, with their inlined callers, files and lines.

mod coverage;
mod debuginfod;
mod dwarf;
mod go;
mod image;
mod kernel;
#[cfg(feature = "cli")]
mod late;
mod memo;
mod name;
mod reader;
mod sections;
mod split;
#[cfg(test)]
pub mod tests;
mod units;

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};

use crate::{
    sampler::{
        kernel::loaded::LoadedCode,
        process::{Annex, Code, DebugFiles, Generated, Image, Module},
    },
    sys::{memory, patience},
};
use image::ImageNames;
use kernel::KernelNames;
use memo::Memo;

pub use self::name::{Detail, Name};
pub use debuginfod::Debuginfod;
#[cfg(feature = "cli")]
pub use late::Shelf;

/// Under a memory limit, what a file has told is dropped after this long without a question. A file
/// that found no room gets another try as often.
const IDLE_TIME: Duration = Duration::from_secs(300);
const MAX_WARNINGS: usize = 100;
pub const GENERATED_CODE: &str = "[generated code]";
pub const UNKNOWN_CODE: &str = "[unknown]";
const UNNAMED_KERNEL_CODE: &str = "[kernel]";

/// Names addresses, and keeps what it has read of each file for as long as the file is in use.
#[derive(Default)]
pub struct Namer {
    /// By table, and by the address of the debug files, which the entry keeps from being reused.
    images: HashMap<(u32, usize), KnownImage>,
    /// The modules of generated code whose maps have been read in this batch.
    caught_up: HashSet<u64>,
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
        self.memo = self.memo.take().map(|_| Memo::default());
    }

    /// The functions at `address`, innermost first. There is always at least one.
    pub fn name(&mut self, module: &Arc<Module>, address: u64) -> Vec<Name> {
        let name = match &module.code {
            Code::File(image) => return self.name_in_file(module, image, &[address]).remove(0),
            Code::Unreadable => Name::of_offset(module, address),
            Code::Generated(code) => match self.caught_up(module, code).name(address) {
                Some(name) => Name::of_symbol(&String::from_utf8_lossy(&name)),
                None => Name::placeholder(GENERATED_CODE),
            },
            Code::Script { function, .. } => Name {
                source_file: module.path.to_string_lossy().into_owned(),
                line: address as u32,
                ..Name::placeholder(function)
            },
            Code::Stub { name, .. } => Name::placeholder(name),
            Code::Probe => Name::placeholder("[uprobes]"),
            Code::Unknown => Name::placeholder(UNKNOWN_CODE),
            Code::Kernel => {
                let symbol = self.kernel().at(address, extent(module));
                symbol.map_or_else(|| Name::placeholder(UNNAMED_KERNEL_CODE), Name::of_symbol)
            }
        };
        vec![name]
    }

    /// The same for each address, which in a file is quicker than one by one.
    pub fn name_all(&mut self, module: &Arc<Module>, addresses: &[u64]) -> Vec<Vec<Name>> {
        match &module.code {
            Code::File(image) => self.name_in_file(module, image, addresses),
            _ => addresses.iter().map(|address| self.name(module, *address)).collect(),
        }
    }

    /// What may be shown of an address: nothing that gives away where code lies at run time.
    pub fn offset(&mut self, module: &Module, address: u64) -> u64 {
        match module.code {
            Code::File(_) | Code::Unreadable => address,
            Code::Kernel => self.kernel().offset(address, extent(module)),
            Code::Generated(_)
            | Code::Script { .. }
            | Code::Stub { .. }
            | Code::Probe
            | Code::Unknown => 0,
        }
    }

    fn kernel(&mut self) -> &mut KernelNames {
        self.kernel.get_or_insert_with(KernelNames::open)
    }

    fn name_in_file(
        &mut self,
        module: &Arc<Module>,
        image: &Arc<Image>,
        addresses: &[u64],
    ) -> Vec<Vec<Name>> {
        let remembered = |address: &u64| self.memo.as_ref()?.get((module.id, *address));
        let known: Vec<_> = addresses.iter().map(remembered).collect();
        let pairs = || addresses.iter().copied().zip(&known);
        let new: Vec<_> = pairs().filter_map(|(at, known)| known.is_none().then_some(at)).collect();
        let is_needed = !new.is_empty();
        let look_up = move |names: &mut ImageNames, module: &Module, image: &Image| {
            new.into_iter().map(|address| names.at(module, image, address)).collect::<Vec<_>>()
        };
        let found = is_needed.then(|| self.consult(module, image, look_up)).flatten();
        let mut found = found.into_iter().flatten();
        let names = addresses.iter().zip(known).map(|(&address, known)| {
            let remember = |names: &Vec<_>| {
                self.memo.iter_mut().for_each(|memo| memo.insert((module.id, address), names));
            };
            (known.or_else(|| found.next().inspect(remember)))
                .unwrap_or_else(|| vec![Name::of_offset(module, address)])
        });
        names.collect()
    }

    /// Whether a debug file for the module is still on its way.
    pub fn awaits_download(&mut self, module: &Arc<Module>) -> bool {
        let Code::File(image) = &module.code else { return false };
        self.debuginfod.is_some()
            && self.consult(module, image, |names, _, image| names.is_waiting(image)) == Some(true)
    }

    /// Whether a JIT compiler may yet name the address.
    pub fn awaits_listing(&mut self, module: &Module, address: u64) -> bool {
        matches!(&module.code, Code::Generated(it) if self.caught_up(module, it).is_awaited(address))
    }

    /// Ends a batch of addresses. Frees what was read from files that nobody holds any longer, and
    /// has the sources that grow read again for the next batch.
    pub fn forget_unused(&mut self) {
        self.images.retain(|_, known| {
            if let Some(image) = known.image.upgrade().filter(|_| known.is_used_in_batch) {
                (known.last_used, known.is_used_in_batch) = (Instant::now(), false);
                known.names.release_pages();
                image.file().release_pages();
            }
            let since = known.cut_short.unwrap_or(known.last_used);
            let is_stale = memory::is_kept_small() && since.elapsed() > IDLE_TIME;
            if is_stale && known.cut_short.is_some() {
                self.memo = self.memo.take().map(|_| Memo::default());
            }
            !is_stale
                && known.image.strong_count() > 0
                && known.debug_files.as_ref().is_none_or(|files| files.strong_count() > 0)
        });
        self.caught_up.clear();
        self.kernel.iter_mut().for_each(KernelNames::expire);
    }

    /// Asks what has been read from a file, and reads it first if need be. `None` if it hangs.
    fn consult<T: Send + 'static>(
        &mut self,
        module: &Arc<Module>,
        image: &Arc<Image>,
        ask: impl FnOnce(&mut ImageNames, &Module, &Image) -> T + Send + 'static,
    ) -> Option<T> {
        let found = match &module.annex {
            Annex::DebugFiles(found) => Some(Arc::clone(found)),
            _ => None,
        };
        let key = (image.table, found.as_ref().map_or(0, |found| Arc::as_ptr(found).addr()));
        let (known, debuginfod, detail) =
            (self.images.remove(&key), self.debuginfod.clone(), self.detail);
        let (theirs, subject) = ((Arc::clone(module), Arc::clone(image)), image.file().subject());
        let is_new = known.is_none();
        let (mut known, answer) = patience::attempt(subject, move || {
            let (module, image) = theirs;
            let mut known = known.unwrap_or_else(|| {
                let refusals = memory::refusals();
                KnownImage {
                    names: ImageNames::read(&image, found.as_deref(), debuginfod.as_ref(), detail),
                    image: Arc::downgrade(&image),
                    debug_files: found.as_ref().map(Arc::downgrade),
                    last_used: Instant::now(),
                    is_used_in_batch: true,
                    cut_short: (memory::refusals() > refusals).then(Instant::now),
                }
            });
            let answer = ask(&mut known.names, &module, &image);
            (known, answer)
        })?;
        if is_new
            && known.cut_short.is_some()
            && self.warned.len() < MAX_WARNINGS
            && self.warned.insert(module.path.clone())
        {
            log::warn!(
                "--memory-limit leaves no room for all of {:?}: its frames lose lines or names",
                module.path
            );
        }
        known.is_used_in_batch = true;
        self.images.insert(key, known);
        Some(answer)
    }

    fn caught_up<'a>(&mut self, module: &Module, code: &'a Generated) -> &'a Generated {
        if self.caught_up.insert(module.id) {
            code.catch_up();
        }
        code
    }
}

fn extent(module: &Module) -> Option<&LoadedCode> {
    match &module.annex {
        Annex::Loaded(extent) => Some(extent),
        _ => None,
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
