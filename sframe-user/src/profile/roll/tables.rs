//! The names, places and labels that a roll's profiles share.

use std::{borrow::Borrow, hash::Hash};

use anyhow::{Context as _, Result, ensure};
use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;
use prost::Message as _;

use super::fields::{Fields, append, refill};
use crate::profile::output::pprof::{proto, wire::tag};

/// What an entry takes besides its content, roughly.
pub const ENTRY_BYTES: usize = 56;

/// Entries refer to each other as in pprof. Their own ids are left at 0, and follow from their places.
pub struct Tables {
    strings: IndexSet<Box<[u8]>, RandomState>,
    mappings: IndexSet<proto::Mapping, RandomState>,
    functions: IndexSet<proto::Function, RandomState>,
    locations: IndexSet<proto::Location, RandomState>,
    pub label_sets: IndexSet<Vec<proto::Label>, RandomState>,
    pub bytes: usize,
}

impl Default for Tables {
    fn default() -> Self {
        Self {
            strings: IndexSet::from_iter([Box::default()]),
            mappings: IndexSet::default(),
            functions: IndexSet::default(),
            locations: IndexSet::default(),
            label_sets: IndexSet::default(),
            bytes: 0,
        }
    }
}

impl Tables {
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.strings.iter().for_each(|text| append(out, tag::STRING, text));
        for (id, it) in (1..).zip(&self.mappings) {
            append(out, tag::MAPPING, &proto::Mapping { id, ..*it }.encode_to_vec());
        }
        for (id, it) in (1..).zip(&self.functions) {
            append(out, tag::FUNCTION, &proto::Function { id, ..*it }.encode_to_vec());
        }
        for (id, it) in (1..).zip(&self.locations) {
            append(out, tag::LOCATION, &proto::Location { id, ..it.clone() }.encode_to_vec());
        }
    }
}

/// Gives what one file refers to its place in the tables, when it is first asked for.
pub struct Translator<'a> {
    tables: &'a mut Tables,
    file: &'a Fields<'a>,
    /// By the file's own order. 0 stands for an entry that has not been asked for.
    strings: Vec<u32>,
    mappings: Vec<u32>,
    functions: Vec<u32>,
    locations: Vec<u32>,
    label_sets: HashMap<Vec<proto::Label>, u32>,
    location: proto::Location,
}

impl<'a> Translator<'a> {
    pub fn new(tables: &'a mut Tables, file: &'a Fields<'a>) -> Self {
        Self {
            tables,
            file,
            strings: vec![0; file.strings.len()],
            mappings: vec![0; file.mappings.len()],
            functions: vec![0; file.functions.len()],
            locations: vec![0; file.locations.len()],
            label_sets: HashMap::default(),
            location: proto::Location::default(),
        }
    }

    pub fn string(&mut self, index: i64) -> Result<i64> {
        let known = self.strings.get_mut(index as usize);
        let known = known.with_context(|| format!("it does not have string {index}"))?;
        if *known == 0 {
            let Tables { strings, bytes, .. } = self.tables;
            let text = self.file.strings[index as usize];
            *known = intern(strings, text, |it| it.into(), bytes, text.len());
        }
        Ok(i64::from(*known) - 1)
    }

    pub fn value_type(&mut self, of: &proto::ValueType) -> Result<proto::ValueType> {
        Ok(proto::ValueType { name: self.string(of.name)?, unit: self.string(of.unit)? })
    }

    pub fn mapping(&mut self, id: u64) -> Result<u64> {
        let at = place(id, &self.mappings, "mapping")?;
        if self.mappings[at] == 0 {
            let mut it = proto::Mapping::default();
            refill(&mut it, self.file.mappings[at])?;
            check_id(&mut it.id, id)?;
            (it.filename, it.build_id) = (self.string(it.filename)?, self.string(it.build_id)?);
            let Tables { mappings, bytes, .. } = self.tables;
            self.mappings[at] = intern(mappings, &it, Clone::clone, bytes, size_of_val(&it));
        }
        Ok(self.mappings[at].into())
    }

    fn function(&mut self, id: u64) -> Result<u64> {
        let at = place(id, &self.functions, "function")?;
        if self.functions[at] == 0 {
            let mut it = proto::Function::default();
            refill(&mut it, self.file.functions[at])?;
            check_id(&mut it.id, id)?;
            for text in [&mut it.name, &mut it.system_name, &mut it.filename] {
                *text = self.string(*text)?;
            }
            let Tables { functions, bytes, .. } = self.tables;
            self.functions[at] = intern(functions, &it, Clone::clone, bytes, 0);
        }
        Ok(self.functions[at].into())
    }

    #[inline]
    pub fn location(&mut self, id: u64) -> Result<u32> {
        match self.locations.get((id as usize).wrapping_sub(1)) {
            Some(&known @ 1..) => Ok(known),
            _ => self.new_location(id),
        }
    }

    fn new_location(&mut self, id: u64) -> Result<u32> {
        let at = place(id, &self.locations, "location")?;
        let mut it = std::mem::take(&mut self.location);
        refill(&mut it, self.file.locations[at])?;
        check_id(&mut it.id, id)?;
        if it.mapping_id != 0 {
            it.mapping_id = self.mapping(it.mapping_id)?;
        }
        // Format 1 allows the kernel's own addresses, which must not be passed on.
        if it.address.leading_ones() > 0 {
            it.address = 0;
        }
        for line in &mut it.line {
            line.function_id = self.function(line.function_id)?;
        }
        let (Tables { locations, bytes, .. }, size) = (&mut *self.tables, size_of_val(&*it.line));
        self.locations[at] = intern(locations, &it, Clone::clone, bytes, size_of_val(&it) + size);
        self.location = it;
        Ok(self.locations[at])
    }

    /// Its place in [`Tables::label_sets`].
    pub fn label_set(&mut self, labels: &[proto::Label]) -> Result<u32> {
        if let Some(known) = self.label_sets.get(labels) {
            return Ok(*known);
        }
        let mut ours = labels.to_vec();
        for label in &mut ours {
            (label.key, label.str) = (self.string(label.key)?, self.string(label.str)?);
        }
        let Tables { label_sets, bytes, .. } = self.tables;
        let index = intern(label_sets, &ours[..], <[_]>::to_vec, bytes, size_of_val(labels)) - 1;
        self.label_sets.insert(labels.to_vec(), index);
        Ok(index)
    }
}

fn place(id: u64, table: &[u32], kind: &str) -> Result<usize> {
    ensure!((1..=table.len() as u64).contains(&id), "it does not have {kind} {id}");
    Ok(id as usize - 1)
}

/// Takes the id out of an entry.
fn check_id(own: &mut u64, expected: u64) -> Result<()> {
    ensure!(std::mem::take(own) == expected, "its tables are not numbered in order");
    Ok(())
}

/// The value's place, counted from 1. If it is new, `bytes` grows by about `size`.
pub fn intern<T: Hash + Eq + ?Sized, Owned: Hash + Eq + Borrow<T>>(
    set: &mut IndexSet<Owned, RandomState>,
    value: &T,
    own: impl FnOnce(&T) -> Owned,
    bytes: &mut usize,
    size: usize,
) -> u32 {
    let index = set.get_index_of(value).unwrap_or_else(|| {
        *bytes += ENTRY_BYTES + size;
        set.insert_full(own(value)).0
    });
    index as u32 + 1
}
