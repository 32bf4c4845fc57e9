//! Gives a frame its rule and its entry, by the kind of its code.

use super::{
    aarch64,
    blobs::{self, Search},
    shape::{self, Shape},
    site::Site,
    state::{INNERMOST, INTERRUPTED, Kind, parts},
    x86_64,
};
use crate::{
    arch::{HOST, Machine},
    script::{entry::Entry, memory::Memory, reading::Reading},
    step::ThreadReader,
    stop::Stop,
};

/// What lies between the frames of a virtual thread and of its carrier: a `ContinuationEntry` and
/// a record.
const CONTINUATION_BYTES: u64 = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Verdict {
    /// The rule and the entry are [`found`](super::found).
    Known,
    /// The entry is. Only a search of the instructions can tell the frame's [`Shape`].
    Shapeless,
    /// The code is not HotSpot's.
    Elsewhere,
    Unreadable,
}

/// Comes before each sample's frames.
#[inline(always)]
pub fn begin(reading: &mut Reading) {
    let process = reading.process;
    let (_, jvm, _) = parts(reading);
    if jvm.process != process {
        (jvm.process, jvm.interpreter[1]) = (process, 0);
        jvm.heaps.iter_mut().for_each(|heap| heap.bytes = 0);
    }
    (jvm.epoch, jvm.past_java) = (0, u64::MAX);
}

#[inline(always)]
pub fn look(
    reading: &mut Reading,
    site: &mut Site<impl ThreadReader>,
    memory: &mut impl Memory,
) -> Verdict {
    let search = blobs::find(reading, memory, site.cursor.lookup_address().0);
    let (layout, jvm, _) = parts(reading);
    jvm.found.entry = Entry::NONE;
    match search {
        Search::Found => {}
        Search::Elsewhere => return Verdict::Elsewhere,
        Search::Unreadable => return Verdict::Unreadable,
        Search::NoBlob => {
            jvm.found.rule = shape::stop(Stop::BadReturnAddress);
            return Verdict::Known;
        }
    }
    let (kind, is_interrupted) = (jvm.kind, site.cursor.is_interrupted());
    let is_under_java = jvm.past_java == site.depth;
    let is_method = kind == Kind::METHOD || kind == Kind::INTERPRETER;
    // The JVM itself walks through a stub that has a size, so its caller has nothing on its frame.
    if is_method || layout.frame_words.of(&jvm.header) as i64 >= 2 {
        jvm.past_java = site.depth + 1;
    }
    if !is_method {
        jvm.found.entry = Entry::frame(jvm.blob, 0, -(kind.0 as i32));
    }
    let shape = match kind {
        Kind::METHOD => return compiled(reading, site, memory, is_under_java),
        Kind::INTERPRETER | Kind::ADAPTER if is_interrupted => {
            jvm.found.rule = shape::stop(Stop::UncertainCaller);
            if site.read_code(jvm, memory) {
                match HOST.machine {
                    Machine::X86_64 => x86_64::between_frames(reading, site, memory),
                    Machine::Aarch64 => aarch64::between_frames(reading, site, memory),
                }
            }
            return Verdict::Known;
        }
        Kind::INTERPRETER => {
            interpreted(reading, site, memory, is_under_java);
            return Verdict::Known;
        }
        Kind::DISPATCH if is_interrupted => Shape::ABSENT,
        Kind::CONTINUATION if is_under_java => Shape::saved(CONTINUATION_BYTES),
        Kind::STUB => match layout.frame_words.of(&jvm.header) as i64 {
            _ if is_interrupted => return Verdict::Shapeless,
            words @ 2.. => Shape::saved(8 * words as u64),
            _ if is_under_java => Shape::LINKED,
            _ => return Verdict::Shapeless,
        },
        _ => Shape::UNKNOWN,
    };
    jvm.found.rule = shape.rule();
    Verdict::Known
}

