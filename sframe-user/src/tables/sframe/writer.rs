//! Writes SFrame tables for tests. It shares only plain types with the reader.

use super::{Abi, Base, PcType, Recovery, Rules, Version};

#[derive(Debug)]
pub struct Table {
    pub address: u64,
    pub version: Version,
    pub abi: Abi,
    pub is_sorted: bool,
    pub is_pc_relative: bool,
    pub auxiliary_bytes: u8,
    pub functions: Vec<Function>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Function {
    pub start: u64,
    pub size: u32,
    pub pc_type: PcType,
    pub is_flex: bool,
    pub is_signal_frame: bool,
    pub uses_key_b: bool,
    pub rows: Vec<Row>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Row {
    pub start: u32,
    pub rules: Rules,
    pub ra_is_mangled: bool,
    pub word_width: u8,
}

struct Output {
    bytes: Vec<u8>,
    is_big_endian: bool,
}

impl Output {
    /// Appends values, each with its width.
    fn put(&mut self, fields: &[(u64, u8)]) {
        for (value, width) in fields {
            let start = self.bytes.len();
            self.bytes.extend(&value.to_le_bytes()[..usize::from(*width)]);
            if self.is_big_endian {
                self.bytes[start..].reverse();
            }
        }
    }

    fn length(&self) -> u64 {
        self.bytes.len() as u64
    }
}

impl Table {
    pub fn bytes(&self) -> Vec<u8> {
        let (mut index, mut rows) = (self.output(), self.output());
        for function in &self.functions {
            let field = self.address + 28 + u64::from(self.auxiliary_bytes) + index.length();
            let base = if self.is_sorted && !self.is_pc_relative { self.address } else { field };
            let start_bytes = if self.version == Version::V3 { 8 } else { 4 };
            index.put(&[(function.start.wrapping_sub(base), start_bytes)]);
            index.put(&[(function.size.into(), 4), (rows.length(), 4)]);

            let start_width = match function.size {
                ..=0x100 => 1u8,
                0x101..=0x1_0000 => 2,
                _ => 4,
            };
            let (is_mask, period) = match function.pc_type {
                PcType::Increment => (0, 0),
                PcType::Mask { period } => (1, period.into()),
            };
            let info = u64::from(start_width.ilog2())
                | is_mask << 4
                | u64::from(function.uses_key_b) << 5
                | u64::from(function.is_signal_frame) << 7;
            let (count, kind) = (function.rows.len() as u64, function.is_flex.into());
            match self.version {
                Version::V1 => index.put(&[(count, 4), (info, 1)]),
                Version::V2 => index.put(&[(count, 4), (info, 1), (period, 1), (0, 2)]),
                Version::V3 => rows.put(&[(count, 2), (info, 1), (kind, 1), (period, 1)]),
            }
            for row in &function.rows {
                rows.put(&[(row.start.into(), start_width)]);
                self.put_rules(&mut rows, row, function.is_flex);
            }
        }

        let flags = u8::from(self.is_sorted) | u8::from(self.is_pc_relative) << 2;
        let (abi, fixed_ra) = match self.abi {
            Abi::Aarch64BigEndian => (1, 0),
            Abi::Aarch64LittleEndian => (2, 0),
            Abi::Amd64 => (3, -8i8 as u8),
            Abi::S390x => (4, 0),
        };
        let row_count = self.functions.iter().map(|it| it.rows.len() as u64).sum();
        let mut header = self.output();
        header.put(&[(0xdee2, 2)]);
        header.bytes.extend([self.version as u8, flags, abi, 0, fixed_ra, self.auxiliary_bytes]);
        let counts = [self.functions.len() as u64, row_count, rows.length(), 0, index.length()];
        header.put(&counts.map(|count| (count, 4)));
        [header.bytes, vec![0xaa; self.auxiliary_bytes.into()], index.bytes, rows.bytes].concat()
    }

    /// A shared object that has nothing but this table.
    pub fn elf(&self) -> Vec<u8> {
        let (table, mut elf) = (self.bytes(), self.output());
        let machine = match self.abi {
            Abi::Aarch64BigEndian | Abi::Aarch64LittleEndian => object::elf::EM_AARCH64,
            Abi::Amd64 => object::elf::EM_X86_64,
            Abi::S390x => object::elf::EM_S390,
        };
        elf.bytes.extend([0x7f, b'E', b'L', b'F', 2, 1 + u8::from(elf.is_big_endian), 1, 0]);
        elf.put(&[(0, 8), (3, 2), (machine.into(), 2), (1, 4), (0, 8), (64, 8), (0, 8), (0, 4)]);
        elf.put(&[64, 56, 1, 0, 0, 0].map(|field| (field, 2)));
        elf.put(&[(object::elf::PT_GNU_SFRAME.into(), 4), (4, 4)]);
        let size = table.len() as u64;
        elf.put(&[120, self.address, self.address, size, size, 8].map(|field| (field, 8)));
        [elf.bytes, table].concat()
    }

    fn output(&self) -> Output {
        let is_big_endian = matches!(self.abi, Abi::Aarch64BigEndian | Abi::S390x);
        Output { bytes: Vec::new(), is_big_endian }
    }

    fn put_rules(&self, output: &mut Output, row: &Row, is_flex: bool) {
        let (mut words, mut is_on_sp) = (Vec::new(), false);
        if let Rules::Frame { mut cfa, ra, fp } = row.rules {
            is_on_sp = cfa.base == Base::Register(self.abi.sp_and_fp().0);
            if self.abi == Abi::S390x {
                cfa.offset = (cfa.offset - 160) / 8;
            }
            let words_of = |Recovery { base, offset, is_loaded }| match base {
                _ if !is_flex => vec![offset],
                Base::Cfa => vec![i64::from(is_loaded) << 1, offset],
                Base::Register(it) => {
                    vec![i64::from(it) << 3 | i64::from(is_loaded) << 1 | 1, offset]
                }
            };
            words.extend(words_of(cfa));
            if ra.is_none() && fp.is_some() && (is_flex || self.abi == Abi::S390x) {
                words.push(0);
            }
            words.extend([ra, fp].into_iter().flatten().flat_map(words_of));
        }
        let info = u64::from(is_on_sp)
            | (words.len() as u64) << 1
            | u64::from(row.word_width.ilog2()) << 5
            | u64::from(row.ra_is_mangled) << 7;
        output.put(&[(info, 1)]);
        words.into_iter().for_each(|word| output.put(&[(word as u64, row.word_width)]));
    }
}
