use bytemuck::Zeroable as _;
use sframe_common::probe::{Hit, context, text};

use super::*;
use crate::sampler::probes::{arguments, field::Style, found::Kind};

const FORMAT: &str = "
    field:int __syscall_nr; offset:8; size:4; signed:1;
    field:int dfd; offset:16; size:8; signed:0;
    field:const char * filename; offset:24; size:8; signed:0;
    field:size_t count; offset:32; size:8; signed:0;";

fn openat() -> [Found; 1] {
    let mut fields = arguments::of_tracepoint(FORMAT, true);
    fields.extend(Field::of_end(sign::SIGNED, Style::Result, None));
    [Found::new("syscall:openat", fields, Kind::SystemCall(0))]
}

/// Runs the kernel's own steps, on a call that has failed after 2 ms.
fn holds(text: &str) -> Result<bool, Mistake> {
    let (probes, mut probe, mut hit) = (openat(), Probe::zeroed(), Hit::zeroed());
    Condition::parse(text, &probes)?.compile(&probes[0], &mut probe)?;
    let words = [
        (16, 0xffff_ff9c),
        (24, 1),
        (32, u64::MAX),
        (context::RESULT, -2_i64 as u64),
        (context::DURATION, 2_000_000),
    ];
    words.into_iter().for_each(|(offset, word)| hit.context[usize::from(offset) / 8] = word);
    hit.texts[..13].copy_from_slice(b"/etc/app.conf");
    for (value, locator) in hit.fields.values.iter_mut().zip(&probe.fields) {
        let number = locator.widen(hit.context[usize::from(locator.offset) / 8]);
        *value = if locator.text_bytes == 0 { number } else { text::READ };
    }
    probe.filter.begin(&mut hit);
    while probe.filter.step(&mut hit) {}
    Ok(hit.test == u64::from(ACCEPT))
}

#[test]
fn expressions_mean_what_they_do_in_c() {
    for text in [
        r#"ret < 0 && filename ~ "*.conf""#,
        "ret == ENOENT && ret == -ENOENT && ret == -2 && 0 > ret",
        "dfd == -100 && arg0 <= -100 && dfd >= -0x64 && dfd == -0144",
        "count > 1 && count == 0xffffffffffffffff && count & 8 && dfd < ret",
        "duration > 1ms && duration < 2.5ms && duration == 2000us",
        "ret > 0 && dfd > 0 || count",
        "filename == '/etc/app.conf' && arg1 != \"/etc/*\" && filename !~ '*.d' && filename != 0",
        "!(ret == 0 || !(filename ~ '/???/*'))",
    ] {
        assert!(holds(text).unwrap(), "{text}");
        assert!(!holds(&format!("!({text})")).unwrap(), "{text}");
    }
    assert!(!holds("ret > 0 && (dfd > 0 || count)").unwrap());
}

#[test]
fn a_mistake_is_pointed_at_above_the_fields() {
    let expected = "--if: there is no field \"name\"\n    ret < 0 && name ~ 'é'\n               ^^^^\n\
                    syscall:openat has dfd, filename (text), count, ret, duration";
    assert_eq!(holds("ret < 0 && name ~ 'é'").unwrap_err().0, expected);
    for (text, message) in [
        ("", "expected a field"),
        ("ret = 0", "write =="),
        ("ret <", "expected a number"),
        ("(ret < 0", "expected )"),
        ("ret < 0 and dfd", "expected && or ||"),
        ("filename ~ *.conf", "needs quotes"),
        ("filename == app", "needs quotes"),
        ("filename ~ “a”", "straight quotes"),
        ("filename ~ 'a", "no closing quote"),
        ("filename < 'a'", "texts are compared"),
        ("dfd ~ 'a'", "dfd is a number"),
        ("ret == 09", "give a number"),
        (&"(".repeat(100_000), "more than 256 words"),
        (&["ret"; 33].join("&&"), "more than 32 comparisons"),
    ] {
        let mistake = holds(text).unwrap_err().0;
        assert!(mistake.contains(message) && mistake.contains("has dfd"), "{mistake}");
    }
}

#[test]
fn no_text_causes_a_panic() {
    let pieces = [
        "ret", "filename", "é", "'", "\"", "\\", "-", "0", "x", "ms", "(", ")", "!", "=", "~", "&",
        "|", "<", " ", "*",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let mut draw =
        || (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
    assert!((0..5000).filter(|_| holds(&draw()).is_ok()).count() > 10);
}
