//! The stack, and the rest of the symbol.

use std::rc::Rc;

pub type Name = Rc<str>;

#[derive(Clone, PartialEq)]
pub enum Item {
    Identifier(Name),
    Module(Name),
    /// A function, or whatever else can hold one but a type or a module.
    Entity(Name),
    Type(Type),
    /// The type that conforms to a protocol.
    Conformance,
    EmptyList,
    FirstInList,
    Variadic,
    /// Of a function's type, such as `throws`.
    Effect,
    Requirement,
    Signature,
    /// Tells a private name from those of other files.
    Discriminator,
    /// A conformance that neither the type's module nor the protocol's has declared.
    Retroactive,
}

#[derive(Clone, PartialEq)]
pub enum Type {
    Named(Name),
    /// Each with the number of its elements or parameters.
    Tuple(usize),
    Function(usize),
    Other,
}

impl Type {
    pub fn name(&self) -> &str {
        if let Self::Named(name) = self { name } else { "_" }
    }
}

pub struct Machine<'a> {
    pub rest: &'a str,
    pub stack: Vec<Item>,
    /// What later parts can refer back to.
    pub substitutions: Vec<Item>,
    pub words: Vec<&'a str>,
    pub max_bytes: usize,
    /// Back-references must not multiply the work.
    work_left: usize,
}

impl<'a> Machine<'a> {
    pub fn new(rest: &'a str, max_bytes: usize) -> Option<Self> {
        let (stack, substitutions, words) = Default::default();
        let work_left = 16 * max_bytes;
        (rest.len() <= max_bytes).then_some(Self {
            rest,
            stack,
            substitutions,
            words,
            max_bytes,
            work_left,
        })
    }

    /// 0 at the end.
    pub fn peek(&self) -> u8 {
        self.rest.bytes().next().unwrap_or(0)
    }

    pub fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(bytes)?;
        Some(taken)
    }

    pub fn next(&mut self) -> Option<u8> {
        self.take(1)?.bytes().next()
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// If one of these comes next.
    pub fn eat_any(&mut self, letters: &str) -> Option<u8> {
        letters.as_bytes().contains(&self.peek()).then(|| self.next())?
    }

    pub fn number(&mut self) -> Option<usize> {
        let digits = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        self.take(digits)?.parse::<u32>().ok().map(|it| it as usize)
    }

    /// `_` is 0, and `0_` is 1.
    pub fn index(&mut self) -> Option<usize> {
        let index = if self.peek() == b'_' { 0 } else { self.number()? + 1 };
        self.eat("_").then_some(index)
    }

    pub fn push(&mut self, item: Item) -> Option<()> {
        let bytes = match &item {
            Item::Identifier(name) | Item::Entity(name) | Item::Type(Type::Named(name)) => {
                name.len()
            }
            _ => 0,
        };
        self.work_left =
            self.work_left.checked_sub(1 + bytes).filter(|_| bytes <= self.max_bytes)?;
        self.stack.push(item);
        Some(())
    }

    pub fn remember(&mut self, item: Item) -> Option<Item> {
        self.substitutions.push(item.clone());
        Some(item)
    }

    /// Pops the top if `pick` takes it.
    pub fn pop<T>(&mut self, pick: impl FnOnce(&Item) -> Option<T>) -> Option<T> {
        pick(self.stack.last()?).inspect(|_| drop(self.stack.pop()))
    }

    pub fn pop_mark(&mut self, mark: &Item) -> bool {
        self.stack.pop_if(|top| top == mark).is_some()
    }

    pub fn pop_identifier(&mut self) -> Option<Name> {
        self.pop(|it| if let Item::Identifier(name) = it { Some(name.clone()) } else { None })
    }

    pub fn pop_entity(&mut self) -> Option<Name> {
        self.pop(|it| if let Item::Entity(name) = it { Some(name.clone()) } else { None })
    }

    pub fn pop_type(&mut self) -> Option<Type> {
        self.pop(|it| if let Item::Type(found) = it { Some(found.clone()) } else { None })
    }

    pub fn pop_module(&mut self) -> Option<Name> {
        self.pop(|it| match it {
            Item::Identifier(name) | Item::Module(name) => Some(name.clone()),
            _ => None,
        })
    }

    pub fn pop_context(&mut self) -> Option<Name> {
        self.pop_module()
            .or_else(|| self.pop_entity())
            .or_else(|| Some(self.pop_type()?.name().into()))
    }

    /// A name and its context.
    pub fn pop_path(&mut self) -> Option<String> {
        let name = self.pop_identifier()?;
        Some(format!("{}.{name}", self.pop_context()?))
    }

    pub fn pop_protocol(&mut self) -> Option<()> {
        self.pop_type().map(drop).or_else(|| self.pop_path().map(drop))
    }

    /// Gives its length. `pop` takes what stands before the mark of the first element.
    pub fn pop_list(&mut self, mut pop: impl FnMut(&mut Self) -> Option<()>) -> Option<usize> {
        let (mut count, mut is_done) = (0, self.pop_mark(&Item::EmptyList));
        while !is_done {
            is_done = self.pop_mark(&Item::FirstInList);
            pop(self)?;
            count += 1;
        }
        Some(count)
    }

    /// Gives the type that conforms.
    pub fn pop_conformance(&mut self) -> Option<Type> {
        self.pop_mark(&Item::Signature);
        self.pop_module()?;
        self.pop_protocol()?;
        self.pop_type()
    }
}
