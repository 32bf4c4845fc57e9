//! The names in one ELF file, from all of its sources.

use std::{cell::OnceCell, ops::Range, sync::Arc, task::Poll};

use super::{Debuginfod, Detail, Name, debuginfod::Download, dwarf::Dwarf, go};
use crate::{
    sampler::process::{DebugFile, DebugFiles, Image, Module, Split},
    tables::symbols::{
        Symbols, ada, mini_debug_info,
        plt::{self, Stubs},
        sections::Sections,
    },
};

#[derive(Default)]
pub struct ImageNames {
    symbols: Symbols,
    has_ada: bool,
    dwarf: Option<Dwarf>,
    stub_ranges: Vec<Range<u64>>,
    stubs: OnceCell<Option<Stubs>>,
    download: Option<Download>,
}

impl ImageNames {
    /// Asks `debuginfod` if the machine has no DWARF for the image.
    pub fn read(
        image: &Image,
        found: Option<&DebugFiles>,
        debuginfod: Option<&Debuginfod>,
        detail: Detail,
    ) -> Self {
        if detail == Detail::Addresses {
            return Self::default();
        }
        let mut candidates = found.iter().flat_map(|found| &found.candidates);
        let debug_file = candidates.find(|it| it.file.is_unchanged() && it.has_right_checksum());
        let supplement = found.and_then(|found| found.supplement.as_ref());
        let split = found.and_then(|found| found.split.as_ref());
        let Some(mut names) = Self::load(image, debug_file, supplement, split, detail) else {
            log::debug!("no names for table {}: its file has changed", image.table);
            return Self::default();
        };
        if names.dwarf.is_none() {
            names.download =
                debuginfod.zip(image.build_id.as_ref()).and_then(|(it, id)| it.request(id));
        }
        names
    }

    /// Takes in the debug file, if one was asked for and has arrived.
    pub fn is_waiting(&mut self, image: &Image) -> bool {
        if let Some(Poll::Ready(answer)) = self.download.as_ref().map(Download::poll) {
            self.download = None;
            if let Some(names) =
                answer.and_then(|file| Self::load(image, Some(&file), None, None, Detail::Lines))
            {
                *self = names;
            }
        }
        self.download.is_some()
    }

    fn load(
        image: &Image,
        debug_file: Option<&DebugFile>,
        own_supplement: Option<&DebugFile>,
        split: Option<&Arc<Split>>,
        detail: Detail,
    ) -> Option<Self> {
        let binary = image.tables.binary();
        let load = || {
            let own = Sections::of(binary.file());
            let debug = debug_file.and_then(|debug| Sections::of(&debug.file));
            let mini_file = own.as_ref().and_then(mini_debug_info::unpack);
            let mini = mini_file.as_ref().and_then(Sections::of);
            // Symbols first: if memory is short, they matter more.
            let symbols = Symbols::read(binary, own.iter().chain(&debug).chain(&mini));
            let dwarf = || {
                debug_file
                    .and_then(|debug| Dwarf::open(&debug.file, debug.supplement.as_deref(), split))
                    .or_else(|| Dwarf::open(binary.file(), own_supplement, split))
            };
            Some(Self {
                has_ada: symbols.mention(ada::RUNTIME_PREFIX),
                symbols,
                dwarf: (detail == Detail::Lines).then(dwarf).flatten(),
                stub_ranges: own.as_ref().map(plt::ranges).unwrap_or_default(),
                ..Self::default()
            })
        };
        reread(image, load).filter(|_| debug_file.is_none_or(|it| it.file.is_unchanged()))
    }

    /// The functions at `address`, innermost first.
    pub fn at(&mut self, module: &Module, image: &Image, address: u64) -> Vec<Name> {
        if let Some(stub) = self.stub(image, address) {
            return vec![stub];
        }
        let go = image.tables.go();
        if let Some(names) = go.and_then(|go| reread(image, || go::names(&go, address))) {
            return names;
        }
        let function_start = |at| reread(image, || image.tables.function_start(at));
        let of_symbol = |symbol| Name::of_symbol(&String::from_utf8_lossy(symbol));
        let mut names = self.dwarf.as_mut().and_then(|dwarf| dwarf.at(address)).unwrap_or_default();
        let mut described = names.pop().unwrap_or_default();
        let symbol = self.symbols.covering_as(address, described.system_name.as_bytes());
        if symbol.is_some_and(|(_, is_described)| !is_described) {
            (names, described) = Default::default();
        }
        // Symbols come before DWARF, which knows `malloc` as `__GI___libc_malloc`.
        let Name { function, system_name, .. } = (symbol.map(|(symbol, _)| of_symbol(symbol)))
            .or_else(|| {
                let symbol = &described.system_name;
                (!symbol.is_empty()).then(|| Name::of_symbol(symbol))
            })
            .or_else(|| self.symbols.label_before(address, function_start).map(of_symbol))
            .or_else(|| {
                // The vDSO is stripped, and its entry points only jump to the code.
                let start =
                    function_start(address).filter(|_| module.path.as_os_str() == "[vdso]")?;
                self.symbols.jumping_to(start, image.tables.binary()).map(of_symbol)
            })
            .unwrap_or_else(|| Name::of_offset(module, function_start(address).unwrap_or(address)));
        names.push(Name { function, system_name, ..described });
        for name in names.iter_mut().filter(|it| self.has_ada && it.function == it.system_name) {
            if let Some(function) = ada::demangle(&name.system_name) {
                name.function = function;
            }
        }
        names
    }

    pub fn release_pages(&self) {
        self.dwarf.iter().for_each(Dwarf::release_pages);
    }

    fn stub(&self, image: &Image, address: u64) -> Option<Name> {
        self.stub_ranges.iter().find(|range| range.contains(&address))?;
        let read = || Stubs::read(&Sections::of(image.tables.binary().file())?);
        let target = self
            .stubs
            .get_or_init(|| reread(image, read))
            .as_ref()?
            .target(address, |at| self.symbols.chosen_by(at))?;
        let mut name = Name::of_symbol(&String::from_utf8_lossy(target));
        name.function += "@plt";
        name.system_name += "@plt";
        Some(name)
    }
}

/// Goes back to the file, unless it has changed since it was opened.
fn reread<T>(image: &Image, read: impl FnOnce() -> Option<T>) -> Option<T> {
    image.file().while_unchanged(read)
}
