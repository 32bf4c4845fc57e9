//! GNAT's symbols. They could as well be C's, so this is only for files that have Ada in them.

/// Every program and library of GNAT's has or wants a symbol that begins so.
pub const RUNTIME_PREFIX: &[u8] = b"__gnat_";

#[rustfmt::skip]
const OPERATORS: [(&str, &str); 19] = [
    ("abs", "abs"), ("and", "and"), ("mod", "mod"), ("not", "not"), ("or", "or"), ("rem", "rem"),
    ("xor", "xor"), ("eq", "="), ("ne", "/="), ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="),
    ("add", "+"), ("subtract", "-"), ("concat", "&"), ("multiply", "*"), ("divide", "/"),
    ("expon", "**"),
];

pub fn demangle(symbol: &str) -> Option<String> {
    let path = symbol.strip_prefix("_ada_").or(symbol.contains("__").then_some(symbol))?;
    // Numbers tell overloaded and nested subprograms apart, and clones have a suffix.
    let parts = path.split('.').next()?.split("__");
    let parts = parts.filter(|it| it.trim_end_matches(['X', 'b', 'n']).parse::<u32>().is_err());
    Some(parts.map(part).collect::<Option<Vec<_>>>()?.join("."))
}

fn part(text: &str) -> Option<String> {
    if let Some(word) = text.strip_prefix('O') {
        return OPERATORS.iter().find(|it| it.0 == word).map(|(_, sign)| format!("\"{sign}\""));
    }
    // Ada's own names are in lower case. Capitals mark tasks, protected objects and bodies.
    let (name, mark) = text.split_at(text.find(char::is_uppercase).unwrap_or(text.len()));
    let is_known = ["", "TK", "TKB", "N", "P", "X"].contains(&mark.trim_end_matches(['b', 'n']));
    (is_known && name.starts_with(|it: char| it.is_ascii_lowercase())).then(|| name.to_owned())
}
