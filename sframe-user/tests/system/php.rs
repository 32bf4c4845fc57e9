//! PHP's frames, against its own account of them.

use std::fs;

use serde_json::Value;

use crate::python::hits_of;
use crate::support::jits::{self, program};
use crate::support::{Process, SFRAME, Scratch, Stack, command, provided, record, text};

const CALLS: &str = "
    {main} main
    main turn used
    turn throughC consume recover recurse throughRegExp
    throughC mapped
    mapped otherLeaf
    throughRegExp replacer
    replacer leaf
    consume delegate leaf
    delegate produce
    produce plain
    plain leaf
    recover fail otherLeaf
    recurse recurse operate
    operate Box::__construct Box::__get
    Box::__construct leaf
    Box::__get plain";
const PLACES: usize = 21;

/// With no cache, and with each way to compile.
fn modes(php: &str) -> [Vec<&str>; 3] {
    let has_cache = Process::output(command(&[php, "-n", "-m"])).contains("OPcache");
    let cache = [
        "-dzend_extension=opcache",
        "-dopcache.enable_cli=1",
        "-dopcache.jit_buffer_size=16M",
        "-dopcache.file_update_protection=0",
    ];
    let compiled = |how| [&[php, "-n", how], &cache[usize::from(has_cache)..]].concat();
    [vec![php, "-n"], compiled("-dopcache.jit=tracing"), compiled("-dopcache.jit=function")]
}

fn functions(stack: &Stack) -> Vec<&str> {
    stack.user.iter().filter_map(|it| it.strip_suffix(" (graph.php)_[php]")).collect()
}

fn samples_keep_to_the_call_graph(php: &str) {
    for (index, mode) in modes(php).iter().enumerate() {
        let profile =
            record(&[&mode[..], &[&program("graph.php"), &jits::script_seconds()]].concat()).cold();
        jits::assert_keeps_to(CALLS, &profile, &mode[..mode.len().min(3)].join(" "), functions);
        assert_eq!(
            profile.stats.frames_from("runtime") > 100,
            index > 0,
            "{mode:?}: {:?}",
            profile.stats
        );
    }
}

/// As `places.php` prints them.
fn script_frames(hit: &Value) -> Vec<String> {
    let frames = hit["frames"].as_array().unwrap().iter().filter(|it| it["language"] == "PHP");
    let place = |frame: &Value| {
        Some(format!("{}:{}", frame["file"].as_str().filter(|it| !it.is_empty())?, frame["line"]))
    };
    frames
        .map(|it| {
            format!("{}  {}", it["function"].as_str().unwrap(), place(it).unwrap_or_default())
        })
        .collect()
}

fn hits_have_the_frames_that_php_tells(php: &str) {
    for mode in modes(php) {
        let mut script = Process::spawn(command(&[&mode[..], &[&program("places.php")]].concat()));
        script.wait_for_line("ready");
        let (hits, told) = (hits_of("statfs", &mut script, &["paused", "done"]), script.stdout());
        assert_eq!((hits.len(), told.lines().count()), (PLACES, PLACES), "{mode:?}: {told}");
        for (hit, told) in hits.iter().zip(told.lines()) {
            let told = ["disk_free_space  "].into_iter().chain(told.split('\t'));
            assert_eq!(script_frames(hit), Vec::from_iter(told), "{mode:?}");
            assert_eq!(hit["complete"], true, "{mode:?}: {hit}");
        }
    }
}

fn a_freed_functions_name_goes_to_no_other(php: &str) {
    let source = r#"fwrite(STDERR, "ready\n"); fgets(STDIN);
        for ($n = 0; $n < 300; $n++) {
            file_put_contents($file = sprintf("$argv[1]/s%04d.php", $n), '<?php disk_free_space("/");');
            include $file;
        }"#;
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().to_str().unwrap();
    let mut script = Process::spawn(command(&[php, "-n", "-r", source, folder]));
    script.wait_for_line("ready");
    let hits = hits_of("statfs", &mut script, &[]);
    assert_eq!(hits.len(), 300, "{php}");
    for (n, hit) in hits.iter().enumerate() {
        assert_eq!(script_frames(hit)[1], format!("{{main}}  {folder}/s{n:04}.php:1"), "{php}");
    }
}

