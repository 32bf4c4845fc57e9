//! SFrame tables as JSON. It is written as it is read, so a huge table takes no memory.

use std::{cell::Cell, io::Write};

use anyhow::Result;
use serde::{Serialize, Serializer};

use super::{Inspected, notation};
use crate::tables::sframe::{Abi, Header, PcType, Row, Table};

/// An iterator that serialises, once, as an array.
pub(super) struct Streamed<I>(Cell<Option<I>>);

pub(super) fn streamed<I: Iterator>(items: I) -> Streamed<I> {
    Streamed(Cell::new(Some(items)))
}

impl<I: Iterator<Item: Serialize>> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.take().into_iter().flatten())
    }
}

#[derive(Serialize)]
struct File<Tables> {
    tables: Tables,
}

#[derive(Serialize)]
struct TableData<Functions> {
    address: u64,
    version: u8,
    flags: Vec<&'static str>,
    abi: &'static str,
    fixed_fp_offset: i8,
    fixed_ra_offset: i8,
    function_count: u32,
    row_count: u32,
    functions: Functions,
}

#[derive(Serialize)]
struct FunctionData<Rows> {
    name: Option<String>,
    start: u64,
    size: u32,
    /// For a run of equal stubs, the size of one.
    repeat_size: Option<u8>,
    flex: bool,
    signal_frame: bool,
    key_b: bool,
    rows: Rows,
}

#[derive(Serialize)]
struct RowData {
    /// Of the first stub, where they repeat.
    address: u64,
    offset: u32,
    ra_undefined: bool,
    ra_signed: bool,
    cfa: Option<String>,
    fp: Option<String>,
    ra: Option<String>,
}

/// `tables` have been verified, so no function or row is passed over here.
pub fn write(inspected: &Inspected, tables: &[Table], out: &mut impl Write) -> Result<()> {
    let tables = tables.iter().map(|table| {
        let header = &table.header;
        let functions = (0..header.function_count).filter_map(move |index| {
            let function = table.function(index).ok()?;
            Some(FunctionData {
                name: inspected.function_name(table, index),
                start: function.start,
                size: function.size,
                repeat_size: match function.pc_type {
                    PcType::Mask { period } => Some(period),
                    PcType::Increment => None,
                },
                flex: function.is_flex,
                signal_frame: function.is_signal_frame,
                key_b: function.uses_key_b,
                rows: streamed(
                    function
                        .rows()
                        .filter_map(move |row| row_data(header, function.start, &row.ok()?)),
                ),
            })
        });
        TableData {
            address: table.address,
            version: header.version as u8,
            flags: notation::flags(header),
            abi: match header.abi {
                Abi::Amd64 => "amd64",
                Abi::Aarch64LittleEndian => "aarch64",
                Abi::Aarch64BigEndian => "aarch64_be",
                Abi::S390x => "s390x",
            },
            fixed_fp_offset: header.fixed_fp_offset,
            fixed_ra_offset: header.fixed_ra_offset,
            function_count: header.function_count,
            row_count: header.row_count,
            functions: streamed(functions),
        }
    });
    super::write_json(&File { tables: streamed(tables) }, out)
}

fn row_data(header: &Header, function_start: u64, row: &Row) -> Option<RowData> {
    let columns = notation::sframe_columns(header, row, row.rules(header).ok()?);
    let ra_undefined = columns.is_none();
    let [cfa, fp, ra] = columns.map_or([None, None, None], |columns| columns.map(Some));
    Some(RowData {
        address: function_start.wrapping_add(row.start.into()),
        offset: row.start,
        ra_undefined,
        ra_signed: row.ra_is_mangled,
        cfa,
        fp,
        ra,
    })
}
