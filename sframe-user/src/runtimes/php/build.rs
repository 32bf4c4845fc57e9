//! Tells from a file's symbols whether it holds PHP, and which.

use std::ffi::CStr;

use anyhow::{Context as _, Result};
use bytemuck::Zeroable as _;
use object::elf;
use sframe_common::script::php::Layout;

use super::function::Php;
use crate::{
    runtimes::{Access, Language, Runtime, thread_locals},
    tables::{elf::Binary, symbols::Exports},
};

pub const LANGUAGE: Language = Language {
    name: "PHP",
    mark: "_[php]",
    shows_file: true,
    mapping: "[php]",
    frame_type: "php",
    colour: [150, 150, 225],
    file_prefix: "php",
    coroutine_libraries: &[],
};

/// The offsets of `current_execute_data` in `zend_executor_globals`; `last`, `opcodes`
/// and `filename` in `zend_op_array`; and `execute_fake` in `zend_generator`.
const OFFSETS: [(&str, u16, [u8; 4]); 6] = [
    ("8.0", 488, [68, 72, 144, 192]),
    ("8.1", 488, [68, 72, 144, 184]),
    ("8.2", 488, [80, 88, 152, 184]),
    ("8.3", 488, [76, 80, 144, 184]),
    ("8.4", 488, [96, 104, 168, 184]),
    ("8.5", 512, [96, 104, 168, 184]),
];
/// No variable has the version, but this header of responses does.
const HEADER: &[u8] = b"X-Powered-By: PHP/";
const MAX_VERSION_BYTES: usize = 64;

pub fn recognise(binary: &Binary) -> Option<Runtime> {
    let symbols = Exports::of(binary, false);
    symbols.find("zend_execute_ex")?;
    let (landmark, version) = (symbols.find("execute_ex")?, version(binary).unwrap_or("?"));
    Some(Runtime {
        language: &LANGUAGE,
        title: format!("PHP {version}"),
        landmark,
        access: read(binary, &symbols, version).map_err(|error| error.to_string()),
    })
}

fn version(binary: &Binary) -> Option<&str> {
    binary.extents(elf::PT_LOAD, elf::PF_R).find_map(|segment| {
        let bytes = binary.data(segment);
        let rest = &bytes[memchr::memmem::find(bytes, HEADER)? + HEADER.len()..];
        CStr::from_bytes_until_nul(rest.get(..MAX_VERSION_BYTES)?).ok()?.to_str().ok()
    })
}

fn read(binary: &Binary, symbols: &Exports, version: &str) -> Result<Access> {
    let is_it = |number: &str| version.strip_prefix(number).is_some_and(|it| it.starts_with('.'));
    let is_final = !["dev", "alpha", "beta"].iter().any(|stage| version.contains(stage));
    let &(_, current_frame, [function_length, function_code, function_file, generator_stand_in]) =
        OFFSETS.iter().find(|it| is_it(it.0) && is_final).with_context(|| {
            format!("sframe reads only {}", OFFSETS.map(|(number, ..)| number).join(", "))
        })?;
    let find = |name| symbols.find(name).with_context(|| format!("it has no symbol {name}"));
    let resume = find("zend_generator_resume")?;
    let (globals, thread_locals) = match symbols.find("executor_globals_offset") {
        Some(variable) => (variable, thread_locals::of(binary)?),
        None => (find("executor_globals")?, bytemuck::Zeroable::zeroed()),
    };
    Ok(Access::Interpreter(Box::new(Php(Layout {
        thread_locals,
        globals: globals.start,
        current_frame,
        resume: [resume.start, resume.end],
        function_length,
        function_code,
        function_file,
        generator_stand_in,
        ..Layout::zeroed()
    }))))
}
