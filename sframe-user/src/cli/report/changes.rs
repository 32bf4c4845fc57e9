//! Prints a comparison, and gates on it.

use std::io::Write as _;

use anyhow::Result;
use serde_json::json;

use super::answers::Subject;
use crate::{
    cli::{progress::say, stdout::with_stdout},
    profile::{
        Profile,
        output::table::{Figures, write_rows},
        query::{Breakdown, Change, Comparison, Grain, Graph, Noise},
    },
    sys::text::printable,
};

pub struct Base {
    pub profile: Profile,
    /// What its values are still to be multiplied by.
    pub scale: f64,
}

impl Base {
    pub fn apply_scale(&mut self) {
        let scale = std::mem::replace(&mut self.scale, 1.0);
        if scale != 1.0 {
            self.profile.scale(scale);
        }
    }

    fn total(&self) -> f64 {
        self.profile.total_samples() as f64 * self.scale
    }

    fn comparison(&self, profile: &Profile) -> Comparison {
        Comparison::new(Noise([&self.profile, profile].map(Noise::weight_of_a_sample)), self.scale)
    }

    fn changes(&self, profile: &Profile, grain: Grain) -> Vec<Change> {
        let [old, new] = [&self.profile, profile].map(|it| Graph::with_calls().and(it, grain));
        self.comparison(profile).functions(&old, &new)
    }
}

pub fn print(subject: &Subject, base: &Base, by: Option<&str>) -> Result<()> {
    let (profile, figures) = (subject.profile, Figures::of(subject.profile));
    let mut changes = match by {
        Some(key) => {
            let [old, new] = [&base.profile, profile]
                .map(|it| Breakdown::default().and(&it.samples, key).ranking());
            base.comparison(profile).values(&old, &new)
        }
        None => base.changes(profile, subject.grain),
    };
    if subject.json {
        changes.truncate(subject.rows);
        let base = json!({ "total": base.profile.total_samples(), "scale": base.scale });
        return subject.print_json(json!({ "base": base, "by": by, "changes": changes }));
    }
    let columns = |old: u64, new: u64, is_noise: bool| {
        let sign = ["-", "", "+"][(new.cmp(&old) as isize + 1) as usize];
        let change = format!(
            "{sign}{}{}",
            figures.amount(old.abs_diff(new)),
            if is_noise { "~" } else { " " }
        );
        [figures.amount(old), figures.amount(new), change]
    };
    let has_noise =
        changes.iter().take(subject.rows).any(|it| it.self_is_noise || it.total_is_noise);
    let rows =
        changes.into_iter().map(|Change { name, base, new, self_is_noise, total_is_noise }| {
            let own = by.is_none().then(|| columns(base.own, new.own, self_is_noise));
            own.into_iter()
                .flatten()
                .chain(columns(base.total, new.total, total_is_noise))
                .chain([name])
                .collect()
        });
    let key = by.map(str::to_uppercase);
    let titles = [
        "BASE",
        "SELF",
        "CHANGE ",
        "BASE",
        "TOTAL",
        "CHANGE ",
        key.as_deref().unwrap_or("FUNCTION"),
    ];
    with_stdout(|out| {
        let scaled = if base.scale == 1.0 {
            String::new()
        } else {
            format!(", scaled by {:.3}", base.scale)
        };
        writeln!(out, "Base:  {}{scaled}", Figures::of(&base.profile).summary())?;
        subject.write_head(out)?;
        if has_noise {
            writeln!(out, "Changes that end in ~ are within sampling noise.")?;
        }
        Ok(write_rows(out, &titles[if by.is_some() { 3 } else { 0 }..], rows, subject.rows)?)
    })
}

/// Says whether the profile passes. Of the functions that fail, it names the one that explains most.
pub fn gate(base: &Base, profile: &Profile, percent: f64) -> bool {
    let whole = base.total();
    let growth = |it: &Change| 100.0 * (it.new.total as f64 - it.base.total as f64);
    let changes = base.changes(profile, Grain::Functions);
    let Some(culprit) = changes.iter().find(|it| growth(it) > percent * whole) else {
        say(&format!("Passed: no function has grown by more than {percent}% of the base."));
        return true;
    };
    let (name, grown) = (printable(&culprit.name), growth(culprit) / whole.max(1.0));
    let doubt = if culprit.total_is_noise {
        " That is within sampling noise: record for longer, or with a higher -F."
    } else {
        ""
    };
    say(&format!(
        "Failed: {name} has grown by {grown:.1}% of the base, and {percent}% is allowed.{doubt}"
    ));
    false
}
