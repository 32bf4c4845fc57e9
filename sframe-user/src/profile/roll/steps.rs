//! The times of the values of a roll's profile.

use std::{ops::Range, sync::Arc, time::SystemTime};

use prost::Message as _;

use super::{
    fields::Fields,
    step::{Heading, Step},
};
use crate::profile::{Profile, Sample, ValueType};

/// Its profile may lose samples and sample types meanwhile, but the rest must keep their order.
pub struct Steps {
    /// Encoded, and their times.
    steps: Vec<(Box<[u8]>, Range<SystemTime>)>,
    types: Vec<ValueType>,
    /// Each sample has its own, by which it is recognised.
    stacks: Vec<Arc<[u32]>>,
}

impl Steps {
    /// The profile and the headings are those of `file`.
    pub(super) fn new(file: &Fields, headings: &[Heading], profile: &Profile) -> Self {
        let steps =
            headings.iter().zip(&file.steps).map(|(it, bytes)| (Box::from(*bytes), it.times()));
        let stacks = profile.samples.iter().filter(|_| !file.steps.is_empty());
        let stacks = stacks.map(|it| Arc::clone(&it.locations)).collect();
        Self { steps: steps.collect(), types: profile.sample_types.clone(), stacks }
    }

    pub fn times(&self) -> impl Iterator<Item = Range<SystemTime>> {
        self.steps.iter().map(|(_, times)| times.clone())
    }

    /// Each step's sum of the profile's first values.
    pub fn totals(&self, profile: &Profile) -> Vec<u64> {
        let (places, column) = (self.places(profile), self.columns(profile)[0]);
        let total = |step: Step| {
            let kept = step.values(column).filter(|(at, _)| places[*at].is_some());
            kept.map(|(_, value)| value.try_into().unwrap_or(0)).fold(0, u64::saturating_add)
        };
        self.decoded().map(total).collect()
    }

    /// The profile's samples, as they were in each run of steps with the same mark.
    pub fn split<T: PartialEq + Copy>(
        &self,
        profile: &Profile,
        marks: &[T],
    ) -> Vec<(T, Vec<Sample>)> {
        let (places, columns) = (self.places(profile), self.columns(profile));
        let (mut steps, mut in_run) = (self.decoded(), vec![None; profile.samples.len()]);
        let mut samples_of = |run: &[T]| {
            let (mut samples, mut taken) = (Vec::new(), Vec::new());
            for step in steps.by_ref().take(run.len()) {
                for (ours, theirs) in columns.iter().enumerate() {
                    let kept = step.values(*theirs).filter_map(|(at, it)| Some((places[at]?, it)));
                    for (place, value) in kept {
                        let at = *in_run[place].get_or_insert_with(|| {
                            let Sample { locations, labels, .. } = &profile.samples[place];
                            let (locations, labels) = (Arc::clone(locations), Arc::clone(labels));
                            samples.push(Sample {
                                locations,
                                labels,
                                values: vec![0; columns.len()],
                            });
                            taken.push(place);
                            samples.len() - 1
                        });
                        let sum = &mut samples[at].values[ours];
                        *sum = sum.saturating_add(value);
                    }
                }
            }
            taken.into_iter().for_each(|place| in_run[place] = None);
            (run[0], samples)
        };
        marks.chunk_by(T::eq).map(&mut samples_of).collect()
    }

    /// The roll has encoded them itself.
    fn decoded(&self) -> impl Iterator<Item = Step> {
        self.steps.iter().filter_map(|(bytes, ..)| Step::decode(&**bytes).ok())
    }

    /// Where each of the samples is now.
    fn places(&self, profile: &Profile) -> Vec<Option<usize>> {
        let mut left = profile.samples.iter().enumerate().peekable();
        let place = |stack| Some(left.next_if(|(_, it)| Arc::ptr_eq(&it.locations, stack))?.0);
        self.stacks.iter().map(place).collect()
    }

    fn columns(&self, profile: &Profile) -> Vec<usize> {
        let column = |kept| self.types.iter().position(|it| it == kept).unwrap_or(0);
        profile.sample_types.iter().map(column).collect()
    }
}
