//! The tasks that come down to running cargo.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::arch::Arch;
use crate::dist::{self, Packages};
use crate::setup::{self, Environment, Toolchain};
use crate::shell::{self, Run};
use crate::{paths, privilege};

/// Returns the path of the release binary.
pub fn build(arch: Arch) -> Result<PathBuf> {
    build_as(arch, "release")
}

fn build_as(arch: Arch, profile: &str) -> Result<PathBuf> {
    let environment = setup::ensure(&[setup::BUILD])?;
    let toolchain = Toolchain::ensure(&environment, arch)?;
    toolchain.cargo("build").args(["--profile", profile, "--package", "sframe-user"]).run()?;
    toolchain.sframe(if profile == "dev" { "debug" } else { profile })
}

pub fn dist(arch: Option<Arch>, profile: &str) -> Result<()> {
    // Without it, the packages would start on new systems alone.
    setup::glibc::variable(Arch::host()?)?;
    let native = build_as(Arch::host()?, profile)?;
    for arch in arch.map_or(Arch::ALL.into(), |arch| vec![arch]) {
        let binary = build_as(arch, profile)?;
        let packages = dist::pack(arch, &binary, &native, &paths::target()?.join("dist"))?;
        eprintln!("xtask: wrote {} and {}", packages.tarball.display(), packages.deb.display());
    }
    Ok(())
}

/// Packs the binaries that the system tests run, and keeps `target/dist` for real packages.
pub fn test_packages(environment: &Environment, arch: Arch) -> Result<Packages> {
    let tested = |arch| {
        let toolchain = Toolchain::ensure(environment, arch)?;
        toolchain.cargo("test").args(["--workspace", "--test=system", "--no-run"]).run()?;
        toolchain.sframe("debug")
    };
    let folder = paths::target()?.join("test-packages");
    dist::pack(arch, &tested(arch)?, &tested(Arch::host()?)?, &folder)
}

pub fn bench(args: &[OsString]) -> Result<()> {
    let mut tools = vec![setup::BUILD, setup::BENCH];
    tools.extend(match args.first().and_then(|measurement| measurement.to_str()) {
        Some("completeness" | "agent" | "store") => {
            &[setup::TESTS, setup::HOST_TESTS, setup::REAL_PROGRAMS, setup::PYTHON_PROGRAMS][..]
        }
        Some("python") => &[setup::PYTHON_PROGRAMS],
        Some("scripts") => &[setup::SCRIPT_PROGRAMS],
        Some("jits") => &[setup::TESTS, setup::HOST_TESTS, setup::REAL_PROGRAMS, setup::JIT_PEERS],
        // For Go, and pprof.
        _ => &[setup::TESTS],
    });
    let environment = setup::ensure(&tools)?;
    let mut cargo = cargo_running_as_root(&environment, "bench")?;
    cargo
        .args(["--package", "sframe-user", "--features", "bench", "--bench", "measure", "--"])
        .args(args)
        .run()
}

pub fn lint() -> Result<()> {
    const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];
    let environment = setup::ensure(&[setup::BUILD, setup::LINT])?;
    environment.cargo().args(["fmt", "--all", "--check"]).run()?;
    environment.cargo().args(["fmt", "--check", "--manifest-path", "fuzz/Cargo.toml"]).run()?;
    let mut flake8 = shell::step("flake8");
    flake8.current_dir(paths::workspace()).arg("--max-line-length=100");
    flake8.args(["sframe-user/tests/programs", "sframe-user/benches"]).run()?;
    let modules = setup::web::checkers()?;
    for (checker, arguments) in
        [("eslint", ["sframe-user", "--max-warnings=0"]), ("tsc", ["--project", "jsconfig.json"])]
    {
        let mut checker = shell::step(modules.join(".bin").join(checker));
        checker.current_dir(paths::workspace()).env("NODE_PATH", &modules).args(arguments).run()?;
    }
    environment
        .cargo()
        .args(["clippy", "--workspace", "--all-targets", "--all-features"])
        .args(DENY_WARNINGS)
        .run()?;
    for features in ["", "cli"] {
        let mut clippy = environment.cargo();
        clippy.args(["clippy", "--package", "sframe-user", "--no-default-features"]);
        clippy.args(["--lib", "--examples", "--features", features]).args(DENY_WARNINGS).run()?;
    }
    let mut doc = environment.cargo();
    doc.args(["doc", "--package", "sframe-user", "--lib", "--no-deps"]);
    doc.env("RUSTDOCFLAGS", "-D warnings").run()?;
    for arch in Arch::ALL {
        eprintln!("xtask: checking the BPF programs for {}", arch.name);
        environment
            .cargo()
            // Lets stable Rust compile `core` for BPF.
            .env("RUSTC_BOOTSTRAP", "1")
            .env("CARGO_ENCODED_RUSTFLAGS", format!("--cfg=bpf_target_arch=\"{}\"", arch.name))
            .env("CARGO_TARGET_DIR", paths::target()?.join("bpf"))
            .args(["clippy", "--package", "sframe-ebpf", "--release"])
            .args(["--target", "bpfel-unknown-none", "-Z", "build-std=core"])
            .args(DENY_WARNINGS)
            .run()?;
    }
    Ok(())
}

/// A cargo command that builds as the user, and runs what it has built as root.
pub fn cargo_running_as_root(environment: &Environment, task: &str) -> Result<Command> {
    let mut cargo = environment.cargo();
    cargo.arg(task).stdout(io::stdout());
    // sframe would otherwise run the tests' programs as the user of sudo.
    cargo.env_remove("SUDO_UID");
    let mut runner = privilege::root_prefix(&format!("cargo xtask {task}"))?;
    if !runner.is_empty() {
        runner.push("SUDO_UID=0".to_owned());
        cargo.arg("--config").arg(format!("target.'cfg(unix)'.runner = {runner:?}"));
    }
    Ok(cargo)
}
