//! Tells of the processes that die of a signal while they are recorded.

use std::{
    io,
    os::unix::process::ExitStatusExt as _,
    process::ExitStatus,
    sync::mpsc::{self, Receiver, SyncSender},
};

use sframe_common::record::Crash;

use super::progress::say;
use crate::{
    names::Debuginfod,
    profile::{Intake, output::StackPrinter},
    sampler::stacks::{OwnedSample, Sample, Sink, Taken},
};

/// A build or a test suite can have any number.
const MAX_SHOWN: usize = 8;

/// Passes all else on to the intake.
pub struct CrashSink {
    intake: Intake,
    crashes: SyncSender<OwnedSample>,
    /// Several threads of a process can fault at once.
    latest: u32,
}

pub struct Crashes {
    crashes: Receiver<OwnedSample>,
    debuginfod: Option<Debuginfod>,
}

pub fn watch(intake: Intake, debuginfod: Option<Debuginfod>) -> (CrashSink, Crashes) {
    let (sender, crashes) = mpsc::sync_channel(MAX_SHOWN);
    (CrashSink { intake, crashes: sender, latest: 0 }, Crashes { crashes, debuginfod })
}

impl Sink for CrashSink {
    fn take(&mut self, sample: &Sample) -> Taken {
        self.intake.add(sample)
    }

    fn take_crash(&mut self, sample: &Sample) {
        if std::mem::replace(&mut self.latest, sample.pid) != sample.pid {
            let _full = self.crashes.try_send(sample.to_owned());
        }
    }
}

impl Crashes {
    /// `status` is the command's. A signal such as SIGKILL ends all threads alike, and has no stack.
    pub fn print(&mut self, status: Option<ExitStatus>) {
        let (mut printer, mut unexplained) =
            (StackPrinter::new(), status.and_then(|it| it.signal()));
        self.debuginfod.take().into_iter().for_each(|debuginfod| printer.ask(debuginfod));
        for sample in self.crashes.try_iter() {
            let crash = Crash(sample.value as u64);
            let address = crash.address().map(|address| format!(" at address {address:#x}"));
            let cause = name(crash.signal()) + &address.unwrap_or_default();
            let _no_terminal = printer.write_crash(&sample, &cause, &mut io::stderr());
            unexplained = unexplained.filter(|signal| *signal != crash.signal());
        }
        unexplained.inspect(|signal| say(&format!("The command died of {}.", name(*signal))));
    }
}

fn name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or(format!("signal {signal}"), str::to_owned)
}
