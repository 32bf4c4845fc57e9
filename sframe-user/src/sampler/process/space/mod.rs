//! One program's executable mappings.

mod region;

use std::{
    ops::Range,
    path::Path,
    sync::{Arc, OnceLock, atomic::Ordering},
};

use sframe_common::{
    address::CodeAddress,
    go,
    mappings::{self, FRAME_POINTER_TABLE, MAX_MAPPINGS},
    script::Description,
    stop::Stop,
    time::Time,
};

pub use self::region::Region;
use self::region::{Backing, file_start, is_anonymous, is_probe_page};
use super::{Attached, Code, Files, Generated, Image, Module};
use crate::{
    runtimes::{Access, Runtime},
    sampler::kernel::events::Mapped,
};

pub struct Space {
    pub name: Box<[u8]>,
    /// False if mappings may be missing, because the process was gone before we could look.
    pub is_whole: bool,
    /// Its root is the next best place to look for files once the process is gone.
    pub parent: u32,
    /// Its JIT compiler, once we have tried to read that, or why we cannot.
    pub attached: Option<Result<Arc<Attached>, String>>,
    /// Sorted and disjoint. A forked child shares them until either maps something.
    mappings: Arc<Vec<Mapping>>,
    generated: OnceLock<Arc<Module>>,
    /// The generated code that it got from its parent, and when.
    inherited: Option<(Arc<Module>, Time)>,
    /// Versions of the kernel's mappings before this one may have code that we have forgotten.
    forgotten_until: u64,
}

#[derive(Clone)]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// Versions of the kernel's mappings before this one may have other code at these addresses.
    pub since_version: u64,
    /// Whether it has taken the place of another, so that it may well give way in turn.
    is_a_successor: bool,
    /// Whether that was a file's, so that it may hold a copy of the file's code.
    covers_a_file: bool,
    region: Arc<Region>,
}

impl Space {
    pub fn new(name: Box<[u8]>, parent: u32, is_whole: bool) -> Self {
        let (mappings, generated) = Default::default();
        Self {
            name,
            is_whole,
            parent,
            attached: None,
            mappings,
            generated,
            inherited: None,
            forgotten_until: 0,
        }
    }

    /// For a process whose past we have missed, so that the kernel may have any code of it.
    pub fn unknown(next_version: u64) -> Self {
        Self { forgotten_until: next_version, ..Self::new(Box::default(), 0, false) }
    }

    pub fn fork(&self, own_pid: u32, time: Time) -> Self {
        Self {
            inherited: self
                .generated
                .get()
                .map(|it| (Arc::clone(it), time))
                .or_else(|| self.inherited.clone()),
            attached: self.attached.clone(),
            mappings: Arc::clone(&self.mappings),
            forgotten_until: self.forgotten_until,
            ..Self::new(self.name.clone(), own_pid, self.is_whole)
        }
    }

    pub fn find(&self, CodeAddress(address): CodeAddress) -> Option<&Mapping> {
        let after = self.mappings.partition_point(|mapping| mapping.addresses.start <= address);
        self.mappings[..after].last().filter(|mapping| address < mapping.addresses.end)
    }

    pub fn mapping_count(&self) -> usize {
        self.mappings.len()
    }

    /// Drops the mappings that `is_doubtful`. True if there were any.
    pub fn forget(&mut self, next_version: u64, is_doubtful: impl Fn(&Mapping) -> bool) -> bool {
        let any = self.mappings.iter().any(&is_doubtful);
        if any {
            Arc::make_mut(&mut self.mappings).retain(|mapping| !is_doubtful(mapping));
            self.forgotten_until = next_version;
        }
        any
    }

    /// Takes note of the generated code that is no copy of a file's, as `current` shows.
    pub fn confirm_generated(&mut self, current: &[Mapped]) {
        for mapping in Arc::make_mut(&mut self.mappings).iter_mut().filter(|it| it.covers_a_file) {
            mapping.covers_a_file = !current.is_empty() && !mapping.is_among(current);
        }
    }

    /// Readies the names of generated code. By its first sample, a brief process may be gone.
    pub fn expect_generated(&self, region: &Region, pid: u32) {
        if region.is_generated() {
            self.generated([region.mapped.tid, pid]);
        }
    }

    fn generated(&self, threads: [u32; 2]) -> &Arc<Module> {
        let parent = || match self.inherited.as_ref().map(|(module, time)| (&module.code, *time))? {
            (Code::Generated(code), time) => Some((Arc::clone(code), time)),
            _ => None,
        };
        let code = || Code::Generated(Arc::new(Generated::of(threads, parent())));
        self.generated.get_or_init(|| Module::new("[anon]", code()))
    }

