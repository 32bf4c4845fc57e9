//! Flattens a file's unwind tables into rows, a page of code at a time.
//!
//! Each format is a [`RuleSource`]. SFrame is checked against `.eh_frame`, and each later source
//! fills what those before it leave out. What they all leave is worked out from the
//! instructions. Signal trampolines, arm64's lazy resolvers and the starts of processes and
//! threads are marked last.

mod augmentation;
mod code;
mod debug_frame;
mod dwarf;
mod eh_frame;
mod entries;
mod entry;
mod expression;
mod go;
mod normal;
mod sframe;
mod source;
mod spans;
mod survey;
#[cfg(test)]
mod tests;
mod trampolines;

use std::{ops::Range, sync::OnceLock};

use sframe_common::{
    arch::Arch,
    page::PAGE_BYTES,
    rule::{Action, Rule},
};

use self::{
    code::{Code, Reach, Reader},
    debug_frame::DebugFrame,
    eh_frame::EhFrame,
    go::Go,
    sframe::SFrame,
    source::{Function, RuleSource},
    spans::Spans,
};
pub use self::{
    code::{Exit, exit_from},
    survey::{Disagreement, Survey},
};
use crate::tables::{elf::Binary, pclntab};

/// A file's unwind tables. Opening is cheap, and each page costs only its own functions.
pub struct Tables {
    binary: Binary,
    /// `None` for a file that we cannot walk through.
    sources: OnceLock<Option<Sources>>,
}

/// A rule that holds from `offset` in its page up to the next row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: u16,
    pub rule: Rule,
}

pub struct Page {
    /// Ascending from offset 0, with equal neighbours merged.
    pub rows: Vec<Row>,
    /// Functions that start here and whose SFrame rows were overruled by `.eh_frame`.
    pub disagreements: u32,
}

impl Tables {
    pub fn new(binary: Binary) -> Self {
        Self { binary, sources: OnceLock::new() }
    }

    pub fn binary(&self) -> &Binary {
        &self.binary
    }

    /// The rows for the file's own addresses from `number * PAGE_BYTES` on. Damage costs only the
    /// rules of the functions that it touches.
    pub fn page(&self, number: u32) -> Page {
        let start = u64::from(number) * PAGE_BYTES;
        let page = start..start + PAGE_BYTES;
        let (spans, disagreements) =
            self.sources().map(|sources| sources.flatten(&self.binary, &page)).unwrap_or_default();
        Page { rows: spans.rows(&page), disagreements }
    }

    /// The start of the function that the tables have at `address`.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        let sources = self.sources()?;
        let window = address..address.checked_add(1)?;
        let function = sources.bounds(&self.binary, &window).next();
        function
            .or_else(|| sources.debug_frame.bounds(&self.binary, &window).pop())
            .or(sources.root.code.iter().find(|root| root.contains(&address)).cloned())
            .map(|it| it.start)
    }

    /// False for the constants and headers that can share an executable segment with the code.
    pub fn is_code(&self, address: u64) -> bool {
        let window = address..address.saturating_add(1);
        self.sources().is_none_or(|sources| !sources.code.within(&window).is_empty())
    }

    pub fn trampoline_ends_at(&self, address: u64) -> bool {
        self.sources().is_some_and(|it| trampolines::ends_at(&self.binary, &it.arch, address))
    }

    /// The Go runtime's table, which has names too.
    pub fn go(&self) -> Option<pclntab::Table<'_>> {
        self.sources()?.go.table(&self.binary)
    }

    fn sources(&self) -> Option<&Sources> {
        self.sources.get_or_init(|| Sources::find(&self.binary)).as_ref()
    }
}

struct Sources {
    arch: Arch,
    sframe: SFrame,
    eh_frame: EhFrame,
    go: Go,
    debug_frame: DebugFrame,
    code: Code,
    /// The entry point's code, if a process starts there.
    root: Reach,
}

