//! Go's functions, source lines and inlined calls, from the runtime's own table.

use super::Name;
use crate::tables::pclntab::Table;

/// The functions at `address`, innermost first. `None` outside Go's code.
pub fn names(table: &Table, address: u64) -> Option<Vec<Name>> {
    let mut function = table.function_at(address)?;
    let code_end = function.frame_sizes().last()?.0.end;
    // Padding is only ever seen as the byte before a start that was planted as a return address.
    if address >= code_end {
        function = table.function_at(address + 1)?;
    }
    let positions = function.positions(address.max(function.addresses.start))?;
    let names = positions.into_iter().map(|position| Name {
        source_file: String::from_utf8_lossy(position.path).into(),
        line: position.line,
        ..Name::placeholder(&String::from_utf8_lossy(position.function))
    });
    Some(names.collect())
}
