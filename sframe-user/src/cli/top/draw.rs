//! Lays the view out. It uses no colours, so that it suits any terminal's.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Stylize as _,
    text::{Line, Text},
    widgets::{Block, Borders, Paragraph},
};

use super::view::{Mode, Order, View};
use crate::{
    profile::{Ranking, output::table::share},
    sys::text::printable,
};

const KEYS: &str = "q quit  s sort  / filter  g group  Enter calls  p pause  w save  ? help";
const HELP: &str = "
  SELF    share of the samples that are in the function itself
  TOTAL   share of those in it or in anything that it calls

  Up Down j k PgUp PgDn Home End   select a function
  Enter or c    show or hide its callers and callees
  s             sort by self, total or name
  /             filter by name; Esc clears the filter
  g             group by process
  p or Space    pause the view; sampling goes on
  w             save the samples shown: .pb.gz, .folded or .svg
  q or Ctrl-C   quit

  Any key closes this help.";

pub fn draw(frame: &mut Frame, view: &mut View) {
    let [head, body, foot] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)])
            .areas(frame.area());
    frame.render_widget(Line::from(heading(view)).bold(), head);
    frame.render_widget(Line::from(printable(&footer(view))), foot);
    if matches!(view.mode, Mode::Help) {
        return frame.render_widget(Paragraph::new(HELP), body);
    }
    let Some(neighbours) = &view.neighbours else { return functions(frame, view, body) };
    let [list, callers, callees] = Layout::vertical([2, 1, 1].map(Constraint::Fill)).areas(body);
    let name = view.rows.get(view.selected).map_or("", |row| &row.name);
    let whole = view.profile.total_samples();
    frame.render_widget(ranking(&format!("Callers of {name} "), &neighbours[0], whole), callers);
    frame.render_widget(ranking(&format!("Callees of {name} "), &neighbours[1], whole), callees);
    functions(frame, view, list);
}

fn heading(view: &View) -> String {
    let (samples, seconds) = (view.profile.total_samples(), view.profile.duration.as_secs_f64());
    let state = if view.is_paused { "PAUSED" } else { "sframe top" };
    format!("{state}: {samples} samples in the last {seconds:.0} s{}", view.health)
}

fn footer(view: &View) -> String {
    match (&view.notice, &view.mode) {
        (Some(notice), _) => notice.clone(),
        (_, Mode::Filtering) => format!("Filter: {}█", view.filter),
        (_, Mode::Saving(name)) => format!("Save as: {name}█"),
        _ if view.filter.is_empty() => KEYS.to_owned(),
        _ => format!("Filter: {} (Esc clears it)  ? help", view.filter),
    }
}

fn functions(frame: &mut Frame, view: &mut View, area: Rect) {
    view.page = usize::from(area.height).saturating_sub(1).max(1);
    view.first_shown = (view.first_shown.min(view.rows.len().saturating_sub(view.page)))
        .clamp((view.selected + 1).saturating_sub(view.page), view.selected);
    let width = usize::from(area.width);
    let line = |own: &str, total: &str, process: &str, name: &str| {
        let process = if view.by_process { format!("{process:<23} ") } else { String::new() };
        Line::from(format!(
            "{:width$}",
            printable(&format!("{own:>7} {total:>7}  {process}{name}"))
        ))
    };
    let [own, total, name] =
        [(Order::Own, "SELF"), (Order::Total, "TOTAL"), (Order::Name, "FUNCTION")]
            .map(|(order, title)| format!("{}{title}", if order == view.order { "▾" } else { "" }));
    let mut lines = vec![line(&own, &total, "PROCESS", &name).bold().underlined()];

    let whole = view.profile.total_samples();
    for (index, row) in view.rows.iter().enumerate().skip(view.first_shown).take(view.page) {
        let line = line(
            &share(row.weight.own, whole),
            &share(row.weight.total, whole),
            &row.process,
            &row.name,
        );
        lines.push(if index == view.selected { line.reversed() } else { line });
    }
    if view.rows.is_empty() {
        lines.push(Line::from(match whole {
            0 if view.profile.duration.is_zero() => {
                "  Waiting for the first samples and their names…"
            }
            0 => "  No samples. Only time on a CPU is sampled.",
            _ => "  No function matches the filter.",
        }));
    }
    frame.render_widget(Text::from(lines), area);
}

fn ranking(title: &str, ranking: &Ranking, whole: u64) -> Paragraph<'static> {
    let lines = ranking.iter().map(|(name, weight)| {
        Line::from(format!("{:>15}  {}", share(*weight, whole), printable(name)))
    });
    let block = Block::new().borders(Borders::TOP).title(printable(title).bold());
    Paragraph::new(Text::from_iter(lines)).block(block)
}