impl Sources {
    fn find(binary: &Binary) -> Option<Self> {
        let arch = binary.arch().filter(|_| !binary.is_relocatable())?;
        let (sframe, eh_frame) = (SFrame::find(binary, arch), EhFrame::find(binary, arch));
        let sources = Self {
            arch,
            sframe,
            eh_frame,
            go: Go::find(binary, arch),
            debug_frame: DebugFrame::new(arch),
            code: Code::find(binary, arch),
            root: Reach::default(),
        };
        let bounds = |window: &_| sources.bounds(binary, window).collect();
        let root = entry::root(binary, &sources.code, &bounds, |it| sources.has_root(binary, it));
        Some(Self { root: root.unwrap_or_default(), ..sources })
    }

    /// The sources that have an index, in order of precedence. `.debug_frame` comes after them.
    fn stack(&self) -> [&dyn RuleSource; 3] {
        [&self.sframe, &self.eh_frame, &self.go]
    }

    fn bounds(&self, binary: &Binary, window: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.stack().into_iter().flat_map(move |source| source.bounds(binary, window))
    }

    /// Whether a table calls some of a function outermost.
    fn has_root(&self, binary: &Binary, function: &Range<u64>) -> bool {
        let mut functions = self.stack().into_iter().flat_map(|it| it.functions(binary, function));
        functions.any(|it| it.spans.iter().any(|(_, rule)| rule.action == Action::Root))
    }

    fn flatten(&self, binary: &Binary, page: &Range<u64>) -> (Spans, u32) {
        // A trampoline, or the start of a thread, can straddle the page's edge.
        let window = code::widened(page, code::CONTEXT_BYTES.max(trampolines::MAX_BYTES));
        let layers = self.stack().map(|source| source.functions(binary, &window));
        let join = |layer: &Vec<Function>| Spans::join(layer.iter().map(|it| &it.spans));

        let [sframe, eh_frame, later @ ..] = &layers;
        let eh_frame = join(eh_frame);
        let mut spans = Spans::with_capacity(sframe.iter().map(|it| it.spans.len()).sum());
        let mut disagreements = 0;
        for function in sframe {
            if eh_frame.gaps(function.addresses.clone()).next() == Some(function.addresses.clone())
            {
                spans.append(&function.spans);
                continue;
            }
            match sframe::confirm(&function.spans, &eh_frame) {
                Some(confirmed) => spans.append(&confirmed),
                None => disagreements += u32::from(page.contains(&function.addresses.start)),
            }
        }
        spans = later.iter().fold(spans.over(eh_frame), |spans, layer| spans.over(join(layer)));

        let mut root = Spans::default();
        self.root.code.iter().for_each(|code| root.push(code.clone(), entry::RULE));
        spans = spans.marked(&root);
        let stub = |start| entry::stub_for_main(Reader::new(binary, self.arch), start);
        spans = self.root.code.iter().filter_map(stub).fold(spans, |spans, stub| stub.over(spans));
        // This reads the code in order, so the scattered reads below find it in the cache.
        let clone_numbers = self.code.clone_numbers(binary, &window);
        let mut debug_frame = Vec::new();
        if self.code.has_gaps(binary, &window, &spans) {
            debug_frame = self.debug_frame.functions(binary, &window);
            spans = spans.over(join(&debug_frame));
            let bounds = |window: &_| {
                self.bounds(binary, window).chain(self.debug_frame.bounds(binary, window)).collect()
            };
            let derived = self.code.fill(binary, &window, &spans, &self.root, &bounds);
            spans = spans.over(derived);
        }

        let functions: Vec<_> =
            layers.iter().flatten().chain(&debug_frame).map(|it| it.addresses.clone()).collect();
        let resolvers = self.code.resolver_marks(binary, &functions, &spans);
        spans = spans.marked(&resolvers);
        let threads = self.code.thread_marks(binary, &clone_numbers, &functions, &spans);
        let trampolines = trampolines::find(binary, &self.arch, &window, functions.into_iter());
        (spans.marked(&threads).marked(&trampolines), disagreements)
    }
}
