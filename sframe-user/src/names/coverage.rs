//! How much of a file can be walked and named.

use std::sync::Arc;

use sframe_common::rule::Source;

use super::{Name, Namer};
use crate::{
    sampler::process::{Code, Module},
    sys::patience,
};

/// So many functions are tried, evenly spread.
const TRIES: usize = 200;

pub struct Coverage {
    pub tables: Vec<Source>,
    /// Of the functions in the tables. `None` if there are none.
    pub named_percent: Option<usize>,
    pub has_lines: bool,
}

impl Namer {
    /// `None` for a file that cannot be read.
    pub fn coverage(&mut self, module: &Arc<Module>) -> Option<Coverage> {
        let Code::File(image) = &module.code else { return None };
        let (subject, image) = (image.file().subject(), Arc::clone(image));
        let read = move || image.file().while_unchanged(|| Some(image.tables.contents()));
        let (tables, functions): (_, Vec<_>) =
            patience::attempt(subject, read)??.into_iter().unzip();
        let functions = functions.into_iter().max_by_key(Vec::len).unwrap_or_default();
        // A table's first function can be all the stubs for calls to other files.
        let tried = functions.iter().skip(1).step_by(functions.len().div_ceil(TRIES).max(1));
        let starts: Vec<u64> = tried.map(|function| function.start).collect();
        let names = self.name_all(module, &starts);
        let is_named = |(names, start): &(&Vec<Name>, &u64)| {
            names.last().is_some_and(|it| it.function != Name::of_offset(module, **start).function)
        };
        let named = names.iter().zip(&starts).filter(is_named).count();
        Some(Coverage {
            tables,
            named_percent: (100 * named).checked_div(starts.len()),
            has_lines: names.iter().flatten().any(|name| name.line != 0),
        })
    }
}
