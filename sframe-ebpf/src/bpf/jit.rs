//! Gives the frames of a JIT compiler's code their entries, and HotSpot's their rules too.

use sframe_common::{
    NoResult,
    frame::FrameWord,
    opaque,
    packed::action,
    record::{MAX_KERNEL_FRAMES, MAX_USER_FRAMES},
    scratch::{FRAME_SLOTS, Scratch},
    script::{
        Entry,
        hotspot::{self, Shape, Site, Verdict},
        reader, v8,
    },
    step::ThreadReader as _,
    stop::{Stop, WalkState},
};

use super::{
    depth::is_script_out_of_time,
    handover,
    maps::as_loaded,
    memory::{Stack, UserMemory},
    outlines,
    repeat::{Flow, repeat_on},
    script,
    standalone::standalone,
    task::Task,
};

/// A frame, its SP and its entry.
const WORDS_A_FRAME: u64 = 4;
const MAX_FRAME_BYTES: u64 = 1 << 20;
const MAX_UNWALKED_STEPS: u32 = 8192;

#[inline(always)]
pub fn begin(scratch: &mut Scratch) {
    if scratch.jit_reader == reader::HOTSPOT {
        hotspot::begin(&mut scratch.script.reading);
    }
}

/// Replaces the rule that has been found, if the cursor is in the JVM's code. False where userspace
/// must go on.
#[inline(always)]
pub fn choose_hotspot_rule(scratch: &mut Scratch) -> bool {
    standalone!(look_in_hotspot(scratch))
}

#[inline(always)]
fn look_in_hotspot(scratch: &mut Scratch) -> bool {
    let Scratch { window_start, window, handover, script, frame_count, .. } = scratch;
    let (reading, cursor) = (&mut script.reading, &handover.cursor);
    let thread = Stack { window_start, window, registers: &handover.registers };
    let site = &mut Site { cursor, thread, depth: *frame_count / WORDS_A_FRAME };
    let verdict = hotspot::look(reading, site, &mut UserMemory);
    let entry = hotspot::found(reading).entry;
    let key = entry.site_key(reading.process, cursor.lookup_address());
    if matches!(verdict, Verdict::Elsewhere | Verdict::Unreadable) {
        return verdict == Verdict::Elsewhere;
    }
    if verdict == Verdict::Shapeless || entry.address() & hotspot::INNERMOST != 0 {
        match outlines::shape(key) {
            Some(shape) => hotspot::found(reading).rule = Shape(shape as u16).rule(),
            None if verdict == Verdict::Shapeless => return false,
            None => {}
        }
    }
    put(scratch, as_loaded(&scratch.frame_count), entry, key);
    // A plain copy between places so well aligned crashes LLVM.
    scratch.found.rule = as_loaded(&hotspot::found(&mut scratch.script.reading).rule);
    true
}

/// Changes the rule that has been found, where V8's code needs that.
#[inline(never)]
pub fn mend_v8_rule(scratch: &mut Scratch) {
    let _verifier = NoResult;
    let Scratch { found, handover, script, frames, frame_count, .. } = scratch;
    v8::mend(&mut found.rule);
    if found.rule.cfa.kind() == action::FRAME_POINTER
        && !handover.cursor.is_interrupted()
        && let Some(callee) = frames.get(opaque(frame_count.wrapping_sub(WORDS_A_FRAME)) as usize)
        && v8::has_own_rule(bytemuck::must_cast(*callee))
    {
        v8::mend_caller(&mut found.rule, &mut script.reading, handover.cursor.pc, &mut UserMemory);
    }
}

/// Sets the entry of the frame at `slot`.
#[inline(always)]
fn put(scratch: &mut Scratch, slot: u64, entry: Entry, key: u64) {
    let slot = opaque(slot) as usize;
    if slot <= FRAME_SLOTS - WORDS_A_FRAME as usize {
        [scratch.frames[slot + 2], scratch.frames[slot + 3]] = bytemuck::must_cast(entry);
    }
    announce(scratch, entry, key);
}

/// Naming takes too much to copy, so userspace is woken to read it before it changes.
#[inline(always)]
fn announce(scratch: &mut Scratch, entry: Entry, key: u64) {
    if entry.address() > Entry::LOST.address()
        && let Some(bucket) = script::sent_keys(key)
        && !bucket.contains(&key)
    {
        script::note_sent(scratch, bucket, key);
        scratch.is_urgent = 1;
    }
}

