//! What is told of an address.

use crate::{sampler::process::Module, tables::symbols::demangle};

/// One function at an address, which has several where calls were inlined.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Name {
    pub function: String,
    /// As the linker knows it.
    pub system_name: String,
    /// Empty, and `line` 0, without debug information.
    pub source_file: String,
    pub line: u32,
}

impl Name {
    pub(super) fn of_symbol(symbol: &str) -> Self {
        let function = demangle(symbol);
        Self { function, system_name: symbol.to_owned(), ..Self::default() }
    }

    pub fn placeholder(text: &str) -> Self {
        Self { function: text.to_owned(), system_name: text.to_owned(), ..Self::default() }
    }

    pub(super) fn of_offset(module: &Module, offset: u64) -> Self {
        let file = module.path.file_name().unwrap_or_default().to_string_lossy();
        Self::placeholder(&format!("{file}+{offset:#x}"))
    }
}

/// How much is read from files.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// A function is called by its file and its start.
    Addresses,
    Functions,
    /// With inlined functions.
    #[default]
    Lines,
}
