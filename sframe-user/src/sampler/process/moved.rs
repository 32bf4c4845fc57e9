//! Recognises a file's code that a process has copied to other memory at the same address, as loaders
//! of huge pages do.

use super::{locate, procfs::without_deleted};
use crate::{
    sampler::kernel::events::Mapped,
    sys::{file::FileOffset, foreign, patience},
    tables::elf::Binary,
};

/// So much is compared at each end.
const COMPARED_BYTES: u64 = 256;
/// Segments that are aligned for huge pages can leave such a hole between them.
const MAX_GAP: u64 = 2 << 20;

/// The executable ones among all of a process's mappings, with such copies as the files that they were.
pub fn restored(all: &[(Mapped, bool)]) -> Vec<Mapped> {
    let executable = all.iter().enumerate().filter(|(_, (_, is_executable))| *is_executable);
    let restore = |(index, (code, _)): (usize, &(Mapped, bool))| {
        let neighbours =
            [index.wrapping_sub(1), index + 1].into_iter().filter_map(|it| all.get(it));
        let mut neighbours = neighbours.filter(|_| is_nameless(code));
        neighbours.find_map(|(it, _)| original(code, it)).unwrap_or_else(|| code.clone())
    };
    executable.map(restore).collect()
}

/// Huge pages can be in a file that has been deleted.
fn is_nameless(Mapped { file, .. }: &Mapped) -> bool {
    let path = file.path.as_os_str();
    file.inode == 0 && path != "[vdso]" || without_deleted(&file.path) != path
}

/// The mapping that `code` has replaced, if it has the code of the file that `neighbour` maps.
fn original(code: &Mapped, neighbour: &Mapped) -> Option<Mapped> {
    let (own, other) = (&code.addresses, &neighbour.addresses);
    let gap = own.start.saturating_sub(other.end).max(other.start.saturating_sub(own.end));
    (neighbour.file.inode != 0 && neighbour.file != code.file && gap <= MAX_GAP).then_some(())?;
    let (code, neighbour) = (code.clone(), neighbour.clone());
    patience::attempt(neighbour.file.subject(), move || compare(&code, &neighbour))?
}

fn compare(code: &Mapped, neighbour: &Mapped) -> Option<Mapped> {
    let (own, other) = (&code.addresses, &neighbour.addresses);
    let binary = Binary::open(locate::open(neighbour, &[neighbour.tid])?).ok()?;
    let bias = binary.bias_of_any(other.clone(), neighbour.file_offset)?;
    let (start, end) = (own.start.wrapping_sub(bias), own.end.wrapping_sub(bias));
    let is_the_same = |address: u64, bytes: u64| {
        let mut theirs = vec![0; bytes as usize];
        foreign::read(code.tid, address.wrapping_add(bias), &mut theirs) == theirs.len()
            && binary.bytes_at(address).starts_with(&theirs)
    };
    let segment = binary.code_segments().into_iter().find(|segment| {
        let shared = segment.addresses.start.max(start)..segment.addresses.end.min(end);
        let bytes = shared.end.saturating_sub(shared.start).min(COMPARED_BYTES);
        bytes != 0 && is_the_same(shared.start, bytes) && is_the_same(shared.end - bytes, bytes)
    })?;
    let offset = segment.file_offset.0.checked_add(start)?.checked_sub(segment.addresses.start)?;
    Some(Mapped { file_offset: FileOffset(offset), file: neighbour.file.clone(), ..code.clone() })
}
