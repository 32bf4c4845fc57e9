//! The parser's state, and the small pieces that all of the grammar uses.

use super::tree::{Id, Node, Tree};

const MAX_DEPTH: u32 = 256;

/// Compilers spell `A::B::c` alike in an expression, but number what follows differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Clang,
    /// The scope is a whole type, unless it starts with a plain name.
    Gcc,
    /// The scope is always a whole type.
    OlderGcc,
}

impl Dialect {
    /// The strictest first.
    pub const ALL: [Self; 3] = [Self::Clang, Self::Gcc, Self::OlderGcc];
}

pub struct Parser<'a> {
    pub rest: &'a str,
    pub tree: Tree<'a>,
    pub dialect: Dialect,
    /// What back-references count.
    pub substitutions: Vec<Id>,
    /// In `operator T<…>`, the arguments are the operator's, and not the type's.
    pub is_in_conversion: bool,
    depth: u32,
}

/// Text or a node.
pub trait Piece<'a> {
    fn add_to(self, tree: &mut Tree<'a>) -> Id;
}

impl<'a> Piece<'a> for Id {
    fn add_to(self, _: &mut Tree<'a>) -> Id {
        self
    }
}

impl<'a> Piece<'a> for &'a str {
    fn add_to(self, tree: &mut Tree<'a>) -> Id {
        tree.add(Node::Text(self))
    }
}

impl<'a> Piece<'a> for usize {
    fn add_to(self, tree: &mut Tree<'a>) -> Id {
        tree.add(Node::Number(self))
    }
}

/// A node of these pieces, which are parsed in their order.
macro_rules! join {
    ($parser:ident, $kind:ident: $($piece:expr),+) => {{
        let pieces = vec![$({
            let piece = $piece;
            $parser.add_piece(piece)
        }),+];
        $parser.tree.add(Node::$kind(pieces))
    }};
    ($parser:ident, $($piece:expr),+) => { join!($parser, Run: $($piece),+) };
}
pub(super) use join;

impl<'a> Parser<'a> {
    pub fn new(rest: &'a str, dialect: Dialect) -> Self {
        Self {
            rest,
            tree: Tree::default(),
            dialect,
            substitutions: Vec::new(),
            is_in_conversion: false,
            depth: 0,
        }
    }

    pub fn add_piece(&mut self, piece: impl Piece<'a>) -> Id {
        piece.add_to(&mut self.tree)
    }

    /// Every cycle of the grammar goes through here.
    pub fn deeper<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth <= MAX_DEPTH { parse(self) } else { None };
        self.depth -= 1;
        parsed
    }

    /// The next two bytes, or zeros.
    pub fn peek(&self) -> [u8; 2] {
        [0, 1].map(|at| self.rest.as_bytes().get(at).copied().unwrap_or(0))
    }

    pub fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(bytes)?;
        Some(taken)
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(&u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().take_while(is_wanted).count()).unwrap_or_default()
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    /// An offset, which is never printed.
    pub fn skip_number(&mut self) {
        self.eat("n");
        self.digits();
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub fn index(&mut self, radix: u32) -> Option<usize> {
        let digits =
            self.take_while(|it| !it.is_ascii_lowercase() && char::from(*it).is_digit(radix));
        self.expect("_")?;
        if digits.is_empty() {
            Some(0)
        } else {
            Some(usize::from(u16::from_str_radix(digits, radix).ok()?) + 1)
        }
    }

    pub fn until(
        &mut self,
        end: &str,
        mut parse: impl FnMut(&mut Self) -> Option<Id>,
    ) -> Option<Vec<Id>> {
        let mut all = Vec::new();
        while !self.eat(end) {
            all.push(parse(self)?);
        }
        Some(all)
    }

    pub fn list(&mut self, end: &str, parse: impl FnMut(&mut Self) -> Option<Id>) -> Option<Id> {
        let all = self.until(end, parse)?;
        Some(self.tree.add(Node::List(all)))
    }

    pub fn remember(&mut self, id: Id) -> Id {
        self.substitutions.push(id);
        id
    }
}