/// Entries such as that of `Math.sin` call native code without a frame of their own. If they do so
/// for compiled code, FP is that of an older frame, or of none.
#[inline(always)]
fn interpreted(
    reading: &mut Reading,
    site: &mut Site<impl ThreadReader>,
    memory: &mut impl Memory,
    is_under_java: bool,
) {
    let is_doubtful = !is_under_java
        && match HOST.machine {
            Machine::X86_64 => x86_64::may_serve_compiled(site),
            Machine::Aarch64 => aarch64::may_serve_compiled(parts(reading).1, site, memory),
        };
    if !is_doubtful && site.interpreted(reading, memory) {
        return;
    }
    let (_, jvm, _) = parts(reading);
    if is_under_java {
        jvm.found.rule = shape::stop(Stop::BadScriptFrame);
        return;
    }
    jvm.found.entry = Entry::frame(jvm.blob, 0, -(Kind::INTERPRETER.0 as i32));
    jvm.found.rule = shape::stop(Stop::UncertainCaller);
    if HOST.machine == Machine::X86_64 {
        x86_64::leave_entry(jvm, site);
    }
}

#[inline(always)]
fn compiled(
    reading: &mut Reading,
    site: &mut Site<impl ThreadReader>,
    memory: &mut impl Memory,
    is_under_java: bool,
) -> Verdict {
    let (layout, jvm, _) = parts(reading);
    let (cursor, header, blob) = (site.cursor, &jvm.header, jvm.blob);
    let mut address = cursor.lookup_address().0;
    let [plain, by_handle] = layout.deoptimised;
    if !cursor.is_interrupted()
        && (cursor.pc == plain.place(header, blob) || cursor.pc == by_handle.place(header, blob))
    {
        let original = site.thread.read(cursor.sp.wrapping_add(layout.original_pc.of(header)));
        address = (original.unwrap_or(0) & !site.thread.signature_mask()).wrapping_sub(1);
    }
    let (id, offset) = (layout.compile_id.of(header), address.wrapping_sub(blob));
    let marks = match (cursor.is_interrupted(), is_under_java) {
        (true, _) => INNERMOST | INTERRUPTED,
        (false, false) => INNERMOST,
        (false, true) => 0,
    };
    jvm.found.entry = match offset < layout.blob_size.of(header) {
        true => Entry::frame(blob | marks, id as u32, offset as i32),
        false => Entry::LOST,
    };
    if marks == 0 {
        jvm.found.rule = Shape::saved(layout.frame_words.of(header).wrapping_mul(8)).rule();
        return Verdict::Known;
    }
    innermost(reading, site, memory)
}

/// Only at a call of Java code is a frame sure to have the size that its header gives.
#[inline(never)]
fn innermost(
    reading: &mut Reading,
    site: &mut Site<impl ThreadReader>,
    memory: &mut impl Memory,
) -> Verdict {
    let (layout, jvm, _) = parts(reading);
    if !site.read_code(jvm, memory) {
        return Verdict::Unreadable;
    }
    let (cursor, header) = (site.cursor, &jvm.header);
    let code = layout.blob_code.place(header, jvm.blob);
    let entry = layout.verified_entry.place(header, code);
    let bytes = layout.frame_words.of(header).wrapping_mul(8);
    let shape = if cursor.pc <= entry || bytes == 0 {
        Shape::ABSENT
    } else if cursor.pc >= layout.stubs.place(header, jvm.blob) {
        // A call of interpreted code goes through the caller's own stub. The rest are handlers.
        let caller = site.return_address(Shape::ABSENT).wrapping_sub(code);
        match cursor.is_interrupted() {
            true if caller < cursor.pc.wrapping_sub(code) => {
                // The method is the next frame, and must not be this one too.
                jvm.found.entry = Entry::frame(jvm.blob, 0, -(Kind::METHOD.0 as i32));
                Shape::ABSENT
            }
            true => Shape::UNKNOWN,
            false => Shape::saved(bytes),
        }
    } else {
        let is_early = cursor.pc.wrapping_sub(code) < layout.frame_complete.of(header);
        match HOST.machine {
            Machine::X86_64 if is_early && x86_64::checks_class(memory, entry, cursor.pc) => {
                Shape::ABSENT
            }
            Machine::X86_64 => x86_64::shape(&jvm.spare, bytes),
            Machine::Aarch64 => aarch64::shape(&jvm.spare, bytes, is_early),
        }
    };
    if shape == Shape::UNKNOWN || !jvm.has_code_at(site.return_address(shape)) {
        return Verdict::Shapeless;
    }
    jvm.found.rule = shape.rule();
    Verdict::Known
}
