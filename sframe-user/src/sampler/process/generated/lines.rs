//! Reads a perf map, in which a JIT compiler lists its code in lines of `START SIZE NAME`.

use std::{fs::File, ops::Range, os::unix::fs::FileExt as _};

use sframe_common::time::Time;

use super::location::MapLocation;
use crate::sys::{
    clock,
    memory::{self, Purpose, Reservation},
};

pub const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_LINE_BYTES: usize = 4096;

/// The entries in `text`. Damaged lines are skipped, and so is a last one that has no end yet.
pub fn parse(text: &[u8]) -> impl Iterator<Item = (Range<u64>, &[u8])> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    lines.filter(|line| line.len() <= MAX_LINE_BYTES).filter_map(|line| {
        let (start, rest) = hex_field(line.strip_suffix(b"\n")?)?;
        let (size, name) = hex_field(rest)?;
        let name = name.trim_ascii();
        (size > 0 && !name.is_empty()).then_some((start..start.checked_add(size)?, name))
    })
}

fn hex_field(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.trim_ascii_start();
    let (digits, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits = str::from_utf8(digits.strip_prefix(b"0x").unwrap_or(digits)).ok()?;
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}

#[derive(Default)]
pub struct Reader {
    /// Held, so that its deletion loses nothing.
    file: Option<File>,
    read_bytes: u64,
    /// The bytes before `read_bytes`. If they change, the file has been written anew.
    tail: Vec<u8>,
}

/// What has been written since the last look.
#[derive(Default)]
pub struct News {
    /// Whole lines.
    pub text: Vec<u8>,
    /// Whether the lines replace all earlier ones.
    pub starts_afresh: bool,
    /// They had all been written by then.
    pub written_by: Time,
    _reservation: Reservation,
}

impl Reader {
    /// `None` if the file is beyond the limits.
    pub fn look(&mut self, location: &MapLocation) -> Option<News> {
        let Some(file) = location.open().or_else(|| self.file.take()) else {
            return Some(News::default());
        };
        let news = self.read(&file);
        self.file = Some(file);
        news
    }

    pub fn read(&mut self, file: &File) -> Option<News> {
        let size = Some(file.metadata().ok()?.len()).filter(|size| *size <= MAX_FILE_BYTES)?;
        let mut tail = vec![0; self.tail.len()];
        let tail_start = self.read_bytes - tail.len() as u64;
        let starts_afresh = file.read_exact_at(&mut tail, tail_start).is_err() || tail != self.tail;
        if starts_afresh {
            (self.read_bytes, self.tail) = (0, Vec::new());
        }
        let new_bytes = size.saturating_sub(self.read_bytes);
        let reservation = memory::reserve(new_bytes, Purpose::Names)?;
        let mut text = vec![0; new_bytes as usize];
        let last = file
            .read_exact_at(&mut text, self.read_bytes)
            .ok()
            .and_then(|()| memchr::memrchr(b'\n', &text));
        text.truncate(last.map_or(0, |last| last + 1));
        if !text.is_empty() {
            self.read_bytes += text.len() as u64;
            self.tail = text[text.len().saturating_sub(MAX_LINE_BYTES)..].to_vec();
        }
        // Taken last, so that no line is newer.
        let modified = file.metadata().and_then(|found| found.modified()).ok();
        let dated = modified.and_then(|date| clock::time_of(date.checked_add(clock::file_tick())?));
        let written_by = dated.unwrap_or_else(clock::now);
        Some(News { text, starts_afresh, written_by, _reservation: reservation })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn damaged_lines_are_skipped() {
        let text = b"10 8 JS:*f a.js:1\n0x20  0x08 g\r\njunk\n30 0 empty\n40 8\n\xff 8 x\n\
            ffffffffffffffff 2 wraps\n50 8 unfinish";
        let entries: Vec<_> = parse(text).collect();
        assert_eq!(entries, [(0x10..0x18, &b"JS:*f a.js:1"[..]), (0x20..0x28, b"g")]);
    }

    #[test]
    fn each_whole_line_comes_once_until_the_file_is_written_anew() {
        let (file, mut reader) = (tempfile::NamedTempFile::new().unwrap(), Reader::default());
        let mut news_after = |text: &str| {
            fs::write(file.path(), text).unwrap();
            let news = reader.read(file.as_file()).unwrap();
            (String::from_utf8(news.text).unwrap(), news.starts_afresh)
        };
        assert_eq!(news_after("10 30 a\n20 10 b"), ("10 30 a\n".into(), false));
        assert_eq!(news_after("10 30 a\n20 10 b\n"), ("20 10 b\n".into(), false));
        assert_eq!(
            news_after("40 10 longer than before\n"),
            ("40 10 longer than before\n".into(), true)
        );
        file.as_file().set_len(1 << 30).unwrap();
        assert!(reader.read(file.as_file()).is_none());
    }
}
