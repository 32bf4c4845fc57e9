//! Takes one sample of the current task, and sends it.

use core::{ffi::c_void, mem::offset_of};

use aya_ebpf::{
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP},
    helpers::{
        bpf_get_current_cgroup_id, bpf_get_stack, bpf_ktime_get_ns, bpf_ringbuf_output,
        generated::bpf_probe_read_user,
    },
};
use sframe_common::{
    NoResult,
    arch::{HOST, Machine, Registers},
    frame::FrameWord,
    opaque,
    probe::calls::Start,
    record::{MAX_KERNEL_FRAMES, Origin, SampleHeader, kind},
    rule::Source,
    scratch::{FRAME_SLOTS, Scratch},
    script::reader,
    step::Cursor,
    stop::{Stop, WalkState},
    time::Time,
};

use super::{
    claim::fetch_add,
    depth, go, handover, jit,
    maps::{RECORDS, as_loaded, config},
    memory::{NO_WINDOW, read_word},
    processes::Sampled,
    script,
    walk::walk,
};

const _: () =
    assert!(offset_of!(Scratch, frames) == offset_of!(Scratch, header) + size_of::<SampleHeader>());

#[derive(Clone, Copy)]
pub struct Cause {
    pub trigger: u32,
    pub value: u64,
    pub in_kernel: bool,
}

/// How a stack is walked.
pub mod manner {
    pub const PLAIN: u8 = 0;
    /// For a hit that ends a call, the walk begins at the call's start.
    pub const OF_HIT: u8 = 1;
    /// For what is rare. A program without the walker takes a fraction of the time to verify.
    pub const IN_USERSPACE: u8 = 2;
}

/// False if the sample was lost.
#[inline(always)]
pub fn take(context: *mut c_void, cause: Cause, sampled: &Sampled, scratch: &mut Scratch) -> bool {
    fill::<{ manner::PLAIN }>(context, cause, sampled, scratch);
    send(scratch)
}

#[inline(always)]
pub fn fill<const MANNER: u8>(
    context: *mut c_void,
    cause: Cause,
    sampled: &Sampled,
    scratch: &mut Scratch,
) {
    begin(cause, sampled, scratch);
    if cause.in_kernel {
        add_kernel_frames(context, scratch);
    }
    if !cause.in_kernel || sampled.task.has_user_context() {
        add_user_frames::<MANNER>(context, cause.in_kernel, sampled, scratch);
    }
}

#[inline(always)]
pub fn begin(cause: Cause, sampled: &Sampled, scratch: &mut Scratch) {
    // SAFETY: the helpers take no arguments.
    let (time, cgroup) = unsafe { (bpf_ktime_get_ns(), bpf_get_current_cgroup_id()) };
    let header = &mut scratch.header;
    header.kind = kind::SAMPLE;
    header.status = WalkState::COMPLETE;
    header.kernel_frames = 0;
    header.origin =
        Origin { time: Time::from_nanos(time), pid: sampled.pid, tid: sampled.task.tid() };
    header.trigger = cause.trigger;
    header.value = cause.value;
    header.version = 0;
    header.link.0 = 0;
    header.stamp = sampled.stamp;
    header.cgroup = cgroup;
    header.comm = sampled.task.comm();
    (scratch.frame_count, scratch.jit_reader, scratch.is_urgent) = (0, reader::NONE, 0);
}

#[inline(always)]
pub fn add_kernel_frames(context: *mut c_void, scratch: &mut Scratch) {
    let room = (MAX_KERNEL_FRAMES * 8) as u32;
    // SAFETY: `frames` has that much room.
    let bytes = unsafe { bpf_get_stack(context, scratch.frames.as_mut_ptr().cast(), room, 0) };
    scratch.frame_count = bytes.max(0) as u64 / 8;
    scratch.header.kernel_frames = scratch.frame_count as u16;
}

/// From a context that starts with them, which saves two helper calls.
#[inline(always)]
fn copy_registers(context: *mut c_void, registers: &mut Registers) {
    // Written out, since the verifier allows only constant offsets into a context.
    macro_rules! copy {
        ($($word:literal)*) => {$(
            if $word < HOST.entry_bytes() / 8 {
                // SAFETY: the verifier checks the offset.
                registers[$word] = unsafe { context.cast::<u64>().add($word).read_volatile() };
            }
        )*};
    }
    copy!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33);
}

/// To deliver a signal, arm64's kernel moves SP and the PC well before it sets the link register, so
/// the handler would seem to have a caller. The signal's frame has the registers as they were.
#[inline(always)]
fn undo_half_delivered_signal(registers: &mut Registers) {
    /// Heads the vector registers, which follow the PC, the flags and a word of padding.
    const FPSIMD_MAGIC: u32 = 0x4650_8001;
    let of = |register| registers[HOST.entry.word_of(register) as usize];
    let slot = |word: u64| of(HOST.sp).wrapping_add(8 * word);
    if read_word(slot(HOST.signal.word_of_pc() + 3)).is_some_and(|it| it as u32 == FPSIMD_MAGIC)
        && read_word(slot(HOST.signal.word_of(HOST.ra))) == Some(of(HOST.ra))
    {
        let (saved, bytes) = (slot(HOST.signal.word_of(0)), 8 * (HOST.entry.word_of_pc() + 1));
        // SAFETY: `registers` has that much room, and the helper checks the address.
        unsafe { bpf_probe_read_user(registers.as_mut_ptr().cast(), bytes as u32, saved as _) };
    }
}

