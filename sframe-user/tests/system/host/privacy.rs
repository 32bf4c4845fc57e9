//! Root's rights serve no other user, and the kernel's layout stays secret.

use std::fs;

use super::privileges::{AS_NOBODY, open_scratch};
use crate::support::{
    Agent, FOREVER, Process, Recorder, SPIN_MS, Scratch, command, program, provided, record,
    stored_files, text,
};

const SUDO: &str = "env SUDO_UID=65534 SUDO_GID=65534 SUDO_COMMAND=/usr/bin/sframe";

/// With `mine`, which is the user's, and `roots`, which holds `precious`.
fn with_a_victim() -> Scratch {
    let scratch = open_scratch();
    scratch.run("chmod 755 .; mkdir mine roots; chown 65534 mine; echo kept >roots/precious");
    scratch
}

#[track_caller]
fn assert_untouched(scratch: &Scratch) {
    let state = scratch.run("ls -A roots; cat roots/precious; stat -c %u roots roots/*");
    assert_eq!(state, "precious\nkept\n0\n0\n");
}

#[test]
fn a_users_link_leads_root_only_where_the_user_could_write() {
    let scratch = with_a_victim();
    scratch.run(&format!(
        "cd mine; link() {{ {AS_NOBODY} ln -s $*; }}
         link ../roots/precious profile.pb.gz; link ../roots/new dangling.svg; link ../roots folder
         link own.folded fair.folded"
    ));
    for words in [
        "record",
        "record -o dangling.svg",
        "record -o folder/new.svg",
        "record -o a.svg --stats profile.pb.gz",
        "agent --store folder",
        "agent --store folder/below",
        "record -o a.svg --debuginfod=http://127.0.0.1:1",
    ] {
        let script =
            format!("cd mine; ! {SUDO} XDG_CACHE_HOME=$PWD/folder ../sframe {words} -- true 2>&1");
        let said = scratch.run(&script);
        assert!(said.contains("symbolic link of user 65534"), "{words}: {said}");
        assert_untouched(&scratch);
    }
    let script =
        format!("cd mine; {SUDO} ../sframe record -o fair.folded -- true; stat -c %u own.folded");
    assert_eq!(scratch.run(&script), "65534\n");
    // As /var/lib is: the user cannot write there.
    scratch
        .run(&format!("{SUDO} ./sframe agent --store lib/sframe -- true; ls lib/sframe/*.pb.gz"));
}

#[test]
fn a_folder_that_is_swapped_during_the_run_redirects_nothing() {
    let scratch = with_a_victim();
    let swap = "sh -c 'mv out moved; ln -s ../roots out; ../chain 500'";
    scratch.run(&format!(
        "cd mine; {AS_NOBODY} mkdir out
         {SUDO} ../sframe record -o out/new.svg --stats out/precious -- {swap}
         test -s moved/new.svg; rm -r out moved
         {SUDO} ../sframe agent --interval 100ms --store out -- {swap}"
    ));
    assert_untouched(&scratch);
}

#[test]
fn file_capabilities_open_nothing_that_the_user_names() {
    let scratch = with_a_victim();
    scratch.run(
        "setcap cap_bpf,cap_perfmon,cap_sys_ptrace,cap_dac_read_search,cap_checkpoint_restore+ep sframe
         cp chain roots; echo 'a;s3cret 1' >roots/s.folded; echo s3cret >roots/token; chmod 700 roots",
    );
    for words in [
        "report roots/s.folded",
        "dump roots/chain",
        "check roots/chain",
        "agent --config roots/token -- true",
        "agent --listen 0 --listen-token-file roots/token -- true",
        "agent --otlp http://127.0.0.1:1 --otlp-token-file roots/token -- true",
        "agent --kubernetes-node a --kubeconfig roots/token -- true",
        "agent --store roots/store -- true",
        "trace uprobe:roots/chain:spin -- true",
    ] {
        let said = scratch.run(&format!("! {AS_NOBODY} ./sframe {words} 2>&1"));
        assert!(said.contains("ermission denied") && !said.contains("s3cret"), "{words}: {said}");
    }
}

#[test]
fn without_a_token_only_root_and_the_user_of_sudo_are_answered() {
    let target = Process::spawn(command(&[&program("chain"), FOREVER]));
    let sudo: Vec<_> = SUDO.split(' ').collect();
    let agent = Agent::start_under(&sudo, &["-p", &target.pid(), "--listen", "0"]);
    let said = agent.process.stderr();
    let port =
        said.lines().find_map(|it| it.strip_prefix("Listening on http://127.0.0.1:")).unwrap();
    let get = |uid: u32, host: &str, path: &str| {
        let client = format!(
            "import http.client as h; c = h.HTTPConnection('{host}', {port}); c.request('GET', '{path}')\n\
             r = c.getresponse(); print(r.status, r.read())"
        );
        let user = format!("--reuid={uid}");
        Process::output(command(&["setpriv", &user, "/usr/bin/python3", "-c", &client]))
    };
    for path in ["/", "/api/view", "/metrics", "/debug/pprof/profile?seconds=1"] {
        for uid in [0, 65534] {
            assert!(get(uid, "127.0.0.1", path).starts_with("200"), "{uid} {path}");
        }
        let refusal = get(4242, "127.0.0.1", path);
        assert!(refusal.starts_with("403") && refusal.contains("--listen-token-file"), "{refusal}");
    }
    assert!(get(4242, "127.0.0.1", "/healthz").starts_with("200"));
}

#[test]
fn files_hold_offsets_into_the_kernel_and_no_addresses() {
    let scratch = Scratch::new();
    let (timeline, store) = (text(&scratch.path("a.json")), text(&scratch.path("store")));
    let work = ["--", &program("read-zeros"), SPIN_MS];
    let profile = Recorder::start(&[&["-o", &timeline], &work[..]].concat()).finish();
    assert!(profile.count(|stack| !stack.kernel.is_empty()) > 100);
    Agent::start(&[&["-F", "499", "--store", &store], &work[..]].concat())
        .process
        .assert_exits_with(0);
    let bpf = record(&[&program("late-bpf"), "200"]);

    let pprof = text(&provided("SFRAME_TEST_PPROF"));
    let stored = text(&stored_files(store.as_ref())[0]);
    for file in [profile.file("cpu.pb.gz"), bpf.file("cpu.pb.gz"), stored] {
        let raw = scratch.run(&format!("'{pprof}' -symbolize=none -raw {file}"));
        let addresses = raw
            .split([' ', '/'])
            .filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        assert_eq!(addresses.filter(|it| (1 << 63..u64::MAX).contains(it)).count(), 0, "{raw}");
        assert!(raw.contains("[kernel.kallsyms]"), "{raw}");
    }
    let traced = crate::tracing::scratch()
        .run("./sframe trace tracepoint:syscalls:sys_enter_getpgid --json -- ./calls syscall");
    for text in [fs::read_to_string(timeline).unwrap(), traced] {
        assert!(!text.contains("0xffff") && !text.contains("1844674"), "{text}");
    }
}
