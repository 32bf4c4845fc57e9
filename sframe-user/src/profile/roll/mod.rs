//! Adds up a store's files in pprof's own terms, which is several times quicker and smaller than a
//! [`Profile`]. The sum is a pprof file too, which also tells its values by steps of time.

mod fields;
mod step;
mod steps;
mod tables;

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message as _;

use super::{
    Profile, input,
    output::pprof::{proto, wire::tag},
};
use fields::{STEP_TAG, append, refill};
use step::Step;
use tables::{Tables, Translator, intern};

pub use self::{fields::Fields, step::Heading, steps::Steps};

/// How finely a sum keeps its time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fineness {
    Totals,
    AsItIs,
    /// In steps of this length, which begin at its multiples.
    Coarse(Duration),
}

/// Which time a sum has, and how finely its sources told it.
#[derive(Clone, Default)]
pub struct Coverage {
    pub times: Option<Range<SystemTime>>,
    /// The longest step that stands for several intervals.
    pub coarsest: Duration,
}

impl Coverage {
    pub fn add(&mut self, other: Self) {
        self.coarsest = self.coarsest.max(other.coarsest);
        let both = [self.times.take(), other.times].into_iter().flatten();
        self.times = both.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    }
}

pub struct Roll {
    fineness: Fineness,
    /// Without its tables. It has no sample types until something is added.
    head: proto::Profile,
    tables: Tables,
    /// Each is its locations' ids, and then the place of its labels.
    samples: IndexSet<Box<[u32]>, RandomState>,
    /// For each sample, one for each sample type.
    totals: Vec<i64>,
    /// As the last fields of the file.
    steps: Vec<u8>,
    open: Option<Open>,
    /// The open step's values, laid out like `totals`.
    recent: Vec<i64>,
    pub coverage: Coverage,
}

/// The step that is being added to.
struct Open {
    heading: Heading,
    /// Which multiple of a coarse step's length it begins at.
    number: Option<u64>,
    places: Vec<u32>,
}

impl Roll {
    pub fn new(fineness: Fineness) -> Self {
        Self {
            fineness,
            head: proto::Profile::default(),
            tables: Tables::default(),
            samples: IndexSet::default(),
            totals: Vec::new(),
            steps: Vec::new(),
            open: None,
            recent: Vec::new(),
            coverage: Coverage::default(),
        }
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.tables.bytes + 2 * size_of_val(&*self.totals) + self.steps.len()
    }

    pub fn is_empty(&self) -> bool {
        self.coverage.times.is_none()
    }

    /// Whether the file measures the same, at the same rate.
    pub fn can_take(&mut self, file: &Fields) -> bool {
        let head = head_of(file, &mut Translator::new(&mut self.tables, file));
        self.is_empty()
            || head.is_ok_and(|it| {
                (&it.sample_type, &it.period_type, it.period)
                    == (&self.head.sample_type, &self.head.period_type, self.head.period)
            })
    }

    /// Adds those of the file's steps that overlap `range`, or nothing at all if it fails. A file
    /// without steps is the one step `own`.
    pub fn add(&mut self, file: &Fields, own: Heading, range: &Range<SystemTime>) -> Result<()> {
        ensure!(self.can_take(file), "it measures something else");
        let width = file.head.sample_type.len();
        let mut headings = headings(file)?;
        if file.steps.is_empty() {
            let recorded_nanos = file.head.duration_nanos.try_into().unwrap_or(0);
            headings.push(Heading { recorded_nanos, ..own });
        }
        let is_wanted = |it: &Heading| it.times().start < range.end && it.times().end > range.start;
        let wanted: Vec<_> = headings.iter().enumerate().filter(|it| is_wanted(it.1)).collect();
        let by_steps = !file.steps.is_empty()
            && (self.fineness != Fineness::Totals || wanted.len() < headings.len());

        let mut step = Step::default();
        let mut is_used = vec![!by_steps && !wanted.is_empty(); file.samples.len()];
        for (index, _) in wanted.iter().filter(|_| by_steps) {
            refill(&mut step, file.steps[*index])?;
            step.check(file.samples.len(), width)?;
            step.values(0).for_each(|(at, _)| is_used[at] = true);
        }
        let known = self.samples.len();
        let (places, values) =
            self.place(file, &is_used).inspect_err(|_| self.samples.truncate(known))?;
        self.totals.resize(self.samples.len() * width, 0);
        self.recent.resize(self.totals.len(), 0);

        for (count, (index, heading)) in wanted.into_iter().enumerate() {
            self.begin_step(heading);
            if by_steps {
                refill(&mut step, file.steps[index])?;
                for column in 0..width {
                    step.values(column).for_each(|(at, it)| self.credit(places[at], column, it));
                }
            } else if count == 0 {
                for (place, values) in places.iter().zip(values.chunks(width)) {
                    (0..).zip(values).for_each(|(column, it)| self.credit(*place, column, *it));
                }
            }
        }
        Ok(())
    }

