//! Where a Go program keeps its goroutines' labels. Its instructions tell, even if it is stripped.

use sframe_common::{
    arch::{HOST, Machine},
    go::Layout,
};

use crate::tables::rows::Tables;

/// The linker keeps it only in a program that sets labels.
const SETTER: &[u8] = b"runtime/pprof.runtime_setProfLabel";
/// It compares the current goroutine with the one that the thread works for.
const SWITCHER: &[u8] = b"runtime.systemstack";
/// It came with Go 1.24, as did labels in a list.
const NEW_MAPS: &[u8] = b"internal/runtime/maps.";
/// Both fields lie so far into their records, and no other that those functions use.
const OFFSETS: std::ops::Range<u32> = 0x80..0x400;

pub fn label_layout(tables: &Tables) -> Option<Layout> {
    let table = tables.go()?;
    let functions = || (0..table.function_count()).filter_map(|index| table.function(index));
    let code = |name: &[u8]| {
        let extent = functions().find(|it| it.name() == Some(name))?.addresses;
        tables.binary().bytes_at(extent.start).get(..(extent.end - extent.start) as usize)
    };
    let (setter, switcher) = (code(SETTER)?, code(SWITCHER)?);
    let (labels, goroutine) = match HOST.machine {
        Machine::X86_64 => (
            // mov %reg, offset(%reg)
            displacement(setter, |[rex, code, form]| {
                rex & 0xf8 == 0x48 && code == 0x89 && form >> 6 == 2
            })?,
            // cmp offset(%rbx), %rax
            displacement(switcher, |start| start == [0x48, 0x3b, 0x83])?,
        ),
        // str xN, [xN, #offset]; and ldr x6, [x4, #offset]
        Machine::Aarch64 => {
            (scaled(setter, 0xffc0_0000, 0xf900_0000)?, scaled(switcher, 0xffc0_03ff, 0xf940_0086)?)
        }
    };
    let has_list = functions().any(|it| it.name().is_some_and(|name| name.starts_with(NEW_MAPS)));
    Some(Layout { labels, goroutine, is_map: (!has_list).into() })
}

fn displacement(code: &[u8], is_wanted: impl Fn([u8; 3]) -> bool) -> Option<u16> {
    let instructions =
        code.array_windows().filter(|[a, b, c, ..]: &&[u8; 7]| is_wanted([*a, *b, *c]));
    field(instructions.map(|&[.., a, b, c, d]| u32::from_le_bytes([a, b, c, d])))
}

fn scaled(code: &[u8], mask: u32, wanted: u32) -> Option<u16> {
    let instructions = code.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it));
    field(instructions.filter(|it| it & mask == wanted).map(|it| (it >> 10 & 0xfff) * 8))
}

fn field(mut offsets: impl Iterator<Item = u32>) -> Option<u16> {
    offsets.find(|it| OFFSETS.contains(it) && it.is_multiple_of(8)).map(|it| it as u16)
}

const _: () = assert!(2 * sframe_common::go::MAX_LABELS == sframe_common::probe::MAX_FIELDS);
