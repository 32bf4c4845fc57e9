//! The unwind rule that every table format is flattened to.

use crate::stop::Stop;

/// A DWARF register number. Rules can name 0 to 31.
pub type Register = u8;

/// Where a system call leaves its result: rax or x0.
pub const RESULT_REGISTER: Register = 0;

/// How to get from a frame to its caller, and who says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub action: Action,
    pub source: Source,
}

impl Rule {
    /// The rule of code that nothing describes.
    pub const NONE: Self = Self::stop(Stop::NoUnwindInfo);

    pub const fn stop(reason: Stop) -> Self {
        Self { action: Action::Stop(reason), source: Source::None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// An ordinary frame. The caller's SP is the CFA.
    Step(Step),
    /// The instructions that both threads run after `clone`. The new one, whose result register is
    /// 0, has no caller. The step's CFA is a `Cfa::Register`.
    AfterClone(Step),
    /// Go's frame that takes a call from C to a goroutine's stack. The walk notes where the step
    /// leads on that stack, and goes on among the C frames, to which FP still points.
    Callback(Step),
    /// Go's frame that has called C. It leads to the place that a `Callback` noted, if there is one.
    CallIntoC(Step),
    /// Go's frame that a signal handler has made look called. It leads to an interrupted instruction.
    Injected(Step),
    /// A known outermost frame.
    Root,
    /// The byte before an outermost function whose start is planted as a return address.
    PlantedRoot,
    /// A signal trampoline: the interrupted registers lie on the stack, in the kernel's layout.
    Signal,
    /// Code without a table, which is walked by a checked frame pointer.
    FramePointer,
    Stop(Stop),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub cfa: Cfa,
    /// The return address. On arm64, "still in x30" is `Place::Register(30, 0)`.
    pub ra: Place,
    pub fp: Place,
    /// x86_64's rbx, in which the lazy resolver keeps its CFA. Only `Unchanged`, `Unknown` and
    /// `AtCfa` are kept; anything else packs as `Unknown`. Always `Unknown` on arm64.
    pub bx: Place,
}

/// The canonical frame address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cfa {
    /// `register + offset`
    Register(Register, i32),
    /// `*(register + offset) + addend`
    Loaded { register: Register, offset: i32, addend: i16 },
    /// `*(*(register + offset) + second) + addend`. The step's rbx packs as `Unknown`.
    LoadedTwice { register: Register, offset: i32, second: i16, addend: i16 },
    /// `*(SP + 8 * index + offset) + addend`
    Indexed { index: Register, offset: i32, addend: i16 },
}

/// Where a value of the caller's is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Unchanged,
    Unknown,
    /// `*(CFA + offset)`
    AtCfa(i32),
    /// `CFA + offset`
    Cfa(i32),
    /// `*(register + offset)`
    AtRegister(Register, i32),
    /// `register + offset`
    Register(Register, i32),
}

/// Where a rule came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Source {
    None = 0,
    SFrame = 1,
    EhFrame = 2,
    DebugFrame = 3,
    GoPclntab = 4,
    FramePointer = 5,
    /// Worked out from the instructions or the ELF header.
    Code = 6,
    /// From a JIT compiler's own records, or from what is known of its code.
    Runtime = 7,
}

impl Source {
    pub const ALL: [Self; 8] = [
        Self::None,
        Self::SFrame,
        Self::EhFrame,
        Self::DebugFrame,
        Self::GoPclntab,
        Self::FramePointer,
        Self::Code,
        Self::Runtime,
    ];

    pub fn from_code(code: u8) -> Self {
        Self::ALL.get(usize::from(code)).copied().unwrap_or(Self::None)
    }

    /// The name that statistics use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::SFrame => "sframe",
            Self::EhFrame => "eh_frame",
            Self::DebugFrame => "debug_frame",
            Self::GoPclntab => "go_pclntab",
            Self::FramePointer => "frame_pointer",
            Self::Code => "code",
            Self::Runtime => "runtime",
        }
    }
}
