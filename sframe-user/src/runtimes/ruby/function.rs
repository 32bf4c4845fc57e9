//! Names a function as the version's own backtraces do.

use bytemuck::Zeroable as _;
use sframe_common::{
    arch::{HOST, Machine},
    outline::Outline,
    script::{
        Block, Description, Memo, Span, reader,
        ruby::{
            Layout,
            objects::{
                self, ARRAY_BYTES, BODY_LABEL, BODY_LENGTH, BODY_PATH, C_METHOD, STRING_BYTES,
            },
        },
    },
};

use super::lines;
use crate::runtimes::{Anchoring, Bytes, Called, CompiledFrames, Function, Reader};

/// A function with a longer table gets no lines.
const MAX_TABLE_BYTES: u64 = 4 << 20;

/// With the file's own addresses.
pub struct Ruby(pub Layout);

impl Reader for Ruby {
    fn describe(&self, bias: u64, description: &mut Description) {
        let layout = Layout {
            thread_locals: self.0.thread_locals.biased(bias),
            symbols: self.0.symbols.wrapping_add(bias),
            ..self.0
        };
        (description.reader, description.detail) = (reader::RUBY, bytemuck::must_cast(layout));
    }

    fn anchoring(&self) -> Anchoring {
        Anchoring::ByCount
    }

    /// YJIT's.
    fn compiled_frames(&self) -> Option<CompiledFrames> {
        Some(CompiledFrames::Called(match HOST.machine {
            Machine::X86_64 => Outline::unlinked(32),
            Machine::Aarch64 => Outline::LINKED,
        }))
    }

    fn function(&self, bias: u64, called: Called, memory: &mut dyn Bytes) -> Option<Function> {
        let (identity, owner) = (called.entry.address(), self.owner(called.owner, memory)?);
        if identity & C_METHOD != 0 {
            (objects::owned_guard(0, called.owner) == called.entry.guard).then_some(())?;
            let name = owner + &self.symbol(bias, identity, memory)?;
            return Some(Function { name, file: String::new(), lines: [].into(), is_whole: true });
        }
        let body = self.guarded(called, memory)?;
        let label = self.text(body.word(BODY_LABEL), memory)?;
        let path = body.word(BODY_PATH);
        let file = self.text(self.element(path, 0, memory).unwrap_or(path), memory)?;
        let [table, index] = self.0.lines(&body).map(|Span { address, bytes }| {
            memory.bytes(address, if address == 0 { 0 } else { bytes }, MAX_TABLE_BYTES)
        });
        let lines = table.zip(index).map(|it| lines::decode(&it.0, &it.1, body.field(BODY_LENGTH)));
        // Live memory can have changed meanwhile.
        self.guarded(called, memory)?;
        let name = if self.0.class_name == 0 { label } else { qualified(&label, &owner) };
        Some(Function { name, file, is_whole: lines.is_some(), lines: lines.unwrap_or_default() })
    }
}

impl Ruby {
    /// The entry's body, if it is still there.
    fn guarded(
        &self,
        Called { entry, owner }: Called,
        mut memory: &mut dyn Bytes,
    ) -> Option<Block> {
        let mut blocks = [memory.block(entry.address(), self.0.body_bytes())?, Block::zeroed()];
        let guard = objects::guard(&self.0, &mut blocks, &mut Memo::zeroed(), &mut memory)?;
        (objects::owned_guard(guard, owner) == entry.guard).then_some(blocks[0])
    }

    fn text(&self, string: u64, memory: &mut dyn Bytes) -> Option<String> {
        let header = memory.block(string, STRING_BYTES)?;
        memory.text(self.0.text(string, &header)?)
    }

    fn element(&self, array: u64, index: u64, memory: &mut dyn Bytes) -> Option<u64> {
        let header = memory.block(array, ARRAY_BYTES)?;
        memory.word(Some(self.0.element(array, &header, index)).filter(|it| *it != 0)?)
    }

    fn symbol(&self, bias: u64, identity: u64, memory: &mut dyn Bytes) -> Option<String> {
        let all = memory.word(self.0.symbols.wrapping_add(bias))?;
        let mut indices = objects::symbol_indices(identity).into_iter();
        let string = indices.try_fold(all, |array, index| self.element(array, index, memory))?;
        self.text(string, memory)
    }

    /// Such as `Array#` or `File.`. Empty for a class that has no lasting name.
    fn owner(&self, class: u64, memory: &mut dyn Bytes) -> Option<String> {
        let mut read = |class: u64| match class {
            0 => Some((0, 0)),
            _ => Some(self.0.class(&memory.block(class, self.0.class_bytes())?)),
        };
        let (name, joint) = match read(class)? {
            (name, 0) => (name, '#'),
            // That may be any object, and a small one.
            (_, attached) => (read(attached).map_or(0, |(name, _)| name), '.'),
        };
        let name = if name == 0 { String::new() } else { self.text(name, memory)? };
        Some(if name.starts_with(char::is_alphabetic) {
            format!("{name}{joint}")
        } else {
            String::new()
        })
    }
}

/// A label ends with the method's name, or with one in angle brackets. Handlers go by their function's.
fn qualified(mut label: &str, owner: &str) -> String {
    while let Some(rest) = label.strip_prefix("rescue in ").or(label.strip_prefix("ensure in ")) {
        label = rest;
    }
    let block = label.find(" in ").filter(|_| label.starts_with("block "));
    let (block, base) = label.split_at(block.map_or(0, |at| at + " in ".len()));
    let is_method =
        !(base.starts_with('<') && base.contains(char::is_alphabetic)) && base != "singleton class";
    [block, if is_method { owner } else { "" }, base].concat()
}

#[cfg(test)]
mod tests {
    use sframe_common::stop::Stop;

    use super::*;
    use crate::runtimes::noise::{self, BASE, Noise, THREAD_POINTER};

    #[test]
    fn any_memory_is_read_in_bounded_time() {
        // A string, an array, a method, a function, and the flags of three kinds of frame.
        const MARKS: &[u64] = &[5, 7, 0x601a, 0x701a, 0x1111_0003, 0x2222_0021, 0x5555_0083];
        for class_name in [0, 152] {
            let mut layout = Layout {
                symbols: BASE,
                frame_bytes: 56,
                body_lines: 112,
                class_name,
                ..Layout::zeroed()
            };
            layout.thread_locals.bytes = 8;
            let memory = |seed: u64| {
                let (scope, context) =
                    ([BASE, BASE + 256, MARKS[4 + seed as usize % 3]], THREAD_POINTER + 8);
                let noise = Noise::new(seed, MARKS)
                    .with(THREAD_POINTER, &[context, BASE, 700, BASE + 2800]);
                noise.with(BASE + 2832, &[BASE + 80]).with(BASE + 64, &scope)
            };
            let stops = noise::assert_withstands(&Ruby(layout), "Ruby", memory);
            assert!(stops.contains(&Stop::BadScriptFrame));
        }
    }

    #[test]
    fn a_class_goes_before_the_methods_name() {
        let labels =
            ["<=>", "block (2 levels) in run", "rescue in block in run", "block in <main>"];
        let expected =
            ["Job#<=>", "block (2 levels) in Job#run", "block in Job#run", "block in <main>"];
        assert_eq!(labels.map(|label| qualified(label, "Job#")), expected);
    }
}
