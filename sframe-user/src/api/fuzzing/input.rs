//! A fuzzer's input, as a file.

use std::{fs::File, io::Write as _};

use rustix::fs::{MemfdFlags, memfd_create};

use crate::tables::elf::Binary;

pub(super) fn binary(bytes: &[u8]) -> Option<Binary> {
    Binary::open(file(bytes)).ok()
}

pub(super) fn file(bytes: &[u8]) -> File {
    let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC).expect("a memfd"));
    file.write_all(bytes).expect("memory for the input");
    file
}
