//! The blocks that programs hold. Only a stack that is new goes to userspace, so a full ring buffer
//! can cost a block its stack, but never its release.

use sframe_common::{
    opaque,
    probe::{
        Hit,
        calls::{Block, BlockKey, STACK_SLOTS},
    },
    scratch::Scratch,
    stop::WalkState,
};

use super::{
    calls::count_untracked,
    maps::{BLOCKS, STACKS, as_loaded},
    repeat::{Flow, repeat},
    sample,
    task::Task,
};

#[inline(always)]
fn key(address: u64) -> BlockKey {
    let task = Task::current();
    BlockKey { program: mix(task.stamp(), task.kernel_pid().into()), address }
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 29
}

/// Before the allocator has the block, since another thread may then get its address.
#[inline(always)]
pub fn release(address: u64, released: &mut Block) {
    let key = key(address);
    // SAFETY: the value is copied at once.
    if let Some(block) = unsafe { BLOCKS.get(key) } {
        *released = as_loaded(block);
        let _ = BLOCKS.remove(key);
    }
}

#[inline(always)]
fn insert(address: u64, block: &Block) {
    if BLOCKS.insert(key(address), block, 0).is_err() {
        count_untracked();
    }
}

/// A `realloc` that has failed still has its old block.
#[inline(never)]
pub fn is_allocated(hit: &Hit) -> bool {
    let [address, bytes, _, old_address, ..] = hit.fields.values;
    if address == 0 && bytes != 0 && hit.released.stack != 0 {
        insert(old_address, &hit.released);
    }
    address != 0
}

/// Notes the hit's block under the stack that has been walked.
#[inline(always)]
pub fn hold(mut scratch: &mut Scratch) {
    let header = &mut scratch.header;
    // What the kernel has walked of such a stack does not tell it from others.
    let is_unfinished = header.status == WalkState::HANDED_OVER;
    let time = if is_unfinished { header.origin.time.nanos } else { 0 };
    header.value =
        [header.origin.tid.into(), header.version, time].into_iter().fold(header.stamp, mix);
    repeat(as_loaded(&scratch.frame_count) as u32, mix_frame, &mut scratch);
    // Neither negative nor 0.
    let stack = as_loaded(&scratch.header.value) >> 2 | 1 << 62;
    scratch.header.value = stack;

    let [address, bytes, count, ..] = scratch.hit.fields.values;
    let since = scratch.header.origin.time;
    insert(address, &Block { bytes: bytes.wrapping_mul(count), since, stack });
    let Some(sent) = STACKS.get_ptr_mut(stack as u32 % STACK_SLOTS) else { return };
    // SAFETY: whichever of two threads writes last, the word is a stack that was sent.
    unsafe {
        if *sent != stack && sample::send(scratch) {
            *sent = stack;
        }
    }
}

extern "C" fn mix_frame(index: u64, scratch: &mut &mut Scratch) -> Flow {
    let Some(frame) = scratch.frames.get(opaque(index) as usize) else { return Flow::Break };
    scratch.header.value = mix(scratch.header.value, *frame);
    Flow::Continue
}
