//! Names the frames of one JVM.

use anyhow::Result;
use sframe_common::{
    address::CodeAddress,
    script::{
        Description, Entry, Reading,
        hotspot::{self, INTERPRETED, Kind, Layout},
        reader,
    },
};

use super::{
    layout::{CODE, layout},
    method::Methods,
    stream::Stream,
    structures::{Member, Structures},
};
use crate::runtimes::{Bytes, Compiler, Place, PlaceKind};

const MAX_HEADER_BYTES: u64 = 1024;
const MAX_TABLE_BYTES: u64 = 4 << 20;
const MAX_INLINED: usize = 256;
/// Each has the offset of an instruction, that of its scope, and two more numbers.
const POINT_BYTES: usize = 16;

pub struct Jvm {
    layout: Layout,
    methods: Methods,
    /// The variable that has the address to which Java code returns when the JVM has called it.
    call_stub: u64,
    header_bytes: u64,
    used: Member,
    name: Member,
    code: Member,
    frame_complete: Member,
    id: Member,
    method: Member,
    points: Member,
    points_end: Member,
    scopes: Member,
    /// From JDK 23, those three are offsets from this pointer rather than from the blob.
    side_table: Option<Member>,
    /// The table of the methods that scopes refer to is at the sum of these.
    inlined: Vec<Member>,
}

impl Jvm {
    pub fn new(version: u32, told: &Structures) -> Result<Self> {
        let methods = Methods::new(version, told)?;
        let side_table = told.member("nmethod::_immutable_data").ok();
        let inlined: &[&str] = match (told.member("CodeBlob::_mutable_data"), side_table) {
            (Ok(_), _) => &["CodeBlob::_mutable_data", "CodeBlob::_relocation_size"],
            (_, Some(_)) => &["CodeBlob::_data_offset", "nmethod::_metadata_offset"],
            _ => &["nmethod::_metadata_offset"],
        };
        Ok(Self {
            layout: layout(version, told, &methods)?,
            methods,
            call_stub: told.offset("StubRoutines::_call_stub_return_address")?,
            header_bytes: told.size("nmethod")?,
            used: told.member("HeapBlock::Header::_used")?,
            name: told.member("CodeBlob::_name")?,
            code: told.member(CODE)?,
            frame_complete: told.member("CodeBlob::_frame_complete_offset")?,
            id: told.member("nmethod::_compile_id")?,
            method: told.member("nmethod::_method CompiledMethod::_method")?,
            points: told.member("nmethod::_scopes_pcs_offset")?,
            points_end: told
                .member("nmethod::_dependencies_offset nmethod::_scopes_data_offset")?,
            scopes: told
                .member("CompiledMethod::_scopes_data_begin nmethod::_scopes_data_offset")?,
            side_table,
            inlined: inlined.iter().map(|name| told.member(name)).collect::<Result<_>>()?,
        })
    }

    /// The header of the entry's compiled method, if that is still there.
    fn guarded(&self, entry: Entry, memory: &mut dyn Bytes) -> Option<Vec<u8>> {
        let block_bytes = u64::from(self.layout.block_bytes);
        let (block, bytes) =
            (entry.address().wrapping_sub(block_bytes), block_bytes + self.header_bytes);
        let mut block = memory.bytes(block, bytes, MAX_HEADER_BYTES)?;
        let header = block.split_off(block_bytes as usize);
        let is_alive = self.used.of(&block)? == 1 && self.method.of(&header)? != 0;
        (is_alive && self.id.of(&header)? == u64::from(entry.guard)).then_some(header)
    }

