//! Names a function.

use bytemuck::Zeroable as _;
use sframe_common::script::{
    Block, Description, Entry,
    php::{
        Layout,
        objects::{self, CLASS_NAME, Part, STRING_BYTES},
    },
    reader,
};

use crate::runtimes::{Anchoring, Bytes, Called, CompiledFrames, Function, Reader};

/// What PHP's own traces call the code that is in no function.
const MAIN: &str = "{main}";
/// Of one function. Later ones are not told.
const MAX_LINES: usize = 1 << 17;

/// With the file's own addresses.
pub struct Php(pub Layout);

impl Reader for Php {
    fn describe(&self, bias: u64, description: &mut Description) {
        let layout = Layout {
            thread_locals: self.0.thread_locals.biased(bias),
            globals: self.0.globals.wrapping_add(bias),
            resume: self.0.resume.map(|it| it.wrapping_add(bias)),
            ..self.0
        };
        (description.reader, description.detail) = (reader::PHP, bytemuck::must_cast(layout));
    }

    fn anchoring(&self) -> Anchoring {
        Anchoring::ByCount
    }

    fn compiled_frames(&self) -> Option<CompiledFrames> {
        Some(CompiledFrames::InInterpreter)
    }

    fn function(&self, _bias: u64, called: Called, memory: &mut dyn Bytes) -> Option<Function> {
        let function = self.guarded(called.entry, memory)?;
        let mut text = |part| self.text(part, &function, memory);
        let (class, file) = (text(Part::Class)?, text(Part::File)?);
        let name = match text(Part::Name)? {
            name if name.is_empty() => MAIN.to_owned(),
            name if class.is_empty() => name,
            name => format!("{class}::{name}"),
        };
        // A frame's position is its line.
        let [first, last]: [u32; 2] = bytemuck::must_cast(self.0.lines(&function));
        let lines = (first..=last).take(MAX_LINES).map(|line| (line as i32, line));
        let end = first.saturating_add(lines.clone().count() as u32).min(i32::MAX as u32);
        let lines = lines.chain([(end as i32, 0)]).collect();
        // Live memory can have changed meanwhile.
        self.guarded(called.entry, memory)?;
        Some(Function { name, file, lines, is_whole: true })
    }
}

impl Php {
    /// The entry's function, if it is still there.
    fn guarded(&self, entry: Entry, mut memory: &mut dyn Bytes) -> Option<Block> {
        let [mut function, mut object] = [Block::zeroed(); 2];
        self.0.load(entry.address(), &mut function, &mut memory).then_some(())?;
        let hashes =
            [Part::Name, Part::Class, Part::File].map(|part| match entry.guard & part as u32 {
                0 => objects::hash(part, self.0.part(part, &function), &mut object, &mut memory),
                _ => 0,
            });
        (self.0.guard(&function, hashes) == entry.guard).then_some(function)
    }

    /// Empty if the function has no such part.
    fn text(&self, part: Part, function: &Block, memory: &mut dyn Bytes) -> Option<String> {
        let string = match self.0.part(part, function) {
            0 => return Some(String::new()),
            class if part == Part::Class => memory.word(class.wrapping_add(CLASS_NAME))?,
            string => string,
        };
        let header = memory.block(string, STRING_BYTES)?;
        let mut text = memory.text(objects::text(string, &header))?;
        // An anonymous class has its place after a NUL.
        text.truncate(text.find('\0').unwrap_or(text.len()));
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use sframe_common::stop::Stop;

    use super::*;
    use crate::runtimes::noise::{self, BASE, Noise};

    #[test]
    fn any_memory_is_read_in_bounded_time() {
        let layout = Layout {
            globals: BASE,
            function_length: 80,
            function_code: 88,
            function_file: 152,
            ..Layout::zeroed()
        };
        let stops = noise::assert_withstands(&Php(layout), "PHP", |seed| {
            Noise::new(seed, &[1, 2, 1 << 17, BASE])
        });
        assert!(stops.contains(&Stop::TooDeep));
    }
}
