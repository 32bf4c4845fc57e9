//! The agent in a cluster, and what `deploy/` holds.

mod chart;
mod cluster;
mod kubeconfig;
mod kubelet;
mod listing;
mod options;
mod privileges;

use crate::support::{Stored, chain};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");

/// Whether the stack is `chain`'s, with every frame named. Kernel frames may follow.
fn is_whole_chain(sample: &Stored) -> bool {
    let (chain, mut frames) = (chain(), sample.frames.iter());
    chain.split(';').all(|wanted| frames.next().is_some_and(|it| it == wanted || wanted == "?"))
}

fn count(samples: &[Stored], select: impl Fn(&Stored) -> bool) -> u64 {
    samples.iter().filter(|it| select(it)).map(|it| it.count).sum()
}
