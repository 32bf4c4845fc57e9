//! Code that is not mapped from a file of its own.

use rustix::process::Signal;

use super::files::CC;
use crate::support::{
    Excuse, FOREVER, MAIN, Process, Recorder, SPIN_MS, Scratch, command, program, record,
};

#[test]
fn a_copy_in_the_place_of_a_files_code_is_that_files() {
    let chain = format!("{MAIN};spin");
    record(&[&program("moves-code"), SPIN_MS, "moved"]).assert_chain(&chain);

    let running = Process::spawn(command(&[&program("moves-code"), FOREVER, "moved"]));
    running.wait_for_line("moved");
    let recorder = Recorder::start(&["-p", &running.pid()]);
    let enough = running.cpu_time() + 40;
    running.wait_until("it to have run", || running.cpu_time() >= enough);
    recorder.process.signal(Signal::INT);
    recorder.finish().assert_chain_but(Excuse { reasons: &[], percent: 1 }, &chain);
}

#[test]
fn a_library_within_an_archive_has_its_tables_and_names() {
    let scratch = Scratch::new();
    scratch.run(&format!(
        "echo 'void archived(void (*f)(void)) {{ volatile char room[99]; f(); room[0] = 0; }}' >lib.c
         {CC} -shared -fPIC lib.c -o lib.so; yes | head -c 65536 | cat - lib.so lib.c >archive"
    ));
    let offset = "$(nm lib.so | awk '$3 == \"archived\" { print $1 }')";
    scratch
        .record(&format!("exec $P/moves-code $MS archived archive {offset}"))
        .assert_chain(&format!("{MAIN};call_library;archived;spin"));
}
