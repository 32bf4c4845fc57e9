//! C++ symbols in the Itanium ABI's mangling, spelt as `c++filt` spells them, but without return
//! types and constraints.
//!
//! No crate reads both what g++ and what a recent clang write for the standard library's templates.

mod expressions;
mod names;
mod operators;
mod parser;
mod printer;
#[cfg(test)]
mod tests;
mod tree;
mod types;

use parser::{Dialect, Parser};

/// `None` if it is not such a symbol, or is damaged, or would be longer than `max_bytes`.
pub fn demangle(symbol: &str, max_bytes: usize) -> Option<String> {
    let mangled = symbol.strip_prefix("_Z").filter(|it| it.len() <= max_bytes)?;
    Dialect::ALL.into_iter().find_map(|dialect| {
        let mut parser = Parser::new(mangled, dialect);
        let root = parser.encoding(false)?;
        let mut text = printer::print(&parser.tree, root, max_bytes)?;
        text.push_str(&suffixes(parser.rest)?);
        Some(text)
    })
}

/// What compilers and linkers add, such as `.isra.0.cold` or `@GLIBCXX_3.4`.
fn suffixes(rest: &str) -> Option<String> {
    let (clones, version) = rest.split_at(rest.find('@').unwrap_or(rest.len()));
    let mut words = clones.split('.');
    words.next().filter(|before| before.is_empty())?;
    let mut text = String::new();
    for word in words {
        let is_number = word.bytes().all(|it| it.is_ascii_digit());
        let opening = if is_number && text.pop().is_some() { "" } else { " [clone " };
        text.extend([opening, ".", word, "]"]);
    }
    Some(text + version)
}
