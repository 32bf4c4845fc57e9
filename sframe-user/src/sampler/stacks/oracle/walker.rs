//! Walks a stopped thread as the kernel side would: the same step function, on encoded pages.

use std::{
    fs::File,
    ops::Range,
    os::unix::fs::FileExt as _,
    path::{Path, PathBuf},
    sync::Arc,
};

use foldhash::HashMap;
use sframe_common::{
    arch::{HOST, Registers},
    packed::PackedRule,
    page::{self, PAGE_BYTES, PageKey, Words},
    record::MAX_USER_FRAMES,
    step::{Cursor, ThreadReader},
    stop::{Stop, WalkState},
};

use super::tracee::Tid;
use crate::{
    sampler::{
        kernel,
        process::{self, Code, Image, Module},
    },
    tables::{
        elf::{Binary, corpus},
        rows::Tables,
    },
};

pub struct Walk {
    /// The PC, then the return addresses.
    pub frames: Vec<u64>,
    pub stop: Option<Stop>,
}

pub struct Mapping {
    addresses: Range<u64>,
    pub bias: u64,
    pub module: Arc<Module>,
}

pub fn mapping_at(mappings: &[Mapping], address: u64) -> Option<&Mapping> {
    mappings.iter().find(|mapping| mapping.addresses.contains(&address))
}

#[derive(Default)]
pub struct Walker {
    modules: HashMap<PathBuf, Arc<Module>>,
    pages: HashMap<PageKey, Encoded>,
}

impl Walker {
    pub fn mappings(&mut self, tid: Tid) -> Vec<Mapping> {
        let mapped = process::executable_mappings(tid as u32).unwrap_or_default();
        let mapping = |mapped: kernel::events::Mapped| {
            let module = self.module(&mapped.file.path)?;
            let binary = image(&module).tables.binary();
            let bias = binary.load_bias(mapped.addresses.clone(), mapped.file_offset)?;
            Some(Mapping { addresses: mapped.addresses, bias, module })
        };
        mapped.into_iter().filter_map(mapping).collect()
    }

    fn module(&mut self, path: &Path) -> Option<Arc<Module>> {
        if !self.modules.contains_key(path) {
            let binary = match path.to_str()? {
                "[vdso]" => corpus::from_bytes(process::own_vdso()?),
                _ => Binary::open(File::open(path).ok()?),
            };
            let tables = Tables::new(binary.unwrap());
            let image = Image::new(self.modules.len() as u32, tables);
            self.modules.insert(path.into(), Module::new(path, Code::File(Arc::new(image))));
        }
        self.modules.get(path).cloned()
    }

    pub fn walk(&mut self, mappings: &[Mapping], registers: &Registers, memory: &File) -> Walk {
        let mut thread = StoppedThread { registers, memory, chunks: Vec::new() };
        let mut cursor = Cursor::new(&HOST, registers);
        let mut frames = Vec::new();
        while frames.len() < MAX_USER_FRAMES {
            let Some(rule) = self.rule(mappings, cursor.lookup_address().0) else {
                return Walk { frames, stop: Some(Stop::BadReturnAddress) };
            };
            frames.push(cursor.pc);
            match cursor.step(&HOST, &rule, &mut thread) {
                WalkState::WALKING => {}
                status => return Walk { frames, stop: status.stop() },
            }
        }
        Walk { frames, stop: Some(Stop::TooDeep) }
    }

    fn rule(&mut self, mappings: &[Mapping], address: u64) -> Option<PackedRule> {
        let mapping = mapping_at(mappings, address)?;
        let (image, address) = (image(&mapping.module), address.wrapping_sub(mapping.bias));
        let key = PageKey { table: image.table, page: (address / PAGE_BYTES) as u32 };
        let encode = |page| Encoded(kernel::encode(key, &page, true));
        let find = |page: &Encoded| page::find_rule(page, 0, key, address as u16);
        let early = || encode(image.tables.page_from_tables(key.page));
        let page = self.pages.entry(key).or_insert_with(early);
        find(page).or_else(|| {
            *page = encode(image.tables.page(key.page));
            find(page)
        })
    }
}

pub fn image(module: &Module) -> &Image {
    let Code::File(image) = &module.code else { unreachable!("only files are mapped") };
    image
}

struct Encoded(Vec<u32>);

impl Words for Encoded {
    fn word(&self, index: u64) -> u64 {
        // A granule is read before it is known to be there.
        self.0.get(index as usize).map_or(0, |word| (*word).into())
    }
}

struct StoppedThread<'a> {
    registers: &'a Registers,
    memory: &'a File,
    /// What has been read so far, by address. A system call for each word would be slow.
    chunks: Vec<(u64, Vec<u8>)>,
}

impl ThreadReader for StoppedThread<'_> {
    fn read_ahead(&mut self, address: u64) -> Option<u64> {
        self.read(address)
    }

    fn read(&mut self, address: u64) -> Option<u64> {
        let word = |(start, bytes): &(u64, Vec<u8>)| {
            let rest = bytes.get(address.checked_sub(*start)? as usize..)?;
            Some(u64::from_ne_bytes(*rest.first_chunk()?))
        };
        self.chunks.iter().find_map(word).or_else(|| {
            let mut bytes = vec![0; 2048];
            let count = self.memory.read_at(&mut bytes, address).ok()?;
            bytes.truncate(count);
            self.chunks.push((address, bytes));
            word(self.chunks.last()?)
        })
    }

    fn entry_word(&self, index: u64) -> u64 {
        self.registers[index as usize]
    }

    fn signature_mask(&self) -> u64 {
        // The programs map nothing above 48 bits.
        u64::MAX << 48
    }
}
