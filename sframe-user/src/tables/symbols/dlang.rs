//! D's symbols, by the grammar in its ABI, spelt as by `c++filt -s dlang`.

const MAX_DEPTH: u32 = 64;
const CONVENTIONS: &[u8] = b"FUWRY";

/// `None` for any other symbol, and if it takes more work than about `max_bytes` of text.
pub fn demangle(symbol: &str, max_bytes: usize) -> Option<String> {
    if symbol == "_Dmain" {
        return Some("D main".to_owned());
    }
    if let Some(thunk) = symbol.strip_prefix("_DTi") {
        let target = thunk.trim_start_matches(|it: char| it.is_ascii_digit());
        let target = Some(target).filter(|it| !it.starts_with("_DT"))?;
        return Some(format!("thunk to {}", demangle(target, max_bytes)?));
    }
    let (text, clone) = symbol.split_at(symbol.find('.').unwrap_or(symbol.len()));
    let mut parser = Parser { text, at: 0, depth: 0, fuel: 16 * max_bytes };
    let name = parser.mangled().filter(|it| parser.at == text.len() && it.len() <= max_bytes)?;
    Some(if clone.is_empty() { name } else { format!("{name} [clone {clone}]") })
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: u32,
    /// Back-references let a short symbol stand for gigabytes.
    fuel: usize,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn peek(&self) -> u8 {
        self.rest().bytes().next().unwrap_or(0)
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let taken = self.rest().get(..bytes)?;
        (self.at, self.fuel) = (self.at + bytes, self.fuel.checked_sub(bytes)?);
        Some(taken)
    }

    fn take_while(&mut self, is_wanted: fn(&u8) -> bool) -> Option<&'a str> {
        self.take(self.rest().bytes().take_while(is_wanted).count())
    }

    fn eat(&mut self, code: &str) -> bool {
        self.rest().starts_with(code) && self.take(code.len()).is_some()
    }

    /// The words for as many of these codes as follow.
    fn words(&mut self, table: &[(&str, &str)]) -> String {
        let next = || table.iter().find(|(code, _)| self.eat(code)).map(|(_, word)| *word);
        std::iter::from_fn(next).collect()
    }

    fn number(&mut self) -> Option<usize> {
        self.take_while(u8::is_ascii_digit)?.parse().ok()
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        self.depth += 1;
        let text = (self.depth <= MAX_DEPTH).then(|| parse(self)).flatten();
        self.depth -= 1;
        text
    }

    /// Where the back-reference at hand leads, and where it ends.
    fn reference(&self) -> Option<(usize, usize)> {
        let mut distance = 0;
        for (count, digit) in self.rest().strip_prefix('Q')?.bytes().take(6).enumerate() {
            let value = Some(digit).filter(u8::is_ascii_alphabetic)?.to_ascii_lowercase() - b'a';
            distance = 26 * distance + usize::from(value);
            if digit.is_ascii_lowercase() {
                return Some((self.at.checked_sub(distance)?, self.at + count + 2));
            }
        }
        None
    }

    fn earlier(&mut self, parse: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        let (target, end) = self.reference()?;
        (self.at, self.fuel) = (target, self.fuel.checked_sub(1)?);
        let text = self.nested(parse);
        self.at = end;
        text
    }

    /// The next code, behind any back-reference.
    fn peek_through(&self) -> u8 {
        self.reference().map_or(self.peek(), |(target, _)| self.text.as_bytes()[target])
    }

    fn mangled(&mut self) -> Option<String> {
        self.eat("_D").then_some(())?;
        let name = self.qualified(true)?;
        if !self.eat("Z") {
            self.eat("M").then(|| self.modifiers());
            self.kind()?;
        }
        Some(name)
    }

    fn is_at_template(&self) -> bool {
        ["__T", "__U"].iter().any(|it| self.rest().starts_with(it))
    }

    fn qualified(&mut self, shows_modifiers: bool) -> Option<String> {
        let mut parts = Vec::new();
        while self.peek_through().is_ascii_digit() || self.is_at_template() {
            if self.eat("0") {
                continue;
            }
            let (mut part, start) = (self.name()?, self.at);
            let modifiers = if self.eat("M") { self.modifiers() } else { String::new() };
            match self.signature().filter(|_| !self.rest().is_empty()) {
                Some([_, _, list]) if shows_modifiers => part += &(list + &modifiers),
                Some([_, _, list]) => part += &list,
                None => self.at = start,
            }
            parts.push(part);
        }
        // This one only tells variables of one name apart.
        parts.retain(|it| it.strip_prefix("__S").is_none_or(|it| it.parse::<u32>().is_err()));
        (!parts.is_empty()).then(|| parts.join("."))
    }

    fn name(&mut self) -> Option<String> {
        if self.peek() == b'Q' {
            return self.earlier(Self::name);
        }
        if !self.is_at_template() {
            let length = self.number()?;
            if !self.is_at_template() {
                let name = match self.take(length)? {
                    "__ctor" => "this",
                    "__dtor" => "~this",
                    other => other,
                };
                return Some(name.to_owned());
            }
        }
        self.take(3)?;
        let (name, mut arguments) = (self.nested(Self::name)?, Vec::new());
        while !self.eat("Z") {
            arguments.push(self.nested(Self::argument)?);
        }
        Some(format!("{name}!({})", arguments.join(", ")))
    }

    fn argument(&mut self) -> Option<String> {
        self.eat("H");
        match self.take(1)? {
            "T" => self.kind(),
            "S" if self.rest().starts_with("_D") => self.mangled(),
            "S" => self.qualified(false),
            "V" => {
                let (code, kind) = (self.peek_through(), self.kind()?);
                self.value(code, &kind)
            }
            "X" => self.number().and_then(|length| self.take(length)).map(str::to_owned),
            _ => None,
        }
    }

    /// `code` begins its type, which is `kind`.
    fn value(&mut self, code: u8, kind: &str) -> Option<String> {
        let list = |parser: &mut Self, is_map: bool| {
            let count = parser.number()?;
            let mut one = || parser.nested(|it| it.value(0, ""));
            let item = |_| if is_map { Some(one()? + ":" + &one()?) } else { one() };
            Some((0..count).map(item).collect::<Option<Vec<_>>>()?.join(", "))
        };
        Some(match self.take(1)? {
            "n" => "null".to_owned(),
            "i" => integer(self.take_while(u8::is_ascii_digit)?.parse().ok()?, code),
            "N" => format!("-{}", integer(self.number()? as u64, code)),
            "e" => {
                let sign = if self.rest().starts_with("NAN") { "" } else { "N" };
                let sign = if !sign.is_empty() && self.eat(sign) { "-" } else { "" };
                if let Some(word) = ["NaN", "Inf"].iter().find(|it| self.eat(&it.to_uppercase())) {
                    return Some(format!("{sign}{word}"));
                }
                let (first, rest) = self.take_while(u8::is_ascii_hexdigit)?.split_at_checked(1)?;
                self.eat("P").then_some(())?;
                let minus = if self.eat("N") { "-" } else { "" };
                format!("{sign}0x{first}.{rest}p{minus}{}", self.number()?)
            }
            width @ ("a" | "w" | "d") => {
                let length = self.number().filter(|_| self.eat("_"))?;
                let bytes = hex::decode(self.take(length.checked_mul(2)?)?).ok()?;
                format!("\"{}\"{}", bytes.escape_ascii(), width.trim_start_matches('a'))
            }
            "A" => format!("[{}]", list(self, code == b'H')?),
            "S" => format!("{kind}({})", list(self, false)?),
            "f" => self.mangled()?,
            _ => return None,
        })
    }

    fn modifiers(&mut self) -> String {
        self.words(&[("x", " const"), ("y", " immutable"), ("O", " shared"), ("Ng", " inout")])
    }

    /// A function's convention, attributes and parameters.
    fn signature(&mut self) -> Option<[String; 3]> {
        let convention = CONVENTIONS.iter().position(|it| *it == self.peek())?;
        self.take(1)?;
        let convention = match ["", "C", "Windows", "C++", "Objective-C"][convention] {
            "" => String::new(),
            name => format!("extern({name}) "),
        };
        let (attributes, mut parameters) = (self.words(ATTRIBUTES), Vec::new());
        let end = loop {
            let ends = [("X", "..."), ("Y", if parameters.is_empty() { "..." } else { ", ..." })];
            if let Some((_, end)) = ends.iter().chain(&[("Z", "")]).find(|it| self.eat(it.0)) {
                break *end;
            }
            parameters.push(self.words(STORAGE) + &self.kind()?);
        };
        Some([convention, attributes, format!("({}{end})", parameters.join(", "))])
    }

    fn function(&mut self) -> Option<String> {
        if self.peek() == b'Q' {
            return self.earlier(Self::function);
        }
        let [convention, attributes, list] = self.signature()?;
        Some(format!("{convention}{}{list} {attributes}", self.kind()?))
    }

    /// A type.
    fn kind(&mut self) -> Option<String> {
        self.nested(|it| {
            if it.peek() == b'Q' {
                return it.earlier(Self::kind);
            }
            if CONVENTIONS.contains(&it.peek()) {
                return Some(it.function()? + "function");
            }
            if let Some((_, name)) = WRAPPERS.iter().find(|(code, _)| it.eat(code)) {
                return Some(format!("{name}({})", it.kind()?));
            }
            if let Some((_, name)) = BASIC.iter().find(|(code, _)| it.eat(code)) {
                return Some((*name).to_owned());
            }
            Some(match it.take(1)? {
                "A" => it.kind()? + "[]",
                "G" => format!("{1}[{0}]", it.number()?, it.kind()?),
                "H" => format!("{1}[{0}]", it.kind()?, it.kind()?),
                "P" if CONVENTIONS.contains(&it.peek()) => it.kind()?,
                "P" => it.kind()? + "*",
                "D" => format!("{1}delegate{0}", it.modifiers(), it.function()?),
                "C" | "S" | "E" | "T" | "I" => it.qualified(false)?,
                "B" => {
                    let parts = (0..it.number()?).map(|_| it.kind()).collect::<Option<Vec<_>>>();
                    format!("Tuple!({})", parts?.join(", "))
                }
                _ => return None,
            })
        })
    }
}

