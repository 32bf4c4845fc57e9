//! What following one function has shown.

use std::{collections::BTreeSet, ops::Range};

use sframe_common::rule::Rule;

use super::region::Origin;

/// A function that does not contradict itself.
#[derive(Default)]
pub struct Trace {
    pub rows: Vec<(Range<u64>, Rule)>,
    pub callees: BTreeSet<u64>,
    /// It returns, with SP where it was.
    pub returns: bool,
    /// It sets up a frame pointer.
    pub links: bool,
    pub calls_unlinked: bool,
    /// How often it did something that fits its states and would not fit wrong ones.
    pub confirmations: usize,
    /// It does something that a part of a function would do.
    pub is_suspect: bool,
}

impl Trace {
    /// Whether this is enough to believe in a start of that origin.
    pub fn bears_out(&self, origin: Origin) -> bool {
        match origin {
            Origin::Called => true,
            Origin::Symbol => self.confirmations > 0 || !self.is_suspect,
            Origin::Guess => self.confirmations > 0,
        }
    }
}

/// What earlier attempts at a function have shown.
#[derive(Default)]
pub struct Lessons {
    /// Where the assumed edges start that were wrong.
    pub refuted: BTreeSet<u64>,
    /// Callees remove their arguments from the stack, as V8's do.
    pub callees_pop: bool,
    /// The function is jumped to with a frame, which it takes down.
    pub starts_linked: bool,
    /// This trace serves another, so it starts none itself.
    pub is_probe: bool,
}
