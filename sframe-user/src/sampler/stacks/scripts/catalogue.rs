//! The script functions that samples have had. Equal ones are kept once, whatever their process.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    mem,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};
use sframe_common::{
    address::CodeAddress,
    record::SampleHeader,
    script::{
        Entry,
        hotspot::{self, Shape},
    },
};

use super::{late::Jit, sources::Copied};
use crate::{
    runtimes::{Called, Function, Language, Live, Place, PlaceKind, Reader},
    sampler::{
        kernel::{SentFunctions, events::Excerpt},
        process::{Code, Image, Module},
    },
    sys::patience::{self, Subject},
};

/// A function that no sample has had for two of these is forgotten, and the kernel sends it anew.
const GENERATION: Duration = Duration::from_secs(60);
// What each takes besides its text and lines, roughly.
const KEY_BYTES: usize = 32;
const FUNCTION_BYTES: usize = 400;
pub const UNNAMED: &str = "[unnamed]";

pub struct Catalogue {
    sent: SentFunctions,
    /// The older one keeps what has not been used since the younger one began.
    generations: [Generation; 2],
    began: Instant,
    /// A generation ends early at this size.
    max_bytes: usize,
    /// By hashes of their content, with a secret key.
    hasher: RandomState,
    functions: HashMap<u64, Weak<Known>>,
    modules: HashMap<u64, Weak<Module>>,
}

/// What one place in a JIT compiler's code runs.
#[derive(Clone)]
pub struct Places {
    /// Functions and their lines, innermost first.
    pub calls: Arc<[(Arc<Module>, u32)]>,
    /// See [`PlaceKind::Enclosing`].
    pub is_enclosing: bool,
    /// What its instructions say of an innermost frame, where that is not what the kernel has taken.
    pub correction: Option<Shape>,
}

/// By [`Entry::key`] and [`Entry::site_key`].
#[derive(Default)]
struct Generation {
    known: HashMap<u64, Arc<Known>>,
    excerpts: HashMap<u64, Vec<Excerpt>>,
    sites: HashMap<u64, Places>,
    /// Those of the sites' code.
    identities: HashSet<u64>,
    bytes: usize,
}

pub struct Known {
    pub module: Arc<Module>,
    /// `None` if it could not be read. Its texts are in the module.
    pub function: Option<Function>,
    bytes: usize,
}

/// A frame of a JIT compiler's.
#[derive(Clone, Copy)]
pub struct Site {
    pub pc: CodeAddress,
    pub entry: Entry,
    /// False if the entry may be that of a successor. It then counts only if an earlier sample had its code.
    pub is_sure: bool,
    /// What the walk has taken for the size of a frame whose code may have moved SP.
    pub frame_bytes: Option<u64>,
}

/// A runtime in a process.
#[derive(Clone, Copy)]
pub struct Loaded<'a> {
    pub image: &'a Arc<Image>,
    pub bias: u64,
    pub language: &'static Language,
}

fn reader(image: &Image) -> Option<&dyn Reader> {
    image.runtime.as_ref()?.reader()
}

impl Catalogue {
    pub fn new(sent: SentFunctions, max_bytes: usize) -> Self {
        let (generations, hasher, functions, modules) = Default::default();
        let (began, max_bytes) = (Instant::now(), max_bytes / 2);
        Self { sent, generations, began, max_bytes, hasher, functions, modules }
    }

    pub fn take(&mut self, excerpt: Excerpt) {
        self.age_if_due();
        let key = excerpt.header.key;
        // The kernel sends again what we have failed to name.
        let is_named = |it: &Generation| it.known.get(&key).is_some_and(|it| it.function.is_some());
        if !self.generations.iter().any(is_named) {
            self.generations.iter_mut().for_each(|it| drop(it.known.remove(&key)));
            let young = &mut self.generations[0];
            young.bytes += size_of::<Excerpt>() + excerpt.bytes.len();
            young.excerpts.entry(key).or_default().push(excerpt);
        }
    }

