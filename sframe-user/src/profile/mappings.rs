//! The runs of code that a recorded profile's locations lie in.

use std::cmp::Reverse;

use super::{Kind, Mapping, Profile};
use crate::sampler::process::{Annex, Code, Module};

pub fn around(module: &Module, address: u64) -> Mapping {
    let mut mapping = Mapping::of_everything(module.path.to_string_lossy().into_owned());
    match &module.code {
        Code::File(image) => {
            mapping.build_id = image.build_id.as_ref().map(hex::encode).unwrap_or_default();
            let segments = image.tables.binary().code_segments();
            if let Some(segment) = segments.into_iter().find(|it| it.addresses.contains(&address)) {
                mapping.addresses = segment.addresses;
                mapping.file_offset = segment.file_offset;
            }
        }
        Code::Kernel => {
            let loaded = if matches!(module.annex, Annex::Loaded(_)) { &mapping.path } else { "" };
            mapping.path = format!("{}{loaded}", Kind::KERNEL_MAPPING);
        }
        Code::Script { language, .. } => mapping.path = language.mapping.to_owned(),
        Code::Unreadable | Code::Generated(_) | Code::Stub { .. } | Code::Probe | Code::Unknown => {
        }
    }
    mapping
}

/// The main program is the file, other than a library, that is on the stack in the most samples.
pub fn put_main_program_first(profile: &mut Profile) {
    let mut weights = vec![0; profile.mappings.len()];
    let mut last_counted = vec![None; profile.mappings.len()];
    for (index, sample) in profile.samples.iter().enumerate() {
        let locations = sample.locations.iter().map(|&at| &profile.locations[at as usize]);
        for mapping in locations.filter_map(|location| location.mapping) {
            if last_counted[mapping as usize].replace(index) != Some(index) {
                weights[mapping as usize] += sample.weight();
            }
        }
    }
    let main = (0..weights.len()).min_by_key(|&index| {
        let path = &profile.mappings[index].path;
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_library = name.ends_with(".so") || name.contains(".so.");
        (path.starts_with('['), is_library, Reverse(weights[index]))
    });
    let Some(main) = main else { return };
    profile.mappings.swap(0, main);
    for mapping in profile.locations.iter_mut().filter_map(|location| location.mapping.as_mut()) {
        if *mapping == 0 {
            *mapping = main as u32;
        } else if *mapping == main as u32 {
            *mapping = 0;
        }
    }
}
