//! Turns the kernel's records into stacks, and finishes the walks that it handed over.

mod delivery;
mod finisher;
mod guesses;
#[cfg(test)]
mod oracle;
mod outlines;
mod pager;
mod roots;
mod running;
mod sample;
mod scripts;
mod sink;
mod stacking;
mod stats;
#[cfg(test)]
mod tests;
mod walked;
mod worker;

pub use delivery::{Policy, WOKEN_BY};
pub use running::Sampler;
pub use sample::{Frame, OwnedSample, Sample, Trigger};
pub use sink::{Sink, Taken};
pub use stats::Stats;
