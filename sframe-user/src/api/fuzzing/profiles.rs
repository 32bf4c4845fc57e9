//! Profiles that others may have written.

use super::input::file;
use crate::{
    profile::{Merger, Profile, input, output::pprof},
    sys::file::descriptor_path,
};

/// A pprof or folded file, perhaps compressed. What is read can be added up, written and read back.
pub fn profile(input: &[u8]) {
    let file = file(input);
    let Ok(profile) = input::read(descriptor_path(&file).as_ref(), &Default::default()) else {
        return;
    };
    for sample in &profile.samples {
        assert_eq!(sample.values.len(), profile.sample_types.len());
        profile.frames(sample).for_each(drop);
    }
    let mut merger = Merger::like(&profile);
    if merger.add(&profile).is_err() {
        return;
    }
    let (sum, mut written) = (merger.finish(), Vec::new());
    pprof::write_compressed(&sum, &mut written).expect("memory for the file");
    let total = |it: &Profile| {
        it.samples.iter().flat_map(|it| &it.values).map(|it| i128::from(*it)).sum::<i128>()
    };
    let content = input::decompress(&written[..]).expect("our own file");
    assert_eq!(total(&input::decode_pprof(&content).expect("our own file")), total(&profile));
}
