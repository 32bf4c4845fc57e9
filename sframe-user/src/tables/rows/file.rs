//! A file's unwind tables, as the other stages ask them.

use std::{ops::Range, sync::OnceLock};

use sframe_common::{page::PAGE_BYTES, rule::Source};

use super::{
    Row,
    code::{Call, Flow, Reader},
    debug_frame::Elsewhere,
    source::RuleSource as _,
    sources::{Flattened, Sources},
    trampolines,
};
use crate::tables::{elf::Binary, pclntab};

// These bound the search for a function's parts.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;
const MAX_PARTS: usize = 64;

/// A file's unwind tables. Opening is cheap, and each page costs only its own functions.
pub struct Tables {
    pub(super) binary: Binary,
    debug_frame: Option<Elsewhere>,
    /// `None` for a file that we cannot walk through.
    pub(super) sources: OnceLock<Option<Sources>>,
}

pub struct Page {
    /// Ascending from offset 0, with equal neighbours merged.
    pub rows: Vec<Row>,
    /// Whether the code that has no rule may get one from its instructions.
    pub has_pending_rules: bool,
    /// Functions that start here and whose SFrame rows were overruled by `.eh_frame`.
    pub disagreements: u32,
}

impl Tables {
    pub fn new(binary: Binary) -> Self {
        Self::with_debug_frame(binary, None)
    }

    pub fn with_debug_frame(binary: Binary, debug_frame: Option<Elsewhere>) -> Self {
        Self { binary, debug_frame, sources: OnceLock::new() }
    }

    pub fn binary(&self) -> &Binary {
        &self.binary
    }

    /// The rows for the file's own addresses from `number * PAGE_BYTES` on. Damage costs only the
    /// rules of the functions that it touches.
    pub fn page(&self, number: u32) -> Page {
        self.flatten(number, true)
    }

    /// The same, but rules that take a reading of instructions are left pending. Most such code never
    /// gets a sample.
    pub fn page_from_tables(&self, number: u32) -> Page {
        self.flatten(number, false)
    }

    fn flatten(&self, number: u32, derives_all: bool) -> Page {
        let start = u64::from(number) * PAGE_BYTES;
        let page = start..start + PAGE_BYTES;
        let flatten = |sources: &Sources| sources.flatten(&self.binary, &page, derives_all);
        let Flattened { spans, has_pending_rules, disagreements } =
            self.sources().map(flatten).unwrap_or_default();
        Page { rows: spans.rows(&page), has_pending_rules, disagreements }
    }

    /// The start of the function that the tables have at `address`.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        self.function_at(address).map(|it| it.start)
    }

    /// A function, and the parts that a compiler has moved out of it. Its jumps lead to them, even
    /// where no symbol does.
    pub fn parts_of(&self, function: Range<u64>) -> Vec<Range<u64>> {
        let Some(sources) = self.sources() else { return vec![function] };
        let told = self.function_at(function.start).map_or(0, |it| it.end);
        let function = function.start..function.end.max(told);
        let end = function.end.min(function.start.saturating_add(MAX_FUNCTION_BYTES));
        let (mut reader, mut parts) =
            (Reader::new(&self.binary, sources.arch), vec![function.clone()]);
        let stubs =
            [".plt", ".plt.sec", ".plt.got"].map(|name| self.binary.sections(name)).concat();
        for (_, instruction) in reader.sweep(function.start).take_while(|(at, _)| *at < end) {
            let (Flow::Jump(target) | Flow::Branch(target, _)) = instruction.flow else { continue };
            if parts.len() < MAX_PARTS && !parts.iter().any(|part| part.contains(&target)) {
                let is_tail_call = |it: &Range<u64>| instruction.flow == Flow::Jump(it.start);
                let is_stub =
                    |it: &Range<u64>| stubs.iter().any(|plt| plt.extent.address == it.start);
                parts.extend(
                    self.function_at(target).filter(|it| !is_tail_call(it) && !is_stub(it)),
                );
            }
        }
        parts
    }

    pub fn call_before(&self, address: u64) -> Option<Call> {
        Reader::new(&self.binary, self.sources()?.arch).call_before(address)
    }

    /// Whether this is where a library has a fiber's first function return to.
    pub fn is_planted(&self, address: u64) -> bool {
        let is_inside = self.function_at(address).is_some_and(|it| it.start < address);
        // In a function that has a table, it is rather a label that was kept for a jump.
        !is_inside
            && self
                .sources()
                .is_some_and(|it| Reader::new(&self.binary, it.arch).is_planted(address))
    }

    /// Whether the function that the tables have at `address` has no use for a return address.
    pub fn never_returns(&self, address: u64) -> bool {
        let found = self.sources().zip(self.function_at(address));
        found.is_some_and(|(it, function)| {
            Reader::new(&self.binary, it.arch).never_leaves(&function)
        })
    }

    /// The kinds of table that the file has, each with its functions.
    pub fn contents(&self) -> Vec<(Source, Vec<Range<u64>>)> {
        let Some(sources) = self.sources() else { return Vec::new() };
        let [sframe, eh_frame, go] = sources.stack();
        let all = [
            (Source::SFrame, sframe),
            (Source::EhFrame, eh_frame),
            (Source::GoPclntab, go),
            (Source::DebugFrame, &sources.debug_frame),
        ];
        let all = all.map(|(kind, table)| (kind, table.bounds(&self.binary, &(0..u64::MAX))));
        all.into_iter().filter(|(_, functions)| !functions.is_empty()).collect()
    }

    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let sources = self.sources()?;
        let window = address..address.checked_add(1)?;
        let function = sources.bounds(&self.binary, &window).next();
        function.or_else(|| sources.debug_frame.bounds(&self.binary, &window).pop()).or(sources
            .root
            .code
            .iter()
            .find(|root| root.contains(&address))
            .cloned())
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

    pub(super) fn sources(&self) -> Option<&Sources> {
        self.sources.get_or_init(|| Sources::find(&self.binary, self.debug_frame.clone())).as_ref()
    }
}
