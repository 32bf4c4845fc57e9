//! The notes in which a file lists its USDT probes.

use bytes::Buf as _;
use object::{Endianness, elf::FileHeader64, read::elf::NoteIterator};

use crate::tables::elf::Binary;

/// Addresses are the file's own.
pub struct Note {
    pub provider: String,
    pub name: String,
    pub arguments: String,
    pub address: u64,
    /// A counter that the kernel raises to switch the probe on, or 0.
    pub semaphore: u64,
}

pub fn notes(binary: &Binary) -> Vec<Note> {
    let base = binary.sections(".stapsdt.base").first().map(|section| section.extent.address);
    let sections = binary.sections(".note.stapsdt");
    let notes = sections.iter().filter_map(|section| {
        NoteIterator::<FileHeader64<Endianness>>::new(
            Endianness::default(),
            4,
            binary.data(section.extent),
        )
        .ok()
    });
    notes
        .flat_map(|notes| notes.map_while(Result::ok))
        .filter_map(|note| parse(note.desc(), base))
        .collect()
}

fn parse(mut note: &[u8], base: Option<u64>) -> Option<Note> {
    let mut word = || note.try_get_u64_ne().ok();
    let (address, stated_base, semaphore) = (word()?, word()?, word()?);
    // prelink moves the code, and leaves the notes as they were.
    let moved = base.map_or(0, |base| base.wrapping_sub(stated_base));
    let mut texts =
        note.split(|byte| *byte == 0).map(|text| String::from_utf8_lossy(text).into_owned());
    Some(Note {
        provider: texts.next()?,
        name: texts.next()?,
        arguments: texts.next()?,
        address: address.wrapping_add(moved),
        semaphore: if semaphore == 0 { 0 } else { semaphore.wrapping_add(moved) },
    })
}
