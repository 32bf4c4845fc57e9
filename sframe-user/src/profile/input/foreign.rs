//! Recognises files that people take for profiles, but that we do not read.

const TO_PROTO: &str = "convert it with `pprof -proto PROGRAM FILE > FILE.pb.gz`";

/// What the file is and what to do about it, if its start tells.
pub fn explain(bytes: &[u8]) -> Option<String> {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    let text = String::from_utf8_lossy(&text[..text.len().min(4096)]);
    let first_line = text.lines().next().unwrap_or_default();
    let starts = |any: &[&str]| any.iter().any(|start| text.starts_with(start));
    let has_magic = |any: &[&[u8]]| any.iter().any(|magic| bytes.starts_with(magic));
    let is_json =
        text.strip_prefix(['{', '[']).is_some_and(|rest| rest.trim_start().starts_with(['"', '{']));
    let is_counts =
        first_line.split_once(" profile: total ").is_some_and(|(_, it)| it.parse::<u64>().is_ok());

    let (what, cure) = if is_gperftools(bytes) {
        ("a CPU profile in gperftools' legacy format", TO_PROTO.to_owned())
    } else if is_counts
        || starts(&["heap profile:", "--- heapz", "--- contention", "--- mutex:", "--- threadz"])
    {
        (
            "a profile in pprof's legacy text format",
            format!("fetch it without debug=1, or {TO_PROTO}"),
        )
    } else if starts(&["goroutine "]) && first_line.ends_with("]:") {
        ("a dump of Go's goroutines", "fetch it without debug=2".to_owned())
    } else if is_json && text.contains("preprocessedProfileVersion") {
        let cure =
            "open it in the Firefox Profiler, and for a report, record with -o FILE.pb.gz too";
        ("a timeline", cure.to_owned())
    } else if is_json {
        ("JSON", "have its tool write pprof or folded stacks".to_owned())
    } else if starts(&["<?xml", "<svg", "<!DOCTYPE", "<!doctype", "<html"]) {
        (
            "a flame graph or a web page",
            "give the pprof or folded file that it was made from".to_owned(),
        )
    } else if has_magic(&[b"PERFILE2"]) {
        ("perf's own data", "fold it with `perf script | stackcollapse-perf.pl`".to_owned())
    } else if has_magic(&[b"FLR\0"]) {
        (
            "a Java Flight Recorder file",
            "convert it with async-profiler's `jfrconv -o pprof`".to_owned(),
        )
    } else if has_magic(&[b"\x7fELF"]) {
        ("a program", "give only profiles, which have their names in them".to_owned())
    } else if has_magic(&[b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9"]) {
        ("packed by something other than gzip", "unpack it first".to_owned())
    } else if has_magic(&[b"\xff\xfe", b"\xfe\xff"]) {
        ("text in UTF-16", "save it as UTF-8".to_owned())
    } else {
        return None;
    };
    Some(format!("it is {what}: {cure}"))
}

/// It starts with the words 0, 3 and 0, of the machine that wrote it.
fn is_gperftools(bytes: &[u8]) -> bool {
    [4, 8].into_iter().any(|width| {
        let Some(start) = bytes.get(..3 * width) else { return false };
        let set: Vec<_> = start.iter().enumerate().filter(|(_, byte)| **byte != 0).collect();
        set == [(width, &3)] || set == [(2 * width - 1, &3)]
    })
}
