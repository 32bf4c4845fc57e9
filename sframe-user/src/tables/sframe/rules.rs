//! What a row's data words mean.

use super::{Abi, Error, Header, Row, Version, fields::sign_extend};

/// Where a frame's caller is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rules {
    /// The return address is undefined: the frame has no caller.
    Outermost,
    /// An ordinary frame. Where `ra` or `fp` is `None` and the table has no fixed offset for it, the
    /// value is still in its register.
    Frame {
        /// The canonical frame address, which is the caller's stack pointer.
        cfa: Recovery,
        /// The return address.
        ra: Option<Recovery>,
        /// The caller's frame pointer.
        fp: Option<Recovery>,
    },
}

/// `base + offset`, or what is stored there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// What the offset is from.
    pub base: Base,
    /// In bytes.
    pub offset: i64,
    /// Whether the value is stored at that address, rather than being it.
    pub is_loaded: bool,
}

/// What an offset is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The canonical frame address.
    Cfa,
    /// A register, by its DWARF number. The table's word is not checked.
    Register(u32),
}

impl Recovery {
    pub(crate) fn at_cfa(offset: i64) -> Self {
        Self { base: Base::Cfa, offset, is_loaded: true }
    }

    fn register(register: u32, offset: i64) -> Self {
        Self { base: Base::Register(register), offset, is_loaded: false }
    }
}

impl Abi {
    /// The DWARF numbers of SP and FP.
    pub fn sp_and_fp(self) -> (u32, u32) {
        match self {
            Self::Amd64 => (7, 6),
            Self::Aarch64BigEndian | Self::Aarch64LittleEndian => (31, 29),
            Self::S390x => (15, 11),
        }
    }

    fn cfa_offset(self, word: i64) -> i64 {
        if self == Self::S390x { word * 8 + 160 } else { word }
    }
}

impl Row<'_> {
    pub fn rules(&self, header: &Header) -> Result<Rules, Error> {
        match self.word_count() {
            0 if header.version == Version::V1 => Err(Error::BadWordCount(0)),
            0 => Ok(Rules::Outermost),
            _ if self.is_flex => self.flex_rules(header),
            _ => self.default_rules(header),
        }
    }

    fn default_rules(&self, header: &Header) -> Result<Rules, Error> {
        let bad_count = Error::BadWordCount(self.word_count());
        let mut words = self.words().map(|word| sign_extend(word.into(), self.word_width));
        let (sp, fp) = header.abi.sp_and_fp();
        let offset = header.abi.cfa_offset(words.next().ok_or(bad_count)?);
        let cfa = Recovery::register(if self.cfa_is_on_sp { sp } else { fp }, offset);

        let is_s390x = header.abi == Abi::S390x;
        let saved = |word: i64| {
            if is_s390x && header.version == Version::V2 && word & 1 != 0 {
                Recovery::register((word >> 1) as u32, 0)
            } else {
                Recovery::at_cfa(word)
            }
        };
        let ra = if header.fixed_ra_offset == 0 { words.next() } else { None };
        let ra = ra.filter(|word| !(is_s390x && *word == 0)).map(saved);
        let fp = words.next().map(saved);
        words.next().map_or(Ok(Rules::Frame { cfa, ra, fp }), |_| Err(bad_count))
    }

    fn flex_rules(&self, header: &Header) -> Result<Rules, Error> {
        let bad_count = Error::BadWordCount(self.word_count());
        if !matches!(self.word_count(), 2 | 4 | 5 | 6) {
            return Err(bad_count);
        }
        let mut words = self.words();
        let mut next_rule = |is_cfa: bool| {
            // Control words are unsigned (A8). A zero is padding, and has no offset after it.
            let control = words.next().unwrap_or(0);
            if control & 4 != 0 || (is_cfa && control & 1 == 0) {
                return Err(Error::BadControlWord(control));
            }
            if control == 0 {
                return Ok(None);
            }
            Ok(Some(Recovery {
                base: if control & 1 == 0 { Base::Cfa } else { Base::Register(control >> 3) },
                offset: sign_extend(words.next().ok_or(bad_count)?.into(), self.word_width),
                is_loaded: control & 2 != 0,
            }))
        };
        let mut cfa = next_rule(true)?.ok_or(bad_count)?;
        cfa.offset = header.abi.cfa_offset(cfa.offset);
        let (ra, fp) = (next_rule(false)?, next_rule(false)?);
        words.next().map_or(Ok(Rules::Frame { cfa, ra, fp }), |_| Err(bad_count))
    }
}
