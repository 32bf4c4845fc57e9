//! Everything that talks to the kernel: loading the BPF programs, filling their maps, and
//! receiving their records and perf's.

mod attach;
mod btf;
mod cpu_count;
pub mod deadlock;
mod diagnostics;
pub mod events;
mod janitor;
mod load;
pub mod loaded;
mod maps;
mod page_encoding;
mod page_store;
mod perf;
mod pointer_auth;
mod process_map;
mod programs;
mod scope;
mod sent;
mod shapes;
mod snapshot;
pub mod support;
mod tracefs;
mod triggers;

pub use attach::{Point, Reach, probe_type};
pub use btf::KernelTypes;
pub use cpu_count::CpuCount;
pub use load::{Frames, Kernel, Settings};
#[cfg(any(test, fuzzing, feature = "bench"))]
pub use page_encoding::encode;
pub use page_store::{MAX_TABLE_BYTES, MIN_TABLE_BYTES, PageStore};
pub use perf::max_frequency;
pub use process_map::{ProcessEntry, ProcessMap};
pub use programs::{Place, Programs};
pub use scope::{Scope, cgroup_mount};
pub use sent::SentFunctions;
pub use shapes::Shapes;
pub use tracefs::Tracefs;
pub use triggers::{Buffers, Counter, Needs, Pace, PerfEvent, Switches};