    /// Adds a mapping. If it displaces other code, it holds from `next_version`, and this is true.
    /// `is_late` says that the kernel may have had anything here.
    pub fn map(&mut self, region: Region, next_version: u64, is_late: bool) -> bool {
        let mut addresses = region.mapped.addresses.clone();
        if addresses.is_empty() || addresses.end > i64::MAX as u64 {
            return false;
        }
        // A return probe leads to the page's first byte, and is looked up one byte earlier.
        if is_probe_page(&region.mapped) {
            addresses.start = addresses.start.saturating_sub(1);
        }
        let since_version = if is_late { next_version } else { self.forgotten_until };
        let mut new = Mapping {
            addresses,
            since_version,
            is_a_successor: false,
            covers_a_file: false,
            region: Arc::new(region),
        };

        let mappings = Arc::make_mut(&mut self.mappings);
        let touching = mappings.partition_point(|old| old.addresses.end < new.addresses.start)
            ..mappings.partition_point(|old| old.addresses.start <= new.addresses.end);
        let (start, end) = (new.addresses.start, new.addresses.end);
        let (mut pieces, mut displaced) = (Vec::new(), false);
        for old in &mappings[touching.clone()] {
            let overlaps = old.addresses.start < end && start < old.addresses.end;
            // JIT compilers change protections all the time, and each change is reported anew.
            if is_anonymous(&old.region.mapped) && is_anonymous(&new.region.mapped) {
                new.addresses = new.addresses.start.min(old.addresses.start)
                    ..new.addresses.end.max(old.addresses.end);
                new.since_version = new.since_version.max(old.since_version);
                new.covers_a_file |= old.covers_a_file;
                new.region = Arc::clone(&old.region);
                continue;
            }
            new.is_a_successor |= overlaps && old.is_a_successor;
            new.covers_a_file |= overlaps && old.region.mapped.file.inode != 0;
            if overlaps && old.region.is_same_code(&new.region) {
                new.since_version = new.since_version.max(old.since_version);
            } else {
                displaced |= overlaps;
            }
            let rest = [
                old.addresses.start..start.min(old.addresses.end),
                end.max(old.addresses.start)..old.addresses.end,
            ];
            pieces.extend(
                rest.into_iter()
                    .filter(|rest| !rest.is_empty())
                    .map(|addresses| Mapping { addresses, ..old.clone() }),
            );
        }
        if displaced {
            (new.since_version, new.is_a_successor) = (next_version, true);
        }
        pieces.insert(
            pieces.partition_point(|piece| piece.addresses.start < new.addresses.start),
            new,
        );
        mappings.splice(touching, pieces);
        displaced
    }

