//! The instructions around a function's sampled addresses, from the binary that was profiled.

use std::{collections::BTreeMap, io, ops::Range, path::Path, sync::Arc};

use anyhow::{Context as _, Result, bail, ensure};
use serde::Serialize;

use super::{Mapping, Profile, query::Weight};
use crate::{
    names::{Namer, Shelf},
    sampler::process::{Code, Image, Module},
    sys::file::open_at_once,
    tables::{disassembly::disassemble, elf::Binary, rows::Tables},
};

/// Of a function, before and after its sampled addresses.
const MAX_SWEEP_BYTES: u64 = 1 << 20;

#[derive(Serialize)]
pub struct Instruction {
    pub address: u64,
    pub text: String,
    /// 0 unless it was sampled and has one.
    pub line: u32,
    #[serde(flatten)]
    pub weight: Weight,
}

#[derive(Serialize)]
pub struct Listing {
    pub binary: String,
    /// Those of each function that holds any of the addresses, in order.
    pub instructions: Vec<Instruction>,
}

impl Listing {
    /// `None` if the binary is not there. Fails if another is in its place.
    pub fn of(
        profile: &Profile,
        mapping: &Mapping,
        addresses: &BTreeMap<u64, (u32, Weight)>,
        shelf: &Shelf,
    ) -> Result<Option<Self>> {
        let path = &mapping.path;
        let Some(binary) = find(profile, mapping, shelf)? else { return Ok(None) };
        let arch = binary.arch().with_context(|| format!("{path:?} is not for x86_64 or arm64"))?;
        let bias =
            mapping.bias(&binary).with_context(|| format!("{path:?} lacks the profile's code"))?;
        let sampled: BTreeMap<_, _> =
            addresses.iter().map(|(at, it)| (at.wrapping_sub(bias), *it)).collect();
        let image = Arc::new(Image::new(0, Tables::new(binary)));
        let (module, mut namer) =
            (Module::new(path, Code::File(Arc::clone(&image))), Namer::default());
        let (mut instructions, mut done) = (Vec::new(), 0);
        for &address in sampled.keys() {
            if address < done {
                continue;
            }
            // Without a table only the address is sure to begin an instruction, and only a leaf's.
            let function = image
                .tables
                .function_at(address)
                .or_else(|| Some(image.tables.go()?.function_at(address)?.addresses));
            let function =
                function.filter(|it| it.start >= done && address - it.start < MAX_SWEEP_BYTES);
            let Some(Range { start, end }) = function
                .or((sampled[&address].1.own > 0).then(|| address..address.saturating_add(1)))
            else {
                continue;
            };
            done = end.min(address.saturating_add(MAX_SWEEP_BYTES));
            let code = disassemble(arch.machine, image.tables.binary().bytes_at(start), start);
            for (extent, mut text, callee) in code.take_while(|(extent, ..)| extent.start < done) {
                let (mut line, mut weight) = (0, Weight::default());
                for (_, (number, part)) in sampled.range(extent.clone()) {
                    (line, weight) = (
                        *number,
                        Weight { own: weight.own + part.own, total: weight.total + part.total },
                    );
                }
                if let Some(name) = callee.and_then(|at| namer.name(&module, at).pop()) {
                    text += &format!(" <{}>", name.function);
                }
                instructions.push(Instruction { address: extent.start, text, line, weight });
            }
        }
        Ok(Some(Self { binary: path.clone(), instructions }))
    }
}

fn find(profile: &Profile, mapping: &Mapping, shelf: &Shelf) -> Result<Option<Binary>> {
    let (path, id) = (Path::new(&mapping.path), hex::decode(&mapping.build_id).unwrap_or_default());
    if let Some(binary) = shelf.code(&id) {
        return Ok(Some(binary));
    }
    if !path.is_absolute() || !path.is_file() {
        return Ok(None);
    }
    let file = match open_at_once(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(None),
        file => file.with_context(|| format!("cannot read {path:?}"))?,
    };
    let changed = file.metadata()?.modified()?;
    let binary =
        Binary::open(file).with_context(|| format!("{path:?} no longer matches the profile"))?;
    let advice = "Give the folder of the one that ran as --debug-dir, or record again";
    match binary.build_id() {
        found if !id.is_empty() && found != Some(&id) => bail!(
            "{path:?} no longer matches the profile: its build id is not {}. {advice}",
            mapping.build_id
        ),
        _ => ensure!(
            !id.is_empty() || changed <= profile.start,
            "{path:?} no longer matches the profile: it has changed since. Record again"
        ),
    }
    Ok(Some(binary))
}
