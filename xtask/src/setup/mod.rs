//! The tools that each task needs, and getting those that are missing.

pub mod apt;
mod archive;
mod backends;
pub mod cache;
pub mod conda;
mod cross;
pub mod glibc;
pub mod go;
pub mod jits;
mod kubernetes;
mod pprof;
mod prometheus;
pub mod python;
mod rust;
pub mod scripts;
pub mod web;

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

pub use self::archive::Archive;
pub use self::cache::lock;
pub use self::cross::Toolchain;
pub use self::rust::sysroot;
use crate::{paths, shell};

pub const BUILD: &[Tool] = &[
    Tool::Debian { program: "cc", package: "gcc" },
    Tool::Special(rust::sources),
    Tool::Special(rust::bpf_linker),
    Tool::Conda(glibc::for_host),
];

pub const LINT: &[Tool] = &[
    Tool::Rustup { subcommand: "fmt", component: "rustfmt" },
    Tool::Rustup { subcommand: "clippy", component: "clippy" },
    Tool::Debian { program: "flake8", package: "flake8" },
    Tool::Debian { program: "npm", package: "npm" },
];

pub const TESTS: &[Tool] = &[
    Tool::Debian { program: "gcc", package: "gcc" },
    Tool::Debian { program: "g++", package: "g++" },
    Tool::Debian { program: "go", package: "golang-go" },
    Tool::Debian { program: "objcopy", package: "binutils" },
    // For C++20's newer manglings, and a second opinion on them.
    Tool::Debian { program: "clang++-19", package: "clang-19" },
    Tool::Debian { program: "llvm-cxxfilt-19", package: "llvm-19" },
    // Unit tests read the other architecture's C library.
    #[cfg(target_arch = "x86_64")]
    Tool::Debian { program: "/usr/aarch64-linux-gnu/lib/libc.so.6", package: "libc6-arm64-cross" },
    #[cfg(target_arch = "aarch64")]
    Tool::Debian { program: "/usr/x86_64-linux-gnu/lib/libc.so.6", package: "libc6-amd64-cross" },
    Tool::Debian { program: "unshare", package: "util-linux" },
    Tool::Debian { program: "/usr/bin/python3", package: "python3" },
    Tool::Special(pprof::ensure),
];

pub const DIST: &[Tool] = &[
    Tool::Debian { program: "dpkg-deb", package: "dpkg" },
    Tool::Debian { program: "readelf", package: "binutils" },
];

pub const FUZZ: &[Tool] = &[
    Tool::Debian { program: "g++", package: "g++" },
    Tool::Debian { program: "xz", package: "xz-utils" },
    Tool::Special(rust::cargo_fuzz),
];

pub const BENCH: &[Tool] = &[
    Tool::Debian { program: "gcc", package: "gcc" },
    Tool::Debian { program: "g++", package: "g++" },
    Tool::Debian { program: "objcopy", package: "binutils" },
    Tool::Debian { program: "/usr/bin/python3", package: "python3" },
    Tool::Debian { program: "perf", package: "linux-perf" },
];

/// What `bench completeness` profiles, besides what the tests need.
pub const REAL_PROGRAMS: &[Tool] = &[
    Tool::Debian { program: "/usr/lib/postgresql/15/bin/initdb", package: "postgresql-15" },
    Tool::Debian { program: "go", package: "golang-go" },
    Tool::Debian { program: "/usr/share/nodejs/typescript/lib/tsc.js", package: "node-typescript" },
    Tool::Debian { program: "/usr/lib/jvm/openjdk-17/src.zip", package: "openjdk-17-source" },
];

/// What the benchmarks of Java's and Node's frames run, besides those.
pub const JIT_PEERS: &[Tool] =
    &[Tool::Debian { program: "mvn", package: "maven" }, Tool::Special(jits::async_profiler)];

/// What the benchmarks of Python's frames run.
pub const PYTHON_PROGRAMS: &[Tool] = &[
    Tool::Debian { program: "/usr/bin/gunicorn", package: "gunicorn" },
    Tool::Debian { program: "/usr/bin/flask", package: "python3-flask" },
    Tool::Debian {
        program: "/usr/lib/python3/dist-packages/pycodestyle.py",
        package: "python3-pycodestyle",
    },
    Tool::Debian {
        program: "/usr/lib/python3.11/test/test_re.py",
        package: "libpython3.11-testsuite",
    },
    Tool::Conda(python::usual),
    Tool::Conda(python::py_spy),
];

/// What the benchmarks of Ruby's and PHP's frames run.
pub const SCRIPT_PROGRAMS: &[Tool] = &[
    Tool::Debian { program: "ruby", package: "ruby" },
    Tool::Debian { program: "php", package: "php-cli" },
    Tool::Debian { program: "/usr/share/php/PhpParser/autoload.php", package: "php-parser" },
    Tool::Conda(scripts::usual),
];

