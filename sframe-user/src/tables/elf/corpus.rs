//! The test corpus, as it is stored and with changes.

use std::{fs, io::Write, ops::Range, path::PathBuf};

use super::Binary;

pub fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/corpus", name].iter().collect()
}

/// The names of all ELF files.
pub fn names() -> Vec<String> {
    let files = fs::read_dir(path("")).unwrap().map(|file| file.unwrap().file_name());
    let mut names: Vec<_> =
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".sframe.txt")?.into())).collect();
    names.sort();
    assert_eq!(names.len(), 57);
    names
}

pub fn open(name: &str) -> Binary {
    Binary::open(fs::File::open(path(name)).unwrap()).unwrap()
}

pub fn from_bytes(bytes: &[u8]) -> anyhow::Result<Binary> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    Binary::open(file)
}

/// A copy of `binary` with changed bytes.
pub fn edited(binary: &Binary, edit: impl FnOnce(&mut [u8])) -> Binary {
    let mut bytes = binary.bytes().to_vec();
    edit(&mut bytes);
    from_bytes(&bytes).unwrap()
}

/// Where the sections of this name lie in the file.
pub fn file_ranges(binary: &Binary, section: &str) -> Vec<Range<usize>> {
    let extents = binary.sections(section).into_iter().map(|section| section.extent);
    extents.map(|it| it.file_offset.0 as usize..(it.file_offset.0 + it.size) as usize).collect()
}

/// A copy of `binary` with these sections zeroed.
pub fn without(binary: &Binary, sections: &[&str]) -> Binary {
    let ranges = sections.iter().flat_map(|section| file_ranges(binary, section));
    edited(binary, |bytes| ranges.for_each(|range| bytes[range].fill(0)))
}

/// A library of the machine that runs the tests.
pub fn system_library(name: &str) -> PathBuf {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let mut paths = [&multiarch, "/usr/lib64", "/usr/lib"].map(PathBuf::from).into_iter();
    let folder = paths.find(|folder| folder.join(name).exists());
    folder.unwrap_or_else(|| panic!("{name} is not installed")).join(name)
}

pub fn truncate(binary: &Binary) {
    let file = binary.file().open().unwrap();
    std::fs::File::create(crate::sys::file::descriptor_path(&file)).unwrap();
}
