//! A probe that exists.

use std::rc::Rc;

use super::{field::Field, program::Program};
use crate::{sampler::kernel::Point, sys::text::printable};

pub struct Found {
    /// As the user would spell it.
    pub name: String,
    pub(super) fields: Vec<Field>,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    /// It has no end.
    Point(Point),
    Function {
        program: Rc<Program>,
        start: u64,
    },
    KernelFunction(String),
    SystemCall(u32),
}

impl Found {
    pub(super) fn new(name: &str, fields: Vec<Field>, kind: Kind) -> Self {
        Self { name: printable(name), fields, kind }
    }

    pub(super) fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.is_called(name))
    }

    /// Whether the fields are known, rather than registers that may mean nothing.
    pub(super) fn has_own_fields(&self) -> bool {
        self.fields.iter().all(|field| field.locator.sign != sframe_common::probe::sign::UNKNOWN)
    }

    /// Their names, for people.
    pub fn list_fields(&self) -> String {
        let describe = |field: &Field| {
            format!("{}{}", field.name, if field.is_text() { " (text)" } else { "" })
        };
        let names: Vec<_> = self.fields.iter().map(describe).collect();
        if names.is_empty() { "no fields".to_owned() } else { printable(&names.join(", ")) }
    }
}