/// Comes after the walk. Sets the section's own entry: HotSpot's epoch if userspace must go on, or
/// the function of V8's innermost code, in case that has no frame.
#[inline(never)]
pub fn end(scratch: &mut Scratch) {
    let _verifier = NoResult;
    if scratch.jit_reader == reader::V8 {
        repeat_on(scratch, MAX_USER_FRAMES as u32, |it, depth| standalone!(visit_v8(it, depth)));
        if scratch.header.status == WalkState::HANDED_OVER {
            let sp = scratch.handover.cursor.sp;
            scratch.unwalked =
                [sp & !7, 0, sp.wrapping_add(handover::stack_height(Task::current(), sp))];
            repeat_on(scratch, MAX_UNWALKED_STEPS, |it, _| standalone!(visit_unwalked(it)));
        }
    } else if scratch.header.status == WalkState::HANDED_OVER {
        let epoch = hotspot::epoch(&mut scratch.script.reading, &mut UserMemory);
        script::put(scratch, 1, bytemuck::must_cast(Entry::frame(epoch, 0, 0)));
    }
}

#[inline(always)]
fn visit_v8(scratch: &mut Scratch, depth: u64) -> Flow {
    let is_late = is_script_out_of_time(scratch, depth);
    let Scratch { window_start, window, handover, script, frames, frame_count, header, .. } =
        scratch;
    let first = u64::from(header.kernel_frames) % (MAX_KERNEL_FRAMES as u64 + 1) + WORDS_A_FRAME;
    let slot = opaque(first + depth * WORDS_A_FRAME);
    if slot >= *frame_count || slot > FRAME_SLOTS as u64 - 2 * WORDS_A_FRAME {
        return Flow::Break;
    }
    if is_late {
        (*frame_count, header.status) = (slot, WalkState::stopped(Stop::OutOfTime));
        return Flow::Break;
    }
    let [word, sp, _, _, next_word, next_sp, ..] = frames[slot as usize..] else {
        return Flow::Break;
    };
    let word: FrameWord = bytemuck::must_cast(word);
    if !v8::is_linked(word) {
        return Flow::Continue;
    }
    let caller = match slot + WORDS_A_FRAME < *frame_count {
        true => (bytemuck::must_cast::<_, FrameWord>(next_word).address(), next_sp),
        false => (handover.cursor.lookup_address(), handover.cursor.sp),
    };
    let frame = v8::Frame { word, sp, caller, is_near_leaf: depth <= 1, is_late: false };
    let thread = &mut Stack { window_start, window, registers: &handover.registers };
    let entry = v8::entry(&mut script.reading, frame, thread, &mut UserMemory);
    let key = entry.site_key(script.reading.process, word.address());
    put(scratch, slot, entry, key);
    if v8::may_be_frameless(word, depth) {
        note_frameless(scratch, word);
    }
    Flow::Continue
}

/// Tries each word as a record until one is a function's, and then follows the records. A wrong guess
/// does no harm, since userspace takes an entry only for a frame that it finds at that very address.
#[inline(always)]
fn visit_unwalked(scratch: &mut Scratch) -> Flow {
    let Scratch { window_start, window, handover, script, unwalked, .. } = scratch;
    let [record, is_following, top] = unwalked;
    let (here, was_following) = (*record, *is_following != 0);
    let thread = &mut Stack { window_start, window, registers: &handover.registers };
    let Some(next) = thread.read_ahead(here).filter(|_| here < *top) else { return Flow::Break };
    (*record, *is_following) = (here + 8, 0);
    if !next.is_multiple_of(8) || next.wrapping_sub(here + 16) >= MAX_FRAME_BYTES {
        return Flow::Continue;
    }
    let entry = v8::unwalked(&mut script.reading, here, thread, &mut UserMemory);
    if was_following || entry.address() > Entry::LOST.address() {
        (*record, *is_following) = (next, 1);
    }
    let slot = opaque(as_loaded(&scratch.frame_count)) as usize;
    if entry.address() > Entry::LOST.address() && slot <= FRAME_SLOTS - WORDS_A_FRAME as usize {
        [scratch.frames[slot], scratch.frames[slot + 1]] =
            [bytemuck::must_cast(v8::UNWALKED), here];
        [scratch.frames[slot + 2], scratch.frames[slot + 3]] = bytemuck::must_cast(entry);
        scratch.frame_count += WORDS_A_FRAME;
    }
    Flow::Continue
}

#[inline(never)]
fn note_frameless(scratch: &mut Scratch, leaf: FrameWord) {
    let _verifier = NoResult;
    let Scratch { window_start, window, handover, script, .. } = scratch;
    let thread = &mut Stack { window_start, window, registers: &handover.registers };
    let entry = v8::frameless(&mut script.reading, leaf.address(), thread, &mut UserMemory);
    let key = entry.site_key(script.reading.process, leaf.address());
    script::put(scratch, 1, bytemuck::must_cast(entry));
    announce(scratch, entry, key);
}