    pub fn age_if_due(&mut self) {
        if self.generations[0].bytes > self.max_bytes || self.began.elapsed() > GENERATION {
            self.generations.swap(0, 1);
            let Generation { known, excerpts, sites, .. } = mem::take(&mut self.generations[0]);
            let keys = known.into_keys().chain(excerpts.into_keys()).chain(sites.into_keys());
            keys.for_each(|key| self.sent.erase(key));
            self.functions.retain(|_, function| function.strong_count() > 0);
            self.modules.retain(|_, module| module.strong_count() > 0);
            self.began = Instant::now();
        }
    }

    /// Appends the function of each entry that is a frame.
    pub fn look_up(
        &mut self,
        header: &SampleHeader,
        runtime: Loaded,
        entries: &[Entry],
        found: &mut Vec<Arc<Known>>,
    ) {
        self.age_if_due();
        let process = self.sent.process(header, runtime.image.table);
        let (mut new, mut owner) = (HashMap::default(), 0);
        for &entry in entries.iter().filter(|it| !it.is_anchor()) {
            let key = entry.key(process);
            if !entry.is_frame() {
                owner = entry.address();
            } else if !self.generations[0].known.contains_key(&key) {
                match self.generations[1].known.remove(&key) {
                    Some(known) => self.keep(key, known),
                    None => drop(new.insert(key, Called { entry, owner })),
                }
            }
        }
        if !new.is_empty() {
            self.learn(header, runtime, new);
        }
        let keys = entries.iter().filter(|it| it.is_frame()).map(|it| it.key(process));
        found.extend(keys.map(|key| Arc::clone(&self.generations[0].known[&key])));
    }

    fn learn(&mut self, header: &SampleHeader, runtime: Loaded, new: HashMap<u64, Called>) {
        let (Loaded { image, bias, language }, origin) = (runtime, header.origin);
        let mut lacking = Vec::new();
        for (key, called) in new {
            let excerpts = self.take_excerpts(key);
            let mut copied = Copied { excerpts: &excerpts, file: None };
            let function = reader(image).and_then(|it| it.function(bias, called, &mut copied));
            if function.as_ref().is_none_or(|it| !it.is_whole) {
                lacking.push((key, called, excerpts));
            }
            self.add(key, language, function);
        }
        if lacking.is_empty() {
            return;
        }
        let (keys, image) = (Vec::from_iter(lacking.iter().map(|it| it.0)), Arc::clone(image));
        let read = move |(_, called, excerpts): (u64, Called, Vec<Excerpt>)| {
            let (reader, file) = (reader(&image)?, Some((image.tables.binary(), bias)));
            let mut copied = Copied { excerpts: &excerpts, file };
            match image.file().while_unchanged(|| reader.function(bias, called, &mut copied)) {
                Some(whole) if whole.is_whole => Some(whole),
                part => reader.function(bias, called, &mut Live([origin.tid, origin.pid])).or(part),
            }
        };
        let read_all = move || Vec::from_iter(lacking.into_iter().map(read));
        let mut functions =
            patience::attempt(Subject::Process(origin.pid), read_all).into_iter().flatten();
        for key in keys {
            match functions.next().flatten() {
                Some(function) => self.add(key, language, Some(function)),
                None => self.sent.erase(key),
            }
        }
    }

    pub fn process(&self, header: &SampleHeader, table: u32) -> u64 {
        self.sent.process(header, table)
    }

    /// Appends what each site runs, if that is known or may be learnt.
    pub fn look_up_sites(&mut self, jit: &Jit, sites: &[Site], found: &mut Vec<Option<Places>>) {
        self.age_if_due();
        let key = |site: &Site| site.entry.site_key(jit.process, site.pc);
        let mut new = HashMap::default();
        for (key, site) in sites.iter().map(|site| (key(site), *site)) {
            if !self.generations[0].sites.contains_key(&key) {
                match self.generations[1].sites.remove(&key) {
                    Some(places) => self.keep_site(key, places),
                    None if site.entry == Entry::LOST => {}
                    None => {
                        let identity = hotspot::unmarked(site.entry).key(jit.process);
                        if site.is_sure
                            || self.generations.iter().any(|it| it.identities.contains(&identity))
                        {
                            self.generations[0].identities.insert(identity);
                            new.insert(key, site);
                        }
                    }
                }
            }
        }
        if !new.is_empty() {
            let learnt = jit.read(|jit, reading, memory| {
                let learn = |(key, site): (u64, Site)| {
                    let correction = site
                        .frame_bytes
                        .and_then(|bytes| jit.correction(site.pc, site.entry, bytes));
                    (
                        key,
                        jit.attached.compiler.places((site.pc, site.entry), reading, memory),
                        correction,
                    )
                };
                Vec::from_iter(new.into_iter().map(learn))
            });
            for (key, places, correction) in learnt.into_iter().flatten() {
                let Some(places) = places else { continue };
                let language = jit.attached.language;
                let is_enclosing = places.iter().any(|it| it.kind == PlaceKind::Enclosing);
                let calls = places.into_iter().map(|it| self.place(language, it)).collect();
                self.keep_site(key, Places { calls, is_enclosing, correction });
            }
        }
        found.extend(sites.iter().map(|site| self.generations[0].sites.get(&key(site)).cloned()));
    }

