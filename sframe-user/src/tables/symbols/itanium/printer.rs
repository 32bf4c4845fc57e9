//! Spells a tree out. A type has a left and a right half, as in `void (*` and `)(int)`.

use super::tree::{Id, Node, Tree};

const MAX_DEPTH: u32 = 768;
/// Empty packs print nothing, so the length alone does not bound the time.
const STEPS_PER_BYTE: usize = 16;

/// What template parameters stand for.
struct Scope<'s> {
    /// Of a lambda, these are declarations.
    arguments: &'s [Id],
    is_lambda: bool,
    outer: Within<'s>,
}

type Within<'s> = Option<&'s Scope<'s>>;

struct Printer<'t> {
    tree: &'t Tree<'t>,
    text: String,
    max_bytes: usize,
    steps_left: usize,
    depth: u32,
    /// Which element of its packs an expansion has come to.
    element: Option<usize>,
}

pub fn print(tree: &Tree, root: Id, max_bytes: usize) -> Option<String> {
    let steps_left = max_bytes * STEPS_PER_BYTE;
    let mut printer =
        Printer { tree, text: String::new(), max_bytes, steps_left, depth: 0, element: None };
    printer.whole(root, None)?;
    Some(printer.text)
}

impl<'t> Printer<'t> {
    fn put(&mut self, text: &str) -> Option<()> {
        (self.text.len() + text.len() <= self.max_bytes).then(|| self.text.push_str(text))
    }

    fn step<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.steps_left = self.steps_left.checked_sub(1).filter(|_| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        outcome
    }

