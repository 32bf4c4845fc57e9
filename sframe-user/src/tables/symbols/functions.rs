//! A file's own function symbols, for showing its tables.

use std::cell::OnceCell;

use super::{Symbols, readable, sections::Sections};
use crate::tables::elf::Binary;

/// The symbols are read when first needed. Every call must be given the same file.
#[derive(Default)]
pub struct FunctionNames(OnceCell<Symbols>);

impl FunctionNames {
    fn symbols(&self, binary: &Binary) -> &Symbols {
        self.0.get_or_init(|| Symbols::read(binary, Sections::of(binary.file()).as_ref()))
    }

    pub fn at(&self, binary: &Binary, address: u64) -> Option<String> {
        let symbols = self.symbols(binary);
        symbols.covering(address).or_else(|| symbols.starting_at(address)).map(readable)
    }

    pub fn starting_at(&self, binary: &Binary, address: u64) -> Option<String> {
        self.symbols(binary).starting_at(address).map(readable)
    }

    #[cfg(any(test, fuzzing))]
    pub fn all<'a>(&'a self, binary: &Binary) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.symbols(binary).all().map(|(symbol, _)| symbol)
    }

    /// `name` may be mangled, demangled, or demangled without its parameters.
    pub fn addresses_of(&self, binary: &Binary, name: &str) -> Vec<u64> {
        let is_spelt = |symbol: &[u8]| is_spelt(&readable(symbol), name);
        let matching = |is_it: &dyn Fn(&[u8]) -> bool| -> Vec<u64> {
            self.symbols(binary)
                .all()
                .filter(|(symbol, _)| is_it(symbol))
                .map(|(_, address)| address)
                .collect()
        };
        // Demangling every symbol of a large program takes a while.
        Some(matching(&|symbol| symbol == name.as_bytes()))
            .filter(|exact| !exact.is_empty())
            .unwrap_or_else(|| matching(&is_spelt))
    }
}

/// Whether `name` is a demangled function's, with or without its parameters.
pub fn is_spelt(function: &str, name: &str) -> bool {
    function.strip_prefix(name).is_some_and(|rest| {
        rest.is_empty() || (rest.starts_with('(') && !rest.contains("[clone .cold"))
    })
}
