//! Passes the BPF programs' log lines on to ours.

use aya::Ebpf;
use aya_log::EbpfLogger;
use log::{Log, Metadata, Record};

pub struct Diagnostics(EbpfLogger<Relay>);

/// The most detailed level that the kernel side writes: none unless we log at `Debug`.
pub fn level() -> u8 {
    if log::log_enabled!(log::Level::Debug) { aya_log::Level::Debug as u8 } else { 0 }
}

impl Diagnostics {
    /// Call it after the programs are loaded, since it takes their map.
    pub fn new(bpf: &mut Ebpf) -> anyhow::Result<Self> {
        Ok(Self(EbpfLogger::init_with_logger(bpf, Relay)?))
    }

    pub fn relay(&mut self) {
        self.0.flush();
    }
}

struct Relay;

impl Log for Relay {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        log::log!(record.level(), "kernel: {}", record.args());
    }

    fn flush(&self) {}
}
