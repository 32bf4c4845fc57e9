//! The table's header, and its index of functions.

/// What differs between the formats.
#[derive(Debug)]
pub(super) struct Format {
    pub(super) magic: [u8; 6],
    /// The size of the fixed part of a function's record.
    pub(super) record_bytes: usize,
    pub(super) inlined_call_bytes: usize,
    /// Where an inlined call has its name. The call site's offset follows.
    pub(super) inlined_name: usize,
    /// The index of `types` among the words of the runtime's `moduledata`.
    pub(super) types_word: usize,
}

pub(super) const FORMATS: [Format; 2] = [
    Format {
        magic: *b"\xf1\xff\xff\xff\0\0",
        record_bytes: 44,
        inlined_call_bytes: 16,
        inlined_name: 4,
        types_word: 37,
    },
    Format {
        magic: *b"\xf0\xff\xff\xff\0\0",
        record_bytes: 40,
        inlined_call_bytes: 20,
        inlined_name: 12,
        types_word: 35,
    },
];

/// A longer name or path is taken for damage.
pub(super) const MAX_STRING_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub(super) format: &'static Format,
    /// The unit of distances in code.
    pub(super) quantum: u8,
    pub(super) text_start: u64,
    /// Each function's start and the offset of its record, then the end of the last function.
    pub(super) index: &'a [[u8; 8]],
    pub(super) records: &'a [u8],
    pub(super) names: &'a [u8],
    /// Each compilation unit's files, as offsets in `paths`.
    pub(super) units: &'a [u8],
    pub(super) paths: &'a [u8],
    pub(super) runs: &'a [u8],
    pub(super) function_data: &'a [u8],
}

impl<'a> Table<'a> {
    /// `text_start` is the address of `runtime.text`. `function_data` are the bytes from
    /// `go:func.*` on, without which inlined calls are unknown.
    pub fn parse(bytes: &'a [u8], text_start: u64, function_data: &'a [u8]) -> Option<Self> {
        let format = FORMATS.iter().find(|format| bytes.starts_with(&format.magic))?;
        let &[quantum @ (1 | 2 | 4), 8] = bytes.get(6..8)? else { return None };
        let word = |index: usize| usize::try_from(u64_at(bytes, index * 8)?).ok();
        let part = |index| bytes.get(word(index)?..word(index + 1)?);
        let records = bytes.get(word(8)?..)?;
        // No offset from the start can overflow.
        text_start.checked_add(u32::MAX.into())?;
        Some(Self {
            format,
            quantum,
            text_start,
            index: records.as_chunks().0.get(..=word(1)?)?,
            records,
            names: part(4)?,
            units: part(5)?,
            paths: part(6)?,
            runs: part(7)?,
            function_data,
        })
    }

    pub fn function_count(&self) -> usize {
        self.index.len() - 1
    }

    /// The start of a function. Past the last one, that one's end.
    pub fn start_of(&self, index: usize) -> u64 {
        self.start_in(&self.index[index.min(self.function_count())])
    }

    pub(super) fn start_in(&self, &[a, b, c, d, ..]: &[u8; 8]) -> u64 {
        self.text_start + u64::from(u32::from_le_bytes([a, b, c, d]))
    }
}

pub(super) fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes.get(offset..)?.first_chunk().copied().map(u32::from_le_bytes)
}

pub(super) fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    bytes.get(offset..)?.first_chunk().copied().map(u64::from_le_bytes)
}

pub(super) fn string_at(strings: &[u8], offset: u32) -> Option<&[u8]> {
    let rest = strings.get(offset as usize..)?;
    let rest = rest.get(..MAX_STRING_BYTES).unwrap_or(rest);
    rest.get(..memchr::memchr(0, rest)?)
}
