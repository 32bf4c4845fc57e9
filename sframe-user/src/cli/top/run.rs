//! `sframe top`: sample, and show the last few seconds.

use std::{io::Write as _, path::Path, process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Args;
use ratatui::crossterm::event::Event;

use super::{Request, Screen, View, Window};
use crate::{
    cli::{
        filter::FilterArguments,
        frames::FramesArgument,
        limit::MemoryLimit,
        progress,
        scope::{ScopeArguments, Target},
        session::{self, Session},
        stdout::with_stdout,
        summary, values,
    },
    profile::{
        Profile, Slicer,
        output::{self, Destination, Format, table},
        query::{Filter, Kept},
    },
    sampler::{
        kernel::{Counter, Needs, Settings},
        stacks::{Policy, Sampler, Stats},
    },
};

const SNAPSHOT_ROWS: usize = 20;

/// Everything in the window is added up again each second.
const MAX_WINDOW: Duration = Duration::from_secs(300);

/// Show the functions that use the CPU now
#[derive(Args)]
#[command(
    override_usage = "sframe top [OPTIONS] <-a | -p PID[,PID…] | --cgroup PATH | -- COMMAND [ARG…]>",
    after_help = "Press ? for the keys. Without a terminal, a table is printed each second.

Examples:
  sframe top -a
  sframe top -p 1234 -d 5 > hot.txt"
)]
pub struct Arguments {
    /// Samples a second, on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value = "99", value_parser = values::frequency)]
    frequency: u32,
    /// Stop after this long: 10, 500ms, 30s, 5m
    #[arg(short, long, value_parser = values::duration)]
    duration: Option<Duration>,
    /// How far back the shares reach, up to 5m
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = window)]
    window: Duration,
    /// For stacks, names and queues together. Detail is shed to stay below it
    #[arg(long, value_name = "SIZE", default_value = "2G", value_parser = values::size_of_at_least(MemoryLimit::MIN))]
    memory_limit: u64,
    /// Kernel memory for unwind tables [default: 8M, or 32M with -a or --cgroup]
    #[arg(long, value_name = "SIZE", value_parser = values::table_bytes)]
    table_memory: Option<u32>,
    /// Run even on a kernel version that is known to deadlock
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    filter: FilterArguments,
    #[command(flatten)]
    shown: FramesArgument,
    #[command(flatten)]
    scope: ScopeArguments,
}

fn window(text: &str) -> Result<Duration, &'static str> {
    Some(values::duration(text)?).filter(|it| *it <= MAX_WINDOW).ok_or("give at most 5m")
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let (target, memory_limit) =
        (&Target::from(arguments.scope), MemoryLimit(arguments.memory_limit));
    let settings = Settings::new(target.scope()?, arguments.table_memory, arguments.force);
    let settings = Settings { frames: arguments.shown.frames, ..settings };
    let mut session = Session::new()?;
    let period = Duration::from_secs(1) / arguments.frequency;
    let room = memory_limit.impose();
    let slicer = Slicer::new(period, true, &room);
    let needs =
        Needs { buffers: Some(memory_limit.buffers()), period: Some(period), ..Needs::default() };
    let mut sampler = Sampler::load(&settings, needs, Policy::default(), slicer.sink())?;
    let window = Window::start(slicer, arguments.window, room)?;
    sampler.sample_on(Counter::clock(period))?;
    progress::announce(target, &format!("at {} Hz", arguments.frequency), arguments.duration);

    let mut live = Screen::is_available().then(Live::open).transpose()?;
    match &live {
        Some(live) => live.screen.shield(|| session.launch(target))??,
        None => session.launch(target)?,
    }
    let filter = Filter::from(arguments.filter);
    let filtered = |mut profile| {
        filter.apply(&mut profile, &mut Kept::default());
        profile
    };
    let fresh = || window.take_fresh().map(filtered);
    let mut outcome = Ok(true);
    let tick = || {
        outcome = match &mut live {
            Some(live) => live.step(fresh, &sampler),
            None => fresh().map_or(Ok(true), |profile| print_snapshot(&profile)),
        };
        let has_ended = matches!(target, Target::Pids(_)) && sampler.has_no_processes();
        matches!(outcome, Ok(true)) && !has_ended && !window.has_failed() && !sampler.has_failed()
    };
    let status = session.run(arguments.duration, tick).await;
    let stats = sampler.stop();
    // While the command's last words can still be caught.
    session.end_command().await;
    let had_screen = live.take().is_some();
    let printed = print_snapshot(&filtered(window.finish()?));
    // A terminal that has hung up ends the run, and is no failure.
    if !had_screen || Screen::is_available() {
        outcome.and(printed)?;
    }
    summary::summarise(&[], &stats?, None);
    Ok(session::exit_code(status?))
}

/// Returns whether anybody still reads.
fn print_snapshot(profile: &Profile) -> Result<bool> {
    let mut is_read = false;
    with_stdout(|out| {
        table::top(out, profile, SNAPSHOT_ROWS)?;
        writeln!(out)?;
        out.flush()?;
        is_read = true;
        Ok(())
    })?;
    Ok(is_read)
}

struct Live {
    screen: Screen,
    view: View,
}

impl Live {
    fn open() -> Result<Self> {
        let mut live = Self { screen: Screen::open()?, view: View::new() };
        live.screen.draw(&mut live.view)?;
        Ok(live)
    }

    /// Takes the keys and the window, if that has changed. Returns whether to go on.
    fn step(&mut self, fresh: impl Fn() -> Option<Profile>, sampler: &Sampler) -> Result<bool> {
        let mut has_changed = false;
        while let Some(event) = self.screen.next_event() {
            has_changed = true;
            let Event::Key(key) = event else { continue };
            match self.view.press(key) {
                Some(Request::Quit) => return Ok(false),
                Some(Request::Save(name)) => {
                    self.view.notify(match save(self.view.profile(), name.as_ref()) {
                        Ok(()) => format!("Wrote {name}"),
                        Err(error) => format!("{error:#}"),
                    });
                }
                None => {}
            }
        }
        if !self.view.is_paused()
            && let Some(profile) = fresh()
        {
            self.view.show(profile, health(&sampler.stats()));
            has_changed = true;
        }
        if has_changed {
            self.screen.draw(&mut self.view)?;
        }
        Ok(true)
    }
}

fn save(profile: &Profile, path: &Path) -> Result<()> {
    let format = Format::of_path(path)?;
    Destination::check(path)?.write(|out| output::write(profile, format, out))
}

fn health(stats: &Stats) -> String {
    let incomplete = stats.samples.saturating_sub(stats.complete);
    format!("; since the start {incomplete} incomplete, {} lost", stats.lost)
}
