//! V8's tables from places in code to places in the source.

/// Bytecodes that widen the operands of the next one: each second of them does so twice.
const PREFIXES: u8 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position(pub u64);

impl Position {
    /// In UTF-16 units from the start of the script.
    pub fn offset(self) -> Option<u32> {
        let is_in_script = self.0 & 1 == 0;
        ((self.0 >> 1 & ((1 << 30) - 1)) as u32).checked_sub(1).filter(|_| is_in_script)
    }

    /// The index of the inlined call that it lies in.
    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

pub fn unsigned(bytes: &mut &[u8]) -> Option<u64> {
    let mut reader = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
    let number = gimli::leb128::read::unsigned(&mut reader).ok();
    *bytes = reader.slice();
    number
}

fn signed(bytes: &mut &[u8]) -> Option<i64> {
    unsigned(bytes).map(|it| (it >> 1) as i64 ^ -((it & 1) as i64))
}

/// The last position at or before `place`, or else the first.
pub fn find(mut table: &[u8], place: i64) -> Position {
    let (mut at, mut position, mut found) = (-1_i64, 0_i64, None);
    while let Some((step, change)) = signed(&mut table).zip(signed(&mut table)) {
        // The sign tells statements from expressions.
        (at, position) =
            (at.saturating_add(if step < 0 { !step } else { step }), position.wrapping_add(change));
        if at > place && found.is_some() {
            break;
        }
        found = Some(Position(position as u64));
    }
    found.unwrap_or_default()
}

/// The place in the bytecode that baseline code has at `offset`. Its table has the length of the
/// prologue, and then that of each bytecode's instructions.
pub fn in_bytecode(mut table: &[u8], bytecode: &[u8], sizes: &[u8], offset: u64) -> Option<i64> {
    let (mut end, mut place, mut next) = (unsigned(&mut table)?, -1, 0);
    while end <= offset {
        let first = *bytecode.get(next)?;
        let (prefix, scale) =
            if first < PREFIXES { (1, 1 + usize::from(first % 2)) } else { (0, 0) };
        let size =
            sizes.get(scale * (sizes.len() / 3) + usize::from(*bytecode.get(next + prefix)?))?;
        (place, next) = (next as i64, next + prefix + usize::from(*size));
        end = end.checked_add(unsigned(&mut table)?)?;
    }
    Some(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_has_the_last_position_before_it() {
        // At -1 the offset 9, at 3 an expression at 14, and at 5 a statement at 12.
        let table = [0, 40, 9, 20, 4, 7];
        let offsets = [-1, 2, 3, 4, 5, 99].map(|place| find(&table, place).offset());
        assert_eq!(offsets, [9, 9, 14, 14, 12, 12].map(Some));
        assert_eq!(find(&[], 0).offset(), None);
    }

    #[test]
    fn a_prefix_belongs_to_its_bytecode() {
        let sizes = [1, 1, 1, 1, 2, 1, 1, 1, 1, 3, 1, 1, 1, 1, 5];
        let (table, bytecode) = ([10, 5, 5, 5], [4, 9, 0, 4, 9, 9, 4, 9]);
        let places = [9, 10, 15, 24, 25].map(|at| in_bytecode(&table, &bytecode, &sizes, at));
        assert_eq!(places, [Some(-1), Some(0), Some(2), Some(6), None]);
    }
}
