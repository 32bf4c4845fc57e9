//! A file's SFrame tables, as owned values.

use std::path::Path;

use anyhow::{Context as _, ensure};

use super::{Error, ErrorKind, Rules};
use crate::{
    sys::{file::open_at_once, user::with_own_rights},
    tables::{
        elf::Binary,
        sframe::{self, PcType, Recovery, Table},
    },
};

/// A function in an SFrame table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function {
    /// Its address when the file is loaded without a bias.
    pub start: u64,
    /// Its length in bytes.
    pub size: u32,
    /// For a run of equal stubs, such as a PLT: the length of each. Rows then describe one stub.
    pub stub_size: Option<u8>,
    /// In the table's order.
    pub rows: Vec<Row>,
}

/// How to find a function's caller, from one instruction up to the next row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// From the start of the function or stub.
    pub offset: u32,
    /// With the table's fixed offsets filled in.
    pub rules: Rules,
}

/// Reads the functions of every SFrame table in a 64-bit ELF file, as the file has them, right or
/// wrong. A file without SFrame has none.
///
/// # Errors
///
/// If the file cannot be read, is not ELF, or has a damaged table.
pub fn read_sframe(path: impl AsRef<Path>) -> Result<Vec<Function>, Error> {
    let path = path.as_ref();
    let read = || {
        let (binary, mut functions) =
            (Binary::open(with_own_rights(|| open_at_once(path))?)?, Vec::new());
        for (_, table) in sframe::tables(&binary) {
            read_table(&table?, &mut functions)?;
        }
        anyhow::Ok(functions)
    };
    read()
        .with_context(|| format!("cannot read {path:?}"))
        .map_err(|cause| Error::new(cause, ErrorKind::InvalidData))
}

fn read_table(table: &Table, functions: &mut Vec<Function>) -> anyhow::Result<()> {
    let header = &table.header;
    let fixed = |offset: i8| (offset != 0).then(|| Recovery::at_cfa(offset.into()));
    let mut row_count = 0;
    for index in 0..header.function_count {
        let function = table.function(index)?;
        // Functions could otherwise share their rows, and a small file fill all memory.
        row_count += u64::from(function.row_count);
        ensure!(
            row_count <= header.row_area_bytes.into(),
            "an SFrame table has more rows than bytes"
        );
        let row = |row: Result<sframe::Row, sframe::Error>| {
            let row = row?;
            let mut rules = row.rules(header)?;
            if let Rules::Frame { ra, fp, .. } = &mut rules {
                (*ra, *fp) =
                    (ra.or(fixed(header.fixed_ra_offset)), fp.or(fixed(header.fixed_fp_offset)));
            }
            anyhow::Ok(Row { offset: row.start, rules })
        };
        functions.push(Function {
            start: function.start,
            size: function.size,
            stub_size: match function.pc_type {
                PcType::Increment => None,
                PcType::Mask { period } => Some(period),
            },
            rows: function.rows().map(row).collect::<Result<_, _>>()?,
        });
    }
    Ok(())
}
