//! Names the frames of one process, in any of its isolates.

use foldhash::HashMap;
use parking_lot::Mutex;
use sframe_common::{
    address::CodeAddress,
    script::{
        Description, Entry, Reading, reader,
        v8::{self, GENERATED, INTERRUPTED, Layout, UNPROVEN},
    },
};

use super::{
    code,
    headers::Headers,
    heap::Heap,
    offsets::{Offsets, SCRIPT_ID, Types},
    script::Scripts,
};
use crate::runtimes::{Bytes, Compiler, Place, PlaceKind};

pub struct Isolates {
    offsets: Offsets,
    types: Types,
    learnt: Mutex<(Headers, Scripts, HashMap<u64, u16>)>,
}

impl Isolates {
    pub fn new(offsets: Offsets, types: Types) -> Self {
        Self { offsets, types, learnt: Mutex::default() }
    }
}

impl Compiler for Isolates {
    fn describe(&self, description: &mut Description) {
        let Offsets { function_shared, shared_script, shared_number, .. } = self.offsets;
        let (shared_type, script_id, unused) = (self.types.shared, SCRIPT_ID, Default::default());
        let layout = Layout {
            shared_type,
            function_shared,
            shared_script,
            shared_number,
            script_id,
            code_bytecode: self.offsets.code_data as u16,
            unused,
        };
        (description.reader, description.detail) = (reader::V8, bytemuck::must_cast(layout));
    }

    fn places(
        &self,
        (pc, entry): (CodeAddress, Entry),
        reading: &mut Reading,
        memory: &mut dyn Bytes,
    ) -> Option<Vec<Place>> {
        let shared = entry.address() & !(GENERATED | UNPROVEN | INTERRUPTED);
        let is_leaf = entry.address() & (UNPROVEN | INTERRUPTED) != 0;
        let mut check_guard = |mut memory: &mut dyn Bytes| {
            reading.begin(0);
            (v8::guard(reading, &mut memory, shared)? == entry.guard).then_some(())
        };
        check_guard(memory)?;
        // A forked child shares these, and its parent may hang while it holds them.
        let (headers, scripts, kinds) = &mut *self.learnt.try_lock()?;
        let (offsets, types) = (&self.offsets, &self.types);
        let heap = &mut Heap { memory, offsets, types, kinds, is_disturbed: false };
        let found = (entry.address() & GENERATED != 0).then(|| headers.find(heap, pc.0)).flatten();
        let mut kind = PlaceKind::Script;
        let calls = match found.and_then(|code| code::compiled(heap, shared, code, is_leaf)) {
            Some(calls) => calls,
            None if entry.address() & UNPROVEN != 0 => return None,
            None => {
                // V8 can run its interpreter from a copy.
                let is_copy =
                    entry.position >= 0 && found.is_none_or(|it| code::is_builtin(heap, it.code));
                if entry.address() & GENERATED != 0 && !is_copy {
                    kind = PlaceKind::Enclosing;
                }
                code::interpreted(
                    heap,
                    shared,
                    if kind == PlaceKind::Script { entry.position } else { 0 },
                )
            }
        };
        let place =
            |(shared, position)| Some(Place { kind, ..scripts.place(heap, shared, position)? });
        let places = calls.into_iter().map(place).collect::<Option<_>>()?;
        check_guard(heap.memory)?;
        (found.is_none() || headers.find(heap, pc.0) == found).then_some(places)
    }
}
