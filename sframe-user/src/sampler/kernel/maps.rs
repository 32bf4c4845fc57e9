//! What aya lacks for our maps: plain values, memory mapping and accounting.

use std::{
    fs,
    os::fd::{AsFd as _, AsRawFd as _},
    sync::atomic::AtomicU64,
};

use anyhow::{Context as _, Result, bail};
use aya::{
    Ebpf,
    maps::{Map, MapData},
};
use memmap2::{MmapOptions, MmapRaw};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: the two traits promise the same.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

pub fn take(bpf: &mut Ebpf, name: &str) -> Result<Map> {
    bpf.take_map(name).with_context(|| format!("the BPF object has no map {name}"))
}

/// An array map's elements, in our memory.
pub struct MappedArray {
    pub memory: MmapRaw,
    _map: MapData,
}

impl MappedArray {
    pub fn new(map: Map) -> Result<Self> {
        let Map::Array(map) = map else { bail!("only an array can be mapped") };
        let info = map.info()?;
        let bytes = info.value_size() as usize * info.max_entries() as usize;
        let memory = MmapOptions::new().len(bytes).map_raw(map.fd().as_fd().as_raw_fd());
        Ok(Self { memory: memory.context("cannot map a BPF array")?, _map: map })
    }

    /// For an array that we use through nothing else.
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned and lives as long as `self`, and we use only atomics on it.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.memory.len() / 8) }
    }
}

/// Descriptors of all maps, to ask the kernel how much memory they lock.
pub struct Accounts(Vec<std::os::fd::OwnedFd>);

impl Accounts {
    pub fn new(bpf: &Ebpf) -> Result<Self> {
        let descriptors = bpf.maps().filter_map(|(_, map)| match map {
            Map::Array(map)
            | Map::CgroupArray(map)
            | Map::HashMap(map)
            | Map::LruHashMap(map)
            | Map::RingBuf(map) => Some(map.fd().as_fd().try_clone_to_owned()),
            _ => None,
        });
        Ok(Self(descriptors.collect::<Result<_, _>>()?))
    }

    pub fn locked_bytes(&self) -> u64 {
        let locked = |map: &std::os::fd::OwnedFd| {
            let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", map.as_raw_fd())).ok()?;
            info.lines().find_map(|line| line.strip_prefix("memlock:")?.trim().parse::<u64>().ok())
        };
        self.0.iter().filter_map(locked).sum()
    }
}
