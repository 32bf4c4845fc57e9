//! Functions that the verifier checks once, apart from their callers.
//!
//! Within a `bpf_loop`, Linux 6.18 merges two paths only if all of their values agree, even dead ones
//! on the stack. So code with many branches is kept out of the loops' own bodies.

use super::repeat::Flow;

/// Calls a function of the same module, whose arguments are the scratch and words, through a global
/// one. That is how the kernel knows to check it apart. Only one place may call it so.
macro_rules! standalone {
    ($name:ident($scratch:ident $(, $word:ident)*)) => {{
        use sframe_common::{opaque, scratch::Scratch};
        use $crate::bpf::standalone::Word;

        #[unsafe(no_mangle)]
        #[inline(never)]
        extern "C" fn $name($scratch: *mut Scratch $(, $word: u64)*) -> u64 {
            // SAFETY: the one caller passes a reference. Only the verifier fears a null.
            unsafe { $scratch.as_mut() }.map_or(0, |it| self::$name(it $(, $word)*).into_word())
        }

        // The verifier knows nothing of the result, so LLVM must not either.
        Word::from_word(opaque($name($scratch $(, $word)*)))
    }};
}
pub(crate) use standalone;

/// A result as a global function gives it.
pub trait Word {
    fn into_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

impl Word for bool {
    #[inline(always)]
    fn into_word(self) -> u64 {
        self.into()
    }

    #[inline(always)]
    fn from_word(word: u64) -> Self {
        word != 0
    }
}

impl Word for Flow {
    #[inline(always)]
    fn into_word(self) -> u64 {
        self as u64
    }

    #[inline(always)]
    fn from_word(word: u64) -> Self {
        if word & 1 == 0 { Self::Continue } else { Self::Break }
    }
}
