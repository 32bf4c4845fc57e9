//! Tells from a file's symbols whether it holds HotSpot, and which.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::{
    jvm::Jvm,
    structures::{Structures, Tables},
};
use crate::{
    runtimes::{Access, Bytes, Compiler, Jit, Language, Runtime},
    tables::{elf::Binary, symbols::Exports},
};

pub const LANGUAGE: Language = Language {
    name: "Java",
    mark: "_[j]",
    shows_file: false,
    mapping: "[java]",
    frame_type: "jvm",
    colour: [80, 180, 170],
    file_prefix: "jvm",
    coroutine_libraries: &[],
};

const VERSIONS: RangeInclusive<u32> = 8..=25;

struct HotSpot {
    version: u32,
    tables: Tables,
}

pub fn recognise(binary: &Binary) -> Option<Runtime> {
    let symbols = Exports::of(binary, false);
    let (tables, landmark) = (Tables::of(&symbols)?, symbols.find("JNI_CreateJavaVM")?);
    let version = release(binary).and_then(version_of);
    let access = match version.filter(|it| VERSIONS.contains(it)) {
        Some(version) => Ok(Access::Jit(Box::new(HotSpot { version, tables }))),
        None => Err(format!("sframe reads only JDK {} to {}", VERSIONS.start(), VERSIONS.end())),
    };
    let title = version.map_or("HotSpot".to_owned(), |it| format!("HotSpot of JDK {it}"));
    Some(Runtime { language: &LANGUAGE, title, landmark, access })
}

/// Such as "21.0.6+7-LTS", from the line with which the JVM introduces itself.
fn release(binary: &Binary) -> Option<&str> {
    let constants = binary.data(binary.sections(".rodata").first()?.extent);
    let before = &constants[..memchr::memmem::find(constants, b") for linux-")?];
    str::from_utf8(&before[memchr::memmem::rfind(before, b" VM (")? + 5..]).ok()
}

/// Up to JDK 8, HotSpot had numbers of its own, and a build was `-b09` rather than `+9`.
fn version_of(release: &str) -> Option<u32> {
    let number: u32 = release.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()?;
    let update = release.split_once('.').and_then(|(_, rest)| rest.split_once("-b"));
    match update.is_some_and(|(update, _)| update.parse::<u32>().is_ok()) {
        true => number.checked_sub(17),
        false => Some(number),
    }
}

impl Jit for HotSpot {
    fn attach(
        &self,
        binary: &Binary,
        bias: u64,
        memory: &mut dyn Bytes,
    ) -> Result<Option<Box<dyn Compiler>>> {
        let Some(structures) = Structures::read(&self.tables, binary, bias, memory) else {
            return Ok(None);
        };
        Ok(Some(Box::new(Jvm::new(self.version, &structures)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::version_of;

    #[test]
    fn jdk_8_is_not_taken_for_25() {
        let releases =
            ["25.452-b09", "24.80-b11", "25+36-LTS", "25.0.1-beta+8", "17.0.15+6-Debian"];
        assert_eq!(releases.map(version_of), [8, 7, 25, 25, 17].map(Some));
    }
}
