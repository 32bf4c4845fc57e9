//! A file's sources of rules, and their order of precedence.

use std::ops::Range;

use sframe_common::{arch::Arch, rule::Action};

use super::{
    code::{self, Code, Reach, Reader},
    debug_frame::{DebugFrame, Elsewhere},
    eh_frame::EhFrame,
    entry,
    go::Go,
    normal::ROOT,
    sframe::{self, SFrame},
    source::{Function, RuleSource},
    spans::Spans,
    trampolines,
};
use crate::tables::elf::Binary;

pub(super) struct Sources {
    pub(super) arch: Arch,
    pub(super) sframe: SFrame,
    pub(super) eh_frame: EhFrame,
    pub(super) go: Go,
    pub(super) debug_frame: DebugFrame,
    pub(super) code: Code,
    /// The entry point's code, if a process starts there.
    pub(super) root: Reach,
}

#[derive(Default)]
pub(super) struct Flattened {
    pub spans: Spans,
    pub has_pending_rules: bool,
    pub disagreements: u32,
}

impl Sources {
    pub(super) fn find(binary: &Binary, debug_frame: Option<Elsewhere>) -> Option<Self> {
        let arch = binary.arch().filter(|_| !binary.is_relocatable())?;
        let (sframe, eh_frame) = (SFrame::find(binary, arch), EhFrame::find(binary, arch));
        let sources = Self {
            arch,
            sframe,
            eh_frame,
            go: Go::find(binary, arch),
            debug_frame: DebugFrame::new(arch, debug_frame),
            code: Code::find(binary, arch),
            root: Reach::default(),
        };
        let bounds = |window: &_| sources.bounds(binary, window).collect();
        let root = entry::root(binary, &sources.code, &bounds, |it| sources.has_root(binary, it));
        Some(Self { root: root.unwrap_or_default(), ..sources })
    }

    /// The sources that have an index, in order of precedence. `.debug_frame` comes after them.
    pub(super) fn stack(&self) -> [&dyn RuleSource; 3] {
        [&self.sframe, &self.eh_frame, &self.go]
    }

    pub(super) fn bounds(
        &self,
        binary: &Binary,
        window: &Range<u64>,
    ) -> impl Iterator<Item = Range<u64>> {
        self.stack().into_iter().flat_map(move |source| source.bounds(binary, window))
    }

    /// Whether a table calls some of a function outermost.
    pub(super) fn has_root(&self, binary: &Binary, function: &Range<u64>) -> bool {
        let mut functions = self.stack().into_iter().flat_map(|it| it.functions(binary, function));
        functions.any(|it| it.spans.iter().any(|(_, rule)| rule.action == Action::Root))
    }

    pub(super) fn flatten(
        &self,
        binary: &Binary,
        page: &Range<u64>,
        derives_all: bool,
    ) -> Flattened {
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
        self.root.code.iter().for_each(|code| root.push(code.clone(), ROOT));
        spans = spans.marked(&root);
        let stub = |start| entry::stub_for_main(Reader::new(binary, self.arch), start);
        spans = self.root.code.iter().filter_map(stub).fold(spans, |spans, stub| stub.over(spans));
        // This reads the code in order, so the scattered reads below find it in the cache.
        let clone_numbers = self.code.clone_numbers(binary, &window);
        let has_gaps = self.code.has_gaps(binary, &window, &spans);
        let debug_frame =
            if has_gaps { self.debug_frame.functions(binary, &window) } else { Vec::new() };
        spans = spans.over(join(&debug_frame));
        let functions: Vec<_> =
            layers.iter().flatten().chain(&debug_frame).map(|it| it.addresses.clone()).collect();

        // Where a thread or a coroutine starts depends on the rules around it, derived ones included.
        let has_pending_rules = has_gaps
            && !derives_all
            && clone_numbers.is_empty()
            && self.code.thread_marks(binary, &[], &functions, &spans).len() == 0;
        if has_gaps && !has_pending_rules {
            let bounds = |window: &_| {
                self.bounds(binary, window).chain(self.debug_frame.bounds(binary, window)).collect()
            };
            let derived = self.code.fill(binary, &window, &spans, &self.root, &bounds);
            spans = spans.over(derived);
        }

        let resolvers = self.code.resolver_marks(binary, &functions, &spans);
        spans = spans.marked(&resolvers);
        let threads = self.code.thread_marks(binary, &clone_numbers, &functions, &spans);
        let trampolines = trampolines::find(binary, &self.arch, &window, functions.into_iter());
        Flattened {
            spans: spans.marked(&threads).marked(&trampolines),
            has_pending_rules,
            disagreements,
        }
    }
}
