//! What a graph shows of a stack that is too deep to scroll through.

/// `page/engine.js` repeats these.
const MAX_FRAMES: usize = 1200;
const OUTER_FRAMES: usize = 100;
const INNER_FRAMES: usize = 200;
/// It has no count, so that stacks of all depths are drawn as one.
pub const LEFT_OUT: &str = "[frames left out]";

/// Puts `mark` in the place of the middle of such a stack, whose root comes first.
pub fn shorten<T>(frames: &mut Vec<T>, mark: impl FnOnce() -> T) {
    if frames.len() > MAX_FRAMES {
        frames.splice(OUTER_FRAMES..frames.len() - INNER_FRAMES, [mark()]);
    }
}
