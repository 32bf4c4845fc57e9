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

const SECTIONS: [&str; 3] = [".plt", ".plt.sec", ".plt.got"];

/// Where the stubs are, which is cheaper to learn than their names.
pub fn ranges(sections: &Sections) -> Vec<Range<u64>> {
    SECTIONS.iter().filter_map(|name| Some(sections.addresses(sections.named(name)?))).collect()
}

/// Stubs and the symbols that they lead to.
pub struct Stubs {
    stubs: Vec<(Range<u64>, u32)>,
    strings: Vec<u8>,
}

impl Stubs {
    /// Decodes each stub for the slot that it jumps through: linkers differ in the stubs' order.
    pub fn read(sections: &Sections) -> Option<Self> {
        let endian = sections.endian;
        let mut by_slot = HashMap::default();
        for header in SECTIONS.iter().filter_map(|name| sections.named(name)) {
            by_slot.extend(decode(sections, header).unwrap_or_default());
        }
        let header = sections.of_type(elf::SHT_DYNSYM)?;
        let symbols = sections.read(header)?;
        let symbols = entries::<Sym64<Endianness>>(&symbols);
        let mut stubs = Vec::new();
        for name in [".rela.plt", ".rela.dyn"] {
            let table = sections.named(name).and_then(|header| sections.read(header));
            let relocations = entries::<Rela64<Endianness>>(table.as_deref().unwrap_or_default());
            stubs.extend(relocations.iter().filter_map(|relocation| {
                let stub = by_slot.remove(&relocation.r_offset(endian))?;
                Some((stub, symbols.get(relocation.r_sym(endian, false) as usize)?.st_name(endian)))
            }));
        }
        Some(Self { stubs, strings: sections.read(sections.get(header.sh_link(endian))?)? })
    }

    pub fn target(&self, address: u64) -> Option<&[u8]> {
        let (_, name) = self.stubs.iter().find(|(stub, _)| stub.contains(&address))?;
        Some(string_at(&self.strings, *name)).filter(|name| !name.is_empty())
    }
}

/// Each stub's slot and addresses.
fn decode(sections: &Sections, header: &Header) -> Option<Vec<(u64, Range<u64>)>> {
    type Decoder = fn(&[u8], u64) -> Option<u64>;
    let (step, length, slot): (usize, u64, Decoder) = match sections.machine {
        elf::EM_X86_64 if header.sh_entsize(sections.endian) == 8 => (8, 8, x86_64_slot),
        elf::EM_X86_64 => (16, 16, x86_64_slot),
        // Branch protection pads the stubs, so try every instruction.
        elf::EM_AARCH64 => (4, 16, aarch64_slot),
        _ => return None,
    };
    let code = sections.read(header)?;
    let stubs = (0..code.len()).step_by(step).filter_map(|offset| {
        let start = header.sh_addr(sections.endian).checked_add(offset as u64)?;
        Some((slot(&code[offset..], start)?, start..start.checked_add(length)?))
    });
    Some(stubs.collect())
}

/// `[endbr64] [bnd] jmp *slot(%rip)`
fn x86_64_slot(code: &[u8], address: u64) -> Option<u64> {
    let jump = code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(code);
    let jump = jump.strip_prefix(b"\xf2").unwrap_or(jump);
    let (distance, rest) = jump.strip_prefix(b"\xff\x25")?.split_first_chunk()?;
    let next = address.checked_add((code.len() - rest.len()) as u64)?;
    next.checked_add_signed(i32::from_le_bytes(*distance).into())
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
        match *code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(code) {
            [0xe9, a, b, c, d] => end.checked_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
            [0xeb, distance] => end.checked_add_signed((distance as i8).into()),
            _ => None,
        }
    } else {
        let jump = code.strip_prefix(b"\x5f\x24\x03\xd5").unwrap_or(code);
        let jump = Some(i32::from_le_bytes(jump.try_into().ok()?)).filter(|it| it >> 26 == 5)?;
        (end - 4).checked_add_signed((jump << 6 >> 4).into())
    }
}
