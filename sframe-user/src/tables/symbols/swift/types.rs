//! Types and generic signatures. Each operator only has to take its operands.

use super::machine::{Item, Machine, Type};

const OTHER: Item = Item::Type(Type::Other);

impl Machine<'_> {
    pub fn type_operator(&mut self, letter: u8) -> Option<Item> {
        match letter {
            b'C' | b'O' | b'P' | b'V' | b'a' => {
                let path = self.pop_path()?;
                self.remember(Item::Type(Type::Named(path.into())))
            }
            b'G' => {
                self.pop_arguments()?;
                let generic = self.pop_type()?;
                self.remember(Item::Type(generic))
            }
            b'B' => self.built_in(),
            b'H' => self.conformance(),
            b'I' => self.lowered_function(),
            b'K' => Some(Item::Effect),
            b'Q' => self.dependent(),
            b'R' => self.requirement(),
            b'X' => self.special(),
            b'Y' => match self.next()? {
                b'a' | b'b' | b'A' | b'C' | b'T' => Some(Item::Effect),
                b'c' | b'K' => self.pop_type().map(|_| Item::Effect),
                b'j' => self.next().map(|_| Item::Effect),
                _ => self.wrapper(),
            },
            b'c' => self.pop_function().map(Item::Type),
            b'g' => {
                self.index()?;
                self.pop_mark(&Item::Conformance).then_some(Item::Retroactive)
            }
            b'h' | b'm' | b'n' | b'z' => self.wrapper(),
            b'l' => self.signature(),
            b'r' => {
                while !self.eat("l") {
                    self.eat("z").then_some(0).or_else(|| self.index())?;
                }
                self.signature()
            }
            b'p' => self.pop_list(Self::pop_protocol).map(|_| OTHER),
            b'q' => self.parameter().map(|()| OTHER),
            b'x' => Some(OTHER),
            b't' => {
                let element = |this: &mut Self| {
                    this.pop_mark(&Item::Variadic);
                    this.pop_identifier();
                    this.pop_type().map(drop)
                };
                Some(Item::Type(Type::Tuple(self.pop_list(element)?)))
            }
            b'u' => self.pop_mark(&Item::Signature).then(|| self.pop_type().map(Item::Type))?,
            _ => None,
        }
    }

    pub fn pop_function(&mut self) -> Option<Type> {
        while self.pop_mark(&Item::Effect) {}
        let mut count = || match self.pop_mark(&Item::EmptyList) {
            true => Some(0),
            false => self.pop_type().map(|it| if let Type::Tuple(count) = it { count } else { 1 }),
        };
        let (parameters, _results) = (count()?, count()?);
        Some(Type::Function(parameters))
    }

    fn wrapper(&mut self) -> Option<Item> {
        self.pop_type().map(|_| OTHER)
    }

    /// A list for each generic type in a path.
    fn pop_arguments(&mut self) -> Option<()> {
        while self.pop_mark(&Item::Retroactive) {}
        loop {
            while self.pop_type().is_some() {}
            if !self.pop_mark(&Item::FirstInList) {
                return self.pop_mark(&Item::EmptyList).then_some(());
            }
        }
    }

    /// Which generic parameter is meant.
    fn parameter(&mut self) -> Option<()> {
        if self.eat("d") {
            self.index()?;
        }
        self.eat_any("zs").map(drop).or_else(|| self.index().map(drop))
    }

    fn built_in(&mut self) -> Option<Item> {
        match self.next()? {
            b'f' | b'i' => drop(self.index()?),
            b'v' => drop((self.index()?, self.pop_type()?)),
            _ => {}
        }
        self.remember(OTHER)
    }

    /// The name of an associated type, and perhaps its protocol.
    fn pop_member(&mut self) -> Option<()> {
        self.pop_type();
        self.pop_identifier().map(drop)
    }

    /// A member, or a path of them, which is then known as a type.
    fn members(&mut self, is_path: bool) -> Option<Item> {
        if is_path { self.pop_list(Self::pop_member).map(drop) } else { self.pop_member() }?;
        self.remember(OTHER)
    }

    fn dependent(&mut self) -> Option<Item> {
        match self.next()? {
            letter @ (b'z' | b'Z') => self.members(letter == b'Z'),
            letter @ (b'y' | b'Y') => self.parameter().and_then(|()| self.members(letter == b'Y')),
            letter @ (b'a' | b'x' | b'X') => {
                self.members(letter == b'X').and_then(|_| self.wrapper())
            }
            b'r' => Some(OTHER),
            b'R' => self.index().map(|_| OTHER),
            b'O' => self.pop_context().map(Item::Entity),
            b'o' => {
                self.index().and_then(|_| self.pop_arguments()).and_then(|()| self.pop_entity())?;
                self.remember(OTHER)
            }
            b'p' => self.pop_type().and_then(|_| self.wrapper()),
            b'P' => self.pop_list(|this| this.pop_type().map(drop)).map(|_| OTHER),
            _ => None,
        }
    }

    fn signature(&mut self) -> Option<Item> {
        while self.pop_mark(&Item::Requirement) {}
        Some(Item::Signature)
    }

    /// One letter says both what is constrained, and to what.
    fn requirement(&mut self) -> Option<Item> {
        let letter = self.eat_any("pPQbcCBstTSlmMLhvijJI").unwrap_or(b' ');
        let is_one_of = |letters: &[u8]| letters.contains(&letter);
        if is_one_of(b"ijJI") {
            self.index()?;
        }
        if is_one_of(b"QBSLI") {
            self.pop_type()?;
        } else {
            self.parameter()?;
        }
        if is_one_of(b"pctmjPCTMJ") {
            self.members(letter.is_ascii_uppercase())?;
        }
        if is_one_of(b" pPQ") {
            self.pop_protocol()?;
        } else if is_one_of(b"bcCBstTSh") {
            self.pop_type()?;
        } else if is_one_of(b"lmML") {
            let sizes = match self.next()? {
                b'E' | b'M' => 2,
                b'e' | b'm' | b'S' => 1,
                _ => 0,
            };
            (0..sizes).try_for_each(|_| self.index().map(drop))?;
        }
        Some(Item::Requirement)
    }

    fn special(&mut self) -> Option<Item> {
        match self.next()? {
            b'E' | b'A' | b'f' | b'K' | b'U' | b'L' | b'B' | b'C' => {
                self.pop_function().map(Item::Type)
            }
            b'o' | b'u' | b'w' | b'b' | b'D' | b'p' => self.wrapper(),
            b'M' | b'm' => self.next().and_then(|_| self.wrapper()),
            b'c' => self.pop_type().and_then(|_| self.type_operator(b'p')),
            b'l' => self.type_operator(b'p'),
            b'P' => {
                self.pop_list(|this| this.pop_mark(&Item::Requirement).then_some(()))?;
                self.wrapper()
            }
            _ => None,
        }
    }

    fn conformance(&mut self) -> Option<Item> {
        let pop = |this: &mut Self| this.pop_mark(&Item::Conformance).then_some(());
        match self.next()? {
            // These two name the protocol in the place of it and a module.
            b'P' | b'p' => self.pop_protocol().map(|()| Item::Discriminator),
            b'C' => {
                self.pop_list(pop)?;
                if !self.pop_mark(&Item::Discriminator) {
                    self.pop_module().and_then(|_| self.pop_protocol())?;
                }
                self.pop_type().map(|_| Item::Conformance)
            }
            letter @ (b'A' | b'D' | b'I') => {
                self.index().and_then(|_| self.pop_protocol())?;
                if letter != b'I' {
                    self.pop_type()?;
                }
                (letter == b'D' || pop(self).is_some()).then_some(Item::Conformance)
            }
            _ => None,
        }
    }

    /// A function's type with its calling convention, as thunks have it. A letter stands for each value.
    fn lowered_function(&mut self) -> Option<Item> {
        if self.eat("s") {
            self.pop_arguments()?;
            self.pop_mark(&Item::Signature).then_some(())?;
        }
        self.pop_mark(&Item::Signature);
        for attribute in ["P", "e", "A", "ygxt", "BCMOKW", "AIG", "h", "H", "T"] {
            self.eat_any(attribute);
        }
        while !self.eat("_") {
            // These mark the next value, or the last.
            if self.eat_any("YzwT").is_none() {
                self.next().and_then(|_| self.pop_type())?;
            }
        }
        Some(OTHER)
    }
}
