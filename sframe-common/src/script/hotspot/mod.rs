//! HotSpot: the rule of each frame in its code cache, and which method that frame runs.
//!
//! Code there is replaced without a trace in the mappings, so no rule is kept: each is made from the
//! code's header as it is at the sample.

mod aarch64;
mod blobs;
mod frames;
mod layout;
mod methods;
mod shape;
mod site;
mod state;
mod x86_64;

pub use self::{
    blobs::claims,
    frames::{Verdict, begin, look},
    layout::{Field, Layout},
    methods::{INTERPRETED, epoch, fingerprint},
    shape::{Shape, stop},
    site::Site,
    state::{Found, INNERMOST, INTERRUPTED, Kind, found, is_stub, unmarked},
};
