//! The grammar of functions, data and their names.

use super::{
    operators,
    parser::{Parser, join},
    tree::{Id, Node},
};

/// The letter after `S`, the usual name, and the template and arguments that it stands for.
const ABBREVIATIONS: [(&str, &str, &str, &str); 6] = [
    ("a", "allocator", "allocator", ""),
    ("b", "basic_string", "basic_string", ""),
    ("s", "string", "basic_string", "char, std::char_traits<char>, std::allocator<char>"),
    ("i", "istream", "basic_istream", "char, std::char_traits<char>"),
    ("o", "ostream", "basic_ostream", "char, std::char_traits<char>"),
    ("d", "iostream", "basic_iostream", "char, std::char_traits<char>"),
];

/// A member function's name holds what is printed around its parameters.
struct Name {
    id: Id,
    qualifiers: Vec<Id>,
    has_explicit_this: bool,
}

impl From<Id> for Name {
    fn from(id: Id) -> Self {
        Self { id, qualifiers: Vec::new(), has_explicit_this: false }
    }
}

impl<'a> Parser<'a> {
    pub fn encoding(&mut self, shows_result: bool) -> Option<Id> {
        self.deeper(|this| match this.peek() {
            [b'T' | b'G', _] => this.special_name(),
            _ => this.function_or_data(shows_result),
        })
    }

    fn function_or_data(&mut self, shows_result: bool) -> Option<Id> {
        let Name { id: name, qualifiers, has_explicit_this } = self.qualified_name()?;
        let is_over = |this: &Self| matches!(this.peek()[0], 0 | b'E' | b'.' | b'@' | b'Q');
        if is_over(self) {
            return Some(name);
        }
        if self.eat("Ua9enable_if") {
            self.template_arguments()?;
        }
        let has_result = matches!(self.tree[self.tree.last_part(name)], Node::Template { .. })
            && !matches!(
                self.tree[self.tree.bare_name(name)],
                Node::Structor(_) | Node::Conversion(_)
            );
        let result = if has_result { Some(self.type_()?).filter(|_| shows_result) } else { None };
        let mut parameters = self.parameters(is_over)?;
        if has_explicit_this {
            parameters = join!(self, "this ", parameters);
        }
        self.skip_constraint()?;
        let qualifiers = self.tree.add(Node::Run(qualifiers));
        Some(self.tree.add(Node::Encoding { name, result, parameters, qualifiers }))
    }

    fn special_name(&mut self) -> Option<Id> {
        Some(match self.take(2)? {
            "TV" => join!(self, "vtable for ", self.type_()?),
            "TT" => join!(self, "VTT for ", self.type_()?),
            "TI" => join!(self, "typeinfo for ", self.type_()?),
            "TS" => join!(self, "typeinfo name for ", self.type_()?),
            "TH" => join!(self, "TLS init function for ", self.name()?),
            "TW" => join!(self, "TLS wrapper function for ", self.name()?),
            "TA" => join!(self, "template parameter object for ", self.template_argument()?),
            "GV" => join!(self, "guard variable for ", self.name()?),
            "GA" => join!(self, "hidden alias for ", self.encoding(false)?),
            "GI" => join!(self, "initializer for module ", self.module(None)??),
            "GT" if self.eat("t") => join!(self, "transaction clone for ", self.encoding(false)?),
            "GT" if self.eat("n") => {
                join!(self, "non-transaction clone for ", self.encoding(false)?)
            }
            "GR" => {
                let name = self.name()?;
                self.index(36);
                join!(self, "reference temporary for ", name)
            }
            "TC" => {
                let derived = self.type_()?;
                self.skip_offsets(1)?;
                join!(self, "construction vtable for ", self.type_()?, "-in-", derived)
            }
            "Th" => {
                self.skip_offsets(1)?;
                join!(self, "non-virtual thunk to ", self.encoding(false)?)
            }
            "Tv" => {
                self.skip_offsets(2)?;
                join!(self, "virtual thunk to ", self.encoding(false)?)
            }
            "Tc" => {
                for _adjusted in ["this", "result"] {
                    let is_virtual = self.take(1)? == "v";
                    self.skip_offsets(1 + usize::from(is_virtual))?;
                }
                join!(self, "covariant return thunk to ", self.encoding(false)?)
            }
            _ => return None,
        })
    }

