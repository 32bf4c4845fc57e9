//! Writes a profile, or a comparison, in each format that was asked for.

use anyhow::Result;

use super::changes::Base;
use crate::{
    cli::progress::say,
    profile::{
        Profile,
        output::{self, Destination, Format, difference, html},
        query::Period,
    },
    sys::text::printable,
};

pub fn write(
    mut outputs: Vec<(Destination, Format)>,
    mut profile: Profile,
    mut base: Option<Base>,
) -> Result<()> {
    // The page needs the marks of time, and pprof the negative values.
    outputs.sort_by_key(|(_, format)| (*format != Format::Html, *format != Format::Pprof));
    let mut is_plain = false;
    for (destination, format) in outputs {
        if format != Format::Html && !std::mem::replace(&mut is_plain, true) {
            profile = Period::unmark(profile)?;
            base.iter_mut().for_each(Base::apply_scale);
        }
        if ![Format::Html, Format::Pprof].contains(&format) {
            base.iter_mut()
                .map(|it| &mut it.profile)
                .chain([&mut profile])
                .for_each(Profile::set_negatives_apart);
        }
        destination.write(|out| match &base {
            Some(base) if format == Format::Html => {
                html::write(&profile, Some((&base.profile, base.scale != 1.0)), out)
            }
            Some(base) => difference::write(&base.profile, &profile, format, out),
            None => output::write(&profile, format, out),
        })?;
        say(&format!("Wrote {}", printable(&destination.path().to_string_lossy())));
    }
    Ok(())
}
