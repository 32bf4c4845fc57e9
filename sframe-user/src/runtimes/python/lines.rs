//! Decodes a code object's table of lines.

/// The three formats that CPython has had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    /// Pairs: so many bytes on, the line moves by so much. Positions are in bytes.
    Steps,
    /// Pairs: the next so many bytes are so many lines on. Positions are in units of 2 bytes.
    Ranges,
    /// Entries of varying length, with columns. Positions are in units.
    Locations,
}

const STARTS_ENTRY: u8 = 0x80;

impl Table {
    /// From each position on, the line or 0. What a table that `is_cut` does not reach has none.
    pub fn decode(self, table: &[u8], first_line: u32, is_cut: bool) -> Box<[(i32, u32)]> {
        let mut rows = vec![(i32::MIN, first_line)];
        let mut add = |position: i32, line: u32| {
            rows.pop_if(|(start, _)| *start == position);
            if rows.last().is_none_or(|(_, last)| *last != line) {
                rows.push((position, line));
            }
        };
        let (mut position, mut line) = (0, first_line);
        let mut moved = |by: i32| {
            line = line.wrapping_add_signed(by);
            line.try_into().map_or(0, i32::unsigned_abs)
        };
        match self {
            Self::Steps => {
                for &[bytes, step] in table.as_chunks().0 {
                    position += i32::from(bytes);
                    add(position, moved((step as i8).into()));
                }
            }
            Self::Ranges => {
                for &[bytes, step] in table.as_chunks().0 {
                    add(
                        position,
                        if step as i8 == i8::MIN { 0 } else { moved((step as i8).into()) },
                    );
                    position += i32::from(bytes / 2);
                }
            }
            Self::Locations => {
                let mut entries = table.chunk_by(|_, next| next & STARTS_ENTRY == 0);
                if is_cut {
                    entries.next_back();
                }
                for entry in entries {
                    let line = match entry[0] >> 3 & 15 {
                        kind @ 10..=12 => moved(i32::from(kind) - 10),
                        13 | 14 => moved(signed_number(&entry[1..])),
                        15 => 0,
                        _ => moved(0),
                    };
                    add(position, line);
                    position += i32::from(entry[0] & 7) + 1;
                }
            }
        }
        if is_cut || self != Self::Steps {
            add(position, 0);
        }
        rows.into()
    }
}

/// Six bits a byte, the lowest first. The seventh says that more follow, and bit 0 is the sign.
fn signed_number(bytes: &[u8]) -> i32 {
    let mut number = 0;
    for (shift, byte) in (0..u32::BITS).step_by(6).zip(bytes) {
        number |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    let size = (number >> 1) as i32;
    if number & 1 == 0 { size } else { -size }
}
