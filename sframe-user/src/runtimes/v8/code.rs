//! What a function's code runs at one place, in each tier.

use sframe_common::script::v8::BYTECODE_OFFSET;

use super::{
    headers::Found,
    heap::Heap,
    offsets::{ELEMENTS, FIRST_EXIT, INLINED_COUNT, LENGTH, TRANSLATIONS, WRAPPED},
    positions::{self, Position},
    safepoints, translation,
};

const MAX_INLINED: usize = 256;
/// Each has the position of the call, and the index of the function among the literals.
const INLINING_BYTES: usize = 16;
/// Before any bytecode, which has the line on which its function begins.
const FIRST_SLOT: i32 = 1;

/// Functions and where each of them is, innermost first.
pub type Calls = Vec<(u64, Position)>;

/// That of a function, or of the baseline code that it has in its place.
fn bytecode_of(heap: &mut Heap, shared: u64) -> Option<u64> {
    let mut data = heap.field(shared, BYTECODE_OFFSET.into())?;
    if heap.is(data, heap.types.code) {
        data = heap.field(data, heap.offsets.code_data)?;
    }
    unwrap_bytecode(heap, data)
}

fn unwrap_bytecode(heap: &mut Heap, mut data: u64) -> Option<u64> {
    if heap.is(data, heap.types.interpreter_data) {
        data = heap.field(data, WRAPPED)?;
    }
    heap.is(data, heap.types.bytecode).then_some(data)
}

fn position_in(heap: &mut Heap, bytecode: u64, place: i64) -> Position {
    let table = heap.table(bytecode, heap.offsets.bytecode_positions);
    table.map(|it| positions::find(&it, place)).unwrap_or_default()
}

/// `slot` is what the interpreter keeps of its place: an offset from the bytecode's tagged address.
pub fn interpreted(heap: &mut Heap, shared: u64, slot: i32) -> Calls {
    let place = (slot > 0).then(|| i64::from(slot) + 1 - heap.types.bytecode_start as i64);
    let position = place.and_then(|place| Some((bytecode_of(heap, shared)?, place)));
    vec![(
        shared,
        position.map(|(bytecode, place)| position_in(heap, bytecode, place)).unwrap_or_default(),
    )]
}

/// Such code has no data: nothing, or an empty array.
pub fn is_builtin(heap: &mut Heap, code: u64) -> bool {
    heap.field(code, heap.offsets.code_data).is_none_or(|it| heap.integer(it, LENGTH) == Some(0))
}

/// `None` unless the code is that function's.
pub fn compiled(
    heap: &mut Heap,
    shared: u64,
    Found { code, start, offset }: Found,
    is_leaf: bool,
) -> Option<Calls> {
    let offsets = heap.offsets;
    let data = heap.field(code, offsets.code_data)?;
    let table = heap.table(code, offsets.code_positions).unwrap_or_default();
    if let Some(bytecode) = unwrap_bytecode(heap, data) {
        (bytecode_of(heap, shared)? == bytecode).then_some(())?;
        let bytes = heap.content(bytecode, heap.types.bytecode_start)?;
        let place = positions::in_bytecode(&table, &bytes, &heap.types.bytecode_sizes, offset);
        return Some(vec![(
            shared,
            place.map(|it| position_in(heap, bytecode, it)).unwrap_or_default(),
        )]);
    }
    let owner = heap.element(data, offsets.owner)?;
    (owner == shared || heap.field(owner, WRAPPED)? == shared).then_some(())?;

    let is_maglev =
        Some(heap.memory.number(code.wrapping_add(offsets.code_flags), 1)? & 15) == offsets.maglev;
    let end = start.wrapping_add(heap.memory.number(code.wrapping_add(offsets.code_size), 4)?);
    let is_plain = heap.integer(data, ELEMENTS + 8 * INLINED_COUNT)? == 0;
    if table.is_empty() && !is_maglev {
        return (is_plain || is_leaf).then(|| vec![(shared, Position::default())]);
    }
    let points = safepoints::read(heap, end, is_maglev)?;
    let deoptimised = points.iter().find(|it| it.trampoline == offset + u64::from(!is_leaf));
    let offset = deoptimised.map_or(offset, |it| it.returns_to.saturating_sub(1));
    if is_maglev {
        let next = points.iter().find(|it| it.returns_to > offset);
        let mut calls = next.and_then(|it| translated(heap, data, it.exit)).unwrap_or_default();
        if next.is_none_or(|it| it.returns_to != offset + 1) || is_leaf {
            // Elsewhere than at such a call, only the outermost function is sure.
            let own = calls.pop().unwrap_or_else(|| interpreted(heap, shared, FIRST_SLOT)[0]);
            return Some(vec![own]);
        }
        return (calls.last()?.0 == shared).then_some(calls);
    }

    let (mut position, mut calls) = (positions::find(&table, offset as i64), Vec::new());
    let inlinings = heap.table(data, ELEMENTS + 8 * offsets.inlinings).unwrap_or_default();
    while let Some(index) = position.inlining() {
        let inlining = inlinings
            .as_chunks::<INLINING_BYTES>()
            .0
            .get(index)
            .filter(|_| calls.len() < MAX_INLINED)?;
        let [call, function]: [u64; 2] = bytemuck::cast(*inlining);
        let function = match u64::try_from(function as i32) {
            Ok(index) => {
                heap.element(data, offsets.literals).and_then(|it| heap.element(it, index))?
            }
            Err(_) => shared,
        };
        calls.push((function, position));
        position = Position(call);
    }
    calls.push((shared, position));
    Some(calls)
}

fn translated(heap: &mut Heap, data: u64, exit: u64) -> Option<Calls> {
    let start = heap.integer(data, ELEMENTS + 8 * (FIRST_EXIT + 3 * exit + 1))?;
    let frames = translation::frames(
        &heap.table(data, ELEMENTS + 8 * TRANSLATIONS)?,
        start.try_into().ok()?,
    )?;
    let literals =
        heap.element(data, heap.offsets.literals).filter(|_| frames.len() <= MAX_INLINED)?;
    let call = |frame: &translation::Frame| {
        let shared = heap.element(literals, frame.literal)?;
        let position = frame.place.and_then(|place| Some((bytecode_of(heap, shared)?, place)));
        Some((
            shared,
            position
                .map(|(bytecode, place)| position_in(heap, bytecode, place))
                .unwrap_or_default(),
        ))
    };
    frames.iter().rev().map(call).collect()
}
