//! `--if`: from an expression to the tests that the kernel runs.

mod parser;
#[cfg(test)]
mod tests;
mod words;

use std::ops::Range;

use sframe_common::probe::{
    Locator, MAX_FIELDS, Probe,
    filter::{ACCEPT, MAX_TESTS, MAX_TOKENS, REJECT, Test, comparison},
    sign,
};

pub use self::words::Mistake;
use self::{
    parser::{Comparison, Expression, Operand},
    words::Flaw,
};
use super::{field::Field, found::Found, wildcard::Wildcard};

/// So many probes have their fields listed under a mistake.
const LISTED_PROBES: usize = 5;

pub struct Condition {
    text: String,
    expression: Expression,
}

impl Condition {
    /// Each of its fields must be one that some probe has.
    pub fn parse(text: &str, probes: &[Found]) -> Result<Self, Mistake> {
        let explain = |flaw| explain(text, flaw, probes);
        let condition =
            Self { text: text.to_owned(), expression: parser::parse(text).map_err(explain)? };
        let is_unknown =
            |(name, ..): &(&str, _, _)| probes.iter().all(|it| it.field(name).is_none());
        if let Some((name, place, _)) = condition.fields().into_iter().find(is_unknown) {
            let hint = if place.start > 0 && text[..place.start].trim_end().ends_with(['=', '~']) {
                "; a text needs quotes"
            } else {
                ""
            };
            return Err(explain(Flaw::new(place, format!("there is no field {name:?}{hint}"))));
        }
        Ok(condition)
    }

    /// The names in it, their places, and whether each is compared with a text.
    pub fn fields(&self) -> Vec<(&str, Range<usize>, bool)> {
        let mut fields = Vec::new();
        self.expression.each_comparison(&mut |Comparison { left, right, .. }| {
            fields.push((&*left.0, left.1.clone(), matches!(right.0, Operand::Text(_))));
            if let Operand::Field(name) = &right.0 {
                fields.push((name, right.1.clone(), false));
            }
        });
        fields
    }

    /// A comparison of a field that this probe lacks is false.
    pub fn compile(&self, found: &Found, probe: &mut Probe) -> Result<(), Mistake> {
        let mut compiler = Compiler { found, probe, tests: 0, tokens: 0 };
        let first = compiler.expression(&self.expression, ACCEPT, REJECT);
        probe.filter.first =
            first.map_err(|flaw| explain(&self.text, flaw, std::slice::from_ref(found)))?.into();
        Ok(())
    }
}

fn explain(text: &str, flaw: Flaw, probes: &[Found]) -> Mistake {
    flaw.in_text(text).followed_by(&list_fields(probes))
}

pub fn list_fields(probes: &[Found]) -> String {
    let mut lines: Vec<_> =
        probes.iter().map(|it| format!("{} has {}", it.name, it.list_fields())).collect();
    lines.dedup();
    if lines.len() > LISTED_PROBES {
        lines.splice(
            LISTED_PROBES..,
            ["`sframe trace --list` shows those of the others".to_owned()],
        );
    }
    lines.join("\n")
}

/// The index under which the kernel reads the field. `None` if it reads too many.
pub fn slot(probe: &mut Probe, locator: Locator) -> Option<usize> {
    let count = usize::from(probe.field_count);
    probe.fields[..count].iter().position(|known| *known == locator).or_else(|| {
        *probe.fields.get_mut(count)? = locator;
        probe.field_count += 1;
        Some(count)
    })
}

struct Compiler<'a> {
    found: &'a Found,
    probe: &'a mut Probe,
    tests: usize,
    tokens: usize,
}

