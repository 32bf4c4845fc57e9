//! Performs arm64's exclusive stores. They fail after any trap, so a stepped loop would never end.

use std::{fs::File, os::unix::fs::FileExt as _};

use sframe_common::arch::{HOST, Machine, Registers};

const ZERO_REGISTER: usize = 31;

/// What a thread's last exclusive load found.
#[derive(Default)]
pub struct Monitor(Vec<u8>);

impl Monitor {
    /// If `code` starts with an exclusive store, performs it and gives the registers after it.
    pub fn perform(
        &mut self,
        code: &[u8; 16],
        registers: &Registers,
        memory: &File,
    ) -> Option<Registers> {
        let word: u32 = bytemuck::pod_read_unaligned(&code[..4]);
        if HOST.machine != Machine::Aarch64 || word & 0x3fa0_7c00 != 0x0800_7c00 {
            return None;
        }
        let [value, base, status] = [0, 5, 16].map(|low| (word >> low & 31) as usize);
        let mut found = vec![0; 1 << (word >> 30)];
        memory.read_exact_at(&mut found, registers[base]).unwrap();
        let is_load = word >> 22 & 1 != 0;
        if is_load {
            self.0 = found;
            return None;
        }
        let is_unchanged = found == self.0;
        if is_unchanged {
            let value = if value == ZERO_REGISTER { 0 } else { registers[value] };
            memory.write_all_at(&value.to_le_bytes()[..found.len()], registers[base]).unwrap();
        }
        let mut after = *registers;
        after[status] = (!is_unchanged).into();
        after[HOST.entry.word_of_pc() as usize] += 4;
        Some(after)
    }
}
