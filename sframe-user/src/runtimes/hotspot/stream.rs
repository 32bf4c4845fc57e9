//! HotSpot's compressed numbers, and the tables of lines that are made of them.

/// A byte below this ends a number.
const LOW_BYTES: u8 = 192;
const MAX_NUMBER_BYTES: u32 = 5;

#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub bytes: &'a [u8],
    /// From JDK 20 each byte of a number is one higher, so that none is 0.
    pub excess: u8,
}

impl Stream<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    pub fn number(&mut self) -> Option<u32> {
        let mut sum = 0_u32;
        for index in 0..MAX_NUMBER_BYTES {
            let byte = self.byte()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.excess)?) << (6 * index));
            if byte < LOW_BYTES {
                break;
            }
        }
        Some(sum)
    }

    /// In two's complement.
    fn signed(&mut self) -> Option<u32> {
        self.number().map(|it| it >> 1 ^ (it & 1).wrapping_neg())
    }

    /// The line of a place in the bytecode, or 0. The table is in no order.
    pub fn line(mut self, place: u32) -> u32 {
        let (mut start, mut line) = (0_u32, 0_u32);
        let rows = std::iter::from_fn(|| {
            let steps = match self.byte()? {
                0 => return None,
                0xff => (self.signed()?, self.signed()?),
                both => (u32::from(both >> 3), u32::from(both & 7)),
            };
            (start, line) = (start.wrapping_add(steps.0), line.wrapping_add(steps.1));
            Some((start, line))
        });
        let mut best = (0, 0);
        for row in rows {
            if row.0 == place {
                return row.1;
            }
            best = if (best.0..place).contains(&row.0) { row } else { best };
        }
        best.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_both_encodings() {
        let read = |bytes, excess| Stream { bytes, excess }.number();
        assert_eq!([read(&[191], 0), read(&[200, 3], 0)], [Some(191), Some(200 + 3 * 64)]);
        assert_eq!([read(&[1], 1), read(&[200, 3], 1)], [Some(0), Some(199 + 2 * 64)]);
        assert_eq!([read(&[200], 0), read(&[0], 1)], [None, None]);
    }

    #[test]
    fn a_loop_goes_back_to_an_earlier_line() {
        // (0, 40), (4, 41), (9, 40)
        let table = Stream { bytes: &[0xff, 0, 80, 4 << 3 | 1, 0xff, 10, 1, 0], excess: 0 };
        assert_eq!([0, 3, 4, 8, 9, 99].map(|place| table.line(place)), [40, 40, 41, 41, 40, 40]);
    }
}
