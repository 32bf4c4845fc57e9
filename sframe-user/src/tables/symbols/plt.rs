//! The stubs through which a file calls into other files.

use std::ops::Range;

use foldhash::HashMap;
use object::{
    Endianness,
    elf::{self, Rela64, Sym64},
    read::elf::{Rela, SectionHeader, Sym},
};

use super::sections::{Header, Sections, string_at};
use crate::tables::elf::entries;

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const ENDBR64: &[u8] = b"\xf3\x0f\x1e\xfa";
const BTI_C: &[u8] = b"\x5f\x24\x03\xd5";
/// Of a stub that has no neighbour to tell.
const USUAL_BYTES: u64 = 16;

/// Where the stubs are, which is cheaper to learn than their names.
pub fn ranges(sections: &Sections) -> Vec<Range<u64>> {
    SECTIONS.iter().filter_map(|name| Some(sections.addresses(sections.named(name)?))).collect()
}

/// Stubs and the symbols that they lead to.
pub struct Stubs {
    /// Ascending.
    stubs: Vec<(Range<u64>, Target)>,
    strings: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Target {
    Named(u32),
    /// The function at this address chooses it.
    Chosen(u64),
}

/// How a stub refers to its relocation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reference {
    Slot(u64),
    /// The half of a stub that asks the dynamic linker.
    Index(usize),
}

impl Stubs {
    /// Decodes each stub for the slot that it jumps through: linkers differ in the stubs' order.
    pub fn read(sections: &Sections) -> Option<Self> {
        let endian = sections.endian;
        let found = SECTIONS.iter().filter_map(|name| decode(sections, sections.named(name)?));
        let found: Vec<_> = found.collect();
        let mut targets: HashMap<_, _> =
            found.iter().flatten().map(|(_, it)| (*it, None)).collect();
        // A static program has none.
        let header = sections.of_type(elf::SHT_DYNSYM);
        let symbols = header.and_then(|it| sections.read(it)).unwrap_or_default();
        let symbols = entries::<Sym64<Endianness>>(&symbols);
        for name in [".rela.plt", ".rela.dyn", ".rela.iplt"] {
            let table = sections.named(name).and_then(|header| sections.read(header));
            let relocations = entries::<Rela64<Endianness>>(table.as_deref().unwrap_or_default());
            for (index, relocation) in relocations.iter().enumerate() {
                let target = match relocation.r_sym(endian, false) as usize {
                    0 => Target::Chosen(relocation.r_addend(endian) as u64),
                    at => Target::Named(symbols.get(at).map_or(0, |it| it.st_name(endian))),
                };
                let by_index = (name == ".rela.plt").then_some(Reference::Index(index));
                for reference in
                    by_index.into_iter().chain([Reference::Slot(relocation.r_offset(endian))])
                {
                    targets.entry(reference).and_modify(|it| *it = Some(target));
                }
            }
        }
        let mut stubs = Vec::new();
        for section in found {
            let known = |(start, reference)| Some((start, targets[&reference]?));
            let starts: Vec<(u64, _)> = section.into_iter().filter_map(known).collect();
            // Those of one section have one size.
            let bytes = starts.windows(2).map(|it| it[1].0 - it[0].0).min().unwrap_or(USUAL_BYTES);
            stubs.extend(starts.into_iter().map(|(at, it)| (at..at.saturating_add(bytes), it)));
        }
        stubs.sort_unstable_by_key(|(stub, _)| stub.start);
        let strings = header.and_then(|it| sections.read(sections.get(it.sh_link(endian))?));
        Some(Self { stubs, strings: strings.unwrap_or_default() })
    }