    /// Follows template parameters. An argument means what it did outside its template.
    fn resolve<'s>(&self, mut id: Id, mut within: Within<'s>) -> Option<(Id, Within<'s>)> {
        while let Node::Parameter(index) = self.tree[id]
            && let Some(scope) = within.filter(|scope| !scope.is_lambda)
        {
            (id, within) = (*scope.arguments.get(index)?, scope.outer);
            if let (Node::Pack(elements), Some(element)) = (&self.tree[id], self.element) {
                id = *elements.get(element)?;
            }
        }
        Some((id, within))
    }

    fn whole(&mut self, id: Id, within: Within) -> Option<()> {
        self.left(id, within)?;
        self.right(id, within)
    }

    fn around(&mut self, before: &str, id: Id, after: &str, within: Within) -> Option<()> {
        self.put(before)?;
        self.whole(id, within)?;
        self.put(after)
    }

    /// Those that print nothing get no comma.
    fn with_commas(
        &mut self,
        count: usize,
        mut print: impl FnMut(&mut Self, usize) -> Option<()>,
    ) -> Option<()> {
        let start = self.text.len();
        (0..count).try_for_each(|at| {
            let before = self.text.len();
            self.put(if before > start { ", " } else { "" })?;
            let after_comma = self.text.len();
            print(self, at)?;
            if self.text.len() == after_comma {
                self.text.truncate(before);
            }
            Some(())
        })
    }

    fn list(&mut self, all: &[Id], within: Within) -> Option<()> {
        self.with_commas(all.len(), |this, at| this.whole(all[at], within))
    }

    fn left(&mut self, id: Id, within: Within) -> Option<()> {
        let (id, within) = self.resolve(id, within)?;
        self.step(|this| this.left_of_resolved(id, within))
    }

    fn left_of_resolved(&mut self, id: Id, within: Within) -> Option<()> {
        match self.tree[id] {
            Node::Text(text) => self.put(text),
            Node::Number(number) => self.put(&number.to_string()),
            Node::Run(ref all) | Node::Atom(ref all) => {
                all.iter().try_for_each(|it| self.whole(*it, within))
            }
            Node::List(ref all) | Node::Pack(ref all) => self.list(all, within),
            Node::Nested { scope, name } => {
                self.whole(scope, within)?;
                self.around("::", name, "", within)
            }
            Node::Template { name, ref arguments } => self.template(name, arguments, within),
            Node::Tagged { name, tag } => {
                self.whole(name, within).and_then(|()| self.whole(tag, within))
            }
            Node::Structor(name) => self.whole(name, within),
            Node::Conversion(target) => self.around("operator ", target, "", within),
            Node::Lambda { ref head, parameters, number } => {
                self.lambda(head, parameters, number, within)
            }
            Node::Encoding { name, result, parameters, qualifiers } => {
                self.encoding(name, result, [parameters, qualifiers], within)
            }
            Node::Parameter(index) => {
                match within?.arguments.get(index).map(|it| &self.tree[*it]) {
                    Some(Node::Declaration { letters, .. }) => {
                        self.put(&format!("{letters}{index}"))
                    }
                    _ => self.put(&format!("auto:{}", index + 1)),
                }
            }
            Node::Declaration { kind, is_pack, .. } => {
                self.around("", kind, if is_pack { "..." } else { "" }, within)
            }
            Node::Expansion(pattern) => self.expansion(pattern, within),
            Node::PackSize(pack) => match self.pack_size(pack, within)? {
                Some(size) => self.put(&size.to_string()),
                None => self.around("sizeof...(", pack, ")", within),
            },
            Node::Pointer { .. } => {
                let (sign, to, within) = self.collapse(id, within)?;
                self.left_with_parenthesis(to, within)?;
                self.put(sign)
            }
            Node::MemberPointer { class, to } => {
                let has_parenthesis = self.left_with_parenthesis(to, within)?;
                self.around(if has_parenthesis { "" } else { " " }, class, "::*", within)
            }
            Node::Qualified { inner, qualifier } => {
                self.left(inner, within)?;
                // The argument for a `T const` can be const itself.
                if self.text.ends_with(qualifier) { Some(()) } else { self.put(qualifier) }
            }
            Node::Function { result, .. } => self.result(result, within),
            Node::Array { element, .. } => self.left(element, within),
        }
    }

    fn right(&mut self, id: Id, within: Within) -> Option<()> {
        let (id, within) = self.resolve(id, within)?;
        self.step(|this| match this.tree[id] {
            Node::Pointer { .. } => {
                let (_, to, within) = this.collapse(id, within)?;
                this.right_with_parenthesis(to, within)
            }
            Node::MemberPointer { to, .. } => this.right_with_parenthesis(to, within),
            Node::Qualified { inner, .. } => this.right(inner, within),
            Node::Function { result, parameters, qualifiers } => {
                this.around("(", parameters, ")", within)?;
                this.whole(qualifiers, within)?;
                this.right(result, within)
            }
            Node::Array { element, size } => {
                this.around(if this.text.ends_with(']') { "[" } else { " [" }, size, "]", within)?;
                this.right(element, within)
            }
            _ => Some(()),
        })
    }

    /// A reference to a reference is one, and an rvalue only if both are.
    fn collapse<'s>(&mut self, id: Id, within: Within<'s>) -> Option<(&'t str, Id, Within<'s>)> {
        let Node::Pointer { to, sign } = self.tree[id] else { return None };
        let (to, within) = self.resolve(to, within)?;
        if sign == "*" || !matches!(self.tree[to], Node::Pointer { sign: "&" | "&&", .. }) {
            return Some((sign, to, within));
        }
        let (inner, to, within) = self.step(|this| this.collapse(to, within))?;
        Some((sign.min(inner), to, within))
    }

    /// What a pointer to a function or an array opens with. With `through_pointers`, the first such.
    fn parenthesis(
        &mut self,
        id: Id,
        within: Within,
        through_pointers: bool,
    ) -> Option<&'static str> {
        let (id, within) = self.resolve(id, within)?;
        let inner = match self.tree[id] {
            Node::Function { .. } => return Some("("),
            Node::Array { .. } => return Some(" ("),
            Node::Qualified { inner, .. } => inner,
            Node::Pointer { to, .. } | Node::MemberPointer { to, .. } if through_pointers => to,
            _ => return Some(""),
        };
        self.step(|this| this.parenthesis(inner, within, through_pointers))
    }

    fn left_with_parenthesis(&mut self, to: Id, within: Within) -> Option<bool> {
        self.left(to, within)?;
        let parenthesis = self.parenthesis(to, within, false)?;
        self.put(parenthesis).map(|()| !parenthesis.is_empty())
    }

    fn right_with_parenthesis(&mut self, to: Id, within: Within) -> Option<()> {
        let is_open = !self.parenthesis(to, within, false)?.is_empty();
        self.put(if is_open { ")" } else { "" })?;
        self.right(to, within)
    }

    fn result(&mut self, result: Id, within: Within) -> Option<()> {
        self.left(result, within)?;
        let is_open = !self.parenthesis(result, within, true)?.is_empty();
        self.put(if is_open { "" } else { " " })
    }

    fn template(&mut self, name: Id, arguments: &[Id], within: Within) -> Option<()> {
        match (&self.tree[name], &self.tree[self.tree.last_part(name)]) {
            // `operator T<int>` is an `operator int`.
            (&Node::Nested { scope, .. }, &Node::Conversion(target)) => {
                self.whole(scope, within)?;
                let own = Scope { arguments, is_lambda: false, outer: within };
                self.around("::operator ", target, "", Some(&own))?;
            }
            _ => self.whole(name, within)?,
        }
        self.put(if self.text.ends_with('<') { " <" } else { "<" })?;
        self.list(arguments, within)?;
        self.put(if self.text.ends_with('>') { " >" } else { ">" })
    }

    fn lambda(&mut self, head: &[Id], parameters: Id, number: usize, within: Within) -> Option<()> {
        let own = Some(&Scope { arguments: head, is_lambda: true, outer: within });
        self.put("{lambda")?;
        if !head.is_empty() {
            self.put("<")?;
            self.with_commas(head.len(), |this, at| {
                let Node::Declaration { letters, .. } = this.tree[head[at]] else { return None };
                this.around("", head[at], &format!(" {letters}{at}"), own)
            })?;
            self.put(">")?;
        }
        self.around("(", parameters, &format!(")#{number}}}"), own)
    }

    fn encoding(
        &mut self,
        name: Id,
        result: Option<Id>,
        [parameters, qualifiers]: [Id; 2],
        within: Within,
    ) -> Option<()> {
        let own = match &self.tree[self.tree.last_part(name)] {
            Node::Template { arguments, .. } => {
                Some(&Scope { arguments, is_lambda: false, outer: within })
            }
            _ => within,
        };
        result.into_iter().try_for_each(|result| self.result(result, own))?;
        self.whole(name, within)?;
        // Its packs are its own, whatever expansion it is in.
        let element = self.element.take();
        self.around("(", parameters, ")", own)?;
        self.element = element;
        self.whole(qualifiers, own)?;
        result.into_iter().try_for_each(|result| self.right(result, own))
    }

    fn expansion(&mut self, pattern: Id, within: Within) -> Option<()> {
        let Some(size) = self.pack_size(pattern, within)? else {
            return self.around("(", pattern, ")...", within);
        };
        let outer = self.element;
        self.with_commas(size, |this, at| {
            this.element = Some(at);
            this.whole(pattern, within)
        })?;
        self.element = outer;
        Some(())
    }

    /// Of the first pack in `pattern`, if it has one.
    fn pack_size(&mut self, pattern: Id, within: Within) -> Option<Option<usize>> {
        if let Node::Parameter(index) = self.tree[pattern] {
            let argument = within.and_then(|scope| scope.arguments.get(index));
            return Some(argument.and_then(|it| match &self.tree[*it] {
                Node::Pack(elements) => Some(elements.len()),
                _ => None,
            }));
        }
        for child in self.tree.children(pattern) {
            if let Some(size) = self.step(|this| this.pack_size(child, within))? {
                return Some(Some(size));
            }
        }
        Some(None)
    }
}
