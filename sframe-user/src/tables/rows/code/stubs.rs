//! Where a file has the code that linkers and start files add to every program.

use std::ops::Range;

use gimli::Endianity as _;
use object::elf;

use super::{decoder::Reader, instruction::Flow};
use crate::tables::elf::Extent;

/// Of constructors and of destructors. The start files' own are near an end of their array.
const MAX_ARRAY_ENTRIES: usize = 1 << 16;
/// `_init` and `_fini` are shorter.
const MAX_INIT_INSTRUCTIONS: usize = 16;
/// Linkers write one of each name.
const MAX_SECTIONS: usize = 4;

pub struct Stubs {
    pub plts: Vec<Range<u64>>,
    /// The functions that run before and after `main`, ascending.
    pub entries: Vec<u64>,
}

impl Stubs {
    pub fn find(reader: &mut Reader) -> Self {
        let binary = reader.binary;
        let sections =
            |name| binary.sections(name).into_iter().take(MAX_SECTIONS).map(|it| it.extent);

        let mut entries = Vec::new();
        for (tag, name) in [(elf::DT_INIT, ".init"), (elf::DT_FINI, ".fini")] {
            let by_section = || Some(sections(name).next()?.address);
            let Some(start) = binary.dynamic_value(tag).or_else(by_section) else { continue };
            entries.push(start);
            // What they call lies in `.text`, which can be pages away.
            for (_, instruction) in reader.sweep(start).take(MAX_INIT_INSTRUCTIONS) {
                match instruction.flow {
                    Flow::Call(callee) => entries.extend(callee),
                    Flow::Return(_) => break,
                    _ => {}
                }
            }
        }
        let arrays = [
            (elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ, ".init_array"),
            (elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ, ".fini_array"),
        ];
        let mut unfilled = Vec::new();
        for (address, size, name) in arrays {
            let array = binary.dynamic_table(address, size).or_else(|| sections(name).next());
            let Some(array) = array else { continue };
            let first = entries.len();
            let pointers = binary.data(array).as_chunks::<8>().0.iter().take(MAX_ARRAY_ENTRIES);
            entries.extend(pointers.map(|pointer| binary.byte_order().read_u64(pointer)));
            if entries[first..].contains(&0) {
                unfilled.push(addresses(array));
            }
        }
        // lld leaves the pointers to their relocations.
        if !unfilled.is_empty() {
            let is_unfilled = |(at, _): &(u64, u64)| unfilled.iter().any(|it| it.contains(at));
            let filling = binary.relocated_pointers().filter(is_unfilled);
            entries.extend(filling.take(MAX_ARRAY_ENTRIES).map(|(_, value)| value));
        }
        entries.sort_unstable();

        let plts = [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().flat_map(sections);
        Self { plts: plts.map(addresses).collect(), entries }
    }
}

fn addresses(extent: Extent) -> Range<u64> {
    extent.address..extent.address.saturating_add(extent.size)
}
