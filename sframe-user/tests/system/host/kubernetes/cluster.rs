//! A real API server with no kubelet, in a network namespace of the test's own.

use std::fs;
use std::process::Command;

use rustix::thread::{UnshareFlags, unshare_unsafe};
use serde_json::{Value, json};

use crate::support::{Process, Scratch, command, provided, text};

pub const PORT: &str = "6443";
pub const NAMESPACE: &str = "profiling";
pub const ADMIN_TOKEN: &str = "admin-token";

pub struct Cluster {
    server: Option<Process>,
    _etcd: Process,
    pub files: Scratch,
}

/// `helm`, `kubectl` or `kube-apiserver`, with none of the user's settings.
pub fn tool(name: &str, files: &Scratch) -> Command {
    let mut tool = Command::new(provided("SFRAME_TEST_KUBERNETES").join(name));
    tool.env_clear().env("HOME", files.path("")).env("KUBECONFIG", files.path("admin.json"));
    tool.current_dir(files.path(""));
    tool
}

impl Cluster {
    /// Moves this thread, and so all that it starts from now on, to a network with only loopback.
    pub fn start() -> Self {
        // SAFETY: only the network changes, so descriptors stay shared with the other threads.
        unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.unwrap();
        let files = Scratch::new();
        files.run(&format!(
            "/bin/ip link set lo up
             echo {ADMIN_TOKEN},admin,1,system:masters >tokens.csv
             openssl req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt \
                 -subj /CN=test -addext subjectAltName=IP:127.0.0.1,DNS:api.invalid \
                 -addext basicConstraints=critical,CA:FALSE
             openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
                 -keyout client.key -out client.crt -subj /O=system:masters/CN=client"
        ));
        let mut etcd = command(&[&text(&provided("SFRAME_TEST_ETCD"))]);
        etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64").current_dir(files.path("")).args([
            "--listen-client-urls=http://127.0.0.1:2379",
            "--advertise-client-urls=http://127.0.0.1:2379",
            "--listen-peer-urls=http://127.0.0.1:2380",
        ]);
        let mut cluster = Self { server: None, _etcd: Process::spawn(etcd), files };
        cluster.write_kubeconfig("admin.json", ADMIN_TOKEN);
        cluster.start_server();
        cluster.kubectl(&["create", "namespace", NAMESPACE]);
        cluster
    }

    pub fn start_server(&mut self) {
        let mut server = tool("kube-apiserver", &self.files);
        server.arg(format!("--secure-port={PORT}")).args([
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--service-account-key-file=server.key",
            "--service-account-signing-key-file=server.key",
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--client-ca-file=client.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            // It waits for accounts that only a controller manager makes.
            "--disable-admission-plugins=ServiceAccount",
        ]);
        let server = Process::spawn(server);
        server.wait_until("the API server to be ready", || {
            // kubectl costs CPU time that the server needs.
            std::thread::sleep(std::time::Duration::from_millis(500));
            let ready = tool("kubectl", &self.files).args(["get", "--raw=/readyz"]).output();
            ready.unwrap().status.success()
        });
        self.server = Some(server);
    }

    pub fn kill_server(&mut self) {
        self.server = None;
    }

    /// Returns the file's path.
    pub fn write_kubeconfig(&self, name: &str, token: &str) -> String {
        let server = format!("https://127.0.0.1:{PORT}");
        let cluster = json!({"server": server, "certificate-authority": "server.crt"});
        let context = json!({"cluster": "it", "user": "it", "namespace": NAMESPACE});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": context}],
            "current-context": "it",
        });
        fs::write(self.files.path(name), config.to_string()).unwrap();
        text(&self.files.path(name))
    }

    #[track_caller]
    pub fn run(&self, name: &str, args: &[&str]) -> String {
        let mut tool = tool(name, &self.files);
        tool.args(args);
        Process::output(tool)
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.run("kubectl", args)
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        serde_json::from_str(&self.kubectl(&["get", object, "-o=json"])).unwrap()
    }

    /// Makes a pod of the Deployment `api` on each of these names, and returns the last one's UID.
    #[track_caller]
    pub fn create_pods(&self, node: &str, names: &[&str]) -> String {
        let owner = json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "api-7d9c", "uid": "1",
            "controller": true,
        });
        let labels = json!({"app": "shop", "pod-template-hash": "7d9c", "example.com/tier": "web"});
        let pods = names.iter().map(|name| {
            json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": name, "labels": labels, "ownerReferences": [owner]},
                "spec": {"nodeName": node, "containers": [{"name": "server", "image": "none"}]},
            })
        });
        let list = json!({"apiVersion": "v1", "kind": "List", "items": pods.collect::<Vec<_>>()});
        fs::write(self.files.path("pods.json"), list.to_string()).unwrap();
        let uid = "-o=jsonpath={.metadata.uid}{'\\n'}";
        let uids = self.kubectl(&["create", "--validate=false", "-f", "pods.json", uid]);
        uids.lines().last().unwrap().to_owned()
    }

    /// Writes the status that a kubelet would.
    #[track_caller]
    pub fn report_running(&self, pod: &str, container_id: &str) {
        let status = json!({"status": {"containerStatuses": [{
            "name": "server", "image": "none", "imageID": "none", "ready": true, "restartCount": 0,
            "containerID": format!("containerd://{container_id}"),
        }]}});
        let patch = format!("--patch={status}");
        self.kubectl(&["patch", "pod", pod, "--subresource=status", "--type=merge", &patch]);
    }
}
