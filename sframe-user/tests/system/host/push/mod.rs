//! The agent sends what it stores: to a real Collector, to a fake Pyroscope, and through faults.

mod clickhouse;
mod collector;
mod fake_pyroscope;
mod faults;
mod fleet;
mod networks;
mod node;
mod parca;
#[path = "../../../../src/profile/output/pprof/proto.rs"]
mod pprof;
mod pyroscope;
mod secrets;
pub mod server;
mod totals;
