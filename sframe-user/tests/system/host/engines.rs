//! Containers under real engines, each with folders of its own.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;

use crate::support::{Agent, Cgroup, Process, Scratch, Stored, command, provided, stored, text};

/// The engines see the test's cgroup as the whole hierarchy, and have a /run of their own.
const CONFINE: &str = r#"mount --bind "$0" /sys/fs/cgroup; mount -t tmpfs none /run; mount -t tmpfs none /var/lib; exec sh -c "$1""#;
const PODMAN: &str = r#"
    podman() { command podman --root "$PWD/root" --runroot /run/podman --storage-driver vfs \
        --runtime runc --cgroup-manager cgroupfs --events-backend none "$@"; }
    run() { podman run --pids-limit 0 --network none --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 "$@"; }
    mkdir app; cp $P/chain-static-pie app/chain; tar -cC app . | podman import - example.com/shop/web:1.2"#;

struct Engine {
    script: Process,
    scratch: Scratch,
    cgroup: Cgroup,
}

impl Engine {
    fn start(script: &str) -> Self {
        let (cgroup, scratch) = (Cgroup::new(), Scratch::new());
        let words =
            ["unshare", "-m", "sh", "-ec", CONFINE, &cgroup.path(), &scratch.script(script)];
        Self { script: Process::spawn(command(&words)), scratch, cgroup }
    }

    #[track_caller]
    fn assert_labels(&self, name: &str, image: &str) {
        let store = self.scratch.path("store");
        let options = ["-F499", "--interval=200ms", "--store", &text(&store)];
        let agent = Agent::start(&[&["--cgroup", &self.cgroup.path()], &options[..]].concat());
        self.script.wait_until("the program's samples", || stored(&store).iter().any(spins));
        agent.stop();
        assert_labelled(&stored(&store), name, image);
    }
}

fn spins(sample: &Stored) -> bool {
    sample.frames.ends_with(&["link_1".into(), "spin".into()]) && sample.frames[0] == "_start"
}

#[track_caller]
fn assert_labelled(samples: &[Stored], name: &str, image: &str) {
    let labels =
        samples.iter().filter(|it| spins(it)).map(|it| [it.label("container"), it.label("image")]);
    assert_eq!(std::collections::BTreeSet::from_iter(labels), [[name, image]].into());
}

impl Drop for Engine {
    fn drop(&mut self) {
        let root = PathBuf::from(self.cgroup.path());
        let _ = fs::write(root.join("cgroup.kill"), "1");
        // The script then ends its engine.
        self.script.close_stdin();
        if !std::thread::panicking() {
            self.script.wait_until("its end", || !self.script.is_running());
        }
        self.script.signal_group(Signal::TERM);
        for folder in
            walkdir::WalkDir::new(&root).min_depth(1).contents_first(true).into_iter().flatten()
        {
            let _ = fs::remove_dir(folder.path());
        }
    }
}

#[test]
fn podman() {
    let engine =
        Engine::start(&format!("{PODMAN}\nrun --rm --name web example.com/shop/web:1.2 /chain 0"));
    engine.assert_labels("web", "example.com/shop/web:1.2");
}

/// `ctr` takes an OCI archive, which podman makes.
fn containerd(script: &str) -> Engine {
    Engine::start(&format!(
        r#"{PODMAN}
        podman save --quiet --format oci-archive -o image.tar example.com/shop/web:1.2
        printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]' >config.toml
        containerd --config config.toml --root "$PWD/containerd" 2>log & trap "kill $!; wait" EXIT
        until ctr version >/dev/null 2>&1; do kill -0 $!; sleep 0.05; done
        {script}"#
    ))
}

#[test]
fn containerd_among_many_containers() {
    let engine = containerd(
        "ctr images import --snapshotter native image.tar
         for it in $(seq 60); do ctr containers create --snapshotter native example.com/shop/web:1.2 $it /chain; done
         ctr run --cpu-shares 0 --rm --snapshotter native example.com/shop/web:1.2 35-web /chain 0",
    );
    engine.assert_labels("35-web", "example.com/shop/web:1.2");
}

#[test]
fn docker() {
    let engine = Engine::start(
        r#"mkdir app; cp $P/chain-static-pie app/chain; echo '{}' >daemon.json
        mount -t tmpfs none /etc/docker 2>/dev/null || true
        export PATH="$SFRAME_TEST_DOCKER/usr/sbin:$SFRAME_TEST_DOCKER/usr/bin:$PATH" DOCKER_CONFIG=$PWD; unset DOCKER_HOST
        unshare -n dockerd --config-file daemon.json --data-root "$PWD/data" --storage-driver vfs \
            --bridge none --iptables=false --exec-opt native.cgroupdriver=cgroupfs 2>log & trap "kill $!; wait" EXIT
        until docker version >/dev/null 2>&1; do kill -0 $! || { cat log >&2; exit 1; }; sleep 0.05; done
        tar -cC app . | docker import - example.com/shop/web:1.2
        docker run --rm --network none --name web example.com/shop/web:1.2 /chain 0"#,
    );
    engine.assert_labels("web", "example.com/shop/web:1.2");
}

/// On a base that has only glibc 2.28, a shell and certificates.
#[test]
fn our_image_profiles_another_container() {
    let [tarball, glibc] = ["SFRAME_TEST_TARBALL", "SFRAME_TEST_OLD_GLIBC"].map(provided);
    let deploy = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");
    let engine = Engine::start(&format!(
        r#"{PODMAN}
        mkdir -p packed store base/lib64 base/bin base/etc/ssl/certs; tar -xzf {tarball:?} -C packed --strip-components=1
        cp -L {glibc:?}/lib64/ld-linux* base/lib64; ln -s lib64 base/lib
        for it in c.so.6 m.so.6 dl.so.2 pthread.so.0 rt.so.1 util.so.1; do cp -L {glibc:?}/lib64/lib$it base/lib64; done
        cp "$SFRAME_TEST_BUSYBOX" base/bin/sh; : >base/etc/ssl/certs/ca-certificates.crt
        tar -cC base . | podman import - base
        podman build --quiet --isolation chroot --pull-never -f {deploy}/Containerfile -t sframe \
            --build-arg BASE=localhost/base --build-context packed=packed app
        run --detach --name web --user 4242 example.com/shop/web:1.2 /chain 0
        run --rm --pid host --cgroupns host --cap-drop all --security-opt seccomp=unconfined --security-opt unmask=all \
            --cap-add bpf,perfmon,sys_ptrace,dac_read_search,checkpoint_restore,syslog,ipc_lock,sys_admin \
            --volume "$PWD/store:/store" sframe agent --least-privilege --store /store -F499 --interval 200ms \
            --pid $(podman inspect --format '{{{{.State.Pid}}}}' web)"#
    ));
    let store = engine.scratch.path("store");
    engine.script.wait_until("the program's samples", || stored(&store).iter().any(spins));
    assert_labelled(&stored(&store), "web", "example.com/shop/web:1.2");
}
