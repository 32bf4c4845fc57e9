//! The questions that every front end asks of a profile. They go by its first value.

mod annotation;
mod breakdown;
mod comparison;
mod condition;
mod filter;
mod graph;
mod stacks;
mod tree;

pub use self::{
    annotation::{Annotation, SourceLine},
    breakdown::{Breakdown, Period},
    comparison::{Change, Comparison, Noise},
    condition::Condition,
    filter::{Filter, Kept, Pattern},
    graph::{Graph, Total, Weight},
    stacks::{Grain, Stacks, function_name},
    tree::{Branch, tree},
};
