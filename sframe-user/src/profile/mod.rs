//! Stacks and files go in. Profiles come out: samples with names, added up, in any of the formats.

pub mod input;
mod intake;
mod kind;
#[cfg(feature = "cli")]
mod latency;
#[cfg(feature = "cli")]
mod ledger;
#[cfg(feature = "cli")]
mod listing;
mod mappings;
mod measure;
mod merge;
mod model;
pub mod output;
#[cfg(feature = "cli")]
pub mod query;
mod recorder;
#[cfg(feature = "cli")]
mod renamer;
#[cfg(feature = "cli")]
pub mod roll;
mod room;
mod slicer;
#[cfg(test)]
pub mod tests;
mod totals;
mod values;
mod waits;

pub use intake::{Intake, Span};
pub use kind::Kind;
pub use measure::Measure;
pub use merge::Merger;
pub use model::{
    Frame, Function, Label, LabelValue, Line, Location, Mapping, Moment, Profile, Sample,
    ValueType, label, mark,
};
pub use recorder::{Recorder, Timing};
pub use room::{Lease, Room};
pub use slicer::{Rhythm, Slice, Slicer};
pub use totals::Ranking;
#[cfg(feature = "cli")]
pub use {
    latency::Latency,
    ledger::{Ledger, Unknowns},
    listing::Listing,
    query::Total,
    renamer::Renamer,
};