/// What the tests in `host::` need besides.
pub const HOST_TESTS: &[Tool] = &[
    Tool::Debian { program: "musl-gcc", package: "musl-tools" },
    Tool::Debian { program: "/usr/bin/xz", package: "xz-utils" },
    Tool::Debian { program: "clang", package: "clang" },
    Tool::Debian { program: "gnatmake", package: "gnat" },
    Tool::Debian { program: "ld.lld", package: "lld" },
    Tool::Debian { program: "mold", package: "mold" },
    Tool::Debian { program: "/usr/lib/go-1.19/bin/go", package: "golang-1.19-go" },
    Tool::RecentGo(go::newest),
    Tool::Debian { program: "valgrind", package: "valgrind" },
    Tool::Debian { program: "/usr/share/doc/libjemalloc2/copyright", package: "libjemalloc2" },
    Tool::Debian { program: "dwz", package: "dwz" },
    Tool::Debian { program: "/usr/sbin/runc", package: "runc" },
    Tool::Debian { program: "/bin/ip", package: "iproute2" },
    Tool::Debian { program: "systemd-analyze", package: "systemd" },
    Tool::Debian { program: "/sbin/setcap", package: "libcap2-bin" },
    Tool::Debian { program: "make", package: "make" },
    Tool::Debian { program: "git", package: "git" },
    Tool::Debian { program: "tmux", package: "tmux" },
    Tool::Debian { program: "node", package: "nodejs" },
    Tool::Debian { program: "javac", package: "default-jdk-headless" },
    Tool::Debian { program: "/usr/bin/openssl", package: "openssl" },
    Tool::Debian { program: "/usr/bin/python3-config", package: "python3-dev" },
    Tool::Debian {
        program: "/usr/lib/python3/dist-packages/greenlet/__init__.py",
        package: "python3-greenlet",
    },
    Tool::Conda(python::usual),
    Tool::Debian { program: "ruby", package: "ruby" },
    Tool::Debian { program: "php", package: "php-cli" },
    Tool::Debian { program: "/usr/sbin/php-fpm8.2", package: "php8.2-fpm" },
    Tool::Debian { program: "cgi-fcgi", package: "libfcgi-bin" },
    Tool::Debian {
        program: "/usr/include/boost/context/fiber.hpp",
        package: "libboost-context-dev",
    },
    Tool::Conda(jits::usual),
    Tool::Conda(scripts::usual),
];

/// What the tests that only `--all` runs need besides.
pub const SERVERS: &[Tool] = &[
    Tool::Special(backends::pyroscope_client),
    Tool::RecentGo(backends::collector),
    Tool::Special(backends::clickhouse),
    Tool::Special(backends::docker),
    Tool::Debian { program: "podman", package: "podman" },
    Tool::Debian { program: "ctr", package: "containerd" },
    Tool::Debian { program: "/usr/bin/tinyproxy", package: "tinyproxy-bin" },
    Tool::Conda(kubernetes::ensure),
    Tool::Special(prometheus::ensure),
    Tool::Debian { program: "/usr/bin/pip3", package: "python3-pip" },
    Tool::Debian { program: "chromedriver", package: "chromium-driver" },
    Tool::Debian { program: "firefox-esr", package: "firefox-esr" },
    Tool::Conda(web::geckodriver),
];

/// For making guests. QEMU, the kernels and the cross compiler have routes of their own.
pub const GUESTS: &[Tool] = &[
    Tool::Debian { program: "cpio", package: "cpio" },
    Tool::Debian { program: "/sbin/depmod", package: "kmod" },
    Tool::Debian { program: "xzcat", package: "xz-utils" },
];

type Route = fn(&mut Environment) -> Result<()>;

pub enum Tool {
    /// A program, by name or by absolute path, and the Debian package that holds it.
    Debian { program: &'static str, package: &'static str },
    /// A cargo subcommand, and the rustup component that holds it.
    Rustup { subcommand: &'static str, component: &'static str },
    /// A tool with a route of its own.
    Special(Route),
    /// The same, from conda-forge. Without micromamba, its tests are skipped.
    Conda(Route),
    /// The same, but conda-forge is needed only if the system's Go is old.
    RecentGo(Route),
}

/// The variables by which cargo and the tests find what has been set up.
#[derive(Default)]
pub struct Environment(Vec<(String, OsString)>);

impl Environment {
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<OsString>) {
        self.0.push((name.into(), value.into()));
    }

    pub fn cargo(&self) -> Command {
        let mut cargo = shell::step("cargo");
        cargo.current_dir(paths::workspace()).envs(self.0.iter().cloned());
        cargo
    }
}

/// Installs whichever of the tools are missing.
pub fn ensure(lists: &[&[Tool]]) -> Result<Environment> {
    let tools = || lists.iter().copied().flatten();
    // Debian's packages come first and together: other tools are built with them.
    let packages = tools().filter_map(|tool| match tool {
        Tool::Debian { program, package } if !paths::has_program(program) => Some(*package),
        _ => None,
    });
    apt::install(&packages.collect::<Vec<_>>())?;

    let mut environment = Environment::default();
    for tool in tools() {
        match tool {
            Tool::Debian { .. } => {}
            Tool::Rustup { subcommand, component } => rust::subcommand(subcommand, component)?,
            Tool::Conda(_) if !conda::is_available() => {}
            Tool::RecentGo(_) if !conda::is_available() && !go::is_recent() => {}
            Tool::Special(route) | Tool::Conda(route) | Tool::RecentGo(route) => {
                route(&mut environment)?
            }
        }
    }
    Ok(environment)
}
