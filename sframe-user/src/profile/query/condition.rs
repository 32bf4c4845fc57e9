//! Conditions on labels: `KEY=GLOB` and `KEY!=GLOB`.

use std::str::FromStr;

use regex::Regex;

use crate::profile::Label;

#[derive(Clone)]
pub struct Condition {
    pub key: String,
    is_negated: bool,
    values: Regex,
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let advice = "give KEY=VALUE or KEY!=VALUE, such as service=api or thread!='gc*'";
        let (key, value) = text.split_once('=').ok_or(advice)?;
        let (key, is_negated) = key.strip_suffix('!').map_or((key, false), |key| (key, true));
        let key = Some(key.trim()).filter(|key| !key.is_empty()).ok_or(advice)?;
        // A space at the end is a slip, unless the label has it too.
        let either = format!("^(?s:{}|{})$", expression(value), expression(value.trim()));
        let values = Regex::new(&either).map_err(|_| format!("the value for {key} is too long"))?;
        Ok(Self { key: key.to_owned(), is_negated, values })
    }
}

/// Only `*` and `?` are special, since threads' and cgroups' names have brackets and backslashes.
fn expression(glob: &str) -> String {
    let (mut expression, mut letters) = (String::new(), glob.chars().peekable());
    while let Some(letter) = letters.next() {
        let escaped = letters.next_if(|next| letter == '\\' && "*?".contains(*next));
        expression += &match escaped.unwrap_or(letter) {
            '*' if escaped.is_none() => ".*".to_owned(),
            '?' if escaped.is_none() => ".".to_owned(),
            plain => regex::escape(&plain.to_string()),
        };
    }
    expression
}

impl Condition {
    fn matches(&self, labels: &[Label]) -> bool {
        labels.iter().any(|it| it.key == self.key && self.values.is_match(&it.value.text()))
    }

    /// The keys on which these labels fail. A key must match one of its `=`, and none of its `!=`.
    pub fn failures<'a>(all: &'a [Self], labels: &[Label]) -> impl Iterator<Item = &'a str> {
        let is_allowed =
            |key: &str| all.iter().any(|it| !it.is_negated && it.key == key && it.matches(labels));
        let fails =
            move |it: &&Self| if it.is_negated { it.matches(labels) } else { !is_allowed(&it.key) };
        all.iter().filter(fails).map(|it| &*it.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::LabelValue;

    #[test]
    fn globs_negations_and_slips() {
        let passes = |conditions: &[&str], value: &str| {
            let all: Vec<Condition> = conditions.iter().map(|it| it.parse().unwrap()).collect();
            let labels = [Label { key: "k".into(), value: LabelValue::Text(value.into()) }];
            Condition::failures(&all, &labels).count() == 0
        };
        assert!(passes(&["k=a*c"], "a/b\nc") && !passes(&["k=a?"], "abc"));
        assert!(passes(&["k = a "], "a") && passes(&["k=a "], "a ") && !passes(&["k=a"], "a "));
        assert!(passes(&[r"k=[a]\x2d\*"], r"[a]\x2d*") && !passes(&[r"k=\*"], "a"));
        assert!(passes(&["k=a", "k=b"], "b") && !passes(&["k=*", "k!=b"], "b"));
        assert!(passes(&["other!=a"], "a") && !passes(&["other=*"], "a"));
    }
}
