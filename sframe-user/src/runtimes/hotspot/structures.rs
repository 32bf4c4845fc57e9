//! A JVM's own tables of its fields and types, which it keeps for debuggers.
//!
//! Their names are in the file, but a constructor fills in the offsets. So those are read from each
//! process, which then cannot mislead us about another.

use anyhow::{Context as _, Result};
use foldhash::HashMap;

use crate::{
    runtimes::Bytes,
    tables::{elf::Binary, symbols::Exports},
};

/// A field has its type, its name, its own type, whether it is static, its offset and its address.
const FIELD_WORDS: usize = 6;
/// A type has its name, its base, three flags and its size.
const TYPE_WORDS: usize = 5;
const MAX_ROWS: usize = 4096;
const MAX_NAME_BYTES: usize = 256;

/// Variables, by the file's own addresses.
pub struct Tables {
    fields: u64,
    types: u64,
    /// The bytes of a row of each. They are set after the rows are.
    strides: [u64; 2],
}

impl Tables {
    pub fn of(symbols: &Exports) -> Option<Self> {
        let find = |name| Some(symbols.find(name)?.start);
        Some(Self {
            fields: find("gHotSpotVMStructs")?,
            types: find("gHotSpotVMTypes")?,
            strides: [
                find("gHotSpotVMStructEntryArrayStride")?,
                find("gHotSpotVMTypeEntryArrayStride")?,
            ],
        })
    }
}

fn text(binary: &Binary, address: u64) -> Option<&str> {
    let bytes = binary.bytes_at(address);
    let bytes = bytes.get(..MAX_NAME_BYTES).unwrap_or(bytes);
    std::ffi::CStr::from_bytes_until_nul(bytes).ok()?.to_str().ok()
}

#[derive(Clone, Copy)]
pub struct Member {
    /// A static one's address.
    pub offset: u64,
    pub bytes: u64,
}

pub struct Structures<'a> {
    /// With the names of their types.
    fields: HashMap<(&'a str, &'a str), (u64, &'a str)>,
    sizes: HashMap<&'a str, u64>,
}

impl<'a> Structures<'a> {
    /// `None` until the process has filled them in.
    pub fn read(
        tables: &Tables,
        binary: &'a Binary,
        bias: u64,
        memory: &mut dyn Bytes,
    ) -> Option<Self> {
        let strides = tables.strides.map(|it| memory.word(it.wrapping_add(bias)));
        (strides == [FIELD_WORDS, TYPE_WORDS].map(|words| Some(8 * words as u64))).then_some(())?;
        let name = |address: u64| text(binary, address.wrapping_sub(bias));
        let fields = rows::<FIELD_WORDS>(tables.fields.wrapping_add(bias), memory)?.into_iter();
        let field = |[owner, field, kind, is_static, offset, address]: [u64; FIELD_WORDS]| {
            let offset = if is_static as u32 == 0 { offset } else { address };
            Some(((name(owner)?, name(field)?), (offset, name(kind).unwrap_or_default())))
        };
        let types = rows::<TYPE_WORDS>(tables.types.wrapping_add(bias), memory)?.into_iter();
        let told = Self {
            fields: fields.filter_map(field).collect(),
            sizes: types.filter_map(|row| Some((name(row[0])?, row[4]))).collect(),
        };
        // Some compilers set the strides beforehand.
        (told.offset("nmethod::_compile_id").ok()? != 0 && told.size("nmethod").ok()? != 0)
            .then_some(told)
    }

    /// The first of these that it has, as in `nmethod::_method CompiledMethod::_method`.
    pub fn member(&self, names: &str) -> Result<Member> {
        let found = names.split(' ').find_map(|name| self.fields.get(&name.rsplit_once("::")?));
        let (offset, kind) = *found.with_context(|| format!("it does not tell of {names}"))?;
        let bytes = match kind.trim_start_matches("volatile ") {
            "int16_t" => 2,
            kind => self.sizes.get(kind).copied().unwrap_or(8),
        };
        Ok(Member { offset, bytes })
    }

    pub fn offset(&self, names: &str) -> Result<u64> {
        Ok(self.member(names)?.offset)
    }

    pub fn size(&self, name: &str) -> Result<u64> {
        self.sizes.get(name).copied().with_context(|| format!("it does not tell of {name}"))
    }
}

/// Up to the one without a name.
fn rows<const WORDS: usize>(variable: u64, memory: &mut dyn Bytes) -> Option<Vec<[u64; WORDS]>> {
    let (start, mut words) = (memory.word(variable)?, vec![0; MAX_ROWS * WORDS]);
    memory.read(start, bytemuck::cast_slice_mut(&mut words));
    Some(words.as_chunks().0.iter().copied().take_while(|row| row[0] != 0).collect())
}

impl Member {
    pub fn read(self, base: u64, memory: &mut dyn Bytes) -> Option<u64> {
        memory.number(base.wrapping_add(self.offset), self.bytes as usize)
    }

    /// From a copy of its structure.
    pub fn of(self, bytes: &[u8]) -> Option<u64> {
        let own = bytes.get(usize::try_from(self.offset).ok()?..)?.get(..self.bytes as usize)?;
        Some(own.iter().rfold(0, |high, low| high << 8 | u64::from(*low)))
    }

    /// For a place that some versions keep as a pointer, and others as an offset from `base`.
    pub fn place(self, bytes: &[u8], base: u64) -> Option<u64> {
        Some(self.of(bytes)?.wrapping_add(if self.bytes == 8 { 0 } else { base }))
    }
}
