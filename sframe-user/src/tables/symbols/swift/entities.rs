//! Functions, and those that the compiler makes around them.

use super::machine::{Item, Machine, Type};

impl Machine<'_> {
    pub fn entity(&mut self, letter: u8) -> Option<String> {
        match letter {
            // An extension goes by its type.
            b'E' => {
                self.pop_mark(&Item::Signature);
                self.pop_module()?;
                Some(self.pop_type()?.name().to_owned())
            }
            b'F' => {
                self.pop_mark(&Item::Signature);
                let labels = self.pop_function().and_then(|it| self.pop_labels(&it))?;
                Some(self.pop_path()? + &labels)
            }
            b'v' => {
                self.pop_type().and_then(|it| self.pop_labels(&it))?;
                Some(self.pop_path()? + self.accessor()?)
            }
            b'i' => Some(self.pop_nameless("subscript")? + self.accessor()?),
            b'f' => self.special_function(),
            b'Z' => Some(self.pop_entity()?.to_string()),
            b'T' => self.thunk(),
            b'M' => {
                let role = match self.next()? {
                    b'a' => "accessor",
                    b'i' => "instantiation",
                    b'r' => "completion",
                    _ => return None,
                };
                Some(format!("type metadata {role} for {}", self.pop_type()?.name()))
            }
            b'W' => self.helper(),
            _ => Some(format!("value witness {} for {}", self.take(2)?, self.pop_type()?.name())),
        }
    }

    /// Such as `(with:_:)`, or nothing if the type is no function's.
    fn pop_labels(&mut self, of: &Type) -> Option<String> {
        let has_none = self.pop_mark(&Item::EmptyList);
        let &Type::Function(count) = of else { return Some(String::new()) };
        let mut label = || match has_none || self.pop_mark(&Item::FirstInList) {
            true => Some("_:".to_owned()),
            false => Some(format!("{}:", self.pop_identifier()?)),
        };
        let mut labels = (0..count).map(|_| label()).collect::<Option<Vec<_>>>()?;
        labels.reverse();
        Some(format!("({})", labels.concat()))
    }

    fn pop_nameless(&mut self, kind: &str) -> Option<String> {
        self.pop_mark(&Item::Discriminator);
        let labels = self.pop_type().and_then(|it| self.pop_labels(&it))?;
        Some(format!("{}.{kind}{labels}", self.pop_context()?))
    }

    fn accessor(&mut self) -> Option<&'static str> {
        Some(match self.next()? {
            b'g' | b'G' => ".getter",
            b's' => ".setter",
            b'w' => ".willset",
            b'W' => ".didset",
            b'r' | b'y' => ".read",
            b'M' | b'x' => ".modify",
            b'i' => ".init",
            b'a' | b'l' => self.next().map(|_| ".addressor")?,
            b'p' => "",
            _ => return None,
        })
    }

    fn special_function(&mut self) -> Option<String> {
        match self.next()? {
            b'C' | b'c' => self.pop_nameless("init"),
            b'D' | b'd' | b'Z' => Some(format!("{}.deinit", self.pop_context()?)),
            b'i' | b'P' => Some(format!("initial value of {}", self.pop_context()?)),
            b'A' => Some(format!("default argument {} of {}", self.index()?, self.pop_context()?)),
            letter @ (b'U' | b'u') => {
                let (number, _) = (self.index()? + 1, self.pop_type());
                let kind = if letter == b'u' { "implicit closure" } else { "closure" };
                Some(format!("{kind} #{number} in {}", self.pop_context()?))
            }
            _ => None,
        }
    }

    fn thunk(&mut self) -> Option<String> {
        let role = match self.next()? {
            // A specialised copy goes by its original, as does each part of an async function.
            b'g' | b'G' | b'B' | b's' | b'i' | b'p' | b't' => {
                return self.original(|this| {
                    this.take(this.rest.find(|it: char| it.is_ascii_digit())? + 1).map(drop)
                });
            }
            b'f' => return self.original(Self::skip_changes_to_signature),
            b'Q' | b'Y' => self.index().map(|_| "")?,
            b'o' => "C entry of ",
            b'A' => "partial apply of ",
            b'j' => "dispatch thunk of ",
            b'm' => "merged ",
            b'w' => self.next().map(|_| "")?,
            b'W' => {
                let (requirement, conformer) = (self.pop_entity()?, self.pop_conformance()?);
                return Some(format!("witness for {requirement} in {}", conformer.name()));
            }
            b'R' | b'r' => {
                self.pop_mark(&Item::Signature);
                self.pop_type().and_then(|_| self.pop_type())?;
                return Some("reabstraction thunk".to_owned());
            }
            letter @ (b'K' | b'k') => {
                let (name, role) = (
                    self.original(|_| Some(()))?,
                    if letter == b'K' { "getter" } else { "setter" },
                );
                self.eat("q");
                return Some(format!("key path {role} for {name}"));
            }
            _ => return None,
        };
        Some(format!("{role}{}", self.pop_entity()?))
    }

    /// It is first in the symbol, so the operator's other operands need no reading.
    fn original(&mut self, skip: impl FnOnce(&mut Self) -> Option<()>) -> Option<String> {
        skip(self)?;
        self.stack.truncate(1);
        Some(self.pop_entity()?.to_string())
    }

    /// They end with `_n`, which says that the result is unchanged.
    fn skip_changes_to_signature(&mut self) -> Option<()> {
        let mut ends = self.rest.match_indices("_n").map(|(at, _)| at + 2);
        let end = ends.find(|end| matches!(self.rest.as_bytes().get(*end), None | Some(b'T')));
        self.take(end.unwrap_or(self.rest.len())).map(drop)
    }

    fn helper(&mut self) -> Option<String> {
        if self.eat_any("lTtbI").is_some() {
            self.stack.truncate(1);
            return Some(format!("witness table accessor for {}", self.pop_type()?.name()));
        }
        if self.eat("Z") {
            self.pop_mark(&Item::FirstInList).then_some(())?;
            return Some(format!("initial value of {}", self.pop_path()?));
        }
        let deed = match self.take(2)? {
            "Oy" | "Or" => "retain",
            "Oe" | "Os" => "release",
            "Oc" | "OC" | "Of" | "OF" => "copy",
            "Ob" | "Od" | "OB" | "OD" => "move",
            "Oh" | "OH" => "destroy",
            _ => return None,
        };
        self.pop_mark(&Item::Signature);
        Some(format!("outlined {deed} of {}", self.pop_type()?.name()))
    }
}
