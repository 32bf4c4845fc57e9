//! A selection as one pprof file.

use std::sync::Arc;

use anyhow::Result;

use super::selection::{Reader, Selection};
use crate::profile::{
    Label, Merger, Profile,
    output::{self, Format},
    query::Kept,
};

pub struct File {
    /// Says so if only some of the intervals are in it.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// `None` if the range has no interval.
pub fn encode(selection: &Selection, mut reader: Reader, max_bytes: usize) -> Result<Option<File>> {
    let no_labels: Arc<[Label]> = Arc::new([]);
    let profiles = reader.by_ref().map(|mut profile| {
        selection.filter.apply(&mut profile, &mut Kept::default());
        profile.samples.iter_mut().for_each(|sample| sample.labels = Arc::clone(&no_labels));
        profile
    });
    let Some(sum) = add_up(profiles, max_bytes)? else { return Ok(None) };
    let name = match (reader.read, reader.unread()) {
        (_, 0) => "sframe.pb.gz".to_owned(),
        (read, unread) => format!("sframe-{read}-of-{}-intervals.pb.gz", read + unread),
    };
    Ok(Some(File { name, bytes: output::encode(&sum, Format::Pprof)? }))
}

/// Stops taking profiles once their sum has outgrown `max_bytes`.
fn add_up(profiles: impl Iterator<Item = Profile>, max_bytes: usize) -> Result<Option<Profile>> {
    let mut merger = None;
    for profile in profiles {
        let merger = merger.get_or_insert_with(|| Merger::like(&profile));
        merger.add(&profile)?;
        if merger.bytes() > max_bytes {
            break;
        }
    }
    Ok(merger.map(Merger::finish))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::serve::flame::tests::profile;

    #[test]
    fn only_a_sum_that_outgrows_its_limit_is_cut_short() {
        let total = |name: fn(u32) -> String| {
            let profiles = (0..1000).map(|at| profile(&[(&["main", &name(at)], 1)]));
            let sum = add_up(profiles, 20_000).unwrap().unwrap();
            assert!(sum.functions.len() < 100);
            sum.total_samples()
        };
        assert_eq!(total(|at| format!("f{}", at % 10)), 1000);
        assert!((40..100).contains(&total(|at| format!("f{at}"))));
    }
}
