//! Names, and the ways in which a symbol avoids spelling one twice.

use super::machine::{Item, Machine, Type};

const MAX_WORDS: usize = 26;

/// Each after its letter.
const STANDARD_TYPES: &str = "AAutoreleasingUnsafeMutablePointer aArray bBool DDictionary dDouble \
    fFloat hSet IDefaultIndices iInt JCharacter NClosedRange nRange OObjectIdentifier PUnsafePointer \
    pUnsafeMutablePointer RUnsafeBufferPointer rUnsafeMutableBufferPointer SString sSubstring uUInt \
    VUnsafeRawPointer vUnsafeMutableRawPointer WUnsafeRawBufferPointer wUnsafeMutableRawBufferPointer \
    qOptional BBinaryFloatingPoint EEncodable eDecodable FFloatingPoint GRandomNumberGenerator \
    HHashable jNumeric KBidirectionalCollection kRandomAccessCollection LComparable lCollection \
    MMutableCollection mRangeReplaceableCollection QEquatable TSequence tIteratorProtocol \
    UUnsignedInteger XRangeExpression xStrideable YRawRepresentable yStringProtocol ZSignedInteger \
    zBinaryInteger";
const CONCURRENCY_TYPES: &str = "AActor CCheckedContinuation cUnsafeContinuation ECancellationError \
    eUnownedSerialExecutor FExecutor fSerialExecutor GTaskGroup gThrowingTaskGroup hTaskExecutor \
    IAsyncIteratorProtocol iAsyncSequence JUnownedJob MMainActor PTaskPriority SAsyncStream \
    sAsyncThrowingStream TTask tUnsafeCurrentTask";
/// By their letters, from `a` on.
const OPERATOR_CHARACTERS: &[u8] = b"& @/= >    <*!|+?%-~   ^ .";

impl<'a> Machine<'a> {
    /// After a 0, letters stand for the words of earlier identifiers, and a capital for the last.
    pub fn identifier(&mut self) -> Option<Item> {
        let (mut text, mut has_words) = (String::new(), self.eat("0"));
        // That would be Punycode.
        (self.peek() != b'0').then_some(())?;
        loop {
            while has_words && self.peek().is_ascii_alphabetic() {
                let letter = self.next()?;
                text += self.words.get(usize::from(letter.to_ascii_lowercase() - b'a'))?;
                has_words = letter.is_ascii_lowercase();
                (text.len() <= self.max_bytes).then_some(())?;
            }
            if self.eat("0") {
                break;
            }
            let piece = self.number().and_then(|bytes| self.take(bytes))?;
            self.learn_words(piece);
            text += piece;
            if !has_words {
                break;
            }
        }
        self.remember(Item::Identifier(text.into()))
    }

    fn learn_words(&mut self, piece: &'a str) {
        let (bytes, mut start) = (piece.as_bytes(), None);
        for at in 0..=bytes.len() {
            let byte = bytes.get(at).copied().unwrap_or(b'_');
            let ends = |_: &mut usize| {
                byte == b'_' || byte.is_ascii_uppercase() && !bytes[at - 1].is_ascii_uppercase()
            };
            if let Some(start) = start.take_if(ends)
                && at - start >= 2
                && self.words.len() < MAX_WORDS
            {
                self.words.push(&piece[start..at]);
            }
            start = start.or((byte != b'_' && !byte.is_ascii_digit()).then_some(at));
        }
    }

    /// Pushes all but the last. Each letter can follow a count.
    pub fn substitutions(&mut self) -> Option<Item> {
        loop {
            let (count, letter) = (self.number(), self.next()?);
            if letter == b'_' {
                return self.substitutions.get(count.map_or(26, |it| it + 27)).cloned();
            }
            let index = letter.to_ascii_lowercase().checked_sub(b'a').filter(|it| *it < 26)?;
            let item = self.substitutions.get(usize::from(index))?.clone();
            let item = self.repeat(item, count)?;
            if letter.is_ascii_uppercase() {
                return Some(item);
            }
            self.push(item)?;
        }
    }

    fn repeat(&mut self, item: Item, count: Option<usize>) -> Option<Item> {
        (1..count.unwrap_or(1)).try_for_each(|_| self.push(item.clone()))?;
        Some(item)
    }

    pub fn standard_name(&mut self) -> Option<Item> {
        let named = |name: &str| Item::Type(Type::Named(format!("Swift.{name}").into()));
        match self.eat_any("oCg") {
            Some(b'g') => self.pop_type().and_then(|_| self.remember(named("Optional"))),
            Some(_) => Some(Item::Module("__C".into())),
            None => {
                let count = self.number();
                let types = if self.eat("c") { CONCURRENCY_TYPES } else { STANDARD_TYPES };
                let letter = self.take(1)?;
                let name = types.split(' ').find_map(|it| it.strip_prefix(letter))?;
                self.repeat(named(name), count)
            }
        }
    }

    /// That of something in a function, or private to a file.
    pub fn local_name(&mut self) -> Option<Item> {
        let name = self.pop_identifier()?;
        Some(match self.eat_any("Ll") {
            Some(b'L') => Item::Identifier(self.pop_identifier()?),
            Some(_) => Item::Discriminator,
            None => Item::Identifier(format!("{name} #{}", self.index()? + 1).into()),
        })
    }

    pub fn operator_name(&mut self) -> Option<Item> {
        self.eat_any("ipP")?;
        let character = |letter: u8| {
            let found = OPERATOR_CHARACTERS.get(usize::from(letter.checked_sub(b'a')?));
            found.filter(|it| **it != b' ').map(|it| char::from(*it))
        };
        let name: Option<String> = self.pop_identifier()?.bytes().map(character).collect();
        Some(Item::Identifier(name?.into()))
    }
}
