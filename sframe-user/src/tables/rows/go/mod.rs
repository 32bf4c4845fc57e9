//! Rules for Go. The compiler's frames all have one shape, so their sizes say everything. Assembly
//! has no such shape and can switch stacks, so its instructions are followed.

mod assembly;
mod frame;
mod role;

use std::ops::Range;

use sframe_common::{
    arch::{Arch, Machine},
    rule::{Action, Cfa, Place, Source, Step},
};

use self::{
    frame::{cfa_offset, end_of_fp_store, injected_step, usual_step},
    role::Role,
};
use super::{
    code::Reader,
    normal::{self, UNSUPPORTED},
    source::{self, Function, RuleSource},
    spans::{Spans, intersection},
};
use crate::tables::{
    elf::Binary,
    pclntab::{self, Location, Table},
};

pub(super) struct Go {
    arch: Arch,
    location: Option<Location>,
}

impl Go {
    pub fn find(binary: &Binary, arch: Arch) -> Self {
        Self { arch, location: Location::find(binary) }
    }

    pub fn table<'a>(&self, binary: &'a Binary) -> Option<Table<'a>> {
        self.location?.table(binary)
    }

    fn search<'a>(
        &self,
        binary: &'a Binary,
        window: &Range<u64>,
    ) -> Vec<(Range<u64>, pclntab::Function<'a>)> {
        let Some(table) = self.table(binary) else { return Vec::new() };
        let mut work_left = source::WORK_LIMIT;
        let read = |index| {
            let function = table.function(index)?;
            let runs = function.frame_sizes().take(work_left).inspect(|_| work_left -= 1);
            Some((runs.last()?.0.end - function.addresses.start, function))
        };
        source::overlapping(window, table.function_count(), |at| table.start_of(at), read, |_| 0)
    }

    fn spans(&self, reader: &mut Reader, function: &pclntab::Function, code: &Range<u64>) -> Spans {
        let (arch, role) = (&self.arch, Role::of(function));
        let sizes = || function.frame_sizes().map(|(run, size)| (intersection(&run, code), size));
        let rule = |action| normal::rule(arch, action, Source::GoPclntab);
        let mut spans = Spans::default();
        let mut push = |run, step: Option<Step>| {
            spans.push(run, rule(step.map_or(UNSUPPORTED, Action::Step)));
        };
        match role {
            Role::Root => return Spans::of(code.clone(), rule(Action::Root)),
            Role::Debugger => push(code.clone(), None),
            Role::Injected => {
                for (run, size) in sizes() {
                    spans.push(
                        run,
                        rule(injected_step(arch, size).map_or(UNSUPPORTED, Action::Injected)),
                    );
                }
            }
            Role::SwitchMarker => {
                for (mut run, size) in sizes() {
                    // Before Go 1.21, the planted address is the function's start.
                    run.start -= u64::from(run.start == code.start);
                    let cfa = cfa_offset(arch, size).map(|offset| Cfa::Register(arch.fp, offset));
                    let step = usual_step(arch, size).zip(cfa);
                    push(run, step.map(|(step, cfa)| Step { cfa, fp: Place::Unknown, ..step }));
                }
            }
            _ if function.is_assembly() => {
                let mut followed = Spans::default();
                let sizes: Vec<_> = sizes().collect();
                for (run, action) in assembly::actions(reader, function, role, &sizes) {
                    followed.push(run, rule(action));
                }
                // On x86_64 the size alone finds the return address.
                let is_plain = arch.machine == Machine::X86_64 && !function.writes_sp();
                for (run, size) in sizes {
                    let step = usual_step(arch, size).filter(|_| is_plain);
                    push(run, step.map(|step| Step { fp: Place::Unknown, ..step }));
                }
                return followed.over(spans);
            }
            _ => {
                let prologue = sizes().find(|(_, size)| *size != 0).map(|(run, _)| run.start);
                for (run, size) in sizes() {
                    let step = usual_step(arch, size);
                    if Some(run.start) == prologue {
                        let unsaved = run.start..end_of_fp_store(reader, run.start).min(run.end);
                        push(unsaved, step.map(|step| Step { fp: Place::Unchanged, ..step }));
                    }
                    push(run, step);
                }
            }
        }
        spans
    }
}

impl RuleSource for Go {
    fn bounds(&self, binary: &Binary, window: &Range<u64>) -> Vec<Range<u64>> {
        self.search(binary, window).into_iter().map(|(addresses, _)| addresses).collect()
    }

    fn functions(&self, binary: &Binary, window: &Range<u64>) -> Vec<Function> {
        let found = self.search(binary, window);
        let mut reader = Reader::new(binary, self.arch);
        let function = |(addresses, function)| Function {
            spans: self.spans(&mut reader, &function, &addresses),
            addresses,
        };
        found.into_iter().map(function).collect()
    }
}
