//! `sframe top`: sample, and show the last few seconds.

use std::{io::Write as _, path::Path, process::ExitCode, time::Duration};

use anyhow::Result;
use ratatui::crossterm::event::Event;

use super::{
    MemoryLimit, Target, progress,
    session::{self, Session},
    stdout::with_stdout,
};
use crate::{
    cli::top::{Request, Screen, View, Window},
    profile::{
        Profile, Slicer,
        output::{self, Destination, Format, table},
    },
    sampler::{
        kernel::{Counter, Needs, Settings},
        stacks::{Policy, Profiler, Stats},
    },
};

const SNAPSHOT_ROWS: usize = 20;

pub struct Options {
    pub target: Target,
    pub frequency: u32,
    pub duration: Option<Duration>,
    pub window: Duration,
    pub table_bytes: Option<u32>,
    pub memory_limit: MemoryLimit,
    pub force: bool,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let Options { ref target, table_bytes, force, .. } = options;
    let settings = Settings::new(target.scope()?, table_bytes, force);
    let mut session = Session::new()?;
    let period = Duration::from_secs(1) / options.frequency;
    let room = options.memory_limit.impose();
    let slicer = Slicer::new(period, true, &room);
    let needs = Needs { buffers: Some(options.memory_limit.buffers()), ..Needs::default() };
    let mut profiler = Profiler::load(&settings, needs, Policy::default(), slicer.sink())?;
    let window = Window::start(slicer, options.window, room)?;
    profiler.sample_on(Counter::clock(period))?;
    progress::announce(target, &format!("at {} Hz", options.frequency), options.duration);

    let mut live = Screen::is_available().then(Live::open).transpose()?;
    match &live {
        Some(live) => live.screen.shield(|| session.launch(target))??,
        None => session.launch(target)?,
    }
    let mut outcome = Ok(true);
    let tick = || {
        outcome = match &mut live {
            Some(live) => live.step(&window, &profiler),
            None => window.take_fresh().map_or(Ok(true), |profile| print_snapshot(&profile)),
        };
        matches!(outcome, Ok(true))
            && !window.has_failed()
            && !profiler.has_failed()
            && !(matches!(target, Target::Pids(_)) && profiler.has_no_processes())
    };
    let status = session.run(options.duration, tick).await;
    let stats = profiler.stop();
    // While the command's last words can still be caught.
    session.end_command().await;
    let had_screen = live.take().is_some();
    let printed = print_snapshot(&window.finish()?);
    // A terminal that has hung up ends the run, and is no failure.
    if !had_screen || Screen::is_available() {
        outcome.and(printed)?;
    }
    progress::summarise(&[], &stats?);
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
    fn step(&mut self, window: &Window, profiler: &Profiler) -> Result<bool> {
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
            && let Some(profile) = window.take_fresh()
        {
            self.view.show(profile, health(&profiler.stats()));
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
