//! The grammar of expressions, as template arguments and `decltype` have them.

use super::{
    operators,
    parser::{Dialect, Parser, join},
    tree::{Id, Node},
};

impl Parser<'_> {
    pub fn expression(&mut self) -> Option<Id> {
        self.deeper(|this| match this.peek() {
            [b'L', _] => this.literal(),
            [b'T', _] => this.template_parameter().and_then(|it| this.with_arguments(it)),
            [b'0'..=b'9', _] | [b'o' | b'd', b'n'] => this.member_name(None),
            [b'u', _] if this.eat("u") => Some(join!(
                this,
                this.source_name()?,
                "(",
                this.list("E", Self::template_argument)?,
                ")"
            )),
            _ => this.take(2).and_then(|code| this.coded_expression(code)),
        })
    }

    fn coded_expression(&mut self, code: &str) -> Option<Id> {
        Some(match code {
            "sr" => self.scoped_name()?,
            "gs" => join!(self, "::", self.expression()?),
            "fp" => self.function_parameter()?,
            "fL" if self.peek()[0].is_ascii_digit() => {
                self.digits();
                self.expect("p").and_then(|()| self.function_parameter())?
            }
            "fl" => join!(self, "(...", self.sign()?, self.operand()?, ")"),
            "fr" => {
                let sign = self.sign()?;
                join!(self, "(", self.operand()?, sign, "...)")
            }
            "fL" | "fR" => {
                let sign = self.sign()?;
                join!(self, "(", self.operand()?, sign, "...", sign, self.operand()?, ")")
            }
            "sp" => self.expression().map(|it| self.tree.add(Node::Expansion(it)))?,
            "sZ" => self.expression().map(|it| self.tree.add(Node::PackSize(it)))?,
            "sP" => join!(self, "sizeof...(", self.list("E", Self::template_argument)?, ")"),
            "st" => join!(self, "sizeof (", self.type_()?, ")"),
            "at" => join!(self, "alignof (", self.type_()?, ")"),
            "ti" => join!(self, "typeid (", self.type_()?, ")"),
            "nx" => join!(self, "noexcept (", self.expression()?, ")"),
            "tr" => self.add_piece("throw"),
            "cl" | "cp" => {
                let callee = self.expression().map(|it| self.name_of_function(it))?;
                join!(self, self.parenthesized(callee), "(", self.list("E", Self::expression)?, ")")
            }
            "ad" => {
                let place = self.expression()?;
                let name = self.name_of_function(place);
                let is_scoped = matches!(self.tree[name], Node::Nested { .. });
                join!(self, "&", self.parenthesized(if is_scoped { name } else { place }))
            }
            "ix" => join!(self, self.operand()?, "[", self.expression()?, "]"),
            "qu" => join!(self, self.operand()?, "?", self.operand()?, " : ", self.operand()?),
            "cv" => match join!(self, "(", self.type_()?, ")") {
                cast if self.eat("_") => {
                    join!(self, cast, "(", self.list("E", Self::expression)?, ")")
                }
                cast => join!(self, cast, self.operand()?),
            },
            "dc" => self.cast("dynamic_cast<")?,
            "sc" => self.cast("static_cast<")?,
            "cc" => self.cast("const_cast<")?,
            "rc" => self.cast("reinterpret_cast<")?,
            "tl" => join!(self, Atom: self.type_()?, "{", self.list("E", Self::expression)?, "}"),
            "il" => join!(self, Atom: "{", self.list("E", Self::expression)?, "}"),
            "di" => join!(self, ".", self.source_name()?, "=", self.operand()?),
            "dx" => join!(self, "[", self.expression()?, "]=", self.operand()?),
            "dX" => join!(
                self,
                "[",
                self.expression()?,
                " ... ",
                self.expression()?,
                "]=",
                self.operand()?
            ),
            "nw" | "na" => self.new_expression()?,
            "so" | "mc" => self.subobject()?,
            "rq" | "rQ" => self.requirements(code == "rQ")?,
            "pp" | "mm" if !self.eat("_") => join!(self, self.operand()?, operators::find(code)?.0),
            "gt" => join!(self, "(", self.operand()?, ">", self.operand()?, ")"),
            _ => match operators::find(code)? {
                (sign, 1) => join!(self, sign, self.operand()?),
                (sign, _) => join!(self, self.operand()?, sign, self.operand()?),
            },
        })
    }

    fn sign(&mut self) -> Option<&'static str> {
        Some(operators::find(self.take(2)?)?.0)
    }

    fn operand(&mut self) -> Option<Id> {
        self.expression().map(|it| self.parenthesized(it))
    }

    fn parenthesized(&mut self, id: Id) -> Id {
        match self.tree[id] {
            Node::Text(_) | Node::Nested { .. } | Node::Atom(_) => id,
            _ => join!(self, "(", id, ")"),
        }
    }

    fn name_of_function(&self, id: Id) -> Id {
        if let Node::Encoding { name, .. } = self.tree[id] { name } else { id }
    }

    fn cast(&mut self, opening: &'static str) -> Option<Id> {
        Some(join!(self, opening, self.type_()?, ">(", self.expression()?, ")"))
    }

    fn function_parameter(&mut self) -> Option<Id> {
        if self.eat("T") {
            return Some(self.add_piece("this"));
        }
        self.cv_qualifiers();
        Some(join!(self, Atom: "{parm#", self.index(10)? + 1, "}"))
    }

    fn new_expression(&mut self) -> Option<Id> {
        let placement = if self.eat("_") {
            self.add_piece("")
        } else {
            join!(self, "(", self.list("_", Self::expression)?, ") ")
        };
        let made = join!(self, "new ", placement, self.type_()?);
        Some(match () {
            () if self.eat("E") => made,
            () if self.eat("pi") => join!(self, made, "(", self.list("E", Self::expression)?, ")"),
            () => join!(self, made, self.expression()?),
        })
    }

    /// A part of a constant, or a converted member pointer.
    fn subobject(&mut self) -> Option<Id> {
        let (kind, whole) = (self.type_()?, self.expression()?);
        let sign = if self.eat("n") { "-" } else { "" };
        let offset = Some(self.digits()).filter(|it| !it.is_empty()).unwrap_or("0");
        self.take_while(|it| matches!(it, b'_' | b'p' | b'0'..=b'9'));
        self.expect("E")?;
        Some(join!(self, whole, ".<", kind, " at offset ", sign, offset, ">"))
    }

    fn requirements(&mut self, has_parameters: bool) -> Option<Id> {
        let mut parts = vec![self.add_piece("requires ")];
        if has_parameters {
            parts.push(join!(self, "(", self.list("_", Self::type_)?, ") "));
        }
        let body = self.until("E", |this| {
            Some(match this.take(1)? {
                "T" => join!(this, " typename ", this.type_()?, ";"),
                "Q" => join!(this, " requires ", this.expression()?, ";"),
                "X" => {
                    let mut it = this.expression()?;
                    if matches!(this.peek()[0], b'N' | b'R') {
                        it =
                            join!(this, "{", it, "}", if this.eat("N") { " noexcept" } else { "" });
                    }
                    if this.eat("R") {
                        it = join!(this, it, " -> ", this.name()?);
                    }
                    join!(this, " ", it, ";")
                }
                _ => return None,
            })
        })?;
        parts.push(join!(self, "{", self.tree.add(Node::Run(body)), " }"));
        Some(self.tree.add(Node::Run(parts)))
    }

    fn literal(&mut self) -> Option<Id> {
        self.expect("L")?;
        if self.eat("_Z") || self.eat("Z") {
            return self.encoding(true).filter(|_| self.eat("E"));
        }
        let (code, kind) = (self.peek()[0], self.type_()?);
        let sign = if self.eat("n") { "-" } else { "" };
        let value = self.take_while(|it| it.is_ascii() && *it != b'E');
        self.expect("E")?;
        let suffixes =
            [(b'i', ""), (b'j', "u"), (b'l', "l"), (b'm', "ul"), (b'x', "ll"), (b'y', "ull")];
        Some(match (code, value, suffixes.into_iter().find(|(it, _)| *it == code)) {
            (_, "", _) => join!(self, kind),
            (_, _, Some((_, suffix))) => join!(self, sign, value, suffix),
            (b'b', "0", _) => join!(self, "false"),
            (b'b', "1", _) => join!(self, "true"),
            (b'f' | b'd' | b'e' | b'g', ..) => join!(self, "(", kind, ")", sign, "[", value, "]"),
            _ => join!(self, "(", kind, ")", sign, value),
        })
    }

    /// `A::b`, where the compiler could not yet tell what that is.
    fn scoped_name(&mut self) -> Option<Id> {
        let is_clang = self.dialect == Dialect::Clang;
        let has_levels = is_clang && self.eat("N");
        let starts_plain = self.peek()[0].is_ascii_digit() && self.dialect != Dialect::OlderGcc;
        let mut scope = if starts_plain { None } else { Some(self.type_()?) };
        if is_clang && scope.map_or(has_levels, |scope| !self.is_unresolved(scope)) {
            return None;
        }
        while (has_levels || starts_plain) && !self.eat("E") {
            let level = self.source_name()?;
            let level =
                scope.map_or(level, |scope| self.tree.add(Node::Nested { scope, name: level }));
            scope = Some(self.with_arguments(level)?);
        }
        self.member_name(scope)
    }

    /// A template's parameter, with or without arguments, or a `decltype`.
    fn is_unresolved(&self, id: Id) -> bool {
        match self.tree[id] {
            Node::Template { name, .. } => self.is_parameter(name),
            ref other => matches!(other, Node::Parameter(_) | Node::Run(_)),
        }
    }

    fn member_name(&mut self, scope: Option<Id>) -> Option<Id> {
        if self.eat("dn") {
            let class =
                if self.peek()[0].is_ascii_digit() { self.member_name(None) } else { self.type_() };
            let name = join!(self, Atom: "~", class?);
            return Some(scope.map_or(name, |scope| self.tree.add(Node::Nested { scope, name })));
        }
        self.eat("on");
        let name = self.unqualified_name(scope, None)?;
        self.with_arguments(name)
    }
}