fn a_blocked_process_has_its_frames(php: &str) {
    let source = r#"function nap() { fwrite(STDERR, "ready\n"); fgets(STDIN); } nap();"#;
    let script = Process::spawn(command(&[php, "-n", "-r", source]));
    script.wait_for_line("ready");
    script.wait_until("its frames", || {
        let printed = Process::output(command(&[SFRAME, "stack", "-p", &script.pid()]));
        printed.contains("fgets_[php]") && printed.contains("nap_[php]  Command line code:1")
    });
}

fn a_loop_never_has_the_line_of_an_earlier_call(php: &str) {
    let source = "<?php function work($n) {\n getmypid();\n while ($n > 0) $n--;\n}\n\
        function used() { $it = getrusage(); return $it['ru_utime.tv_sec'] + $it['ru_utime.tv_usec'] / 1e6; }\
        for ($last = used() + SECONDS; used() < $last;) work(1000000);";
    modes(php).iter().for_each(|mode| jits::assert_no_stale_line(mode, source));
}

jits::test_each_build!(
    "php",
    "SFRAME_TEST_PHPS",
    [
        samples_keep_to_the_call_graph,
        hits_have_the_frames_that_php_tells,
        a_freed_functions_name_goes_to_no_other,
        a_blocked_process_has_its_frames,
        a_loop_never_has_the_line_of_an_earlier_call
    ]
);

/// Each request is compiled to the addresses of the last, or taken from a cache that the worker shares.
#[test]
fn the_workers_of_a_server_name_each_requests_functions() {
    let scratch = Scratch::new();
    let pool = "[global]\nerror_log = /dev/null\n[www]\nlisten = ${PWD}/socket\nuser = root\n\
                pm = static\npm.max_children = 2\npm.max_requests = 8\n";
    fs::write(scratch.path("pool.conf"), pool).unwrap();
    for page in ["a", "b"] {
        let source = format!(
            "<?php function {page}_page() {{ for ($n = 0; $n < 3e6; $n++); }} {page}_page();"
        );
        fs::write(scratch.path(&format!("{page}.php")), source).unwrap();
    }
    for cache in ["", "-dzend_extension=opcache -dopcache.file_update_protection=0"] {
        let profile = scratch.record(&format!(
            "php-fpm8.2 -n {cache} -F -R -y pool.conf & until [ -S socket ]; do kill -0 $!; done
             for _ in $(seq 16); do for page in a b; do
                 SCRIPT_FILENAME=$PWD/$page.php REQUEST_METHOD=GET cgi-fcgi -bind -connect socket >/dev/null
             done; done; kill $!; wait"
        )).cold();
        for page in ["a", "b"] {
            let is_its =
                |stack: &Stack| stack.user.iter().any(|it| it.starts_with(&format!("{page}_page")));
            profile.assert_chain(&format!(
                "...;{{main}} ({page}.php)_[php];{page}_page ({page}.php)_[php]"
            ));
            profile.assert_none("the other's file", |stack| {
                is_its(stack)
                    && stack
                        .user
                        .iter()
                        .any(|it| it.ends_with(".php)_[php]") && !it.contains(&format!("({page}.")))
            });
        }
    }
}

#[test]
fn each_thread_of_a_build_for_threads_has_its_own_frames() {
    let names = ["a", "b"];
    let requests = names.map(|it| {
        format!("function {it}2() {{ for ($n = 0; $n < 1e8; $n++); }} function {it}1() {{ {it}2(); }} {it}1();")
    });
    let profile =
        record(&[&text(&provided("SFRAME_TEST_PHP_THREADS")), &requests[0], &requests[1]]);
    for it in names {
        profile.assert_chain(&format!(
            "...;{{main}} (request)_[php];{it}1 (request)_[php];{it}2 (request)_[php]"
        ));
    }
}

#[test]
fn an_unknown_version_gets_native_frames_and_one_warning() {
    let old = text(&provided("SFRAME_TEST_OLD_PHP"));
    let profile = record(&[&old, "-n", "-r", "for ($n = 0; $n < 2e7; $n++);"]);
    assert_eq!(profile.stderr.matches("gets native frames only").count(), 1, "{}", profile.stderr);
    profile.assert_none("a guess", |stack| stack.user.iter().any(|it| it.ends_with("_[php]")));
}