    /// `chosen_by` names the function for which the code at an address chooses a variant.
    pub fn target<'a>(
        &'a self,
        address: u64,
        chosen_by: impl Fn(u64) -> Option<&'a [u8]>,
    ) -> Option<&'a [u8]> {
        let before = &self.stubs[..self.stubs.partition_point(|(stub, _)| stub.start <= address)];
        match before.last().filter(|(stub, _)| stub.contains(&address))?.1 {
            Target::Named(name) => Some(string_at(&self.strings, name)).filter(|it| !it.is_empty()),
            Target::Chosen(chooser) => chosen_by(chooser),
        }
    }
}

/// Wherever a stub may start, what it refers to.
fn decode(sections: &Sections, header: &Header) -> Option<Vec<(u64, Reference)>> {
    let (code, first) = (sections.read(header)?, header.sh_addr(sections.endian));
    first.checked_add(code.len() as u64)?;
    let on_x86_64 = |offset: usize| {
        let start = first + offset as u64;
        Some((start, x86_64_reference(&code[offset..], start)?))
    };
    let on_aarch64 = |offset: usize| {
        let start = first + offset as u64;
        let landing = if code[..offset].ends_with(BTI_C) { BTI_C.len() as u64 } else { 0 };
        Some((start - landing, Reference::Slot(aarch64_slot(&code[offset..], start)?)))
    };
    match sections.machine {
        elf::EM_X86_64 => Some((0..code.len()).step_by(8).filter_map(on_x86_64).collect()),
        elf::EM_AARCH64 => Some((0..code.len()).step_by(4).filter_map(on_aarch64).collect()),
        _ => None,
    }
}

/// After any `endbr64`, one of:
/// - `[mov $index, %r11d] [bnd] jmp *slot(%rip)`
/// - `mov slot(%rip), %r11`, for a retpoline
/// - `push $index; [bnd] jmp`
fn x86_64_reference(code: &[u8], address: u64) -> Option<Reference> {
    let jump = match *code.strip_prefix(ENDBR64).unwrap_or(code) {
        [0x68, a, b, c, d, 0xe9, ..] | [0x68, a, b, c, d, 0xf2, 0xe9, ..] => {
            return Some(Reference::Index(u32::from_le_bytes([a, b, c, d]) as usize));
        }
        [0x41, 0xbb, _, _, _, _, ref jump @ ..] | [0xf2, ref jump @ ..] | ref jump => jump,
    };
    let operand = jump.strip_prefix(b"\xff\x25").or_else(|| jump.strip_prefix(b"\x4c\x8b\x1d"));
    let (distance, rest) = operand?.split_first_chunk()?;
    let next = address + (code.len() - rest.len()) as u64;
    next.checked_add_signed(i32::from_le_bytes(*distance).into()).map(Reference::Slot)
}

/// `adrp x16, slot; ldr x17, [x16, :lo12:slot]`
fn aarch64_slot(code: &[u8], address: u64) -> Option<u64> {
    let (adrp, rest) = code.split_first_chunk()?;
    let (adrp, ldr) = (u32::from_le_bytes(*adrp), u32::from_le_bytes(*rest.first_chunk()?));
    if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    let pages = i64::from((adrp << 8) as i32 >> 13) << 2 | i64::from(adrp >> 29 & 3);
    (address & !0xfff).checked_add_signed((pages << 12) + i64::from(ldr >> 10 & 0xfff) * 8)
}

/// Where `code` leads if it is only `[endbr64] jmp target`, or `[bti c] b target`.
pub fn sole_jump(code: &[u8], address: u64) -> Option<u64> {
    let end = address.checked_add(code.len() as u64)?;
    if cfg!(target_arch = "x86_64") {
        match *code.strip_prefix(ENDBR64).unwrap_or(code) {
            [0xe9, a, b, c, d] => end.checked_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
            [0xeb, distance] => end.checked_add_signed((distance as i8).into()),
            _ => None,
        }
    } else {
        let jump = code.strip_prefix(BTI_C).unwrap_or(code);
        let jump = Some(i32::from_le_bytes(jump.try_into().ok()?)).filter(|it| it >> 26 == 5)?;
        (end - 4).checked_add_signed((jump << 6 >> 4).into())
    }
}
