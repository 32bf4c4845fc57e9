//! Names, late, the code that a profile has no lines for.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{Function, Kind, Line, Mapping, Profile};
use crate::{
    names::{Name, Namer, Shelf},
    sampler::process::Code,
    tables::elf::Binary,
};

pub struct Renamer {
    pub shelf: Shelf,
    namer: Namer,
    /// Whether any file has had the build id of any mapping.
    pub has_matched: bool,
}

impl Renamer {
    pub fn new(shelf: Shelf) -> Self {
        let mut namer = Namer::default();
        namer.remember();
        Self { shelf, namer, has_matched: false }
    }

    pub fn rename(&mut self, profile: &mut Profile) {
        if self.shelf.is_empty() {
            return;
        }
        let mut unnamed = BTreeMap::<u32, Vec<usize>>::new();
        for (at, location) in profile.locations.iter().enumerate() {
            if let Some(mapping) =
                location.mapping.filter(|_| profile.kind_of(location) == Kind::Native)
            {
                let lacks_lines = location.lines.iter().all(|line| line.line == 0);
                unnamed.entry(mapping).or_default().extend(lacks_lines.then_some(at));
            }
        }
        let mut added = IndexSet::<Function, RandomState>::default();
        for (mapping, locations) in unnamed {
            let addresses = locations.iter().map(|at| profile.locations[*at].address);
            let names = self.names(&profile.mappings[mapping as usize], addresses.collect());
            for (at, names) in locations.into_iter().zip(names.unwrap_or_default()) {
                // Without its binary, a debug file does not know the stubs, which were named before.
                if names.iter().all(|name| name.function.contains("+0x")) {
                    continue;
                }
                let line = |Name { function: name, system_name, source_file, line }| {
                    let function = added.insert_full(Function { name, system_name, source_file }).0;
                    Line { function: (profile.functions.len() + function) as u32, line }
                };
                profile.locations[at].lines = names.into_iter().map(line).collect();
            }
        }
        profile.functions.extend(added);
    }

    fn names(&mut self, mapping: &Mapping, mut addresses: Vec<u64>) -> Option<Vec<Vec<Name>>> {
        let id = hex::decode(&mapping.build_id).ok().filter(|id| !id.is_empty())?;
        self.has_matched |= self.shelf.has(&id);
        let module = (!addresses.is_empty()).then(|| self.shelf.module(&id, &mapping.path))??;
        let Code::File(image) = &module.code else { return None };
        let bias = mapping.bias(image.tables.binary())?;
        self.has_matched = true;
        addresses.iter_mut().for_each(|address| *address = address.wrapping_sub(bias));
        Some(self.namer.name_all(&module, &addresses))
    }
}

impl Mapping {
    /// What its addresses have above the file's own: nothing in our profiles, but others' have those
    /// of the process. A debug file's segments have no offsets to go by.
    pub fn bias(&self, binary: &Binary) -> Option<u64> {
        const PAGE: u64 = 4096;
        let starts = binary.code_starts();
        match starts[..] {
            _ if starts.contains(&self.addresses.start) => Some(0),
            _ if binary.has_code() => binary.load_bias(self.addresses.clone(), self.file_offset),
            [only] => Some(self.addresses.start.wrapping_sub(only / PAGE * PAGE)),
            _ => None,
        }
    }
}
