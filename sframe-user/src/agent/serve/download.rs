//! A selection as one pprof file.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use sframe_common::stop::Stop;

use super::{selection::Selection, source::Source};
use crate::profile::{
    Label, Merger, Profile, mark,
    output::{self, Format},
    query::Kept,
    roll::{Coverage, Fineness},
};

pub struct File {
    pub bytes: Vec<u8>,
    /// See [`Coverage::coarsest`].
    pub step: Duration,
}

/// `None` if the range has no interval.
pub fn encode(selection: &Selection, source: Source) -> Result<Option<File>> {
    let (no_labels, mut coverage): (Arc<[Label]>, _) = (Arc::new([]), Coverage::default());
    let profiles = source.read(&selection.range, Fineness::Totals).map(|batch| {
        coverage.add(batch.roll.coverage.clone());
        let mut profile = batch.roll.into_profile()?.0;
        selection.filter.apply(&mut profile, &mut Kept::default());
        profile.samples.iter_mut().for_each(|sample| sample.labels = Arc::clone(&no_labels));
        Ok(profile)
    });
    let Some(sum) = add_up(profiles, 2 * source.max_bytes)? else { return Ok(None) };
    Ok(Some(File { bytes: output::encode(&sum, Format::Pprof)?, step: coverage.coarsest }))
}

fn add_up(
    profiles: impl Iterator<Item = Result<Profile>>,
    max_bytes: usize,
) -> Result<Option<Profile>> {
    let mut sum = None::<Merger>;
    for profile in profiles {
        // Only a sum that is to grow needs room.
        let mut merger = sum.take().map(|it| shrink(it, max_bytes)).transpose()?;
        let profile = profile?;
        merger.get_or_insert_with(|| Merger::like(&profile)).add(&profile)?;
        sum = merger;
    }
    Ok(sum.map(Merger::finish))
}

/// The lightest stacks keep only their leaf, and then not even that. The total stays.
fn shrink(mut merger: Merger, max_bytes: usize) -> Result<Merger> {
    let mut last_bytes = usize::MAX;
    while merger.bytes() > max_bytes && merger.bytes() < last_bytes {
        last_bytes = merger.bytes();
        let mut profile = merger.finish();
        let name = mark::incomplete(Stop::MemoryLimit.name());
        let is_cut = |stack: &[u32], profile: &Profile| {
            let root = stack.last().and_then(|at| profile.locations[*at as usize].lines.last());
            root.is_some_and(|line| profile.functions[line.function as usize].name == name)
        };
        let marker = profile.add_mark(name.clone());
        profile.samples.sort_by_key(|sample| sample.weight());
        for at in 0..profile.samples.len() * 3 / 4 {
            let stack = &profile.samples[at].locations;
            let leaf = stack.first().filter(|_| !is_cut(stack, &profile));
            profile.samples[at].locations = leaf.into_iter().copied().chain([marker]).collect();
        }
        merger = Merger::like(&profile);
        merger.add(&profile)?;
    }
    Ok(merger)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::serve::flame::tests::profile;

    #[test]
    fn a_sum_that_outgrows_its_limit_keeps_its_total_and_its_heavy_stacks() {
        let stacks = |at| profile(&[(&["main", "a", &format!("f{at}")], 1), (&["main", "hot"], 3)]);
        let sum = add_up((0..1000).map(|at| Ok(stacks(at))), 20_000).unwrap().unwrap();
        assert!(sum.functions.len() < 200, "{}", sum.functions.len());
        assert_eq!(sum.total_samples(), 4000);
        let hot = sum.samples.iter().find(|it| it.weight() == 3000).unwrap();
        assert_eq!(Vec::from_iter(sum.frames(hot).map(|it| &it.function.name)), ["hot", "main"]);
    }
}
