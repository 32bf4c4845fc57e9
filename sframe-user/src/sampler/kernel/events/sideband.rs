//! Parses perf's side-band records.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt as _};

use bytes::Buf as _;
use perf_event_open_sys::bindings as abi;
use sframe_common::time::Time;

use super::{Change, Event, FileName, Mapped, Timed, c_text};
use crate::{
    sampler::kernel::loaded::{LoadedCode, Owner},
    sys::file::FileOffset,
};

const HEADER_BYTES: usize = 8;

/// Skips the records that we have no use for, and ends at a malformed one.
pub fn parse(mut records: &[u8]) -> impl Iterator<Item = Timed> {
    std::iter::from_fn(move || {
        let mut header = records;
        let (kind, misc) = (header.try_get_u32_ne().ok()?, header.try_get_u16_ne().ok()?);
        let record = records.split_off(..usize::from(header.try_get_u16_ne().ok()?))?;
        let (body, time) = record.get(HEADER_BYTES..)?.split_last_chunk()?;
        let time = Time::from_nanos(u64::from_ne_bytes(*time));
        Some(event(kind, misc, body, time).map(|event| Timed { time, event }))
    })
    .flatten()
}

fn event(kind: u32, misc: u16, mut body: &[u8], time: Time) -> Option<Event> {
    if kind == abi::PERF_RECORD_KSYMBOL {
        return kernel_code(body);
    }
    let pid = body.try_get_u32_ne().ok()?;
    let change = match kind {
        abi::PERF_RECORD_MMAP2 => Change::Mapped(mapped(body, time)?),
        abi::PERF_RECORD_COMM => {
            let (tid, name) = (body.try_get_u32_ne().ok()?, c_text(body).into());
            match u32::from(misc) & abi::PERF_RECORD_MISC_COMM_EXEC {
                0 => (tid == pid).then_some(Change::Renamed { name })?,
                _ => Change::Executed { name },
            }
        }
        abi::PERF_RECORD_FORK | abi::PERF_RECORD_EXIT => {
            let (parent, tid) = (body.try_get_u32_ne().ok()?, body.try_get_u32_ne().ok()?);
            let forked = kind == abi::PERF_RECORD_FORK;
            (tid == pid).then_some(if forked {
                Change::Forked { parent }
            } else {
                Change::MainThreadExited
            })?
        }
        _ => return None,
    };
    // A process outside our PID namespace has no number.
    (pid as i32 > 0).then_some(Event::Change { pid, change })
}

fn kernel_code(mut body: &[u8]) -> Option<Event> {
    const UNREGISTER: u16 = 1;
    let (start, length) = (body.try_get_u64_ne().ok()?, body.try_get_u32_ne().ok()?);
    let (_kind, flags) = (body.try_get_u16_ne().ok()?, body.try_get_u16_ne().ok()?);
    let owner = Owner::Announced(String::from_utf8_lossy(c_text(body)).into());
    let extent = LoadedCode { addresses: start..start.checked_add(length.into())?, owner };
    Some(Event::KernelCode { extent, is_loaded: flags & UNREGISTER == 0 })
}

fn mapped(mut body: &[u8], time: Time) -> Option<Mapped> {
    let tid = body.try_get_u32_ne().ok()?;
    let (start, length) = (body.try_get_u64_ne().ok()?, body.try_get_u64_ne().ok()?);
    let file_offset = FileOffset(body.try_get_u64_ne().ok()?);
    let device = rustix::fs::makedev(body.try_get_u32_ne().ok()?, body.try_get_u32_ne().ok()?);
    let (inode, generation) = (body.try_get_u64_ne().ok()?, body.try_get_u64_ne().ok()?);
    let _protection_and_flags = body.try_get_u64_ne().ok()?;
    let file = FileName { device, inode, generation, path: OsStr::from_bytes(c_text(body)).into() };
    Some(Mapped {
        addresses: start..start.checked_add(length)?,
        file_offset,
        file,
        tid,
        time: Some(time),
    })
}
