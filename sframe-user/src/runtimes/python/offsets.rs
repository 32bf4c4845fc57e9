//! Reads `offsets.txt`, which `cargo xtask python offsets` makes from each version's headers.

use sframe_common::script::python::Layout;

use super::{function::Python, lines::Table};

const TABLE: &str = include_str!("offsets.txt");

/// One version's column.
pub struct Offsets {
    version: &'static str,
    /// Each field's name, its offset, and where a build tells that offset itself.
    fields: Vec<(&'static str, u32, Option<usize>)>,
}

fn rows() -> impl Iterator<Item = std::str::SplitAsciiWhitespace<'static>> {
    TABLE.lines().filter(|line| !line.starts_with('#')).map(str::split_ascii_whitespace)
}

impl Offsets {
    pub fn versions() -> impl Iterator<Item = &'static str> {
        rows().take(1).flat_map(|header| header.skip(1))
    }

    pub fn of(version: &str) -> Option<Self> {
        let (column, version) = Self::versions().enumerate().find(|(_, it)| *it == version)?;
        let fields = rows().skip(1).filter_map(|mut row| {
            let (name, cell) = (row.next()?, row.nth(column)?);
            let (offset, place) = cell.split_once('@').unwrap_or((cell, ""));
            Some((name, offset.parse().ok()?, place.parse().ok()))
        });
        Some(Self { version, fields: fields.collect() })
    }

    pub fn told(&self) -> impl Iterator<Item = (&'static str, u32, usize)> {
        self.fields.iter().filter_map(|(name, offset, place)| Some((*name, *offset, (*place)?)))
    }

    /// Without the addresses of its variables.
    pub fn reader(&self) -> Python {
        let far = |name: &str| self.fields.iter().find(|it| it.0 == name).map_or(0, |it| it.1);
        let near = |name: &str| far(name) as u8;
        // Up to the end of the word that has the last of a structure's fields.
        let bytes = |structure: &str| {
            let fields = self.fields.iter().filter(|(name, ..)| name.starts_with(structure));
            let ends = fields.filter(|it| it.0 != "code.bytecode").map(|it| it.1 / 8 * 8 + 8);
            ends.max().unwrap_or(0) as u8
        };
        let layout = Layout {
            runtime_interpreters: far("runtime.interpreters"),
            interpreter_next: far("interpreter.next"),
            interpreter_threads: far("interpreter.threads"),
            thread_bytes: bytes("thread."),
            thread_next: near("thread.next"),
            thread_interpreter: near("thread.interpreter"),
            thread_id: near("thread.id"),
            thread_frame: near("thread.frame"),
            run_bytes: bytes("run."),
            run_frame: near("run.frame"),
            run_previous: near("run.previous"),
            frame_bytes: bytes("frame."),
            frame_previous: near("frame.previous"),
            frame_code: near("frame.code"),
            frame_position: near("frame.position"),
            frame_owner: near("frame.owner"),
            has_shims: (!["3.8", "3.9", "3.10", "3.11"].contains(&self.version)).into(),
            frame_copy: near("frame.copy"),
            code_copies: near("code.copies"),
            code_bytes: bytes("code."),
            code_name: near("code.name"),
            code_file: near("code.file"),
            code_lines: near("code.lines"),
            code_first_line: near("code.first_line"),
            code_bytecode: near("code.bytecode"),
            code_first_traceable: near("code.first_traceable"),
            code_version: near("code.version"),
            object_type: near("object.type"),
            object_length: near("object.length"),
            bytes_data: near("bytes.data"),
            text_state: near("text.state"),
            text_ascii_data: near("text.ascii_data"),
            text_wide_data: near("text.wide_data"),
            text_width_bit: near("text.width_bit"),
            text_compact_bit: near("text.compact_bit"),
            text_ascii_bit: near("text.ascii_bit"),
            ..bytemuck::Zeroable::zeroed()
        };
        let lines = match self.version {
            "3.8" | "3.9" => Table::Steps,
            "3.10" => Table::Ranges,
            _ => Table::Locations,
        };
        Python { layout, lines }
    }
}
