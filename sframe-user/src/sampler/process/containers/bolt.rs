//! Looks one value up in a bbolt database. Its owner holds the lock, which libraries would wait for.
//!
//! A writer never changes a page that is in use, so all is sound if no commit has come in between.

use std::{fs::File, os::unix::fs::FileExt as _};

const MAGIC: u64 = 0xed0c_daed;
/// Of a page's header, of one of its elements, and of a bucket's header.
const HEADER: usize = 16;
const IS_BRANCH: u64 = 1;
const MAX_PAGE_BYTES: u64 = 4 << 20;
const MAX_DEPTH: usize = 16;
const ATTEMPTS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Commit {
    page_bytes: u64,
    root: u64,
    number: u64,
}

/// `path` has the names of nested buckets, and then the key.
pub fn value(file: &File, path: &[&str]) -> Option<Vec<u8>> {
    (0..ATTEMPTS).find_map(|_| {
        let commit = latest(file)?;
        let mut found = [commit.root.to_le_bytes(), [0; 8]].concat();
        for key in path {
            found = in_bucket(file, commit, &found, key.as_bytes())?;
        }
        (latest(file) == Some(commit)).then_some(found)
    })
}

fn number(bytes: &[u8], at: usize, length: usize) -> Option<u64> {
    Some(bytes.get(at..at + length)?.iter().rfold(0, |high, low| high << 8 | u64::from(*low)))
}

fn read(file: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; (length <= MAX_PAGE_BYTES).then_some(length as usize)?];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

/// The first two pages take turns.
fn latest(file: &File) -> Option<Commit> {
    let at = |offset| {
        let page = read(file, offset, 80).filter(|it| number(it, HEADER, 4) == Some(MAGIC))?;
        let field = |at, length| number(&page, HEADER + at, length);
        Some(Commit { page_bytes: field(8, 4)?, root: field(16, 8)?, number: field(48, 8)? })
    };
    let first = at(0)?;
    [first].into_iter().chain(at(first.page_bytes)).max_by_key(|it| it.number)
}

fn page(file: &File, commit: Commit, id: u64) -> Option<Vec<u8>> {
    let offset = id.checked_mul(commit.page_bytes)?;
    let more = number(&read(file, offset, HEADER as u64)?, 12, 4)?;
    read(file, offset, (1 + more).checked_mul(commit.page_bytes)?)
}

fn in_bucket(file: &File, commit: Commit, bucket: &[u8], wanted: &[u8]) -> Option<Vec<u8>> {
    let mut node = match number(bucket, 0, 8)? {
        // A small one has its page with it.
        0 => bucket.get(HEADER..)?.to_vec(),
        root => page(file, commit, root)?,
    };
    for _ in 0..MAX_DEPTH {
        let elements = (1..=number(&node, 10, 2)? as usize).map_while(|it| node.get(it * HEADER..));
        if number(&node, 8, 2)? & IS_BRANCH == 0 {
            let mut entries = elements.filter_map(|element| {
                let [start, key, value] = [4, 8, 12].map(|at| number(element, at, 4));
                let (key, rest) =
                    element.get(start? as usize..)?.split_at_checked(key? as usize)?;
                Some((key, rest.get(..value? as usize)?))
            });
            return Some(entries.find(|(key, _)| *key == wanted)?.1.to_vec());
        }
        let children = elements.filter_map(|element| {
            let key = element.get(number(element, 0, 4)? as usize..)?;
            Some((key.get(..number(element, 4, 4)? as usize)?, number(element, 8, 8)?))
        });
        let (_, child) = children.take_while(|(first, _)| *first <= wanted).last()?;
        node = page(file, commit, child)?;
    }
    None
}
