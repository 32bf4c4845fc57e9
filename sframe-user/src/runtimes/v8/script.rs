//! A function's name, and the lines of its script. The source itself is never kept.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    heap::Heap,
    offsets::{
        DEBUG_SCRIPT, SCOPE_LOCALS, SCRIPT_FIRST_LINE, SCRIPT_ID, SCRIPT_NAME, SCRIPT_SOURCE,
    },
    positions::Position,
};
use crate::runtimes::{Place, PlaceKind};

const ANONYMOUS: &str = "(anonymous)";
/// A scope with so many variables has a table of their names, in one slot.
const MANY_LOCALS: u64 = 75;
/// A longer script gets no lines.
const MAX_SOURCE_LENGTH: u64 = 64 << 20;
/// Of one script, and of all that are kept together.
const MAX_LINES: usize = 2 << 20;
/// What keeping a script costs, in lines.
const SCRIPT_COST: usize = 64;

/// Where each line but the first begins. Isolates repeat ids, so the key also has the script's name
/// and length.
#[derive(Default)]
pub struct Scripts {
    starts: HashMap<(i32, String, u64), Arc<[u32]>>,
    cost: usize,
}

impl Scripts {
    /// A place is kept for long, so it is not given with a part missing that a later look would find.
    pub fn place(&mut self, heap: &mut Heap, shared: u64, position: Position) -> Option<Place> {
        heap.is_disturbed = false;
        heap.is(shared, heap.types.shared).then_some(())?;
        let function = name(heap, shared)?;
        let mut script = heap.field(shared, heap.offsets.shared_script.into())?;
        if heap.is(script, heap.types.debug) {
            script = heap.field(script, DEBUG_SCRIPT)?;
        }
        let (mut file, mut line) = (String::new(), None);
        if heap.is(script, heap.types.script) {
            file = heap.text(script, SCRIPT_NAME).unwrap_or_default();
            line = position.offset().and_then(|offset| self.line(heap, script, &file, offset));
        }
        let file = file.strip_prefix("file://").unwrap_or(&file).to_owned();
        let place = Place { kind: PlaceKind::Script, function, file, line: line.unwrap_or(0) };
        (!heap.is_disturbed).then_some(place)
    }

    fn line(&mut self, heap: &mut Heap, script: u64, file: &str, offset: u32) -> Option<u32> {
        let source = heap.field(script, SCRIPT_SOURCE)?;
        let length = heap.length(source).filter(|it| *it <= MAX_SOURCE_LENGTH)?;
        let key = (heap.integer(script, SCRIPT_ID.into())?, file.to_owned(), length);
        if !self.starts.contains_key(&key) {
            let starts = line_starts(heap, source, length);
            heap.is_disturbed |= heap.field(script, SCRIPT_SOURCE) != Some(source);
            let starts = starts.filter(|_| !heap.is_disturbed)?;
            if self.cost + starts.len() > MAX_LINES {
                *self = Self::default();
            }
            self.cost += SCRIPT_COST + file.len() + starts.len();
            self.starts.insert(key.clone(), starts.into());
        }
        let before = Some(self.starts[&key].partition_point(|start| *start <= offset));
        let first = heap.integer(script, SCRIPT_FIRST_LINE)?;
        (before.filter(|it| *it < MAX_LINES)? as u32 + 1).checked_add_signed(first)
    }
}

fn line_starts(heap: &mut Heap, source: u64, length: u64) -> Option<Vec<u32>> {
    let (mut starts, mut offset, mut last) = (Vec::new(), 0, 0);
    heap.each_unit(source, length, |unit| {
        offset += 1;
        if matches!(unit, 0x0a | 0x0d | 0x2028 | 0x2029) && starts.len() < MAX_LINES {
            starts.pop_if(|_| (last, unit) == (0x0d, 0x0a));
            starts.push(offset);
        }
        last = unit;
    })?;
    Some(starts)
}

/// Its own, or else the one that V8 has inferred from what it is assigned to.
fn name(heap: &mut Heap, shared: u64) -> Option<String> {
    let Some(scope) = heap.field(shared, heap.offsets.shared_name) else {
        return Some(ANONYMOUS.to_owned());
    };
    let names = if heap.kind(scope)? == heap.types.scope {
        let locals = u64::try_from(heap.integer(scope, SCOPE_LOCALS)?).ok()?;
        let skipped = locals + if locals < MANY_LOCALS { locals } else { 1 };
        let own = heap.offsets.scope_variables + 8 * skipped;
        [heap.text(scope, own), heap.text(scope, own + 16)]
    } else {
        [heap.text(shared, heap.offsets.shared_name), None]
    };
    Some(names.into_iter().flatten().find(|it| !it.is_empty()).unwrap_or(ANONYMOUS.to_owned()))
}
