//! Rules for Go. The compiler's frames all have one shape, so their sizes say everything. Assembly
//! has no such shape and can switch stacks, so its instructions are followed.

mod assembly;

use std::ops::Range;

use sframe_common::{
    arch::{Arch, Machine},
    rule::{Action, Cfa, Place, Source, Step},
};

use super::{
    code::{Effect, Reader},
    normal::{self, UNSUPPORTED},
    source::{self, Function, RuleSource, intersection},
    spans::Spans,
};
use crate::tables::{
    elf::Binary,
    pclntab::{self, Location, Table},
};

pub(super) struct Go {
    arch: Arch,
    location: Option<Location>,
}

/// What the runtime does with a function, beyond calling it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Ordinary,
    Root,
    /// Leaves the goroutine for good, to run the scheduler on the thread's own stack.
    LeavesGoroutine,
    /// Calls Go code on the thread's own stack, and comes back.
    SystemStack,
    /// Calls C on the thread's own stack. A callback can move the goroutine's stack meanwhile.
    CallsC,
    /// Takes a call from C to a goroutine's stack, below a [`Self::SwitchMarker`] if Go called C.
    Callback,
    /// Never runs. It is the PC of a goroutine whose thread has switched stacks. The steps that
    /// lead here put that goroutine's SP in FP.
    SwitchMarker,
    StartsThread,
    /// A signal handler has made it look called. What looks like its return address is an
    /// interrupted instruction, and the rule of the byte before that can be another.
    Injected,
}

impl Role {
    fn of(function: &pclntab::Function) -> Self {
        if !function.is_assembly() && !function.is_special() {
            return Self::Ordinary;
        }
        // Compiled wrappers have the names of the assembly that they call.
        match (function.name().unwrap_or_default(), function.is_assembly()) {
            (b"runtime.sigpanic", _) | (b"runtime.asyncPreempt" | b"runtime.debugCallV2", true) => {
                Self::Injected
            }
            (b"runtime.mcall" | b"runtime.morestack", true) => Self::LeavesGoroutine,
            (b"runtime.systemstack", true) => Self::SystemStack,
            (b"runtime.asmcgocall", true) => Self::CallsC,
            (b"runtime.cgocallback", true) => Self::Callback,
            (b"runtime.systemstack_switch", true) => Self::SwitchMarker,
            (b"runtime.clone", true) => Self::StartsThread,
            // Unlike Go's own walks, ours can cross the kernel's signal frame.
            (b"runtime.sigtramp", _) => Self::Ordinary,
            _ if function.is_top_frame() => Self::Root,
            _ => Self::Ordinary,
        }
    }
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
            Role::Injected => push(code.clone(), None),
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

/// The CFA's distance from SP, in a frame of this size.
fn cfa_offset(arch: &Arch, size: i32) -> Option<i32> {
    size.checked_add(8).filter(|_| size >= 0).map(|with_return_address| match arch.machine {
        Machine::X86_64 => with_return_address,
        Machine::Aarch64 => size,
    })
}

/// The compiler's frame. On arm64 it has the return address at its bottom, and FP below that.
fn usual_step(arch: &Arch, size: i32) -> Option<Step> {
    let cfa = Cfa::Register(arch.sp, cfa_offset(arch, size)?);
    let (ra, fp) = match (arch.machine, size) {
        (Machine::X86_64, 0) => (Place::AtCfa(-8), Place::Unchanged),
        (Machine::X86_64, _) => (Place::AtCfa(-8), Place::AtCfa(-16)),
        (Machine::Aarch64, 0) => (Place::Register(arch.ra, 0), Place::Unchanged),
        (Machine::Aarch64, _) => (Place::AtCfa(-size), Place::AtCfa(-size - 8)),
    };
    Some(Step { cfa, ra, fp, bx: Place::Unknown })
}

/// Some prologues make their frame first, and save FP with the next instruction, at `address`.
fn end_of_fp_store(reader: &mut Reader, address: u64) -> u64 {
    let fp = Some(reader.arch.fp);
    let saves_fp = |effect| matches!(effect, Effect::Store { from, .. } if from == fp);
    let store = reader.at(address).filter(|instruction| instruction.effects().any(saves_fp));
    address + store.map_or(0, |instruction| u64::from(instruction.length))
}
