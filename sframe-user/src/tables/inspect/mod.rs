//! Shows and checks a file's unwind tables. Nothing here needs privilege.

pub mod check;
pub mod dump_json;
pub mod dump_rows;
pub mod dump_text;
mod inspected;
mod notation;

pub use inspected::{Inspected, is_walkable_elf};

/// An I/O error stays one, so that a closed pipe is recognised.
fn write_json(value: &impl serde::Serialize, out: &mut impl std::io::Write) -> anyhow::Result<()> {
    serde_json::to_writer(&mut *out, value).map_err(std::io::Error::from)?;
    Ok(writeln!(out)?)
}
