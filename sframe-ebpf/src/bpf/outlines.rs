//! Gives a rule to generated code that no runtime describes.

use sframe_common::{
    opaque,
    outline::{Keys, Outline},
    record::{SHAPE_BITS, kind, shape_slot},
    rule::Source,
    scratch::Scratch,
    script::reader,
    stop::{Stop, WalkState},
};

use super::{
    maps::{SHAPES, as_loaded, config},
    memory::{Stack, read_word},
    standalone::standalone,
};

/// What userspace has put under a key.
#[inline(always)]
pub fn shape(key: u64) -> Option<u32> {
    let slot = as_loaded(SHAPES.get(shape_slot(key))?);
    ((slot ^ key) & !SHAPE_BITS == 0).then_some(slot as u32)
}

#[inline(always)]
fn keys(scratch: &Scratch) -> Keys {
    Keys::new(config!(outline_seed), scratch.header.origin.pid, scratch.header.stamp)
}

/// Replaces the step by FP that has been found, if a better one is known. False where userspace has yet
/// to look at the code.
#[inline(always)]
pub fn choose_rule(scratch: &mut Scratch) -> bool {
    standalone!(find_outline(scratch))
}

#[inline(always)]
fn find_outline(scratch: &mut Scratch) -> bool {
    let keys = keys(scratch);
    let Scratch { window_start, window, handover, found, header, script, .. } = scratch;
    let cursor = &handover.cursor;
    if !cursor.has_exact_sp() {
        return true;
    }
    let Some(usual) = shape(keys.usual()).map(Outline) else {
        return header.kind != kind::SCRIPTED_SAMPLE
            || !reader::is_hybrid(script.reading.subject.description.reader);
    };
    let code = opaque(read_word(cursor.pc).unwrap_or(0));
    let (outline, source) = match shape(keys.site(cursor.pc, code)).map(Outline) {
        Some(Outline::LINKED) => return true,
        Some(outline) => (outline, Source::Code),
        None if usual == Outline::VARIOUS => return false,
        None => {
            let thread = &mut Stack { window_start, window, registers: &handover.registers };
            if shape(keys.caller(usual.return_address(cursor, thread))).is_none() {
                return false;
            }
            (usual, Source::Runtime)
        }
    };
    found.rule = outline.rule(source);
    true
}

/// Where a step by FP is the first in its process to fail, userspace takes that frame again.
#[inline(always)]
pub fn hand_over_first_failure(scratch: &mut Scratch) {
    if as_loaded(&scratch.header.status) == WalkState::stopped(Stop::BadFramePointer)
        && scratch.jit_reader == reader::NONE
        && shape(keys(scratch).usual()).is_none()
    {
        scratch.frame_count = scratch.frame_count.wrapping_sub(scratch.slots_a_frame.into());
        scratch.header.status = WalkState::HANDED_OVER;
    }
}
