//! A file goes in. Out comes the runtime that it holds, if any: how the kernel reads its frames,
//! and how those are named. A runtime is a folder, and a line in each of the lists below.

pub mod go;
mod hotspot;
mod jit;
mod language;
mod memory;
#[cfg(test)]
mod noise;
mod php;
pub mod python;
mod ruby;
mod runtime;
mod thread_locals;
mod v8;

use std::path::Path;

pub use self::{
    jit::{Compiler, Jit, Place, PlaceKind},
    language::Language,
    memory::{Bytes, Live},
    runtime::{Access, Anchoring, Called, CompiledFrames, Function, Reader, Runtime},
};
use crate::tables::elf::Binary;

pub const LANGUAGES: &[&Language] =
    &[&python::LANGUAGE, &hotspot::LANGUAGE, &v8::LANGUAGE, &ruby::LANGUAGE, &php::LANGUAGE];

/// Every file of code is asked, so this must be quick for those that hold none.
pub fn recognise(binary: &Binary) -> Option<Runtime> {
    [python::recognise, hotspot::recognise, v8::recognise, ruby::recognise, php::recognise]
        .into_iter()
        .find_map(|recognise| recognise(binary))
}

/// Whether a file is worth opening before a sample needs it. Any other can hold a runtime too.
pub fn is_likely_in(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let name = name.strip_prefix(b"lib").unwrap_or(name);
    LANGUAGES.iter().any(|language| name.starts_with(language.file_prefix.as_bytes()))
}
