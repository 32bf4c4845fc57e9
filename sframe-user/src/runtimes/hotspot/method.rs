//! Names a method.

use anyhow::Result;

use super::{
    stream::Stream,
    structures::{Member, Structures},
};
use crate::runtimes::{Bytes, Place, PlaceKind};

const HAS_LINES: u64 = 1;
const MAX_STRUCTURE_BYTES: u64 = 512;
/// For all that follows a method's bytecode.
const MAX_TABLE_BYTES: u64 = 1 << 20;

pub struct Methods {
    pub excess: u8,
    pub constant: Member,
    pub constant_bytes: u64,
    pub pool: Member,
    pub name: Member,
    pub code_size: Member,
    words: Member,
    flags: Member,
    pub pool_bytes: u64,
    pool_length: Member,
    pub class: Member,
    pub class_name: Member,
    /// Its index in the pool, and whether the pool has that rather than the class.
    file: (Member, bool),
    pub symbol_length: Member,
    pub symbol_body: u64,
}

impl Methods {
    pub fn new(version: u32, told: &Structures) -> Result<Self> {
        let in_pool = told.member("ConstantPool::_source_file_name_index").map(|it| (it, true));
        let in_class =
            |_| told.member("InstanceKlass::_source_file_name_index").map(|it| (it, false));
        Ok(Self {
            excess: (version >= 20).into(),
            constant: told.member("Method::_constMethod")?,
            constant_bytes: told.size("ConstMethod")?,
            pool: told.member("ConstMethod::_constants")?,
            name: told.member("ConstMethod::_name_index")?,
            code_size: told.member("ConstMethod::_code_size")?,
            words: told.member("ConstMethod::_constMethod_size")?,
            flags: told.member("ConstMethod::_flags ConstMethod::_flags._flags")?,
            pool_bytes: told.size("ConstantPool")?,
            pool_length: told.member("ConstantPool::_length")?,
            class: told.member("ConstantPool::_pool_holder")?,
            class_name: told.member("Klass::_name")?,
            file: in_pool.or_else(in_class)?,
            symbol_length: told.member("Symbol::_length")?,
            symbol_body: told.offset("Symbol::_body")?,
        })
    }

    /// `index` is a place in its bytecode, if that is known.
    pub fn place(&self, method: u64, index: Option<u32>, memory: &mut dyn Bytes) -> Option<Place> {
        let constant_at = self.constant.read(method, memory)?;
        let constant = memory.bytes(constant_at, self.constant_bytes, MAX_STRUCTURE_BYTES)?;
        let pool_at = self.pool.of(&constant)?;
        let pool = memory.bytes(pool_at, self.pool_bytes, MAX_STRUCTURE_BYTES)?;
        let class = self.class.of(&pool)?;
        let file = match self.file {
            (index, true) => index.of(&pool)?,
            (index, false) => index.read(class, memory)?,
        };
        let mut text = |index: u64| {
            (1..self.pool_length.of(&pool)?).contains(&index).then_some(())?;
            let slot = pool_at.wrapping_add(self.pool_bytes + 8 * index);
            self.symbol(memory.word(slot)?, memory)
        };
        let (name, file) = (text(self.name.of(&constant)?)?, text(file).unwrap_or_default());
        let class = self.symbol(self.class_name.read(class, memory)?, memory)?;

        let mut line = 0;
        if let Some(index) =
            index.filter(|_| self.flags.of(&constant).is_some_and(|it| it & HAS_LINES != 0))
        {
            let start = self.constant_bytes + self.code_size.of(&constant)?;
            let length = self.words.of(&constant)?.checked_mul(8)?.checked_sub(start)?;
            let bytes = memory.bytes(constant_at.wrapping_add(start), length, MAX_TABLE_BYTES)?;
            line = Stream { bytes: &bytes, excess: self.excess }.line(index);
        }
        let function = format!("{}.{name}", lasting(&class).replace('/', "."));
        Some(Place { kind: PlaceKind::Script, function, file, line })
    }

    fn symbol(&self, symbol: u64, memory: &mut dyn Bytes) -> Option<String> {
        let length = self.symbol_length.read(symbol, memory)?;
        let bytes = memory.bytes(symbol.wrapping_add(self.symbol_body), length, u16::MAX.into())?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// A generated class's name without its address or serial number, which differ from run to run.
fn lasting(class: &str) -> &str {
    let class = class.split_once("+0x").map_or(class, |(name, _)| name);
    let numberless = class.trim_end_matches(|it: char| it.is_ascii_digit());
    numberless.strip_suffix('$').filter(|it| it.ends_with("$$Lambda")).unwrap_or(class)
}

#[cfg(test)]
mod tests {
    use super::lasting;

    #[test]
    fn a_lambda_has_one_name_in_every_run_and_version() {
        for class in ["a/B$$Lambda$14", "a/B$$Lambda$3+0x00007f3a", "a/B$$Lambda+0x000000009b040"] {
            assert_eq!(lasting(class), "a/B$$Lambda");
        }
        assert_eq!(lasting("a/B$1"), "a/B$1");
    }
}
