//! Tells from a file's symbols whether it holds CRuby, and which. Later versions export little, so
//! the rest is found from the code of what they do export.

use std::{ffi::CStr, ops::Range};

use anyhow::{Context as _, Result};
use sframe_common::script::ruby::Layout;

use super::function::Ruby;
use crate::{
    runtimes::{Access, Language, Runtime, thread_locals},
    tables::{
        elf::Binary,
        references::{self, Reference},
        symbols::Exports,
    },
};

pub const LANGUAGE: Language = Language {
    name: "Ruby",
    mark: "_[rb]",
    shows_file: true,
    mapping: "[ruby]",
    frame_type: "ruby",
    colour: [225, 120, 160],
    file_prefix: "ruby",
    coroutine_libraries: &[],
};

const VERSIONS: [(&str, Layout); 5] = [
    ("3.1", RUBY_3_1),
    ("3.2", RUBY_3_2),
    ("3.3", RUBY_3_3),
    ("3.4", Layout { class_name: 152, class_attached: 128, ..RUBY_3_3 }),
    ("4.0", Layout { class_name: 152, class_attached: 136, ..RUBY_3_3 }),
];
const BLANK: Layout = bytemuck::must_cast([0_u64; 12]);
const RUBY_3_1: Layout = Layout {
    frame_bytes: 64,
    body_lines: 120,
    has_short_strings: 1,
    array_length_mask: 3,
    publishes_early: 1,
    ..BLANK
};
const RUBY_3_2: Layout =
    Layout { frame_bytes: 64, body_lines: 112, array_length_mask: 127, ..BLANK };
const RUBY_3_3: Layout = Layout { frame_bytes: 56, ..RUBY_3_2 };

/// How much is read of a function that has no symbol.
const HELPER_BYTES: u64 = 320;
/// The table of symbols begins with their count, at first that of the built-in ones.
const BUILT_IN_SYMBOLS: Range<u64> = 170..1000;
const SYMBOLS_ARRAY: u64 = 16;

pub fn recognise(binary: &Binary) -> Option<Runtime> {
    let symbols = Exports::of(binary, false);
    let constant = |name| Some(binary.bytes_at(symbols.find(name)?.start));
    let text = |name| CStr::from_bytes_until_nul(constant(name)?.get(..32)?).ok()?.to_str().ok();
    let (entry, version) = (symbols.find("rb_iseq_eval_main")?, text("ruby_version")?);
    let is_final = constant("ruby_patchlevel").is_some_and(|it| !it.starts_with(&[0xff; 4]));
    let interpreter = interpreter(binary, &symbols, &entry);
    let reader = || -> Result<Access> {
        let number = version.rsplit_once('.').filter(|_| is_final).unzip().0;
        let (_, layout) = VERSIONS.iter().find(|it| Some(it.0) == number).with_context(|| {
            format!("sframe reads only {}", VERSIONS.map(|(number, _)| number).join(", "))
        })?;
        interpreter.as_ref().context("its interpreter cannot be found")?;
        Ok(Access::Interpreter(Box::new(Ruby(Layout {
            thread_locals: thread_locals::of(binary)?,
            symbols: symbol_texts(binary, &symbols)
                .context("its table of symbols cannot be found")?,
            ..*layout
        }))))
    };
    Some(Runtime {
        language: &LANGUAGE,
        title: format!("Ruby {version}{}", if is_final { "" } else { " pre-release" }),
        access: reader().map_err(|error| error.to_string()),
        landmark: interpreter.unwrap_or(entry),
    })
}

/// `rb_vm_exec`. Both functions that run a file end with it.
fn interpreter(binary: &Binary, symbols: &Exports, main: &Range<u64>) -> Option<Range<u64>> {
    symbols.find("rb_vm_exec").or_else(|| {
        let [of_main, of_others] =
            [main, &symbols.find("rb_iseq_eval")?].map(|it| references::of(binary, it));
        let shared = || of_main.iter().filter(|it| of_others.contains(it));
        let jump = shared().find(|it| matches!(it, Reference::Jump(_)));
        let start =
            jump.or_else(|| shared().rfind(|it| matches!(it, Reference::Call(_))))?.address();
        Some(start..start.checked_add(1)?)
    })
}

/// See [`Layout::symbols`]. The function that gives a symbol's text, or its helper, reads the count.
fn symbol_texts(binary: &Binary, symbols: &Exports) -> Option<u64> {
    let own = references::of(binary, &symbols.find("rb_id2str")?);
    let helpers = own.iter().filter(|it| !matches!(it, Reference::Data(_))).map(|it| it.address());
    let theirs = helpers
        .flat_map(|start| references::of(binary, &(start..start.saturating_add(HELPER_BYTES))));
    let is_table = |address: &u64| match binary.bytes_at(*address).as_chunks().0 {
        [count, rest @ ..] if BUILT_IN_SYMBOLS.contains(&u64::from_le_bytes(*count)) => {
            rest.starts_with(&[[0; 8]; 2])
        }
        _ => false,
    };
    let data = own.iter().copied().chain(theirs).filter(|it| matches!(it, Reference::Data(_)));
    data.map(Reference::address).find(is_table)?.checked_add(SYMBOLS_ARRAY)
}
