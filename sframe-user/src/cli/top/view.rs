//! What is shown, and how keys change it.

use std::cmp::Reverse;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::profile::{
    Profile, Ranking, Total, ValueType,
    query::{Grain, Graph},
};

const DEFAULT_FILE: &str = "top.pb.gz";

/// What the view cannot do by itself.
pub enum Request {
    Quit,
    Save(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Own,
    Total,
    Name,
}

pub(super) enum Mode {
    Browsing,
    Filtering,
    /// With the file's name so far.
    Saving(String),
    Help,
}

pub struct View {
    pub(super) profile: Profile,
    /// By process, or else one under an empty name.
    graphs: Vec<(String, Graph)>,
    /// Counts for the whole run.
    pub(super) health: String,
    pub(super) rows: Vec<Total>,
    pub(super) selected: usize,
    /// The first row on the screen, and how many fit. Drawing sets both.
    pub(super) first_shown: usize,
    pub(super) page: usize,
    pub(super) order: Order,
    pub(super) filter: String,
    pub(super) by_process: bool,
    /// The selected function's callers and callees, while they are shown.
    pub(super) neighbours: Option<[Ranking; 2]>,
    pub(super) is_paused: bool,
    pub(super) mode: Mode,
    /// Shown until the next key.
    pub(super) notice: Option<String>,
}

impl View {
    pub fn new() -> Self {
        Self {
            profile: Profile::empty(vec![ValueType::new("samples", "count")]),
            graphs: Vec::new(),
            health: String::new(),
            rows: Vec::new(),
            selected: 0,
            first_shown: 0,
            page: 1,
            order: Order::Own,
            filter: String::new(),
            by_process: false,
            neighbours: None,
            is_paused: false,
            mode: Mode::Browsing,
            notice: None,
        }
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    pub fn show(&mut self, profile: Profile, health: String) {
        (self.profile, self.health) = (profile, health);
        self.rank();
    }

    pub fn notify(&mut self, notice: String) {
        self.notice = Some(notice);
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        self.notice = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            match (key.code, &mut self.mode) {
                (KeyCode::Char('c'), _) => return Some(Request::Quit),
                (KeyCode::Char('u'), Mode::Saving(name)) => name.clear(),
                (KeyCode::Char('u'), Mode::Filtering) => self.clear_filter(),
                _ => {}
            }
            return None;
        }
        match (&mut self.mode, key.code) {
            (Mode::Browsing, code) => return self.browse(code),
            (Mode::Saving(name), KeyCode::Enter) => {
                let request = Request::Save(std::mem::take(name));
                self.mode = Mode::Browsing;
                return Some(request);
            }
            (Mode::Filtering, KeyCode::Esc) => {
                self.mode = Mode::Browsing;
                self.clear_filter();
            }
            (Mode::Help, _) | (_, KeyCode::Enter | KeyCode::Esc) => self.mode = Mode::Browsing,
            (Mode::Saving(name), code) => edit(name, code),
            (Mode::Filtering, code) => {
                edit(&mut self.filter, code);
                self.rank_from_top();
            }
        }
        None
    }

    fn browse(&mut self, code: KeyCode) -> Option<Request> {
        match code {
            KeyCode::Char('q') => return Some(Request::Quit),
            KeyCode::Char('?' | 'h') | KeyCode::F(1) => self.mode = Mode::Help,
            KeyCode::Char('/') => self.mode = Mode::Filtering,
            KeyCode::Char('w') => self.mode = Mode::Saving(DEFAULT_FILE.to_owned()),
            KeyCode::Char('p' | ' ') => self.is_paused = !self.is_paused,
            KeyCode::Char('s') => {
                self.order = match self.order {
                    Order::Own => Order::Total,
                    Order::Total => Order::Name,
                    Order::Name => Order::Own,
                };
                self.rank_from_top();
            }
            KeyCode::Char('g') => {
                self.by_process = !self.by_process;
                self.rank_from_top();
            }
            KeyCode::Enter | KeyCode::Char('c') if self.neighbours.is_none() => {
                self.neighbours = Some(Default::default());
                self.select(self.selected);
            }
            KeyCode::Esc if self.neighbours.is_none() => self.clear_filter(),
            KeyCode::Enter | KeyCode::Char('c') | KeyCode::Esc => self.neighbours = None,
            KeyCode::Down | KeyCode::Char('j') => self.select(self.selected + 1),
            KeyCode::Up | KeyCode::Char('k') => self.select(self.selected.saturating_sub(1)),
            KeyCode::PageDown => self.select(self.selected + self.page),
            KeyCode::PageUp => self.select(self.selected.saturating_sub(self.page)),
            KeyCode::Home => self.select(0),
            KeyCode::End => self.select(usize::MAX),
            _ => {}
        }
        None
    }

    fn clear_filter(&mut self) {
        self.filter.clear();
        self.rank();
    }

    fn rank_from_top(&mut self) {
        self.rows.clear();
        self.rank();
    }

    /// The selection follows its function, unless it only rests on the first row.
    fn rank(&mut self) {
        let is_chosen = self.selected > 0 || self.neighbours.is_some();
        let chosen = self.rows.get(self.selected).filter(|_| is_chosen).cloned();
        self.graphs = match self.by_process {
            true => Graph::by_process(&self.profile),
            false => {
                vec![(String::new(), Graph::with_calls().and(&self.profile, Grain::Functions))]
            }
        };
        let rows = self.graphs.iter().flat_map(|(process, graph)| {
            graph.totals().into_iter().map(|row| Total { process: process.clone(), ..row })
        });
        let mut rows: Vec<_> = rows.collect();
        let process_weights: foldhash::HashMap<_, _> =
            self.graphs.iter().map(|(process, graph)| (process, graph.total)).collect();
        let filter = self.filter.to_lowercase();
        let matches = |text: &str| text.to_lowercase().contains(&filter);
        rows.retain(|row| matches(&row.name) || matches(&row.process));
        match self.order {
            Order::Own => {}
            Order::Total => rows.sort_by_key(|row| Reverse(row.weight.total)),
            Order::Name => rows.sort_by(|a, b| a.name.cmp(&b.name)),
        }
        rows.sort_by_cached_key(|row| {
            (Reverse(process_weights[&row.process]), row.process.clone())
        });
        let position = chosen.and_then(|chosen| {
            rows.iter().position(|row| row.name == chosen.name && row.process == chosen.process)
        });
        self.rows = rows;
        self.select(position.unwrap_or(0));
    }

    fn select(&mut self, row: usize) {
        self.selected = row.min(self.rows.len().saturating_sub(1));
        if let Some(neighbours) = &mut self.neighbours {
            let of_row = |row: &Total| {
                let (_, graph) = self.graphs.iter().find(|(process, _)| *process == row.process)?;
                graph.neighbours(&[&row.name]).pop()
            };
            *neighbours = self.rows.get(self.selected).and_then(of_row).unwrap_or_default();
        }
    }
}

fn edit(text: &mut String, code: KeyCode) {
    match code {
        KeyCode::Char(character) => text.push(character),
        KeyCode::Backspace => drop(text.pop()),
        _ => {}
    }
}
