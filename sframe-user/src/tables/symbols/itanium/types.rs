//! The grammar of types and templates.

use super::{
    parser::{Parser, join},
    tree::{Id, Node},
};

fn builtin(code: [u8; 2]) -> Option<&'static str> {
    Some(match code {
        [b'v', _] => "void",
        [b'w', _] => "wchar_t",
        [b'b', _] => "bool",
        [b'c', _] => "char",
        [b'a', _] => "signed char",
        [b'h', _] => "unsigned char",
        [b's', _] => "short",
        [b't', _] => "unsigned short",
        [b'i', _] => "int",
        [b'j', _] => "unsigned int",
        [b'l', _] => "long",
        [b'm', _] => "unsigned long",
        [b'x', _] => "long long",
        [b'y', _] => "unsigned long long",
        [b'n', _] => "__int128",
        [b'o', _] => "unsigned __int128",
        [b'f', _] => "float",
        [b'd', _] => "double",
        [b'e', _] => "long double",
        [b'g', _] => "__float128",
        [b'z', _] => "...",
        [b'D', b'a'] => "auto",
        [b'D', b'c'] => "decltype(auto)",
        [b'D', b'd'] => "decimal64",
        [b'D', b'e'] => "decimal128",
        [b'D', b'f'] => "decimal32",
        [b'D', b'h'] => "half",
        [b'D', b'i'] => "char32_t",
        [b'D', b's'] => "char16_t",
        [b'D', b'u'] => "char8_t",
        [b'D', b'n'] => "decltype(nullptr)",
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub fn type_(&mut self) -> Option<Id> {
        let code = self.peek();
        if let Some(name) = builtin(code) {
            self.take(1 + usize::from(code[0] == b'D'))?;
            return Some(self.add_piece(name));
        }
        if self.eat("DF") {
            return self.sized_float();
        }
        if code[0] == b'S' && code[1] != b't' {
            let (before, count) = (self.rest, self.substitutions.len());
            let known = self.substitution()?;
            if !self.is_module(known)
                && (self.peek()[0] != b'I' || self.is_in_conversion && self.is_parameter(known))
            {
                return Some(known);
            }
            self.rest = before;
            self.substitutions.truncate(count);
        }
        let compound = self.deeper(Self::compound_type)?;
        Some(self.remember(compound))
    }

    pub fn is_parameter(&self, id: Id) -> bool {
        matches!(self.tree[id], Node::Parameter(_))
    }

    fn sized_float(&mut self) -> Option<Id> {
        Some(match (self.digits(), self.take(1)?) {
            ("16", "b") => self.add_piece("std::bfloat16_t"),
            (bits, end @ ("_" | "x")) => join!(self, "_Float", bits, end.trim_matches('_')),
            _ => return None,
        })
    }

    fn compound_type(&mut self) -> Option<Id> {
        let node = match self.peek() {
            [b'r' | b'V' | b'K' | b'F', _] | [b'D', b'o' | b'O' | b'w' | b'x'] => {
                return self.qualified_type();
            }
            [b'D', b't' | b'T'] => return self.decltype(),
            [b'T', b's' | b'u' | b'e'] => return self.take(2).and_then(|_| self.name()),
            [b'T', _] => {
                let parameter = self.template_parameter()?;
                if self.peek()[0] != b'I' || self.is_in_conversion {
                    return Some(parameter);
                }
                self.remember(parameter);
                return self.with_arguments(parameter);
            }
            _ if self.eat("P") => Node::Pointer { to: self.type_()?, sign: "*" },
            _ if self.eat("R") => Node::Pointer { to: self.type_()?, sign: "&" },
            _ if self.eat("O") => Node::Pointer { to: self.type_()?, sign: "&&" },
            _ if self.eat("C") => Node::Qualified { inner: self.type_()?, qualifier: " _Complex" },
            _ if self.eat("G") => {
                Node::Qualified { inner: self.type_()?, qualifier: " _Imaginary" }
            }
            _ if self.eat("M") => Node::MemberPointer { class: self.type_()?, to: self.type_()? },
            _ if self.eat("A") => Node::Array { size: self.dimension()?, element: self.type_()? },
            _ if self.eat("Dp") => Node::Expansion(self.type_()?),
            _ => return self.rare_type(),
        };
        Some(self.tree.add(node))
    }

    /// Or a name.
    fn rare_type(&mut self) -> Option<Id> {
        Some(match self.peek() {
            _ if self.eat("Dv") => {
                self.eat("_");
                let size = self.dimension()?;
                join!(self, self.type_()?, " __vector(", size, ")")
            }
            _ if self.eat("DB") => join!(self, "_BitInt(", self.dimension()?, ")"),
            _ if self.eat("DU") => join!(self, "unsigned _BitInt(", self.dimension()?, ")"),
            _ if self.eat("Dk") => join!(self, self.name()?, " auto"),
            _ if self.eat("DK") => join!(self, self.name()?, " decltype(auto)"),
            _ if self.eat("u") => match (self.source_name()?, self.peek()) {
                (name, [b'I', _]) => {
                    let arguments = Node::List(self.template_arguments()?);
                    join!(self, name, "(", self.tree.add(arguments), ")")
                }
                (name, _) => name,
            },
            [b'U', b'0'..=b'9'] if self.eat("U") => {
                let qualifier = self.source_name().and_then(|name| self.with_arguments(name))?;
                join!(self, self.type_()?, " ", qualifier)
            }
            [b'0'..=b'9' | b'N' | b'Z' | b'S' | b'U' | b'L' | b'W', _] => self.name()?,
            _ => return None,
        })
    }

    fn dimension(&mut self) -> Option<Id> {
        let size = match self.peek()[0] {
            b'0'..=b'9' | b'_' => join!(self, self.digits()),
            _ => self.expression()?,
        };
        self.expect("_").map(|()| size)
    }

    /// In the order of printing.
    pub fn cv_qualifiers(&mut self) -> Vec<&'static str> {
        let all = [("r", " restrict"), ("V", " volatile"), ("K", " const")];
        let mut found: Vec<_> =
            all.into_iter().filter(|(code, _)| self.eat(code)).map(|(_, it)| it).collect();
        found.reverse();
        found
    }

    pub fn reference_qualifier(&mut self) -> Option<Id> {
        let (_, sign) = [("R", " &"), ("O", " &&")].into_iter().find(|(code, _)| self.eat(code))?;
        Some(self.add_piece(sign))
    }

    fn qualified_type(&mut self) -> Option<Id> {
        let qualifiers = self.cv_qualifiers();
        if matches!(self.peek(), [b'F', _] | [b'D', b'o' | b'O' | b'w' | b'x']) {
            return self.function_type(qualifiers);
        }
        let inner = self.type_()?;
        Some(
            qualifiers.into_iter().fold(inner, |inner, qualifier| {
                self.tree.add(Node::Qualified { inner, qualifier })
            }),
        )
    }

    fn function_type(&mut self, qualifiers: Vec<&'a str>) -> Option<Id> {
        let mut qualifiers: Vec<_> = qualifiers.into_iter().map(|it| self.add_piece(it)).collect();
        let exceptions = match () {
            () if self.eat("Do") => Some(self.add_piece(" noexcept")),
            () if self.eat("DO") => {
                Some(join!(self, " noexcept(", self.list("E", Self::expression)?, ")"))
            }
            () if self.eat("Dw") => Some(join!(self, " throw(", self.list("E", Self::type_)?, ")")),
            () => None,
        };
        let safety = self.eat("Dx").then(|| self.add_piece(" transaction_safe"));
        self.expect("F")?;
        self.eat("Y");
        let result = self.type_()?;
        let parameters =
            self.parameters(|this| matches!(this.peek(), [b'E', _] | [b'R' | b'O', b'E']))?;
        qualifiers.extend([self.reference_qualifier(), exceptions, safety].into_iter().flatten());
        self.expect("E")?;
        let qualifiers = self.tree.add(Node::Run(qualifiers));
        Some(self.tree.add(Node::Function { result, parameters, qualifiers }))
    }

    pub fn parameters(&mut self, is_over: impl Fn(&Self) -> bool) -> Option<Id> {
        let mut types = Vec::new();
        while !is_over(self) {
            types.push(self.type_()?);
        }
        if matches!(types[..], [only] if matches!(self.tree[only], Node::Text("void"))) {
            types.clear();
        }
        Some(self.tree.add(Node::List(types)))
    }

    pub fn decltype(&mut self) -> Option<Id> {
        self.take(2)?;
        Some(join!(self, "decltype (", self.list("E", Self::expression)?, ")"))
    }

    pub fn template_parameter(&mut self) -> Option<Id> {
        self.expect("T")?;
        // Only constraints and lambdas tell levels apart.
        if self.eat("L") {
            self.index(10)?;
        }
        let index = self.index(10)?;
        Some(self.tree.add(Node::Parameter(index)))
    }

    /// The name itself, unless arguments follow.
    pub fn with_arguments(&mut self, name: Id) -> Option<Id> {
        if self.peek()[0] != b'I' {
            return Some(name);
        }
        let arguments = self.template_arguments()?;
        Some(self.tree.add(Node::Template { name, arguments }))
    }

    pub fn template_arguments(&mut self) -> Option<Vec<Id>> {
        self.expect("I")?;
        let outer = std::mem::take(&mut self.is_in_conversion);
        let arguments = self.until("E", |this| {
            let argument = this.template_argument()?;
            this.skip_constraint().map(|()| argument)
        });
        self.is_in_conversion = outer;
        arguments
    }

    pub fn template_argument(&mut self) -> Option<Id> {
        self.deeper(|this| {
            if this.is_at_declaration() {
                this.declaration()?;
            }
            match this.peek()[0] {
                b'L' => this.expression(),
                b'X' if this.eat("X") => this.expression().filter(|_| this.eat("E")),
                b'J' | b'I' => {
                    this.take(1)?;
                    let elements = this.until("E", Self::template_argument)?;
                    Some(this.tree.add(Node::Pack(elements)))
                }
                _ => this.type_(),
            }
        })
    }

    pub fn is_at_declaration(&self) -> bool {
        matches!(self.peek(), [b'T', b'y' | b'k' | b'n' | b't' | b'p'])
    }

    /// Of a template parameter.
    pub fn declaration(&mut self) -> Option<Id> {
        let is_pack = self.eat("Tp");
        let (kind, letters) = match self.take(2)? {
            "Ty" => (self.add_piece("typename"), "$T"),
            "Tk" => (self.name()?, "$T"),
            "Tn" => (self.type_()?, "$N"),
            "Tt" => {
                let inner = self.list("E", |this| {
                    let declaration = this.deeper(Self::declaration)?;
                    this.skip_constraint().map(|()| declaration)
                });
                (join!(self, "template<", inner?, "> class"), "$TT")
            }
            _ => return None,
        };
        Some(self.tree.add(Node::Declaration { kind, letters, is_pack }))
    }

    /// It is parsed for the back-references that it takes up.
    pub fn skip_constraint(&mut self) -> Option<()> {
        if self.eat("Q") { self.expression().map(drop) } else { Some(()) }
    }
}