    fn place(&mut self, language: &'static Language, place: Place) -> (Arc<Module>, u32) {
        let Place { kind, function, file, line } = place;
        let kind = if kind == PlaceKind::Enclosing { PlaceKind::Script } else { kind };
        let hash = self.hasher.hash_one((language, kind, &function, &file));
        let module = share(&mut self.modules, hash, || match kind {
            PlaceKind::Script => Module::new(file, Code::Script { language, function }),
            _ => {
                Module::new("[anon]", Code::Stub { name: function, is_gap: kind == PlaceKind::Gap })
            }
        });
        (module, line)
    }

    pub fn unnamed(&mut self, language: &'static Language) -> Arc<Module> {
        let (function, file) = (UNNAMED.to_owned(), String::new());
        self.place(language, Place { kind: PlaceKind::Script, function, file, line: 0 }).0
    }

    fn keep_site(&mut self, key: u64, places: Places) {
        let bytes = |module: &Arc<Module>| match &module.code {
            Code::Script { function, .. } => {
                FUNCTION_BYTES + function.len() + module.path.as_os_str().len()
            }
            _ => FUNCTION_BYTES,
        };
        let own_share = places.calls.iter().map(|(it, _)| bytes(it) / Arc::strong_count(it));
        self.generations[0].bytes +=
            2 * KEY_BYTES + size_of_val(&*places.calls) + own_share.sum::<usize>();
        self.generations[0].sites.insert(key, places);
    }

    fn take_excerpts(&mut self, key: u64) -> Vec<Excerpt> {
        let mut all = Vec::new();
        for generation in &mut self.generations {
            for excerpt in generation.excerpts.remove(&key).unwrap_or_default() {
                generation.bytes -= size_of::<Excerpt>() + excerpt.bytes.len();
                all.push(excerpt);
            }
        }
        all
    }

    fn add(&mut self, key: u64, language: &'static Language, mut function: Option<Function>) {
        let known = share(&mut self.functions, self.hasher.hash_one((language, &function)), || {
            let texts = function.as_mut().map(|it| [&mut it.name, &mut it.file].map(mem::take));
            let [name, file] = texts.unwrap_or([UNNAMED.to_owned(), String::new()]);
            let lines = function.as_ref().map_or(0, |it| size_of_val(&*it.lines));
            let bytes = FUNCTION_BYTES + name.len() + file.len() + lines;
            let module =
                share(&mut self.modules, self.hasher.hash_one((language, &name, &file)), || {
                    Module::new(file, Code::Script { language, function: name })
                });
            Arc::new(Known { module, function, bytes })
        });
        self.keep(key, known);
    }

    fn keep(&mut self, key: u64, known: Arc<Known>) {
        let young = &mut self.generations[0];
        young.bytes += KEY_BYTES + known.bytes / Arc::strong_count(&known);
        young.known.insert(key, known);
    }
}

fn share<K: Hash + Eq, T>(
    all: &mut HashMap<K, Weak<T>>,
    key: K,
    make: impl FnOnce() -> Arc<T>,
) -> Arc<T> {
    let slot = all.entry(key).or_default();
    let shared = slot.upgrade().unwrap_or_else(make);
    *slot = Arc::downgrade(&shared);
    shared
}
