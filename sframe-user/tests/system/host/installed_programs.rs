//! The distribution's own programs, stripped and without frame pointers, counted from exec.

use std::fs;

use crate::python::BETWEEN_FRAMES;
use crate::support::{Excuse, UNTABLED_CODE, record, text};

const PYTHON: &str = r#"
import json, re, time, zlib

def nest(depth):
    return {"text": "word " * 20, "below": [nest(depth - 1) for _ in range(depth and 2)]}

while time.process_time() < 2:
    text = json.dumps(nest(7))
    json.loads(text)
    sorted(re.findall(r"\w+", text), key=lambda word: zlib.crc32(word.encode()))
"#;

const CPP: &str = r#"
#include <regex>
bool matches(const char *text) { return std::regex_match(text, std::regex("a+b")); }
"#;

#[track_caller]
fn assert_complete(comm: &str, command: &[&str]) {
    record(command).assert_complete(UNTABLED_CODE, |stack| stack.comm == comm);
}

#[test]
fn python3() {
    let excuse = Excuse { percent: 1, ..BETWEEN_FRAMES };
    record(&["/usr/bin/python3", "-c", PYTHON]).assert_complete(excuse, |_| true);
}

#[test]
fn xz() {
    assert_complete("xz", &["sh", "-c", "seq 500000 | /usr/bin/xz --threads=2 >/dev/null"]);
}

#[test]
fn openssl_sha256() {
    // Short blocks are spent on the way in and out, and long ones in the assembly.
    let script = "for n in 16 16384; do /usr/bin/openssl speed -seconds 1 -bytes $n sha256; done";
    assert_complete("openssl", &["sh", "-ec", script]);
}

#[test]
fn openssl_sha512() {
    let speed = ["/usr/bin/openssl", "speed", "-seconds", "2", "-bytes", "1024", "sha512"];
    assert_complete("openssl", &speed);
}

#[test]
fn openssl_rsa2048() {
    assert_complete("openssl", &["/usr/bin/openssl", "speed", "-seconds", "1", "rsa2048"]);
}

#[test]
fn cc1plus() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("regex.cc");
    fs::write(&source, CPP).unwrap();
    assert_complete("cc1plus", &["g++", "-O1", "-S", "-o", "-", &text(&source)]);
}