    /// Gives each sample of the file that is used its place among ours, and its values.
    fn place(&mut self, file: &Fields, is_used: &[bool]) -> Result<(Vec<u32>, Vec<i64>)> {
        let (is_first, width) = (self.is_empty(), file.head.sample_type.len());
        let mut translator = Translator::new(&mut self.tables, file);
        if is_first {
            self.head = head_of(file, &mut translator)?;
            // The main program stays first.
            file.mappings.first().map(|_| translator.mapping(1)).transpose()?;
        }
        let (mut places, mut values) = (vec![0; is_used.len()], Vec::new());
        let (mut sample, mut key, mut bytes) = (proto::Sample::default(), Vec::new(), 0);
        for at in (0..is_used.len()).filter(|at| is_used[*at]) {
            refill(&mut sample, file.samples[at])?;
            ensure!(sample.value.len() == width, "a sample does not have {width} values");
            key.clear();
            for id in &sample.location_id {
                key.push(translator.location(*id)?);
            }
            key.push(translator.label_set(&sample.label)?);
            let size = size_of_val(&*key);
            places[at] = intern(&mut self.samples, &key[..], |it| it.into(), &mut bytes, size) - 1;
            values.extend_from_slice(&sample.value);
        }
        self.tables.bytes += bytes;
        Ok((places, values))
    }

    fn begin_step(&mut self, heading: &Heading) {
        let times = heading.times();
        let length = Duration::from_millis(heading.milliseconds);
        let coarsest = if heading.intervals.len() > 1 { length } else { Duration::ZERO };
        self.coverage.add(Coverage { times: Some(times), coarsest });
        let recorded = heading.recorded_nanos.try_into().unwrap_or(i64::MAX);
        self.head.duration_nanos = self.head.duration_nanos.saturating_add(recorded);

        let mut heading = Heading { intervals: heading.intervals.clone(), ..*heading };
        let number = match self.fineness {
            Fineness::Totals => return,
            Fineness::Coarse(step) if length <= step => {
                // It counts where its middle is, so that a range of whole steps takes only those.
                let (step, end) = (step.as_millis() as u64, heading.milliseconds);
                let number = heading.start.saturating_add(end / 2) / step;
                let end = heading.start.saturating_add(end).min((number + 1).saturating_mul(step));
                heading.start = heading.start.max(number * step);
                heading.milliseconds = end.saturating_sub(heading.start);
                Some(number)
            }
            _ => None,
        };
        match &mut self.open {
            Some(open) if number.is_some() && open.number == number => open.heading.join(&heading),
            _ => {
                self.close_step();
                self.open = Some(Open { heading, number, places: Vec::new() });
            }
        }
    }

    fn credit(&mut self, place: u32, column: usize, value: i64) {
        let at = place as usize * self.head.sample_type.len() + column;
        self.totals[at] = self.totals[at].saturating_add(value);
        if let Some(open) = &mut self.open {
            if column == 0 && self.recent[at] == 0 {
                open.places.push(place);
            }
            self.recent[at] = self.recent[at].saturating_add(value);
        }
    }

    fn close_step(&mut self) {
        let Some(Open { heading, mut places, .. }) = self.open.take() else { return };
        let width = self.head.sample_type.len();
        places.sort_unstable();
        places.dedup();
        let step = Step::new(heading, &places, &self.recent, width);
        append(&mut self.steps, STEP_TAG, &step.encode_to_vec());
        places.iter().for_each(|at| self.recent[*at as usize * width..][..width].fill(0));
    }

    pub fn into_profile(self) -> Result<(Profile, Steps)> {
        let (samples, bytes) = (self.samples.len(), self.encode());
        let (profile, file) = (input::decode_pprof(&bytes)?, Fields::of(&bytes)?);
        ensure!(profile.samples.len() == samples, "some of its samples are repeated");
        let steps = Steps::new(&file, &headings(&file)?, &profile);
        Ok((profile, steps))
    }

    /// The file, not compressed. No two of its samples have the same stack and labels.
    pub fn encode(mut self) -> Vec<u8> {
        self.close_step();
        let start =
            self.coverage.times.and_then(|it| it.start.duration_since(std::time::UNIX_EPOCH).ok());
        self.head.time_nanos = start.unwrap_or_default().as_nanos().try_into().unwrap_or(i64::MAX);
        let mut out = self.head.encode_to_vec();
        self.tables.encode(&mut out);
        let (mut sample, mut bytes) = (proto::Sample::default(), Vec::new());
        let totals = self.totals.chunks(self.head.sample_type.len().max(1));
        for (key, values) in self.samples.into_iter().zip(totals) {
            let Some((labels, stack)) = key.split_last() else { continue };
            sample.clear();
            sample.location_id.extend(stack.iter().map(|id| u64::from(*id)));
            sample.value.extend_from_slice(values);
            sample.label.extend_from_slice(&self.tables.label_sets[*labels as usize]);
            bytes.clear();
            let _a_vector_grows = sample.encode(&mut bytes);
            append(&mut out, tag::SAMPLE, &bytes);
        }
        out.extend(self.steps);
        out
    }
}

fn head_of(file: &Fields, translator: &mut Translator) -> Result<proto::Profile> {
    let head = &file.head;
    let types = head.sample_type.iter().map(|it| translator.value_type(it));
    Ok(proto::Profile {
        sample_type: types.collect::<Result<_>>()?,
        period_type: head.period_type.as_ref().map(|it| translator.value_type(it)).transpose()?,
        period: head.period,
        default_sample_type: translator.string(head.default_sample_type)?,
        ..proto::Profile::default()
    })
}

/// Those of a file's steps.
pub fn headings(file: &Fields) -> Result<Vec<Heading>> {
    let heading = |bytes: &&[u8]| {
        let mut heading = Heading::default();
        refill(&mut heading, bytes).map(|()| heading)
    };
    file.steps.iter().map(heading).collect()
}
