//! Tells interpreted methods apart.

use super::state::parts;
use crate::opaque;
use crate::script::{
    entry::{Entry, mix},
    memory::Memory,
    reading::Reading,
};

/// Marks an entry's identity as a method's address, and its position as one in the bytecode.
pub const INTERPRETED: u64 = 1 << 62;

/// A method that is running cannot be unloaded until another collection has begun, which changes
/// this. It is 0 if it cannot be read.
#[inline(always)]
pub fn epoch(reading: &mut Reading, memory: &mut impl Memory) -> u64 {
    let (layout, jvm, _) = parts(reading);
    if jvm.epoch == 0
        && memory.copy(layout.java_heap, 8, &mut jvm.spare)
        && memory.copy(jvm.spare[0].wrapping_add(layout.collections.into()), 4, &mut jvm.spare)
    {
        jvm.epoch = u64::from(jvm.spare[0] as u32) + 1;
    }
    jvm.epoch
}

/// A method that takes an unloaded one's address tends to get all its pointers too. So this goes by
/// its own name and its class's.
#[inline(always)]
pub fn fingerprint(reading: &mut Reading, memory: &mut impl Memory, method: u64) -> Option<u32> {
    let (layout, jvm, _) = parts(reading);
    let mut read = |base: u64, offset: u8, bytes: u64| {
        let is_read = memory.copy(base.wrapping_add(offset.into()), bytes, &mut jvm.spare);
        is_read.then(|| jvm.spare[0] & u64::MAX >> (64 - 8 * bytes))
    };
    let constant = read(method, layout.method_constant, 8)?;
    let pool = read(constant, layout.constant_pool, 8)?;
    let name = read(constant, layout.constant_name, 2)?;
    let name = read(pool.wrapping_add(8 * name), layout.pool_bytes, 8)?;
    let class = read(pool, layout.pool_class, 8)?;
    let class = read(class, layout.class_name, 8)?;
    let bytes = read(constant, layout.constant_code_size, 2)?;
    jvm.bytecode = constant.wrapping_add(layout.constant_bytes.into());
    jvm.bytecode_bytes = bytes as u32;
    let hash = hash_symbol(reading, memory, name, bytes | 1 << 32);
    let hash = hash_symbol(reading, memory, class, hash);
    parts(reading).1.fingerprint = hash as u32;
    (hash != 0).then_some(hash as u32)
}

/// Mixes in the end of a name, and the random number that the JVM gives each. It is 0 on failure, and
/// stays so.
#[inline(never)]
fn hash_symbol(reading: &mut Reading, memory: &mut impl Memory, symbol: u64, mut hash: u64) -> u64 {
    let (layout, jvm, _) = parts(reading);
    if hash == 0 || !memory.copy(symbol, 8, &mut jvm.spare) {
        return 0;
    }
    let [length, random] =
        [layout.symbol_length, layout.symbol_hash].map(|at| jvm.spare[0] >> (at % 8 * 8) & 0xffff);
    let taken = length.clamp(1, size_of_val(&jvm.spare) as u64);
    for word in &mut jvm.spare {
        // Or LLVM would clear them byte by byte.
        *word = opaque(0);
    }
    let end = symbol.wrapping_add(layout.symbol_body.into()).wrapping_add(length);
    if !memory.copy(end.wrapping_sub(taken), taken, &mut jvm.spare) {
        return 0;
    }
    hash = mix(hash, length << 16 | random);
    jvm.spare.iter().fold(hash, |hash, word| mix(hash, *word))
}

/// Sets the entry, if `place` is in the method's bytecode. A native method has 0 there, and during a
/// collection JDK 8 has an index.
#[inline(never)]
pub fn enter(reading: &mut Reading, memory: &mut impl Memory, method: u64, place: u64) -> bool {
    let epoch = epoch(reading, memory);
    let key = mix(mix(reading.process, epoch), method);
    let (_, jvm, recall) = parts(reading);
    match recall.get(key).filter(|_| epoch != 0) {
        Some([bytecode, rest]) => {
            (jvm.bytecode, jvm.bytecode_bytes) = (bytecode, rest as u32);
            jvm.fingerprint = (rest >> 32) as u32;
        }
        None if fingerprint(reading, memory, method).is_none() => return false,
        None => {}
    }
    let (_, jvm, recall) = parts(reading);
    let index = if place <= u16::MAX.into() { place } else { place.wrapping_sub(jvm.bytecode) };
    if index > jvm.bytecode_bytes.into() {
        // An agent may have replaced the method.
        recall.forget(key);
        return false;
    }
    let rest = u64::from(jvm.fingerprint) << 32 | u64::from(jvm.bytecode_bytes);
    recall.put(key, [jvm.bytecode, rest]);
    jvm.found.entry = Entry::frame(method | INTERPRETED, jvm.fingerprint, index as i32);
    true
}