/// A function can end in another that it has jumped to, or be seen only once it has returned. But
/// it has restored what it preserves, so these make the registers those of its start.
#[inline(never)]
fn rewind(registers: &mut Registers, start: &Start) {
    let _verifier = NoResult;
    if start.pc != 0 {
        registers[HOST.entry.word_of_pc() as usize] = start.pc;
        registers[HOST.entry.word_of(HOST.sp) as usize] = start.sp;
        if HOST.machine == Machine::Aarch64 {
            registers[HOST.entry.word_of(HOST.ra) as usize] = start.return_address;
        }
    }
}

#[inline(always)]
fn add_user_frames<const MANNER: u8>(
    context: *mut c_void,
    in_kernel: bool,
    sampled: &Sampled,
    scratch: &mut Scratch,
) {
    let registers = &mut scratch.handover.registers;
    if in_kernel {
        sampled.task.read_user_registers(registers);
        if HOST.machine == Machine::Aarch64 {
            undo_half_delivered_signal(registers);
        }
    } else {
        copy_registers(context, registers);
        if MANNER == manner::OF_HIT {
            rewind(registers, &scratch.hit.start);
        }
    }
    let cursor = &mut scratch.handover.cursor;
    *cursor = Cursor::new(&HOST, registers);
    if HOST.runs_32_bit_code(registers) {
        scratch.header.status = WalkState::stopped(Stop::Compat32Bit);
        return;
    }
    if in_kernel
        && sampled.task.has_hit_a_uprobe()
        && read_word(cursor.pc.wrapping_sub(8))
            .is_some_and(|code| HOST.just_hit_breakpoint(registers, code))
    {
        scratch.header.status = WalkState::stopped(Stop::InsideProbe);
        return;
    }

    scratch.window_start = NO_WINDOW;
    scratch.header.status = WalkState::HANDED_OVER;
    (scratch.slots_a_frame, scratch.frame_limit) = (1, scratch.frame_count + depth::UNTIMED_FRAMES);
    if let Some(process) = sampled.process {
        if MANNER == manner::PLAIN
            && config!(reads_go_labels) != 0
            && as_loaded(&process.go.labels) != 0
            && as_loaded(&process.stamp) == sampled.stamp
        {
            go::send_labels(scratch, &process.go, sampled.task.thread_pointer());
        }
        if script::has_runtime(process) {
            let (registers, subject) =
                (&scratch.handover.registers, &mut scratch.script.reading.subject);
            script::describe(sampled.task, process, registers, subject);
            script::begin(scratch);
            jit::begin(scratch);
        }
        let version = as_loaded(&process.version);
        // The stamp is read last, in case the element was reused since it was looked up.
        if MANNER != manner::IN_USERSPACE
            && version != 0
            && as_loaded(&process.stamp) == sampled.stamp
        {
            scratch.header.version = version;
            walk(scratch, process);
        }
        if scratch.jit_reader != reader::NONE {
            script::put(scratch, 1, [0, 0]);
            if MANNER != manner::IN_USERSPACE {
                jit::end(scratch);
            }
        }
    }
    let is_handed_over = as_loaded(&scratch.header.status) == WalkState::HANDED_OVER;
    if is_handed_over || leaf_is_generated(scratch) {
        let register = |number| scratch.handover.registers[HOST.entry.word_of(number) as usize];
        scratch.header.link.0 = match HOST.machine {
            Machine::X86_64 => read_word(register(HOST.sp)).unwrap_or(0),
            Machine::Aarch64 => register(HOST.ra) & !config!(signature_mask),
        };
    }
    if is_handed_over {
        handover::send(sampled.task, scratch);
    }
}

#[inline(always)]
fn leaf_is_generated(scratch: &Scratch) -> bool {
    let leaf = scratch.frames.get(opaque(as_loaded(&scratch.leaf_slot).into()) as usize);
    leaf.is_some_and(|leaf| {
        bytemuck::must_cast::<_, FrameWord>(*leaf).source_code() == Source::FramePointer as u8
    })
}

#[inline(always)]
fn is_filling(scratch: &mut Scratch) -> bool {
    const BYTES_BETWEEN_CHECKS: u64 = 16 << 10;
    if scratch.unchecked_bytes < BYTES_BETWEEN_CHECKS {
        return false;
    }
    scratch.unchecked_bytes = 0;
    RECORDS.query(BPF_RB_AVAIL_DATA.into()) >= config!(wake_bytes).into()
}

#[inline(always)]
pub fn send(scratch: &mut Scratch) -> bool {
    // A wake-up costs more than a walk, so the reader otherwise comes on a timer.
    let urgent = scratch.header.status == WalkState::HANDED_OVER
        || scratch.is_urgent != 0
        || is_filling(scratch);
    let wakeup = if urgent { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    // Bounded after the last call: 6.1's verifier forgets the bounds of a value spilled across one.
    let frames = opaque(as_loaded(&scratch.frame_count)).min(FRAME_SLOTS as u64);
    let bytes = size_of::<SampleHeader>() as u64 + frames * 8;
    let record = core::ptr::from_mut(scratch).wrapping_byte_add(offset_of!(Scratch, header));
    // SAFETY: the header is followed by at least that many frames.
    let failed = unsafe {
        bpf_ringbuf_output(
            (&raw const RECORDS).cast_mut().cast(),
            record.cast(),
            bytes,
            wakeup.into(),
        ) != 0
    };
    scratch.unchecked_bytes += bytes;
    if failed {
        fetch_add(&mut scratch.counters.lost, 1);
    }
    !failed
}
