use super::*;
use crate::tables::elf::corpus;

/// readelf shows only the first of these tables, and can be wrong about its addresses.
#[test]
fn unmerged_tables_agree_with_the_symbols() {
    use Version::*;
    for (name, versions) in [
        ("x86_64-2.43-lld", &[V2, V2][..]),
        ("x86_64-2.46.1-lld", &[V3, V3]),
        ("x86_64-2.45.1-mold", &[V2, V2]),
        ("x86_64-mixed-gold", &[V3, V2, V1]),
        ("x86_64-2.40-reloc.o", &[V1]),
        ("x86_64-2.43-reloc.o", &[V2]),
    ] {
        let binary = corpus::open(name);
        let symbols: Vec<_> = binary.function_symbols().collect();
        let tables: Vec<_> = tables(&binary).into_iter().map(|(_, it)| it.unwrap()).collect();
        assert_eq!(tables.iter().map(|it| it.header.version).collect::<Vec<_>>(), versions);
        for table in tables {
            for index in 0..table.header.function_count {
                let Function { start, size, .. } = table.function(index).unwrap();
                assert!(symbols.contains(&(start..start + u64::from(size))), "{name} {start:#x}");
            }
        }
    }
}

#[test]
fn leftovers_in_the_segment_are_not_tables() {
    const E_SHOFF: usize = 40;
    let binary = corpus::open("x86_64-mixed-ld2.45.1");
    let stripped = corpus::edited(&binary, |bytes| bytes[E_SHOFF..][..8].fill(0));
    let [(_, by_segment)] = tables(&stripped)[..] else { panic!("not one table") };
    assert_eq!(by_segment.unwrap().header, tables(&binary)[0].1.unwrap().header);
}

#[test]
fn errors_name_the_damage() {
    let binary = corpus::open("synth-v3-aarch64-flex");
    let error = |offset: usize, value: u8| {
        let mut bytes = binary.data(tables(&binary)[0].0).to_vec();
        bytes[offset] = value;
        let read = || {
            let table = Table::parse(&bytes, 0)?;
            table.function(0)?.rows().try_for_each(|row| row?.rules(&table.header).map(drop))
        };
        read().unwrap_err()
    };
    // The header, one index entry, then the function's attributes and its first row.
    let (attributes, row) = (28 + 16, 28 + 16 + 5);
    assert_eq!(error(0, 0), Error::BadMagic(0xde00));
    assert_eq!(error(2, 4), Error::UnknownVersion(4));
    assert_eq!(error(3, 0x0d), Error::UnknownFlags(8));
    assert_eq!(error(4, 9), Error::UnknownAbi(9));
    assert_eq!(error(11, 0xff), Error::Truncated("table"));
    assert_eq!(error(8, 0), Error::NoSuchFunction(0));
    assert_eq!(error(attributes + 1, 0xff), Error::Truncated("row area"));
    assert_eq!(error(attributes + 2, 3), Error::BadWidth(3));
    assert_eq!(error(attributes + 3, 2), Error::UnknownFdeType(2));
    assert_eq!(error(row + 1, 3 << 1), Error::BadWordCount(3));
    assert_eq!(error(row + 2, 2), Error::BadControlWord(2));
}
