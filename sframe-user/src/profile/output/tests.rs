use std::{env, fs, os::unix::fs as unix, process::Command, thread};

use tempfile::TempDir;

use super::*;
use crate::profile::{
    Profile, Recorder,
    tests::{recorded, timing},
};

fn text(profile: &Profile, format: Format) -> String {
    String::from_utf8(encode(profile, format).unwrap()).unwrap()
}

/// What `command` prints when it is given a file with `content`.
fn read_with(command: &mut Command, content: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    let output = command.arg(file.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

/// The tooltips of a flame graph, according to Python's XML parser.
fn titles(profile: &Profile) -> Vec<String> {
    let script = "import sys, xml.etree.ElementTree as xml
for title in xml.parse(sys.argv[1]).iterfind('.//{*}title'): print(title.text)";
    let svg = encode(profile, Format::Svg).unwrap();
    let titles = read_with(Command::new("python3").args(["-Xutf8", "-c", script]), &svg);
    titles.lines().map(str::to_owned).collect()
}

fn renamed(names: &[(&str, &str)]) -> Profile {
    let mut profile = recorded();
    for (old, new) in names {
        profile.functions.iter_mut().find(|it| it.name == *old).unwrap().name = (*new).to_owned();
    }
    profile
}

#[test]
fn formats_go_by_extension() {
    assert_eq!(Format::of_path("a.PB.gz".as_ref()).unwrap(), Format::Pprof);
    assert_eq!(Format::of_path("a.svg/b.folded".as_ref()).unwrap(), Format::Folded);
    let error = Format::of_path("a.gz".as_ref()).unwrap_err().to_string();
    assert!(error.ends_with(".pb.gz, .pprof, .folded, .svg, .html, .json"), "{error}");
}

#[test]
fn folded_lines_are_merged_and_sorted() {
    let mut profile = recorded();
    profile.samples.extend(recorded().samples);
    assert_eq!(
        text(&profile, Format::Folded),
        "pool\u{fffd} 1;[incomplete: too_deep];[generated code] 2\n\
         pool\u{fffd} 1;outer;middle;inner;[kernel]_[k] 4\n"
    );
}

#[test]
fn hostile_names_stay_single_frames_of_text() {
    let profile = renamed(&[
        ("outer", "[incomplete: x]"),
        ("middle", "a;b\n\u{ffff}]]><script>&"),
        ("inner", "f_[k]"),
        ("[generated code]", "g 12"),
    ]);
    assert_eq!(
        text(&profile, Format::Folded).replace('\u{fffd}', "?"),
        "pool? 1;[incomplete: too_deep];g_12 1\n\
         pool? 1;_[incomplete: x];a:b??]]><script>&;f_[k]_;[kernel]_[k] 2\n"
    );
    let title = "a:b\u{fffd}\u{fffd}]]><script>& (2 samples, 66.67%)";
    assert!(titles(&profile).iter().any(|it| it == title));
}

#[test]
fn a_flame_graph_is_stable_and_draws_each_frame_once() {
    let mut profile = renamed(&[("[generated code]", "outer2")]);
    profile.samples[1].locations = [2].into();
    profile.locations[3].lines[0].function = profile.locations[1].lines[2].function;
    profile.samples.extend(recorded().samples.pop());
    profile.samples[2].locations = [3].into();
    assert!(titles(&profile).iter().any(|title| title == "outer (3 samples, 75.00%)"));
    let svg = text(&profile, Format::Svg);
    assert_eq!(svg, text(&profile, Format::Svg));
    assert_eq!(svg.matches(",245)\"").count(), 1, "only the kernel's frame is blue");
}

#[test]
fn an_empty_profile_is_valid() {
    let (intake, recorder) = Recorder::new(&crate::profile::tests::roomy());
    drop(intake);
    let profile = recorder.finish(timing());
    assert_eq!(text(&profile, Format::Folded), "");
    assert!(titles(&profile).is_empty());
    assert!(read_by_pprof(&profile).contains("samples/count cpu/nanoseconds"));
}

fn read_by_pprof(profile: &Profile) -> String {
    let pprof = env::var_os("SFRAME_TEST_PPROF").expect("run the tests with `cargo xtask test`");
    let file = encode(profile, Format::Pprof).unwrap();
    let raw = read_with(Command::new(pprof).args(["-raw", "-symbolize=none"]), &file);
    raw.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn pprof_reads_every_part() {
    let raw = read_by_pprof(&recorded());
    for part in [
        "PeriodType: cpu nanoseconds Period: 10000000 Time: 2023-11-1",
        "2 20000000: 1 2 process:[app] thread:[pool\u{fffd} 1] pid:[7] tid:[8]",
        "1 10000000: 3 4",
        "M=1 inner /",
        "[incomplete: too_deep]",
        "/program 0123456789abcdef [FN][FL][LN][IN] 2:",
    ] {
        assert!(raw.contains(part), "no {part:?} in {raw}");
    }
}

#[test]
fn a_bad_destination_says_what_to_do() {
    let folder = TempDir::new().unwrap();
    let error =
        |name: &str| format!("{:#}", Destination::check(&folder.path().join(name)).unwrap_err());
    assert!(error("missing/a.svg").contains("create it first"));
    assert!(error(".").contains("give the name of a file"));
    assert!(error(&"a".repeat(300)).contains("choose another path"));
}

#[test]
fn a_file_is_untouched_until_it_is_replaced_through_its_link() {
    let folder = TempDir::new().unwrap();
    let (file, link) = (folder.path().join("file"), folder.path().join("link"));
    fs::write(&file, "old").unwrap();
    let permissions = fs::metadata(&file).unwrap().permissions();
    unix::symlink("file", &link).unwrap();
    Destination::check(&folder.path().join("new")).unwrap();
    let destination = Destination::check(&link).unwrap();
    assert_eq!(fs::read(&file).unwrap(), b"old");
    destination.write(|out| Ok(out.write_all(b"new")?)).unwrap();
    assert_eq!(fs::read(&file).unwrap(), b"new");
    assert_eq!(fs::metadata(&file).unwrap().permissions(), permissions);
    assert!(link.is_symlink());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn streams_are_written_to_and_not_replaced() {
    let folder = TempDir::new().unwrap();
    let fifo = folder.path().join("fifo");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let destination = Destination::check(&fifo).unwrap();
    let reader = thread::spawn(move || fs::read(fifo).unwrap());
    destination.write(|out| Ok(out.write_all(b"piped")?)).unwrap();
    assert_eq!(reader.join().unwrap(), b"piped");

    let log = folder.path().join("log");
    fs::write(&log, "first, ").unwrap();
    let inherited = fs::File::options().append(true).open(&log).unwrap();
    let path = format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&inherited));
    Destination::check(path.as_ref()).unwrap().write(|out| Ok(out.write_all(b"second")?)).unwrap();
    assert_eq!(fs::read(&log).unwrap(), b"first, second");
}
