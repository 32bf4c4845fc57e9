//! A file's bytes go in. Its unwind rows and its symbols come out, or a report on them.

#[cfg(feature = "cli")]
pub mod disassembly;
pub mod elf;
#[cfg(feature = "cli")]
pub mod inspect;
pub mod pclntab;
pub mod references;
pub mod rows;
pub mod sframe;
pub mod symbols;
