//! The terminal, while it is ours.

use std::{
    env,
    fs::File,
    io::{self, IsTerminal as _, Stdout},
    sync::mpsc::{self, Receiver},
    thread,
};

use ratatui::{
    Terminal,
    backend::CrosstermBackend,
    crossterm::{
        cursor::Show,
        event::{self, Event},
        execute,
        terminal::{self, EnterAlternateScreen, LeaveAlternateScreen},
    },
};

use super::{View, capture::Capture, draw};

/// Dropping it, as a panic does too, restores the terminal and then prints what was held back.
pub struct Screen {
    terminal: Terminal<CrosstermBackend<Stdout>>,
    events: Receiver<Event>,
    _modes: Modes,
    capture: Capture,
}

impl Screen {
    pub fn is_available() -> bool {
        io::stdout().is_terminal()
            && env::var_os("TERM").is_none_or(|name| name != "dumb")
            && (io::stdin().is_terminal() || File::open("/dev/tty").is_ok())
    }

    pub fn open() -> io::Result<Self> {
        let capture = Capture::start()?;
        let modes = Modes::enter()?;
        let terminal = Terminal::new(CrosstermBackend::new(io::stdout()))?;
        let (sender, events) = mpsc::sync_channel(256);
        // On a thread that nobody waits for: a read may never return once the terminal is gone.
        thread::Builder::new()
            .spawn(move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {})?;
        Ok(Self { terminal, events, _modes: modes, capture })
    }

    /// A child that `launch` starts gets neither our keys nor our screen.
    pub fn shield<T>(&self, launch: impl FnOnce() -> T) -> io::Result<T> {
        self.capture.shield(launch)
    }

    pub fn next_event(&self) -> Option<Event> {
        self.events.try_recv().ok()
    }

    pub fn draw(&mut self, view: &mut View) -> io::Result<()> {
        self.terminal.draw(|frame| draw::draw(frame, view)).map(drop)
    }
}

struct Modes;

impl Modes {
    fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let modes = Self;
        execute!(io::stdout(), EnterAlternateScreen)?;
        Ok(modes)
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        // After a hang-up there is nothing left to restore.
        let _ = execute!(io::stdout(), LeaveAlternateScreen, Show);
        let _ = terminal::disable_raw_mode();
    }
}