    /// The module behind a mapping, and the bias to take off its addresses. Opens its file, through
    /// the threads in `viewers`, if that has not been done.
    pub fn module<'a>(
        &'a self,
        mapping: &'a Mapping,
        files: &mut Files,
        viewers: [u32; 2],
    ) -> (&'a Arc<Module>, u64) {
        let region = &mapping.region;
        match region
            .backing
            .get_or_init(|| region.open(files, &[viewers[0], viewers[1], self.parent]))
        {
            Backing::Module { module, bias, .. } => (module, *bias),
            Backing::Generated => (self.generated(viewers), 0),
        }
    }

    /// The runtime among the files that are open, and its bias. The program's own comes before a
    /// library's, as its symbols do.
    pub fn runtime(&self) -> Option<(&Arc<Image>, u64)> {
        self.mappings.iter().find_map(|mapping| {
            let (image, bias) = mapping.region.runtime()?;
            // V8 maps a part of its file a second time.
            let landmark = image.runtime.as_ref()?.landmark.start.wrapping_add(bias);
            mapping.addresses.contains(&landmark).then_some((image, bias))
        })
    }

    pub fn go_layout(&self) -> Option<go::Layout> {
        self.mappings.iter().find_map(|mapping| mapping.region.image()?.0.go_layout())
    }

    pub fn compiler(&self) -> Option<&Arc<Attached>> {
        self.attached.as_ref()?.as_ref().ok()
    }

    /// Whether it has a JIT compiler that was not ready when we last looked.
    pub fn awaits_compiler(&self) -> bool {
        self.attached.is_none()
            && self
                .runtime()
                .is_some_and(|(it, _)| it.runtime.as_ref().and_then(Runtime::jit).is_some())
    }

    /// How the kernel reads its runtime, or that one's title and why it cannot.
    pub fn describe(&mut self, pid: u32) -> Result<Option<Description>, (String, String)> {
        let found = self.runtime().map(|(image, bias)| (Arc::clone(image), bias));
        let Some((image, bias, runtime)) =
            found.as_ref().and_then(|(it, bias)| Some((it, *bias, it.runtime.as_ref()?)))
        else {
            self.attached = None;
            return Ok(None);
        };
        let refusal = |why: &String| (runtime.title.clone(), why.clone());
        let mut description = runtime.blank_description(image.table, bias);
        if let Access::Interpreter(reader) = runtime.access.as_ref().map_err(refusal)? {
            reader.describe(bias, &mut description);
            self.attached = None;
            return Ok(Some(description));
        }
        let is_outdated = |it: &Arc<Attached>| {
            (it.description.table, it.description.code) != (image.table, description.code)
        };
        if self.attached.is_none() || self.compiler().is_some_and(is_outdated) {
            self.attached = Attached::to(pid, image, bias);
        }
        self.attached
            .as_ref()
            .map(|it| it.as_ref().map(|it| it.description).map_err(refusal))
            .transpose()
    }

    /// Opens the program's own file, and the others that `may_hold_one`.
    pub fn look_for_runtime(&self, files: &mut Files, pid: u32, may_hold_one: fn(&Path) -> bool) {
        let of_files = self.mappings.iter().filter(|it| it.region.mapped.file.inode != 0);
        for (index, mapping) in of_files.enumerate() {
            let mapped = &mapping.region.mapped;
            if index == 0 || may_hold_one(&mapped.file.path) {
                self.module(mapping, files, [mapped.tid, pid]);
            }
        }
    }

    /// The mappings that the kernel should have, and the latest version that any of them needs.
    pub fn for_kernel(&self) -> (Vec<mappings::Mapping>, u64) {
        let mut known: Vec<_> = self
            .mappings
            .iter()
            .filter_map(|mapping| Some((mapping, mapping.for_kernel()?)))
            .collect();
        if known.len() > MAX_MAPPINGS {
            known.sort_by_key(|(mapping, _)| {
                std::cmp::Reverse(mapping.region.needed.load(Ordering::Relaxed))
            });
            known.truncate(MAX_MAPPINGS);
            known.sort_by_key(|(_, packed)| packed.start);
        }
        let since = known.iter().map(|(mapping, _)| mapping.since_version).max().unwrap_or(0);
        (known.into_iter().map(|(_, packed)| packed).collect(), since)
    }
}

impl Mapping {
    pub fn is_a_successor(&self) -> bool {
        self.is_a_successor
    }

    /// Whether `current`, which ascends, has the same code here.
    pub fn is_among(&self, current: &[Mapped]) -> bool {
        let from = current.partition_point(|it| it.addresses.end <= self.addresses.start);
        let here = current[from..].iter().take_while(|it| it.addresses.start < self.addresses.end);
        let (own, mut here) = (&self.region.mapped, here.peekable());
        let is_same = |other: &Mapped| match is_anonymous(own) {
            true => is_anonymous(other),
            false => own.file.inode == other.file.inode && file_start(own) == file_start(other),
        };
        here.peek().is_some() && here.all(is_same)
    }

    /// Whether its file is worth opening anew for a sample of this time.
    pub fn is_outdated(&self, time: Time) -> bool {
        let Some(Backing::Module { module, missed_at, .. }) = self.region.backing.get() else {
            return self.covers_a_file && self.region.is_generated();
        };
        match &module.code {
            // It may have been read from an equal file, which has changed by itself.
            Code::File(image) => image.file().found_changed_at().is_some_and(|at| at < time),
            _ => {
                missed_at.is_some_and(|at| at < time)
                    && !self.region.mapped.file.subject().is_stuck()
            }
        }
    }

    pub fn note_needed(&self, version: u64) {
        self.region.needed.store(version, Ordering::Relaxed);
    }

    /// `None` until its file has been opened.
    pub fn for_kernel(&self) -> Option<mappings::Mapping> {
        let (table, bias) = match self.region.backing.get()? {
            Backing::Generated => (FRAME_POINTER_TABLE, 0),
            Backing::Module { module, bias, .. } => match &module.code {
                Code::File(image) => (image.table, *bias),
                Code::Probe => (Stop::ReturnProbe as u32, 0),
                _ => (Stop::UnreadableFile as u32, 0),
            },
        };
        let length = u32::try_from(self.addresses.end - self.addresses.start).unwrap_or(u32::MAX);
        Some(mappings::Mapping { start: self.addresses.start, bias, length, table })
    }
}

#[cfg(test)]
pub(super) mod tests;
