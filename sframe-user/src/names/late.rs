//! Files that are found by their build ids, for a profile that was recorded without them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result};
use foldhash::HashMap;
use walkdir::WalkDir;

use super::Debuginfod;
use crate::{
    sampler::process::{Annex, Code, DebugFile, DebugFiles, Image, Module},
    sys::file::open_at_once,
    tables::{elf::Binary, rows::Tables},
};

#[derive(Default)]
pub struct Shelf {
    paths: HashMap<Vec<u8>, Vec<PathBuf>>,
    debuginfod: Option<Debuginfod>,
    modules: HashMap<Vec<u8>, Option<Arc<Module>>>,
}

impl Shelf {
    /// Looks at every file in and below the folders, whatever it is called.
    pub fn new(folders: &[PathBuf], debuginfod: Option<Debuginfod>) -> Result<Self> {
        let mut shelf = Self { debuginfod, ..Self::default() };
        for folder in folders {
            folder.metadata().with_context(|| format!("cannot read {folder:?}"))?;
            for entry in WalkDir::new(folder).sort_by_file_name().into_iter().flatten() {
                if let Some(id) = open(entry.path()).as_ref().and_then(Binary::build_id) {
                    shelf.paths.entry(id.to_vec()).or_default().push(entry.into_path());
                }
            }
        }
        Ok(shelf)
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.debuginfod.is_none()
    }

    pub fn has(&self, id: &[u8]) -> bool {
        self.paths.contains_key(id)
    }

    fn binaries(&self, id: &[u8]) -> impl Iterator<Item = Binary> {
        let paths = self.paths.get(id).into_iter().flatten();
        paths.filter_map(|path| open(path)).filter(move |it| it.build_id() == Some(id))
    }

    /// One that has the instructions.
    pub fn code(&self, id: &[u8]) -> Option<Binary> {
        self.binaries(id).find(Binary::has_code)
    }

    /// Made of the best files that have this build id. A debug file alone will do.
    pub fn module(&mut self, id: &[u8], path: &str) -> Option<Arc<Module>> {
        if !self.modules.contains_key(id) {
            self.modules.insert(id.to_vec(), self.assemble(id, path));
        }
        self.modules.get(id)?.clone()
    }

    fn assemble(&self, id: &[u8], path: &str) -> Option<Arc<Module>> {
        let has = |binary: &Binary, section| !binary.sections(section).is_empty();
        let has_lines = |it: &Binary| has(it, ".debug_info") || has(it, ".zdebug_info");
        let best = self.binaries(id).max_by_key(|it| (has_lines(it), has(it, ".symtab")));
        let download = self.debuginfod.as_ref().filter(|_| !best.as_ref().is_some_and(has_lines));
        let debug_file = download.and_then(|it| it.request(id)?.wait()).or_else(|| {
            let mut file = DebugFile::with_build_id(best?.file().open().ok()?, id)?;
            file.supplement = file.supplement_id().and_then(|id| {
                DebugFile::with_build_id(self.binaries(&id).next()?.file().open().ok()?, &id)
                    .map(Box::new)
            });
            Some(file)
        })?;
        let binary = self.code(id).or_else(|| Binary::open(debug_file.file.open().ok()?).ok())?;
        let image = Image::new(self.modules.len() as u32, Tables::new(binary));
        let files = DebugFiles { candidates: vec![debug_file], supplement: None, split: None };
        Some(Module::with_annex(
            path,
            Code::File(Arc::new(image)),
            Annex::DebugFiles(Arc::new(files)),
        ))
    }
}

fn open(path: &Path) -> Option<Binary> {
    Binary::open(open_at_once(Some(path).filter(|path| path.is_file())?).ok()?).ok()
}
