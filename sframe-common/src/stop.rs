//! Why a walk ended.

macro_rules! stop_reasons {
    ($($(#[$doc:meta])* $variant:ident = $code:literal, $name:literal;)*) => {
        /// Why a stack is incomplete.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        pub enum Stop { $($(#[$doc])* $variant = $code,)* }

        impl Stop {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that profiles and statistics use.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

stop_reasons! {
    /// The code has no unwind rule, and no checked frame pointer carries on.
    NoUnwindInfo = 1, "no_unwind_info";
    /// The table holds a rule that our row format cannot express.
    UnsupportedRule = 2, "unsupported_rule";
    /// The rule needs a register whose value in this frame is lost.
    UnknownRegister = 3, "unknown_register";
    /// A stack page is unmapped, or not resident.
    StackUnreadable = 4, "stack_unreadable";
    /// A return address is zero or points at no code.
    BadReturnAddress = 5, "bad_return_address";
    /// The caller's frame would not lie above its callee's.
    BadStackPointer = 6, "bad_stack_pointer";
    /// Code without a table does not keep a frame pointer either.
    BadFramePointer = 7, "bad_frame_pointer";
    /// The stack has more frames than a record holds.
    TooDeep = 8, "too_deep";
    /// The kernel walked with a mapping that had been replaced.
    StaleMapping = 9, "stale_mapping";
    /// The process was gone before its mappings could be read.
    UnknownMapping = 10, "unknown_mapping";
    /// The mapped file cannot be opened, or is not a sound ELF file.
    UnreadableFile = 11, "unreadable_file";
    /// Userspace had to finish the walk, and the copy of the stack ended too early.
    StackCopyShort = 12, "stack_copy_short";
    /// The process runs 32-bit code.
    Compat32Bit = 13, "32_bit_process";
    /// A return probe has replaced a return address.
    ReturnProbe = 14, "return_probe";
    /// The thread was part-way through a uprobe.
    InsideProbe = 15, "inside_probe";
    /// In generated code, the frame pointer may have led past the true caller.
    UncertainCaller = 16, "uncertain_caller";
    /// The profile had no room for another stack, and has kept the leaf at most.
    MemoryLimit = 17, "memory_limit";
    /// The runtime ran before the kernel had its description.
    ScriptTooEarly = 18, "script_too_early";
    /// A script frame or its name lies in memory that is unmapped, not resident, or damaged.
    ScriptUnreadable = 19, "script_unreadable";
    /// Script frames are half-written or damaged, or do not fit the native ones.
    BadScriptFrame = 20, "bad_script_frame";
    /// A virtual thread's outer frames lie in the heap, between its inner ones and its carrier's.
    FrozenFrames = 21, "frozen_frames";
    /// The walk of a deep stack has taken all the time that one sample may.
    OutOfTime = 22, "out_of_time";
}

impl Stop {
    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|stop| *stop as u8 == code)
    }
}

/// The state of a walk: a [`Stop`]'s code or one of the constants.
///
/// It is a plain number because it crosses from the kernel, and because BPF cannot index tables
/// of constants the way a `match` on an enum would.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct WalkState(pub u8);

impl WalkState {
    /// The cursor is on a frame that has yet to be recorded.
    pub const WALKING: Self = Self(0);
    /// The walk ended on a known outermost frame.
    pub const COMPLETE: Self = Self(0xff);
    /// The kernel lacks a mapping or a page of rows, so userspace finishes the walk.
    pub const HANDED_OVER: Self = Self(0xfe);
    /// A return address is 0. That is how some fibers mark their root.
    pub const AT_NULL: Self = Self(0xfd);

    #[inline(always)]
    pub const fn stopped(stop: Stop) -> Self {
        Self(stop as u8)
    }

    pub fn stop(self) -> Option<Stop> {
        if self == Self::AT_NULL { Some(Stop::BadReturnAddress) } else { Stop::from_code(self.0) }
    }
}
