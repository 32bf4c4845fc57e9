//! A parsed symbol. Nodes are shared, and refer only to earlier ones.

use std::ops::Index;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Id(u32);

pub enum Node<'a> {
    Text(&'a str),
    Number(usize),
    /// One after the other.
    Run(Vec<Id>),
    /// The same, but it needs no parentheses as an operand.
    Atom(Vec<Id>),
    /// With commas.
    List(Vec<Id>),

    Nested {
        scope: Id,
        name: Id,
    },
    Template {
        name: Id,
        arguments: Vec<Id>,
    },
    /// A name with an ABI tag or a module after it.
    Tagged {
        name: Id,
        tag: Id,
    },
    /// A constructor's or a destructor's name.
    Structor(Id),
    Conversion(Id),
    /// `head` declares its template parameters.
    Lambda {
        head: Vec<Id>,
        parameters: Id,
        number: usize,
    },
    /// `qualifiers` follow the parameters.
    Encoding {
        name: Id,
        result: Option<Id>,
        parameters: Id,
        qualifiers: Id,
    },

    /// Of a template. What it stands for depends on where it is printed, since a back-reference can
    /// take it from one function's name into another's.
    Parameter(usize),
    /// Declares one: what it is, its letters, and whether it is a pack.
    Declaration {
        kind: Id,
        letters: &'a str,
        is_pack: bool,
    },
    Pack(Vec<Id>),
    Expansion(Id),
    PackSize(Id),

    /// Or a reference.
    Pointer {
        to: Id,
        sign: &'a str,
    },
    MemberPointer {
        class: Id,
        to: Id,
    },
    Qualified {
        inner: Id,
        qualifier: &'a str,
    },
    Function {
        result: Id,
        parameters: Id,
        qualifiers: Id,
    },
    Array {
        element: Id,
        size: Id,
    },
}

#[derive(Default)]
pub struct Tree<'a>(Vec<Node<'a>>);

impl<'a> Tree<'a> {
    pub fn add(&mut self, node: Node<'a>) -> Id {
        self.0.push(node);
        Id(self.0.len() as u32 - 1)
    }

    /// A name without its scopes.
    pub fn last_part(&self, mut id: Id) -> Id {
        while let Node::Nested { name, .. } = self[id] {
            id = name;
        }
        id
    }

    /// And without its template arguments and tags.
    pub fn bare_name(&self, mut id: Id) -> Id {
        while let Node::Nested { name, .. }
        | Node::Template { name, .. }
        | Node::Tagged { name, .. } = self[id]
        {
            id = name;
        }
        id
    }

    /// Those in which a pack could be waiting for an expansion around them.
    pub fn children(&self, id: Id) -> Vec<Id> {
        match self[id] {
            Node::Run(ref all)
            | Node::Atom(ref all)
            | Node::List(ref all)
            | Node::Pack(ref all) => all.clone(),
            Node::Template { name, ref arguments } => [&[name], &arguments[..]].concat(),
            Node::Nested { scope: a, name: b }
            | Node::MemberPointer { class: a, to: b }
            | Node::Array { element: a, size: b } => vec![a, b],
            Node::Function { result, parameters, qualifiers } => {
                vec![result, parameters, qualifiers]
            }
            Node::Conversion(inner)
            | Node::Pointer { to: inner, .. }
            | Node::Qualified { inner, .. } => vec![inner],
            _ => Vec::new(),
        }
    }
}

impl<'a> Index<Id> for Tree<'a> {
    type Output = Node<'a>;

    fn index(&self, id: Id) -> &Node<'a> {
        &self.0[id.0 as usize]
    }
}