    fn skip_offsets(&mut self, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| {
            self.skip_number();
            self.expect("_")
        })
    }

    pub fn name(&mut self) -> Option<Id> {
        Some(self.qualified_name()?.id)
    }

    fn qualified_name(&mut self) -> Option<Name> {
        if self.eat("N") {
            return self.nested_name();
        }
        if self.eat("Z") {
            return self.deeper(Self::local_name);
        }
        let mut scope = self.eat("St").then(|| self.add_piece("std"));
        let mut module = None;
        if self.peek()[0] == b'S' {
            let known = self.substitution()?;
            if !self.is_module(known) {
                return Some(self.with_arguments(known)?.into());
            }
            module = Some(known);
        }
        let name = self.unqualified_name(scope.take(), module)?;
        if self.peek()[0] == b'I' {
            self.remember(name);
        }
        Some(self.with_arguments(name)?.into())
    }

    fn nested_name(&mut self) -> Option<Name> {
        let has_explicit_this = self.eat("H");
        let mut qualifiers: Vec<_> =
            self.cv_qualifiers().into_iter().map(|it| self.add_piece(it)).collect();
        qualifiers.extend(self.reference_qualifier());
        let (mut name, mut module) = (None, None);
        while !self.eat("E") {
            let part = match self.peek() {
                // The variable whose initializer has a lambda is a scope like any other.
                [b'M', _] if self.eat("M") => continue,
                [b'S', b't'] if self.eat("St") => {
                    name = Some(self.add_piece("std"));
                    continue;
                }
                [b'S', _] => {
                    let known = self.substitution()?;
                    *(if self.is_module(known) { &mut module } else { &mut name }) = Some(known);
                    continue;
                }
                [b'T', _] => self.template_parameter()?,
                [b'D', b't' | b'T'] => self.decltype()?,
                [b'I', _] => self.with_arguments(name?)?,
                _ => self.unqualified_name(name, module.take())?,
            };
            if self.peek()[0] != b'E' {
                self.remember(part);
            }
            name = Some(part);
        }
        Some(Name { id: name?, qualifiers, has_explicit_this })
    }

    fn local_name(&mut self) -> Option<Name> {
        let mut scope = self.encoding(false)?;
        self.expect("E")?;
        let entity = if self.eat("s") {
            self.add_piece("string literal").into()
        } else {
            if self.eat("d") {
                scope = join!(self, scope, "::{default arg#", self.index(10)? + 1, "}");
            }
            self.qualified_name()?
        };
        self.skip_discriminator();
        Some(Name { id: self.tree.add(Node::Nested { scope, name: entity.id }), ..entity })
    }

    /// Tells apart locals of one name.
    fn skip_discriminator(&mut self) {
        if matches!(self.peek(), [b'_', b'0'..=b'9']) {
            self.take(2);
        } else if self.eat("__") {
            self.digits();
            self.eat("_");
        }
    }

    pub fn unqualified_name(&mut self, scope: Option<Id>, module: Option<Id>) -> Option<Id> {
        let module = self.module(module)?;
        let is_friend = self.eat("F");
        let is_static = self.eat("L");
        let mut name = match self.peek() {
            [b'0'..=b'9', _] => self.source_name()?,
            [b'D', b'C'] if self.eat("DC") => {
                join!(self, "[", self.list("E", Self::source_name)?, "]")
            }
            [b'C' | b'D', _] => self.structor(scope?)?,
            [b'U', b't'] if self.eat("Ut") => {
                join!(self, "{unnamed type#", self.index(10)? + 1, "}")
            }
            [b'U', b'l'] if self.eat("Ul") => self.deeper(Self::lambda)?,
            _ => self.operator_name()?,
        };
        if is_static {
            self.skip_discriminator();
        }
        let mut tags = Vec::from_iter(module.map(|module| join!(self, "@", module)));
        while self.eat("B") {
            tags.push(join!(self, "[abi:", self.source_name()?, "]"));
        }
        tags.extend(is_friend.then(|| self.add_piece("[friend]")));
        for tag in tags {
            name = self.tree.add(Node::Tagged { name, tag });
        }
        Some(scope.map_or(name, |scope| self.tree.add(Node::Nested { scope, name })))
    }

    /// The C++20 module that a name is attached to, if any.
    fn module(&mut self, mut module: Option<Id>) -> Option<Option<Id>> {
        while self.eat("W") {
            let separator = if self.eat("P") { ":" } else { "." };
            let name = self.source_name()?;
            let parts =
                module.map_or(vec![name], |outer| vec![outer, self.add_piece(separator), name]);
            let whole = self.tree.add(Node::Atom(parts));
            module = Some(self.remember(whole));
        }
        Some(module)
    }

    /// No type or scope is an atom.
    pub fn is_module(&self, substitution: Id) -> bool {
        matches!(self.tree[substitution], Node::Atom(_))
    }

    pub fn source_name(&mut self) -> Option<Id> {
        let length = self.digits().parse().ok().filter(|length| *length > 0)?;
        let name = self.take(length)?;
        Some(self.add_piece(if name.starts_with("_GLOBAL__N") {
            "(anonymous namespace)"
        } else {
            name
        }))
    }

    fn structor(&mut self, class: Id) -> Option<Id> {
        let (is_destructor, is_inherited) = (self.take(1)? == "D", self.eat("I"));
        self.take(1).filter(|variant| ("0"..="5").contains(variant))?;
        if is_inherited {
            self.type_()?;
        }
        let name = join!(self, if is_destructor { "~" } else { "" }, self.tree.bare_name(class));
        Some(self.tree.add(Node::Structor(name)))
    }

    fn lambda(&mut self) -> Option<Id> {
        let mut head = Vec::new();
        while self.is_at_declaration() {
            head.push(self.declaration()?);
        }
        self.skip_constraint()?;
        let parameters = self.parameters(|this| matches!(this.peek()[0], b'E' | b'Q'))?;
        self.skip_constraint()?;
        self.expect("E")?;
        let number = self.index(10)? + 1;
        Some(self.tree.add(Node::Lambda { head, parameters, number }))
    }

    fn operator_name(&mut self) -> Option<Id> {
        Some(match self.take(2)? {
            "cv" => {
                let outer = std::mem::replace(&mut self.is_in_conversion, true);
                let target = self.type_()?;
                self.is_in_conversion = outer;
                self.tree.add(Node::Conversion(target))
            }
            "li" => join!(self, "operator\"\" ", self.source_name()?),
            code if ("v0"..="v9").contains(&code) => join!(self, "operator ", self.source_name()?),
            code => {
                let (sign, _) = operators::find(code)?;
                let space = if sign.starts_with(char::is_alphabetic) { " " } else { "" };
                join!(self, "operator", space, sign.trim_end())
            }
        })
    }

    pub fn substitution(&mut self) -> Option<Id> {
        self.expect("S")?;
        let abbreviation = ABBREVIATIONS.into_iter().find(|(letter, ..)| self.eat(letter));
        let Some((_, usual, template, arguments)) = abbreviation else {
            let index = self.index(36)?;
            return self.substitutions.get(index).copied();
        };
        // A constructor is named after the template.
        let is_spelt_out =
            matches!(self.peek(), [b'C' | b'D', b'0'..=b'5']) && !arguments.is_empty();
        let [scope, name] =
            ["std", if is_spelt_out { template } else { usual }].map(|it| self.add_piece(it));
        let mut name = self.tree.add(Node::Nested { scope, name });
        if is_spelt_out {
            let arguments = vec![self.add_piece(arguments)];
            name = self.tree.add(Node::Template { name, arguments });
        }
        while self.eat("B") {
            let tag = join!(self, "[abi:", self.source_name()?, "]");
            name = self.tree.add(Node::Tagged { name, tag });
            self.remember(name);
        }
        Some(name)
    }
}
