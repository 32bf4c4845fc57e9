//! A machine whose every register and word differs, so that equal results mean equal rules.

use sframe_common::{
    arch::Arch,
    rule::{Cfa, Place},
};

pub fn register(number: impl Into<u64>) -> u64 {
    memory(number.into())
}

pub fn memory(address: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&address.to_le_bytes())
}

pub fn callers_sp(arch: &Arch, cfa: Cfa) -> u64 {
    match cfa {
        Cfa::Register(base, offset) => add(register(base), offset),
        Cfa::Loaded { register: base, offset, addend } => {
            add(memory(add(register(base), offset)), addend.into())
        }
        Cfa::LoadedTwice { register: base, offset, second, addend } => {
            add(memory(add(memory(add(register(base), offset)), second.into())), addend.into())
        }
        Cfa::Indexed { index, offset, addend } => {
            let base = register(arch.sp).wrapping_add(register(index).wrapping_mul(8));
            add(memory(add(base, offset)), addend.into())
        }
    }
}

/// The caller's value of the register `own`.
pub fn recover(place: Place, own: u8, callers_sp: u64) -> Option<u64> {
    match place {
        Place::Unchanged => Some(register(own)),
        Place::Unknown => None,
        Place::AtCfa(offset) => Some(memory(add(callers_sp, offset))),
        Place::Cfa(offset) => Some(add(callers_sp, offset)),
        Place::AtRegister(base, offset) => Some(memory(add(register(base), offset))),
        Place::Register(base, offset) => Some(add(register(base), offset)),
    }
}

fn add(base: u64, offset: i32) -> u64 {
    base.wrapping_add_signed(offset.into())
}
