//! The words of an expression, and mistakes in them.

use std::ops::Range;

use crate::{
    sampler::probes::error_name,
    sys::{duration, text::printable},
};

/// Longer ones first.
const SIGNS: [&str; 14] =
    ["==", "!=", "<=", ">=", "!~", "&&", "||", "<", ">", "~", "&", "!", "(", ")"];
const LAST_ERROR: i32 = 531;

#[derive(Clone, PartialEq, Eq)]
pub enum Word {
    Name(String),
    Number(i128),
    Text(String),
    Sign(&'static str),
    End,
}

/// Wrong usage that shows only once the probes are known.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mistake(pub String);

impl Mistake {
    pub fn followed_by(self, lines: &str) -> Self {
        Self(format!("{}\n{lines}", self.0))
    }
}

pub struct Flaw {
    place: Range<usize>,
    message: String,
}

impl Flaw {
    pub fn new(place: Range<usize>, message: impl Into<String>) -> Self {
        Self { place, message: message.into() }
    }

    pub fn in_text(self, text: &str) -> Mistake {
        let indent = " ".repeat(text[..self.place.start].chars().count());
        let arrows = "^".repeat(text[self.place].chars().count().max(1));
        let text = printable(&text.replace(char::is_whitespace, " "));
        Mistake(format!("--if: {}\n    {text}\n    {indent}{arrows}", printable(&self.message)))
    }
}

/// The last is the end.
pub fn split(text: &str) -> Result<Vec<(Word, Range<usize>)>, Flaw> {
    let (mut words, mut start) = (Vec::new(), 0);
    loop {
        start = text.len() - text[start..].trim_start().len();
        let (word, length) = first(&text[start..])
            .map_err(|(length, message)| Flaw::new(start..start + length, message))?;
        words.push((word, start..start + length));
        if length == 0 {
            return Ok(words);
        }
        start += length;
    }
}

/// The word that `rest` starts with, or what is wrong with it, and its length.
fn first(rest: &str) -> Result<(Word, usize), (usize, &'static str)> {
    let Some(letter) = rest.chars().next() else { return Ok((Word::End, 0)) };
    if let Some(sign) = SIGNS.into_iter().find(|sign| rest.starts_with(sign)) {
        return Ok((Word::Sign(sign), sign.len()));
    }
    if matches!(letter, '"' | '\'') {
        return quoted(rest, letter).ok_or((rest.len(), "this text has no closing quote"));
    }
    let unsigned = rest.strip_prefix('-').unwrap_or(rest);
    let after = unsigned.trim_start_matches(|it: char| it.is_alphanumeric() || "_.".contains(it));
    let (word, length) = (&unsigned[..unsigned.len() - after.len()], rest.len() - after.len());
    // Results show as `ENOENT`, and are `-ENOENT` in C.
    if let Some(error) = (1..=LAST_ERROR).find(|number| error_name(*number) == Some(word)) {
        return Ok((Word::Number((-error).into()), length));
    }
    if word.starts_with(|it: char| it.is_ascii_digit()) {
        let value = number(word)
            .ok_or((length, "give a number such as 10, 0x1f or 0644, or a time such as 5ms"))?;
        return Ok((
            Word::Number(if letter == '-' { -i128::from(value) } else { value.into() }),
            length,
        ));
    }
    match letter {
        '=' => Err((1, "write == to compare")),
        '|' => Err((1, "write || for \"or\"")),
        '“' | '”' | '‘' | '’' => Err((letter.len_utf8(), "use straight quotes")),
        '*' | '/' | '.' => Err((1, "a text needs quotes")),
        _ if letter == '-' || word.is_empty() => {
            Err((letter.len_utf8(), "this has no meaning here"))
        }
        _ => Ok((Word::Name(word.to_owned()), length)),
    }
}

fn number(word: &str) -> Option<u64> {
    match word.strip_prefix('0') {
        _ if word.bytes().all(|it| it.is_ascii_digit()) => {
            u64::from_str_radix(word, if word.starts_with('0') { 8 } else { 10 }).ok()
        }
        Some(rest) if rest.starts_with(['x', 'X']) => u64::from_str_radix(&rest[1..], 16).ok(),
        _ if word.ends_with(char::is_alphabetic) => {
            duration::parse(word)?.as_nanos().try_into().ok()
        }
        _ => None,
    }
}

/// A backslash stays before a wildcard, whose meaning it takes.
fn quoted(rest: &str, quote: char) -> Option<(Word, usize)> {
    let (mut letters, mut text) = (rest.char_indices().skip(1), String::new());
    loop {
        match letters.next()? {
            (at, letter) if letter == quote => return Some((Word::Text(text), at + 1)),
            (_, '\\') => match letters.next()?.1 {
                'n' => text.push('\n'),
                't' => text.push('\t'),
                wildcard @ ('*' | '?') => text.extend(['\\', wildcard]),
                letter => text.push(letter),
            },
            (_, letter) => text.push(letter),
        }
    }
}
