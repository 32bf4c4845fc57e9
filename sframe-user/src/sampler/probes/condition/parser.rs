//! The grammar of an expression, with C's precedence.

use std::ops::Range;

use super::words::{self, Flaw, Word};

/// It also bounds how deep an expression nests.
const MAX_WORDS: usize = 256;
const OPERATORS: [&str; 9] = ["==", "!=", "<", "<=", ">", ">=", "~", "!~", "&"];

pub enum Expression {
    Not(Box<Self>),
    And(Box<(Self, Self)>),
    Or(Box<(Self, Self)>),
    Comparison(Comparison),
}

/// Each side has its place in the text.
pub struct Comparison {
    pub left: (String, Range<usize>),
    pub operator: &'static str,
    pub right: (Operand, Range<usize>),
}

pub enum Operand {
    Field(String),
    Number(i128),
    Text(String),
}

impl Expression {
    pub fn each_comparison<'a>(&'a self, take: &mut dyn FnMut(&'a Comparison)) {
        match self {
            Self::Not(inner) => inner.each_comparison(take),
            Self::And(both) | Self::Or(both) => {
                [&both.0, &both.1].into_iter().for_each(|it| it.each_comparison(take))
            }
            Self::Comparison(comparison) => take(comparison),
        }
    }
}

pub fn parse(text: &str) -> Result<Expression, Flaw> {
    let mut parser = Parser { words: words::split(text)?, next: 0 };
    if let Some((_, place)) = parser.words.get(MAX_WORDS) {
        return Err(Flaw::new(place.clone(), format!("there are more than {MAX_WORDS} words")));
    }
    let expression = parser.any()?;
    match parser.peek().0 {
        Word::End => Ok(expression),
        _ => Err(parser.expected("&& or ||")),
    }
}

struct Parser {
    words: Vec<(Word, Range<usize>)>,
    next: usize,
}

impl Parser {
    fn peek(&self) -> &(Word, Range<usize>) {
        &self.words[self.next]
    }

    fn take(&mut self, sign: &'static str) -> bool {
        let is_next = self.peek().0 == Word::Sign(sign);
        self.next += usize::from(is_next);
        is_next
    }

    fn expected(&self, what: &str) -> Flaw {
        Flaw::new(self.peek().1.clone(), format!("expected {what}"))
    }

    fn any(&mut self) -> Result<Expression, Flaw> {
        let first = self.all()?;
        Ok(if self.take("||") { Expression::Or(Box::new((first, self.any()?))) } else { first })
    }

    fn all(&mut self) -> Result<Expression, Flaw> {
        let first = self.one()?;
        Ok(if self.take("&&") { Expression::And(Box::new((first, self.all()?))) } else { first })
    }

    fn one(&mut self) -> Result<Expression, Flaw> {
        if self.take("!") {
            return Ok(Expression::Not(Box::new(self.one()?)));
        }
        if self.take("(") {
            let inner = self.any()?;
            return if self.take(")") { Ok(inner) } else { Err(self.expected(")")) };
        }
        let left = self.operand("a field")?;
        let (operator, right) = match OPERATORS.into_iter().find(|operator| self.take(operator)) {
            Some(operator) => (operator, self.operand("a number, a text in quotes or a field")?),
            None => ("!=", (Operand::Number(0), left.1.clone())),
        };
        let mirrored = match operator {
            "<" => ">",
            ">" => "<",
            "<=" => ">=",
            ">=" => "<=",
            same => same,
        };
        Ok(Expression::Comparison(match (left, right) {
            ((Operand::Field(name), place), right) => {
                Comparison { left: (name, place), operator, right }
            }
            (right, (Operand::Field(name), place)) if !operator.ends_with('~') => {
                Comparison { left: (name, place), operator: mirrored, right }
            }
            ((_, place), _) => return Err(Flaw::new(place, "expected a field")),
        }))
    }

    fn operand(&mut self, what: &str) -> Result<(Operand, Range<usize>), Flaw> {
        let (word, place) = self.peek().clone();
        let operand = match word {
            Word::Name(name) => Operand::Field(name),
            Word::Number(number) => Operand::Number(number),
            Word::Text(text) => Operand::Text(text),
            Word::Sign(_) | Word::End => return Err(self.expected(what)),
        };
        self.next += 1;
        Ok((operand, place))
    }
}
