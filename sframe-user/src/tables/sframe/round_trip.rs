//! What the writer writes, the reader reads.

use super::{Abi, Error, Header, Table, random, writer};

const ABIS: [Abi; 4] = [Abi::Amd64, Abi::Aarch64LittleEndian, Abi::Aarch64BigEndian, Abi::S390x];

fn read(table: &Table, index: u32) -> Result<writer::Function, Error> {
    let function = table.function(index)?;
    let rows = function.rows().map(|row| {
        let row = row?;
        Ok(writer::Row {
            start: row.start,
            rules: row.rules(&table.header)?,
            ra_is_mangled: row.ra_is_mangled,
            word_width: row.word_width,
        })
    });
    Ok(writer::Function {
        start: function.start,
        size: function.size,
        pc_type: function.pc_type,
        is_flex: function.is_flex,
        is_signal_frame: function.is_signal_frame,
        uses_key_b: function.uses_key_b,
        rows: rows.collect::<Result<_, _>>()?,
    })
}

#[test]
fn written_tables_read_back_equal() {
    for (number, written) in random::tables(&ABIS, 10).enumerate() {
        let bytes = written.bytes();
        let table = Table::parse(&bytes, written.address).unwrap();
        let header = table.header;
        assert_eq!((header.version, header.abi), (written.version, written.abi));
        assert_eq!(header.has(Header::FDE_SORTED), written.is_sorted);
        assert_eq!(header.has(Header::FDE_FUNC_START_PCREL), written.is_pc_relative);
        assert_eq!(header.table_bytes(), bytes.len() as u64);
        assert_eq!(header.function_count as usize, written.functions.len());
        for (index, function) in (0..).zip(written.functions) {
            assert_eq!(read(&table, index), Ok(function), "table {number}, function {index}");
        }
        let cut = Table::parse(&bytes[..bytes.len() - 1], written.address);
        assert_eq!(cut.err(), Some(Error::Truncated("table")));
    }
}
