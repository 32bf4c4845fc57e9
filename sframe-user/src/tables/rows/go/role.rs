//! What Go's runtime does with a function.

use crate::tables::pclntab;

/// What the runtime does with a function, beyond calling it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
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
    /// A signal handler has made it look called.
    Injected,
    /// A debugger has, with a frame of its own making.
    Debugger,
}

impl Role {
    pub(super) fn of(function: &pclntab::Function) -> Self {
        if !function.is_assembly() && !function.is_special() {
            return Self::Ordinary;
        }
        // Compiled wrappers have the names of the assembly that they call.
        match (function.name().unwrap_or_default(), function.is_assembly()) {
            (b"runtime.sigpanic", _) | (b"runtime.asyncPreempt", true) => Self::Injected,
            (b"runtime.debugCallV2", true) => Self::Debugger,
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
