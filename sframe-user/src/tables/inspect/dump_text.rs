//! SFrame tables as `readelf --sframe` prints them.

use std::io::Write;

use anyhow::Result;

use super::{
    Inspected,
    notation::{self, RA_UNDEFINED},
};
use crate::{
    sys::text::printable,
    tables::sframe::{Function, Header, PcType, Table, Version},
};

pub fn write(
    inspected: &Inspected,
    tables: &[Table],
    with_names: bool,
    out: &mut impl Write,
) -> Result<()> {
    for (number, table) in tables.iter().enumerate() {
        if number > 0 {
            writeln!(out)?;
        }
        write_header(&table.header, out)?;
        for index in 0..table.header.function_count {
            let function = table.function(index)?;
            writeln!(out)?;
            // On a line of its own, so that every other line is readelf's.
            if let Some(name) = with_names.then(|| inspected.function_name(table, index)).flatten()
            {
                writeln!(out, "    <{}>:", printable(&name))?;
            }
            write_function(&table.header, index, &function, out)?;
        }
    }
    Ok(())
}

fn write_header(header: &Header, out: &mut impl Write) -> Result<()> {
    let flags = notation::flags(header).join(",\n           ");
    writeln!(out, "Contents of the SFrame section .sframe:\n  Header :\n")?;
    writeln!(out, "    Version: SFRAME_VERSION_{}", header.version as u8)?;
    writeln!(out, "    Flags: {}", if flags.is_empty() { "NONE" } else { &flags })?;
    for (register, offset) in [("FP", header.fixed_fp_offset), ("RA", header.fixed_ra_offset)] {
        if offset != 0 && header.version != Version::V1 {
            writeln!(out, "    CFA fixed {register} offset: {offset}")?;
        }
    }
    writeln!(out, "    Num FDEs: {}\n    Num FREs: {}", header.function_count, header.row_count)?;
    Ok(writeln!(out, "\n  Function Index :")?)
}

fn write_function(
    header: &Header,
    index: u32,
    function: &Function,
    out: &mut impl Write,
) -> Result<()> {
    write!(
        out,
        "    func idx [{index}]: pc = {:#x}, size = {} bytes",
        function.start, function.size
    )?;
    let attributes = [(function.is_signal_frame, "S"), (function.is_flex, "F")];
    let attributes: String =
        attributes.into_iter().filter_map(|(has, letter)| has.then_some(letter)).collect();
    if !attributes.is_empty() {
        write!(out, ", attr = \"{attributes}\"")?;
    }
    writeln!(out, "{}", if function.uses_key_b { ", pauth = B key" } else { "" })?;

    let (title, base) = match function.pc_type {
        PcType::Increment => ("STARTPC", function.start),
        PcType::Mask { .. } => ("STARTPC[m]", 0),
    };
    writeln!(out, "    {title:16}{:10}{:10}{:13}", "CFA", "FP", "RA")?;
    for row in function.rows() {
        let row = row?;
        write!(out, "    {:016x}  ", base.wrapping_add(row.start.into()))?;
        match notation::sframe_columns(header, &row, row.rules(header)?) {
            Some([cfa, fp, ra]) => writeln!(out, "{cfa:10}{fp:10}{ra:13}")?,
            None => writeln!(out, "{RA_UNDEFINED}")?,
        }
    }
    Ok(())
}
