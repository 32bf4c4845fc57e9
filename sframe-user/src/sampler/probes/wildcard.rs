//! Patterns with `*` and `?`.

use sframe_common::probe::glob::{Matching, token};

pub struct Wildcard(pub Vec<u16>);

impl Wildcard {
    /// A backslash takes its meaning from the character after it.
    pub fn new(pattern: &str) -> Self {
        let mut bytes = pattern.bytes();
        let tokens = std::iter::from_fn(|| {
            Some(match bytes.next()? {
                b'*' => token::ANY,
                b'?' => token::ONE,
                b'\\' => bytes.next().unwrap_or(b'\\').into(),
                byte => byte.into(),
            })
        });
        Self(tokens.chain([token::END]).collect())
    }

    /// One that matches only this text.
    pub fn exactly(text: &str) -> Self {
        Self(text.bytes().map(u16::from).chain([token::END]).collect())
    }

    pub fn is_in(pattern: &str) -> bool {
        pattern.contains(['*', '?'])
    }

    pub fn matches(&self, text: &str) -> bool {
        let tokens = |at| self.0.get(at as usize).copied().unwrap_or(token::END);
        let bytes = |at| text.as_bytes().get(at as usize).copied().unwrap_or(0);
        let mut matching = Matching::default();
        loop {
            if let Some(matches) = matching.step(tokens, bytes) {
                return matches;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_recursion(pattern: &[char], text: &[char]) -> bool {
        match (pattern, text) {
            (['*', rest @ ..], _) => (0..=text.len()).any(|at| by_recursion(rest, &text[at..])),
            ([wanted, rest @ ..], [first, others @ ..]) => {
                (*wanted == '?' || wanted == first) && by_recursion(rest, others)
            }
            _ => pattern.is_empty() && text.is_empty(),
        }
    }

    #[test]
    fn agrees_with_the_definition() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut draw = |letters: &[char]| -> Vec<char> {
                (0..random.usize(..7)).map(|_| letters[random.usize(..letters.len())]).collect()
            };
            let (pattern, text) = (draw(&['a', 'b', 'é', '*', '?']), draw(&['a', 'b', 'é', '語']));
            let wildcard = Wildcard::new(&String::from_iter(&pattern));
            let found = wildcard.matches(&String::from_iter(&text));
            assert_eq!(found, by_recursion(&pattern, &text), "{pattern:?} {text:?}");
        }
        assert!(Wildcard::new(r"a\*").matches("a*") && !Wildcard::new(r"a\*").matches("ab"));
    }
}
