//! What the documentation shows: the library's examples, and the README's commands.

use std::path::Path;

use rustix::process::Signal;

use crate::support::{Process, SFRAME, Scratch, command, text};

fn example(name: &str) -> String {
    text(&Path::new(SFRAME).with_file_name("examples").join(name))
}

#[test]
fn the_library_reads_what_readelf_does() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus/x86_64-2.46.1-exec-fp");
    let ours = Process::output(command(&[&example("print_sframe"), file]));
    let readelf = std::fs::read_to_string(format!("{file}.sframe.txt")).unwrap();
    let rows = readelf.lines().filter_map(|line| {
        let mut fields = line.split_whitespace();
        let address = u64::from_str_radix(fields.next()?, 16).ok()?;
        let offset = fields.next()?.strip_prefix("sp")?;
        // The rows of stubs are given without their function's address.
        (address > 0xff).then(|| format!("{address:#x} Register(7) {offset}"))
    });
    let rows: Vec<_> = rows.collect();
    assert!(rows.len() > 10 && rows.iter().all(|row| ours.lines().any(|it| it == row)), "{ours}");
}

#[test]
fn the_library_gives_stacks_and_writes_pprof() {
    let scratch = Scratch::new();
    let printed = scratch.run(&format!("'{}' $P/chain $MS", example("profile_command")));
    let links: String = (1..=40).map(|n| format!("link_{n}\n")).collect();
    assert!(printed.starts_with(&format!("spin\n{links}main\n")), "{printed}");
    assert!(printed.ends_with("\n_start\n"), "{printed}");
    assert!(scratch.run("$SFRAME_TEST_PPROF -symbolize=none -top cpu.pb.gz").contains(" spin\n"));
}

#[test]
fn the_readmes_commands_work() {
    let readme = include_str!("../../../../README.md");
    let blocks = readme.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let lines = blocks.flat_map(str::lines).filter_map(|line| {
        let line = line.trim_start_matches("sudo ").split(" #").next()?;
        line.strip_prefix("sframe ").or(line.strip_prefix("cargo xtask run "))
    });
    let lines: Vec<_> = lines.collect();
    assert!(lines.len() >= 5, "{lines:?}");

    let scratch = Scratch::new();
    scratch.run(
        r#"gcc -x c -o app - <<'END'
           #include <stdlib.h>
           #include <time.h>
           void parse_header(void) { for (int n = 0; n < 9999; n++) free(malloc(n)); }
           int main(int count, char **words) { while (count > 1 || clock() < 400000) parse_header(); }
END
           cp app postgres; ln -s cpu.pb.gz old.pb.gz; ln -s cpu.pb.gz new.pb.gz
           echo 'sum(range(10**7))' >some_script.py; printf 'all:\n\t./app\n' >Makefile"#,
    );
    for line in lines {
        // A PID namespace keeps `-a` to our own processes.
        let started = "./postgres spin & until grep -qx postgres /proc/$!/comm; do :; done";
        let script = format!("{started}; exec '{SFRAME}' {}", line.replace("1234", "$!"));
        let script = scratch.script(&script);
        let words = ["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c", &script];
        let process = Process::spawn(command(&words));
        let is_endless =
            ["record", "top", "agent", "latency"].iter().any(|it| line.starts_with(it));
        if is_endless && !line.contains(" -- ") {
            process.wait_for_line("Sampling");
            process.signal_group(Signal::INT);
        }
        process.assert_exits_with(0);
    }
}
