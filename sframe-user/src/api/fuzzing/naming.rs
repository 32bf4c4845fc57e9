//! From addresses to names.

use std::sync::Arc;

use super::input::binary;
use crate::{
    names::Namer,
    sampler::process::{Code, Image, Module},
    tables::{
        rows::Tables,
        symbols::{self, FunctionNames},
    },
};

const MAX_FUNCTIONS: usize = 24;
/// Of each segment's first bytes, this many addresses are named, so many bytes apart.
const STEPS: u64 = 32;
const STRIDE: u64 = 13;
const MAX_DEMANGLED_BYTES: usize = 16 << 10;

/// An ELF file: its symbols, stubs, MiniDebugInfo, DWARF and Go's table, whichever it has.
pub fn names(input: &[u8]) {
    let Some(binary) = binary(input) else { return };
    let segments = binary.code_segments().into_iter().take(2);
    let mut addresses: Vec<_> = segments
        .flat_map(|code| {
            (0..STEPS).map(move |step| code.addresses.start.wrapping_add(step * STRIDE))
        })
        .chain(binary.function_symbols().take(MAX_FUNCTIONS).map(|it| it.start.midpoint(it.end)))
        .chain([0, u64::MAX])
        .collect();
    let functions = FunctionNames::default();
    if let Some(symbol) = functions.all(&binary).find_map(|symbol| str::from_utf8(symbol).ok()) {
        assert!(!functions.addresses_of(&binary, symbol).is_empty());
    }
    let image = Image::new(0, Tables::new(binary));
    if let Some(go) = image.tables.go() {
        addresses.extend((0..go.function_count().min(MAX_FUNCTIONS)).map(|at| go.start_of(at) + 1));
    }
    let module = Module::new("/file", Code::File(Arc::new(image)));
    let names = Namer::default().name_all(&module, &addresses);
    assert!(names.len() == addresses.len() && names.iter().all(|names| !names.is_empty()));
}

/// A symbol.
pub fn demangle(input: &[u8]) {
    let symbol = String::from_utf8_lossy(input);
    let name = symbols::demangle(&symbol);
    assert!(
        name == symbol
            || symbol.starts_with('_') && name.len() <= MAX_DEMANGLED_BYTES + symbol.len()
    );
}
