//! What a file's SFrame and `.eh_frame` each cover, and where they disagree.

use std::ops::Range;

use sframe_common::{
    page::PAGE_BYTES,
    rule::{Action, Cfa, Rule, Source, Step},
};

use super::{
    Tables,
    code::Reader,
    sframe::without_bx,
    source::RuleSource,
    sources::Sources,
    spans::{Spans, intersection},
};
use crate::tables::elf::Binary;

/// A survey stops collecting disagreements here, and only counts them.
const MAX_DISAGREEMENTS: usize = 100_000;

/// Sizes are bytes of code, without the padding between functions.
#[derive(Default)]
pub struct Survey {
    pub sframe_bytes: u64,
    pub eh_frame_only_bytes: u64,
    /// The code that neither covers, ascending.
    pub uncovered: Vec<Range<u64>>,
    pub disagreements: Vec<Disagreement>,
    pub disagreement_count: u64,
}

pub struct Disagreement {
    pub addresses: Range<u64>,
    pub function_start: u64,
    pub is_plt_got: bool,
    pub sframe: Action,
    pub eh_frame: Action,
}

impl Tables {
    /// `None` for a file that is not linked, or is for another architecture.
    pub fn survey(&self) -> Option<Survey> {
        let (sources, binary) = (self.sources()?, &self.binary);
        let mut survey = Survey::default();
        for code in sources.code.within(&(0..u64::MAX)) {
            let mut start = code.start;
            while start < code.end {
                // A window takes in its last function whole, so that none is evaluated page by page.
                let end = start.saturating_add(PAGE_BYTES).min(code.end);
                let last =
                    sources.bounds(binary, &(end - 1..end)).map(|function| function.end).max();
                let window = start..last.unwrap_or(end).clamp(end, code.end);
                survey.add(sources, binary, &window);
                start = window.end;
            }
        }
        let reader = Reader::new(binary, sources.arch);
        survey.uncovered.retain_mut(|gap| {
            gap.start = reader.skip_padding(gap.start, gap.end);
            !gap.is_empty()
        });
        Some(survey)
    }
}

impl Survey {
    fn add(&mut self, sources: &Sources, binary: &Binary, window: &Range<u64>) {
        let mut eh_frame = Spans::default();
        for function in sources.eh_frame.bounds(binary, window) {
            eh_frame.push(function, Rule { source: Source::EhFrame, ..Rule::NONE });
        }
        let sframe = sources.sframe.functions(binary, window);
        let covered = Spans::join(sframe.iter().map(|function| &function.spans)).over(eh_frame);
        for (piece, rule) in covered.pieces(window.clone()) {
            match (rule.map(|rule| rule.source), self.uncovered.last_mut()) {
                (Some(Source::EhFrame), _) => self.eh_frame_only_bytes += piece.end - piece.start,
                (Some(_), _) => self.sframe_bytes += piece.end - piece.start,
                (None, Some(gap)) if gap.end == piece.start => gap.end = piece.end,
                (None, _) => self.uncovered.push(piece),
            }
        }
        if sframe.is_empty() {
            return;
        }
        let eh_frame = Spans::join(
            sources.eh_frame.functions(binary, window).iter().map(|function| &function.spans),
        );
        for function in &sframe {
            for (addresses, ours) in
                function.spans.iter().filter(|(span, _)| !intersection(span, window).is_empty())
            {
                for (addresses, theirs) in eh_frame.pieces(intersection(&addresses, window)) {
                    let Some(theirs) = theirs else { continue };
                    let (sframe, eh_frame) = (as_written(ours), without_bx(theirs.action));
                    // Only V3 can mark a signal frame, and the mark hides the rows on both sides.
                    if sframe != eh_frame && sframe != Action::Signal && eh_frame != Action::Signal
                    {
                        self.note(Disagreement {
                            addresses,
                            function_start: function.addresses.start,
                            is_plt_got: ours.source == Source::Code,
                            sframe,
                            eh_frame,
                        });
                    }
                }
            }
        }
    }

    fn note(&mut self, new: Disagreement) {
        if let Some(last) = self.disagreements.last_mut()
            && (last.addresses.end, last.function_start, last.sframe, last.eh_frame)
                == (new.addresses.start, new.function_start, new.sframe, new.eh_frame)
        {
            last.addresses.end = new.addresses.end;
            return;
        }
        self.disagreement_count += 1;
        if self.disagreements.len() < MAX_DISAGREEMENTS {
            self.disagreements.push(new);
        }
    }
}

/// Undoes our repair of `.plt.got`, the one place where a rule from SFrame is not what the file says.
fn as_written(rule: Rule) -> Action {
    match (rule.source, rule.action) {
        (Source::Code, Action::Step(step @ Step { cfa: Cfa::Register(sp, _), .. })) => {
            Action::Step(Step { cfa: Cfa::Register(sp, 16), ..step })
        }
        (_, action) => action,
    }
}