impl Compiler<'_> {
    /// Gives the test to begin with.
    fn expression(
        &mut self,
        expression: &Expression,
        if_true: u8,
        if_false: u8,
    ) -> Result<u8, Flaw> {
        match expression {
            Expression::Not(inner) => self.expression(inner, if_false, if_true),
            Expression::And(both) => {
                let second = self.expression(&both.1, if_true, if_false)?;
                self.expression(&both.0, second, if_false)
            }
            Expression::Or(both) => {
                let second = self.expression(&both.1, if_true, if_false)?;
                self.expression(&both.0, if_true, second)
            }
            Expression::Comparison(comparison) => self.comparison(comparison, if_true, if_false),
        }
    }

    fn comparison(
        &mut self,
        comparison: &Comparison,
        if_true: u8,
        if_false: u8,
    ) -> Result<u8, Flaw> {
        let Comparison { left: (name, place), operator, right: (operand, operand_place) } =
            comparison;
        let Some(field) = self.found.field(name) else { return Ok(if_false) };
        let flaw = |message: &str| {
            Flaw::new(
                place.start.min(operand_place.start)..place.end.max(operand_place.end),
                message.to_owned(),
            )
        };
        let (mut kind, is_negated) = match *operator {
            "==" => (comparison::EQUAL, false),
            "!=" => (comparison::EQUAL, true),
            "<" => (comparison::LESS, false),
            ">=" => (comparison::LESS, true),
            ">" => (comparison::GREATER, false),
            "<=" => (comparison::GREATER, true),
            "&" => (comparison::SHARES_BITS, false),
            _ => (comparison::MATCHES, *operator == "!~"),
        };
        let mut slot =
            |field: &Field| slot(self.probe, field.locator).ok_or_else(|| flaw("too many fields"));
        let number = |field: &Field| {
            let name = &field.name;
            field
                .as_number()
                .ok_or_else(|| flaw(&format!("{name} is a text: compare it with one in quotes")))
        };
        let is_signed = |field: &Field| field.locator.sign != sign::UNSIGNED;
        let (mut right, mut constant, mut signed) = (MAX_FIELDS, 0, is_signed(field));
        let left = match operand {
            Operand::Text(text) => {
                let field = field.as_text().ok_or_else(|| flaw(&format!("{name} is a number")))?;
                let Wildcard(tokens) = match kind {
                    comparison::EQUAL => Wildcard::exactly(text),
                    comparison::MATCHES => Wildcard::new(text),
                    _ => return Err(flaw("texts are compared with ==, != and ~")),
                };
                let left = slot(&field)?;
                let room =
                    self.probe.filter.tokens.get_mut(self.tokens..self.tokens + tokens.len());
                room.ok_or_else(|| flaw(&format!("the texts have more than {MAX_TOKENS} bytes")))?
                    .copy_from_slice(&tokens);
                (kind, constant) = (comparison::MATCHES, self.tokens as u64);
                self.tokens += tokens.len();
                left
            }
            _ if kind == comparison::MATCHES => {
                return Err(flaw("~ takes a pattern in quotes, such as \"*.conf\""));
            }
            Operand::Number(value) => {
                (constant, signed) =
                    (*value as u64, *value < 0 || (signed && *value <= i64::MAX.into()));
                slot(&number(field)?)?
            }
            Operand::Field(other) => {
                let Some(other) = self.found.field(other) else { return Ok(if_false) };
                if field.is_text() || other.is_text() {
                    return Err(flaw("a text is compared with one in quotes"));
                }
                (right, signed) = (slot(other)?, signed || is_signed(other));
                slot(field)?
            }
        };
        let (if_true, if_false) =
            if is_negated { (if_false, if_true) } else { (if_true, if_false) };
        let room = self.probe.filter.tests.get_mut(self.tests);
        *room.ok_or_else(|| flaw(&format!("there are more than {MAX_TESTS} comparisons")))? =
            Test {
                constant,
                left: left as u16,
                right: right as u16,
                comparison: kind,
                is_signed: signed.into(),
                if_true,
                if_false,
            };
        self.tests += 1;
        Ok(self.tests as u8 - 1)
    }
}
