use std::process::Command;

use super::demangle;

const MAX_BYTES: usize = 16 << 10;
const BOTH: [&str; 2] = ["c++filt -i --no-recurse-limit", "llvm-cxxfilt-19"];

fn shell(script: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/modern.cc");
    let mut command = Command::new("sh");
    let output =
        command.args(["-ec", script]).env("SOURCE", source).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Every symbol that `listing` prints is read. Returns the share that is spelt as one of `oracles`
/// spells it, apart from spaces and the return type.
fn agreement(listing: &str, oracles: &[&str]) -> f64 {
    let spellings: String = oracles
        .iter()
        .map(|it| format!("{it} < symbols | paste all - > more; mv more all;"))
        .collect();
    let table = shell(&format!(
        "{listing} | grep -ow '_Z[^@ ]*' | sort -u > symbols; cp symbols all; {spellings} cat all"
    ));
    assert!(table.lines().count() > 1000, "{listing}");
    let agrees = |line: &&str| {
        let (symbol, theirs) = line.split_once('\t').unwrap();
        let ours = demangle(symbol, MAX_BYTES).unwrap_or_else(|| panic!("{symbol} is not read"));
        theirs.replace(' ', "").contains(&ours.replace(' ', ""))
    };
    table.lines().filter(agrees).count() as f64 / table.lines().count() as f64
}

#[test]
fn all_of_the_standard_library_is_spelt_as_by_cxxfilt() {
    assert_eq!(agreement("nm -D $(g++ -print-file-name=libstdc++.so)", &["c++filt -i"]), 1.0);
}

/// The oracles give some lambdas' parameters the types of the enclosing template's.
#[test]
fn what_gcc_makes_of_modern_templates_is_read() {
    let share = agreement("g++ -std=c++20 -c $SOURCE -o a.o; nm a.o", &BOTH);
    assert!(share > 0.99, "{share}");
}

/// The two oracles spell lambdas differently, and each fails on some symbols.
#[test]
fn what_a_recent_clang_makes_of_them_is_read() {
    let share = agreement("clang++-19 -std=c++20 -c $SOURCE -o a.o; nm a.o", &BOTH);
    assert!(share > 0.98, "{share}");
    assert_eq!(agreement("nm -D /usr/lib/*/libLLVM.so.19.1", &BOTH), 1.0);
}

#[test]
fn a_back_reference_to_a_parameter_means_that_of_the_template_at_hand() {
    let symbol = "_ZZ4makeIcEvT_ENKUlOS0_E_clIRiEEvS1_";
    let expected = "make<char>(char)::{lambda(auto:1&&)#1}::operator()<int&>(int&) const";
    assert_eq!(demangle(symbol, MAX_BYTES).unwrap(), expected);
}

#[test]
fn constraints_are_left_out_and_suffixes_kept() {
    let cases = [
        (
            "_ZNKSt6ranges4lessclIRiS2_Q20totally_ordered_withIT_T0_EEEbOS3_OS4_",
            "std::ranges::less::operator()<int&, int&>(int&, int&) const",
        ),
        ("_Z1fITkSt8integraliEvT_QrqXcl1gfL0p_EE", "f<int>(int)"),
        (
            "_ZN1AC2EPFviERA3_Kc.isra.0.cold",
            "A::A(void (*)(int), char const (&) [3]) [clone .isra.0] [clone .cold]",
        ),
        ("_ZThn8_N1AD1Ev@@V1", "non-virtual thunk to A::~A()@@V1"),
        ("_ZW3lib4workv", "work@lib()"),
    ];
    for (symbol, expected) in cases {
        assert_eq!(demangle(symbol, MAX_BYTES).as_deref(), Some(expected));
    }
}

#[test]
fn symbols_that_stand_for_too_much_are_refused() {
    let reference =
        |level| format!("S{}_", char::from_digit(level, 36).unwrap().to_ascii_uppercase());
    let doubling: String = (0..36).map(|level| format!("S_I{0}{0}E", reference(level))).collect();
    let silent = "I".to_owned() + &"JT_T_E".repeat(2000);
    for rest in [
        format!("1f1AIiE{doubling}"),
        format!("1f{}i", "P".repeat(10_000)),
        format!("1f{silent}EvT_"),
    ] {
        assert_eq!(demangle(&format!("_Z{rest}"), MAX_BYTES), None);
    }
}

#[test]
fn damaged_symbols_cause_no_panic() {
    let symbols = shell("nm -D $(g++ -print-file-name=libstdc++.so) | grep -o '_Z[^@ ]*'");
    let (symbols, mut random): (Vec<_>, _) =
        (symbols.lines().collect(), fastrand::Rng::with_seed(1));
    let mut read = 0;
    for _ in 0..50_000 {
        let [a, b] = [(); 2].map(|()| *random.choice(&symbols).unwrap());
        let letter = random
            .choice(["S", "T", "I", "L", "X", "E", "J", "N", "Z", "D", "U", "Q", "_", "0", "é"])
            .unwrap();
        let spliced =
            format!("{}{letter}{}", &a[..random.usize(2..a.len())], &b[random.usize(2..b.len())..]);
        read += usize::from(demangle(&spliced, MAX_BYTES).is_some());
    }
    assert!((100..25_000).contains(&read), "{read}");
}
