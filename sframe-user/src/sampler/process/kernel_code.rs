//! Which code is at a kernel address now. Modules and BPF programs come and go, and each is a
//! [`Module`] of its own, so that one never gets the names of another that had its address.

use std::{collections::BTreeMap, sync::Arc};

use sframe_common::address::CodeAddress;

use super::{Annex, Code, Module};
use crate::sampler::kernel::loaded::{self, LoadedCode, Owner};

pub struct KernelCode {
    core: Arc<Module>,
    /// By start.
    loaded: BTreeMap<u64, (LoadedCode, Arc<Module>)>,
}

impl KernelCode {
    pub fn new() -> Self {
        let mut code =
            Self { core: Module::new("[kernel]", Code::Kernel), loaded: BTreeMap::new() };
        code.list_all();
        code
    }

    pub fn at(&self, CodeAddress(address): CodeAddress) -> &Arc<Module> {
        let nearest = self.loaded.range(..=address).next_back().map(|(_, known)| known);
        let holder = nearest.filter(|(extent, _)| address < extent.addresses.end);
        holder.map_or(&self.core, |(_, module)| module)
    }

    pub fn change(&mut self, extent: LoadedCode, is_loaded: bool) {
        self.loaded.remove(&extent.addresses.start);
        if is_loaded {
            self.add(extent);
        }
    }

    /// For when announcements may have been missed.
    pub fn list_all(&mut self) {
        self.replace(|_| true, loaded::extents());
    }

    /// The kernel does not announce its modules.
    pub fn list_modules(&mut self) {
        self.replace(|owner| matches!(owner, Owner::Module(_)), loaded::modules());
    }

    fn replace(&mut self, is_listed: impl Fn(&Owner) -> bool, current: Vec<LoadedCode>) {
        self.loaded.retain(|_, (extent, _)| !is_listed(&extent.owner) || current.contains(extent));
        current.into_iter().for_each(|extent| self.add(extent));
    }

    fn add(&mut self, extent: LoadedCode) {
        self.loaded.entry(extent.addresses.start).or_insert_with(|| {
            let name = match &extent.owner {
                Owner::Module(name) => name,
                Owner::Bpf(_) | Owner::Announced(_) => "bpf",
            };
            let annex = Annex::Loaded(extent.clone());
            let module = Module::with_annex(format!("[{name}]"), Code::Kernel, annex);
            (extent, module)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_takes_over_an_address_is_another_module() {
        let extent =
            |name: &str| LoadedCode { addresses: 16..32, owner: Owner::Announced(name.into()) };
        let mut code = KernelCode::new();
        let core = code.at(CodeAddress(20)).id;
        code.change(extent("first"), true);
        let first = code.at(CodeAddress(20)).id;
        assert!(first != core && code.at(CodeAddress(32)).id == core);
        code.change(extent("first"), false);
        assert_eq!(code.at(CodeAddress(20)).id, core);
        code.change(extent("second"), true);
        assert!(code.at(CodeAddress(20)).id != first);
        assert!(
            matches!(&code.at(CodeAddress(20)).annex, Annex::Loaded(it) if *it == extent("second"))
        );
    }
}