    fn compiled(&self, entry: Entry, memory: &mut dyn Bytes) -> Option<Vec<Place>> {
        let (blob, header) = (entry.address(), self.guarded(entry, memory)?);
        let offset =
            blob.wrapping_add(entry.position as u64).wrapping_sub(self.code.place(&header, blob)?);
        let base = self.side_table.map_or(Some(blob), |it| it.of(&header))?;
        let (start, end) =
            (self.points.place(&header, base)?, self.points_end.place(&header, base)?);
        let points = memory.bytes(start, end.wrapping_sub(start), MAX_TABLE_BYTES)?;
        // A call has a point at its return address. Other instructions are nearest to the next.
        let mut points = points.as_chunks::<POINT_BYTES>().0.iter().map(|it| bytemuck::cast(*it));
        let next =
            points.find(|[at, scope, ..]: &[i32; 4]| i64::from(*at) > offset as i64 && *scope > 0);
        let is_starting = offset < self.frame_complete.of(&header)? as u16 as u64;

        let places = match next.filter(|_| !is_starting) {
            Some([_, scope, ..]) => self.scopes(blob, &header, base, scope as u32, memory)?,
            None => vec![self.methods.place(
                self.method.of(&header)?,
                is_starting.then_some(0),
                memory,
            )?],
        };
        self.guarded(entry, memory).map(|_| places)
    }

    fn scopes(
        &self,
        blob: u64,
        header: &[u8],
        base: u64,
        mut scope: u32,
        memory: &mut dyn Bytes,
    ) -> Option<Vec<Place>> {
        let (scopes, mut places) = (self.scopes.place(header, base)?, Vec::new());
        let table = self.inlined.iter().try_fold(blob, |base, it| it.place(header, base))?;
        while scope != 0 {
            let mut bytes = [0; 15];
            let length = memory.read(scopes.wrapping_add(scope.into()), &mut bytes);
            let mut stream = Stream { bytes: &bytes[..length], excess: self.methods.excess };
            let (caller, number, index) = (stream.number()?, stream.number()?, stream.number()?);
            let method = memory.word(table.wrapping_add(8 * u64::from(number.checked_sub(1)?)))?;
            places.push(self.methods.place(method, Some(index.saturating_sub(1)), memory)?);
            scope = (places.len() <= MAX_INLINED).then_some(caller)?;
        }
        Some(places)
    }

    fn stub(&self, pc: CodeAddress, entry: Entry, memory: &mut dyn Bytes) -> Option<Place> {
        let code = Kind(entry.position.unsigned_abs().into());
        let (kind, name) = if code == Kind::CONTINUATION {
            (PlaceKind::Gap, "frozen frames".to_owned())
        } else if code == Kind::METHOD {
            (PlaceKind::Stub, "method stub".to_owned())
        } else if memory.word(self.call_stub)? == pc.0.wrapping_add(1) {
            (PlaceKind::Stub, "call stub".to_owned())
        } else {
            let (address, mut name) = (self.name.read(entry.address(), memory)?, [0; 128]);
            memory.read(address, &mut name);
            let name = std::ffi::CStr::from_bytes_until_nul(&name).ok()?;
            (PlaceKind::Stub, name.to_string_lossy().into_owned())
        };
        Some(Place { kind, function: format!("[{name}]"), file: String::new(), line: 0 })
    }
}

impl Compiler for Jvm {
    fn describe(&self, description: &mut Description) {
        (description.reader, description.detail) =
            (reader::HOTSPOT, bytemuck::must_cast(self.layout));
    }

    fn places(
        &self,
        (pc, entry): (CodeAddress, Entry),
        reading: &mut Reading,
        mut memory: &mut dyn Bytes,
    ) -> Option<Vec<Place>> {
        if hotspot::is_stub(entry) {
            return Some(vec![self.stub(pc, entry, memory)?]);
        }
        if entry.address() & INTERPRETED == 0 {
            return self.compiled(hotspot::unmarked(entry), memory);
        }
        let method = entry.address() & !INTERPRETED;
        (hotspot::fingerprint(reading, &mut memory, method)? == entry.guard).then_some(())?;
        let place = self.methods.place(method, Some(entry.position as u32), memory)?;
        (hotspot::fingerprint(reading, &mut memory, method)? == entry.guard).then(|| vec![place])
    }
}