fn integer(value: u64, code: u8) -> String {
    match code {
        b'b' => (value != 0).to_string(),
        b'a' if (0x20..0x7f).contains(&value) => format!("'{}'", char::from(value as u8)),
        b'a' => format!("'\\x{value:02x}'"),
        b'u' => format!("'\\u{value:04x}'"),
        b'w' => format!("'\\U{value:08x}'"),
        b'h' | b't' | b'k' => format!("{value}u"),
        b'l' => format!("{value}L"),
        b'm' => format!("{value}uL"),
        _ => value.to_string(),
    }
}

type Table = &'static [(&'static str, &'static str)];

#[rustfmt::skip]
const ATTRIBUTES: Table = &[
    ("Na", "pure "), ("Nb", "nothrow "), ("Nc", "ref "), ("Nd", "@property "), ("Ne", "@trusted "),
    ("Nf", "@safe "), ("Ni", "@nogc "), ("Nj", "return "), ("Nl", "scope "), ("Nm", "@live "),
];
const STORAGE: Table = &[
    ("M", "scope "),
    ("Nk", "return "),
    ("I", "in "),
    ("J", "out "),
    ("K", "ref "),
    ("L", "lazy "),
];
const WRAPPERS: Table =
    &[("x", "const"), ("y", "immutable"), ("O", "shared"), ("Ng", "inout"), ("Nh", "__vector")];
#[rustfmt::skip]
const BASIC: Table = &[
    ("v", "void"), ("g", "byte"), ("h", "ubyte"), ("s", "short"), ("t", "ushort"), ("i", "int"),
    ("k", "uint"), ("l", "long"), ("m", "ulong"), ("zi", "cent"), ("zk", "ucent"), ("f", "float"),
    ("d", "double"), ("e", "real"), ("o", "ifloat"), ("p", "idouble"), ("j", "ireal"),
    ("q", "cfloat"), ("r", "cdouble"), ("c", "creal"), ("b", "bool"), ("a", "char"), ("u", "wchar"),
    ("w", "dchar"), ("n", "typeof(null)"), ("Nn", "noreturn"),
];
