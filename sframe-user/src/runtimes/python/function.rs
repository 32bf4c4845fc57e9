//! Names a code object.

use bytemuck::Zeroable as _;
use sframe_common::script::{
    Block, Description, Entry, Memory as _,
    python::{self, Layout, Part},
    reader,
};

use super::lines::Table;
use crate::runtimes::{Anchoring, Bytes, Called, Function, Reader};

/// Longer names and paths are cut, and so are longer tables of lines.
const MAX_TEXT_BYTES: u64 = 4096;
/// A text that claims more characters is damaged.
const MAX_TEXT_LENGTH: u64 = 1 << 16;
const MAX_TABLE_BYTES: u64 = 1 << 20;

pub struct Python {
    /// With the file's own addresses.
    pub layout: Layout,
    pub lines: Table,
}

impl Reader for Python {
    fn describe(&self, bias: u64, description: &mut Description) {
        description.reader = reader::PYTHON;
        let mut layout = self.layout;
        for global in [&mut layout.runtime, &mut layout.code_type] {
            global.address = global.address.wrapping_add(bias);
        }
        description.detail = bytemuck::must_cast(layout);
    }

    fn anchoring(&self) -> Anchoring {
        if self.layout.frame_owner == 0 { Anchoring::EachFrame } else { Anchoring::ByAddress }
    }

    fn function(
        &self,
        _bias: u64,
        Called { entry, .. }: Called,
        memory: &mut dyn Bytes,
    ) -> Option<Function> {
        let code = self.guarded(entry, memory)?;
        let (name, file) =
            (self.text(Part::Name, &code, memory)?, self.text(Part::File, &code, memory));
        let table = self.content(Part::Lines, &code, memory, MAX_TABLE_BYTES);
        let (table, is_whole) = table.map_or((Vec::new(), false), |it| (it.bytes, it.is_whole));
        let lines = self.lines.decode(&table, code.field(self.layout.code_first_line), !is_whole);
        // Live memory can have changed meanwhile.
        self.guarded(entry, memory)?;
        let is_whole = is_whole && file.is_some();
        Some(Function { name, file: file.unwrap_or_default(), lines, is_whole })
    }
}

struct Content {
    header: Block,
    bytes: Vec<u8>,
    is_whole: bool,
}

impl Python {
    /// The entry's code object, if it is still there.
    fn guarded(&self, entry: Entry, mut memory: &mut dyn Bytes) -> Option<Block> {
        let mut blocks = [Block::zeroed(); 2];
        memory.load(entry.address(), self.layout.code_bytes.into(), &mut blocks[0]).then_some(())?;
        let last_file = &mut [u64::MAX, 0];
        let guard = python::guard(&self.layout, &mut blocks, &mut memory, entry.guard, last_file);
        (guard == entry.guard).then_some(blocks[0])
    }

    fn content(
        &self,
        part: Part,
        code: &Block,
        mut memory: &mut dyn Bytes,
        max_bytes: u64,
    ) -> Option<Content> {
        let (layout, mut header) = (&self.layout, Block::zeroed());
        let object = part.in_code(layout, code);
        memory.load(object, Part::header_bytes(layout), &mut header).then_some(())?;
        let (start, mut end) = python::extent(layout, part, &header);
        let mut address = object.wrapping_add(start);
        if part != Part::Lines && self.state(&header, layout.text_compact_bit) & 1 == 0 {
            address = Block::zeroed().read_word(&mut memory, address)?;
            end = start + header.word(layout.object_length).min(max_bytes) * self.width(&header);
        }
        let mut bytes = vec![0; (end - start).min(max_bytes) as usize];
        let read = if bytes.is_empty() { 0 } else { memory.read(address, &mut bytes) };
        let is_whole = read == bytes.len() && (part != Part::Lines || end - start <= max_bytes);
        bytes.truncate(read);
        Some(Content { header, bytes, is_whole })
    }

    fn text(&self, part: Part, code: &Block, memory: &mut dyn Bytes) -> Option<String> {
        let text = self.content(part, code, memory, MAX_TEXT_BYTES).filter(|it| it.is_whole)?;
        (text.header.word(self.layout.object_length) <= MAX_TEXT_LENGTH).then_some(())?;
        let width = Some(self.width(&text.header)).filter(|it| [1, 2, 4].contains(it))?;
        let points = text.bytes.chunks_exact(width as usize);
        let points = points.map(|it| it.iter().rfold(0, |high, low| high << 8 | u32::from(*low)));
        Some(points.map(|it| char::from_u32(it).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
    }

    fn state(&self, header: &Block, bit: u8) -> u64 {
        (header.field(self.layout.text_state) >> bit).into()
    }

    /// The bytes of each character.
    fn width(&self, header: &Block) -> u64 {
        self.state(header, self.layout.text_width_bit) & 7
    }
}
