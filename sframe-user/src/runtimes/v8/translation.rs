//! The frames that a deoptimisation would make, in V8 13.6. Maglev keeps no other record of what it
//! has inlined.

use super::positions::unsigned;

/// How many operands each operation has.
const OPERANDS: [u8; 45] = *b"643321343331003311101111111111111111101111121";
const INTERPRETED_FRAMES: [u8; 2] = [0, 1];
const BUILTIN_FRAMES: [u8; 2] = [2, 3];
const BEGINNINGS: [u8; 2] = [14, 15];
/// Repeats operations of an earlier translation. Higher codes do too, with their count in them.
const REPEAT: u8 = 44;

#[derive(Clone, Copy)]
struct Operation {
    code: u8,
    operands: [u64; 2],
}

#[derive(Debug, PartialEq, Eq)]
pub struct Frame {
    /// The index of its function among the literals.
    pub literal: u64,
    /// In its bytecode, unless it is a builtin.
    pub place: Option<i64>,
}

/// Those of the translation at `start`, outermost first.
pub fn frames(all: &[u8], start: usize) -> Option<Vec<Frame>> {
    let back = operation(&mut all.get(start..)?)?.operands[0];
    let base = if back == 0 {
        Vec::new()
    } else {
        operations(all.get(start.checked_sub(back as usize)?..)?, &[])?
    };
    let frame = |Operation { code, operands: [place, literal] }| {
        let place = Some(if place & 1 == 0 { 1 } else { -1 } * (place >> 1) as i64);
        let place = place.filter(|_| INTERPRETED_FRAMES.contains(&code));
        (place.is_some() || BUILTIN_FRAMES.contains(&code))
            .then_some(Frame { literal: literal >> 1, place })
    };
    Some(operations(&all[start..], &base)?.into_iter().filter_map(frame).collect())
}

fn operations(mut bytes: &[u8], base: &[Operation]) -> Option<Vec<Operation>> {
    let mut all = vec![operation(&mut bytes)?];
    while bytes.first().is_some_and(|code| !BEGINNINGS.contains(code)) {
        match operation(&mut bytes)? {
            Operation { code: REPEAT, operands: [count, _] } => {
                all.extend_from_slice(base.get(all.len()..)?.get(..count as usize)?);
            }
            other => all.push(other),
        }
    }
    Some(all)
}

fn operation(bytes: &mut &[u8]) -> Option<Operation> {
    let (code, mut operands) = (*bytes.split_off_first()?, [0; 2]);
    let Some(count) = OPERANDS.get(usize::from(code)) else {
        return Some(Operation { code: REPEAT, operands: [(code - REPEAT - 1).into(), 0] });
    };
    for index in 0..usize::from(count - b'0') {
        let operand = unsigned(bytes)?;
        operands.get_mut(index).into_iter().for_each(|it| *it = operand);
    }
    Some(Operation { code, operands })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_translation_repeats_its_base_in_step() {
        let base = [14, 0, 4, 4, 1, 10, 0, 0, 2, 37, 1, 6, 2, 0, 2];
        let all = [&base[..], &[14, 15, 4, 4, 45 + 2, 1, 18, 4, 0, 2]].concat();
        let frame = |literal, place| Frame { literal, place: Some(place) };
        assert_eq!(frames(&all, 0), Some(vec![frame(0, 5), frame(1, 3)]));
        assert_eq!(frames(&all, 15), Some(vec![frame(0, 5), frame(2, 9)]));
        assert_eq!(frames(&all[15..], 0), None);
    }
}
