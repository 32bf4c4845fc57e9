//! The names that a file gives its own functions: symbol tables, stubs, and their demangling.

pub mod ada;
mod demangle;
mod dlang;
mod dynamic;
mod exports;
mod functions;
mod itanium;
pub mod mini_debug_info;
pub mod plt;
pub mod sections;
mod swift;
mod table;

pub use demangle::{demangle, readable};
pub use exports::Exports;
pub use functions::{FunctionNames, is_spelt};
pub use table::{Symbols, alias_rank};
