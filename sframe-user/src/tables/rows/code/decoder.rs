//! Reads the instructions of either architecture.

use sframe_common::arch::{Arch, Machine};

use super::{
    aarch64,
    instruction::{Convention, Instruction},
    x86_64,
};
use crate::tables::elf::Binary;

impl Convention {
    pub fn of(arch: &Arch) -> &'static Self {
        match arch.machine {
            Machine::X86_64 => &x86_64::CONVENTION,
            Machine::Aarch64 => &aarch64::CONVENTION,
        }
    }
}

pub struct Decoder {
    machine: Machine,
    x86_64: x86_64::Decoder,
}

impl Decoder {
    pub fn new(arch: &Arch) -> Self {
        Self { machine: arch.machine, x86_64: x86_64::Decoder::new() }
    }

    /// `None` for what no program would run. The instruction's end does not overflow.
    pub fn decode(&mut self, bytes: &[u8], address: u64) -> Option<Instruction> {
        let instruction = match self.machine {
            Machine::X86_64 => self.x86_64.decode(bytes, address),
            Machine::Aarch64 => aarch64::decode(bytes, address),
        };
        instruction.filter(|it| address.checked_add(it.length.into()).is_some())
    }
}

/// Reads a file's instructions.
pub struct Reader<'a> {
    pub binary: &'a Binary,
    pub arch: Arch,
    decoder: Decoder,
}

impl<'a> Reader<'a> {
    pub fn new(binary: &'a Binary, arch: Arch) -> Self {
        Self { binary, arch, decoder: Decoder::new(&arch) }
    }

    pub fn at(&mut self, address: u64) -> Option<Instruction> {
        self.decoder.decode(self.binary.bytes_at(address), address)
    }

    /// The instructions from `address` on, as they lie in the file.
    pub fn sweep(&mut self, mut address: u64) -> impl Iterator<Item = (u64, Instruction)> {
        std::iter::from_fn(move || {
            let (start, instruction) = (address, self.at(address)?);
            address += u64::from(instruction.length);
            Some((start, instruction))
        })
    }

    /// Whether the code at `address` plainly begins by making a frame. Decoding costs far more.
    pub fn starts_with_prologue(&self, address: u64) -> bool {
        self.arch.machine == Machine::X86_64
            && x86_64::starts_with_prologue(self.binary.bytes_at(address))
    }

    /// The first address from `start` on that is not padding, or `end`.
    pub fn skip_padding(&self, start: u64, end: u64) -> u64 {
        let (mut bytes, mut address) = (self.binary.bytes_at(start), start);
        while address < end {
            let length = match self.arch.machine {
                Machine::X86_64 => x86_64::padding(bytes),
                Machine::Aarch64 => aarch64::padding(bytes),
            };
            let Some(rest) = bytes.get(length..).filter(|_| length != 0) else { break };
            (bytes, address) = (rest, address.saturating_add(length as u64));
        }
        address.min(end)
    }
}
