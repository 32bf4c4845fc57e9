//! The life of a profiling run: what is profiled, and what ends it.

use std::{
    future::poll_fn,
    os::unix::process::ExitStatusExt as _,
    process::{ExitCode, ExitStatus},
    task::Poll,
    time::Duration,
};

use anyhow::{Context as _, Result};
use rustix::process::{Pid, Resource, Rlimit, Signal};
use tokio::{
    process::{Child, Command},
    signal::unix::{self, SignalKind},
    time::{Instant, MissedTickBehavior},
};

use super::scope::Target;
use crate::{
    sampler::stacks::Sampler,
    sys::{
        memory,
        user::{self, Invoker},
    },
};

const TICK: Duration = Duration::from_millis(100);
/// We can learn of a command's end before we learn of the signal that caused it.
const SIGNAL_LAG: Duration = Duration::from_millis(10);
/// How long a command gets to end after we have asked it to.
const GRACE: Duration = Duration::from_secs(3);

/// Catches the signals that end a run, from its creation on.
pub struct Session {
    signals: Vec<unix::Signal>,
    child: Option<Child>,
    file_limit: Rlimit,
    had_huge_pages: bool,
    was_signalled: bool,
    tick: Duration,
    /// Whether our standard output is for a profile alone. The command's then goes to stderr.
    pub keeps_stdout: bool,
}

impl Session {
    pub fn new() -> Result<Self> {
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        // Under nohup, we and the command must outlive the terminal.
        if !is_ignored(libc::SIGHUP) {
            kinds.push(SignalKind::hangup());
        }
        let signals = kinds.into_iter().map(unix::signal).collect::<Result<_, _>>()?;
        Ok(Self {
            signals,
            child: None,
            file_limit: Sampler::allow_many_files(),
            had_huge_pages: memory::refuse_huge_pages(),
            was_signalled: false,
            tick: TICK,
            keeps_stdout: false,
        })
    }

    pub fn ticking(self, tick: Duration) -> Self {
        Self { tick, ..self }
    }

    /// Starts the target, if it is a command.
    pub fn launch(&mut self, target: &Target) -> Result<()> {
        let Target::Command { words, as_root } = target else { return Ok(()) };
        let mut command = Command::new(&words[0]);
        if self.keeps_stdout {
            command.stdout(std::io::stderr());
        }
        let Self { file_limit, had_huge_pages, .. } = *self;
        // SAFETY: the closure only makes system calls, and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                rustix::process::setrlimit(Resource::Nofile, file_limit)?;
                if had_huge_pages {
                    rustix::thread::disable_transparent_huge_pages(false)?;
                }
                // Our capabilities are not the command's.
                user::drop_granted_rights();
                Ok(rustix::thread::clear_ambient_capability_set()?)
            })
        };
        let invoker = Invoker::of_sudo().filter(|_| !as_root);
        invoker.inspect(|invoker| invoker.run_as(command.as_std_mut()));
        let whose = if invoker.is_some() { " as the user of sudo (see --as-root)" } else { "" };
        self.child = Some(
            command
                .args(&words[1..])
                .spawn()
                .with_context(|| format!("cannot run {:?}{whose}", words[0]))?,
        );
        Ok(())
    }

    /// Waits for a signal, the end of `duration` or of the command, or for `tick` to return false.
    /// Gives the command's status if it ended by itself.
    pub async fn run(
        &mut self,
        duration: Option<Duration>,
        mut tick: impl FnMut() -> bool,
    ) -> Result<Option<ExitStatus>> {
        let deadline = duration.and_then(|duration| Instant::now().checked_add(duration));
        let mut ticks = tokio::time::interval(self.tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                // Ctrl-C reaches the command too. That it dies of it is no failure of its own.
                biased;
                () = any_of(&mut self.signals) => {
                    self.was_signalled = true;
                    break;
                }
                Some(status) = async { Some(self.child.as_mut()?.wait().await) } => {
                    let status = status?;
                    self.was_signalled = !status.success()
                        && tokio::time::timeout(SIGNAL_LAG, any_of(&mut self.signals)).await.is_ok();
                    return Ok((!self.was_signalled).then_some(status));
                }
                Some(()) = async { tokio::time::sleep_until(deadline?).await; Some(()) } => break,
                _ = ticks.tick() => if !tick() { break },
            }
        }
        Ok(None)
    }

    /// Waits while `is_busy`, but not after a signal.
    pub async fn linger(&mut self, mut is_busy: impl FnMut() -> bool) {
        while is_busy() && !self.was_signalled {
            self.was_signalled =
                tokio::time::timeout(TICK, any_of(&mut self.signals)).await.is_ok();
        }
    }

    /// Ends the command if it still runs: first by asking.
    pub async fn end_command(&mut self) {
        let Some(child) = &mut self.child else { return };
        if let Some(pid) = child.id().and_then(|pid| Pid::from_raw(pid as i32)) {
            let _gone = rustix::process::kill_process(pid, Signal::TERM);
            if tokio::time::timeout(GRACE, child.wait()).await.is_err() {
                let _gone = child.kill().await;
            }
        }
    }
}

fn any_of(signals: &mut [unix::Signal]) -> impl Future<Output = ()> {
    poll_fn(|context| {
        let any = signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
        if any { Poll::Ready(()) } else { Poll::Pending }
    })
}

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: a zeroed `sigaction` is valid, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Our exit status: the command's own, as a shell reports it.
pub fn exit_code(command: Option<ExitStatus>) -> ExitCode {
    let code =
        command.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
    ExitCode::from(code.unwrap_or(0) as u8)
}
