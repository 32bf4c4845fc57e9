//! Rust's and C++'s symbols, as their programmers wrote them.

use std::fmt::{self, Write};

use super::itanium;

/// Back-references let a short symbol stand for gigabytes of text.
const MAX_BYTES: usize = 16 << 10;

/// Gives `symbol` back as it is if it is not mangled, or is damaged.
pub fn demangle(symbol: &str) -> String {
    // Rust comes first, because its older scheme is also valid C++.
    rust(symbol)
        .or_else(|| itanium::demangle(symbol, MAX_BYTES))
        .unwrap_or_else(|| symbol.to_owned())
}

fn rust(symbol: &str) -> Option<String> {
    // The crate also takes symbols without the underscore, which here are C functions.
    let parsed = rustc_demangle::try_demangle(symbol).ok().filter(|_| symbol.starts_with('_'))?;
    let mut text = Bounded::default();
    write!(text, "{parsed:#}").ok()?;
    Some(text.0)
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

pub fn readable(symbol: &[u8]) -> String {
    demangle(&String::from_utf8_lossy(symbol))
}
