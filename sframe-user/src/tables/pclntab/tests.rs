use super::{function::Position, *};

const TEXT: u64 = 0x40_1000;
/// One inlined call: of the function named at 6, from offset 2.
const CALLS: [u8; 16] = [0, 0, 0, 0, 6, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0];

/// `outer` has 12 bytes of code and 4 of padding. Its last 8 bytes of code are `inner`, inlined.
fn table() -> Vec<u8> {
    let words = |words: &[u32]| words.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>();
    let runs: [&[u8]; 5] =
        [&[0], &[2, 1, 16, 11, 0], &[2, 12, 0], &[22, 4, 20, 8, 0], &[0, 4, 2, 8, 0]];
    let index = [0, 16, 16, 0];
    let record = [0, 0, 0, 0, 1, 6, 9, 3, 0, 0, 4 << 24, 0, 0, 14, !0, !0, !0, 0];
    let parts = [
        b"outer\0inner\0".to_vec(),
        words(&[0]),
        b"a.go\0".to_vec(),
        runs.concat(),
        [words(&index), words(&record)].concat(),
    ];
    let mut bytes = b"\xf1\xff\xff\xff\0\0\x01\x08".to_vec();
    bytes.extend([1u64, 1, 0].iter().flat_map(|word| word.to_le_bytes()));
    let mut offset = 72;
    for part in &parts {
        bytes.extend((offset as u64).to_le_bytes());
        offset += part.len();
    }
    [bytes, parts.concat()].concat()
}

#[test]
fn sizes_lines_and_inlined_calls() {
    let bytes = table();
    let table = Table::parse(&bytes, TEXT, &CALLS).unwrap();
    let function = table.function_at(TEXT + 15).unwrap();
    let sizes: Vec<_> = function.frame_sizes().collect();
    assert_eq!(sizes, [(TEXT..TEXT + 1, 0), (TEXT + 1..TEXT + 12, 8)]);
    let at = |function, line| Position { function, path: b"a.go", line };
    assert_eq!(function.positions(TEXT + 3).unwrap(), [at(b"outer", 10)]);
    assert_eq!(function.positions(TEXT + 4).unwrap(), [at(b"inner", 20), at(b"outer", 10)]);
    assert!(table.function_at(TEXT - 1).is_none() && table.function_at(TEXT + 16).is_none());
}

#[test]
fn a_call_inlined_into_itself_has_no_names() {
    let (bytes, mut calls) = (table(), CALLS);
    calls[8] = 4;
    let function = Table::parse(&bytes, TEXT, &calls).unwrap().function(0).unwrap();
    assert_eq!(function.positions(TEXT + 4), None);
}

#[test]
fn damaged_tables_keep_runs_inside_their_function() {
    let sound = table();
    let cut = (0..sound.len()).map(|length| sound[..length].to_vec());
    let changed = (0..sound.len()).flat_map(|at| [0, 1, 0x7f, 0x80, 0xff].map(|byte| (at, byte)));
    let changed = changed.map(|(at, byte)| [&sound[..at], &[byte], &sound[at + 1..]].concat());
    for bytes in cut.chain(changed) {
        let table = Table::parse(&bytes, TEXT, &CALLS);
        let Some(function) = table.and_then(|table| table.function_at(TEXT + 4)) else { continue };
        assert!(function.positions(TEXT + 4).is_none_or(|positions| !positions.is_empty()));
        for (run, _) in function.frame_sizes() {
            assert!(function.addresses.start <= run.start && run.end <= function.addresses.end);
        }
    }
}
