//! Compiles the BPF programs, for the architecture that this crate is being built for.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context as _, Result, ensure};

const BPF_TARGET: &str = "bpfel-unknown-none";
const GET_TOOLCHAIN: &str =
    "rustup component add rust-src && cargo install bpf-linker --version 0.10.4 --locked";

/// BTF is made from the debug information.
const PROFILE: [&str; 4] = ["inherits='release'", "debug=2", "codegen-units=1", "panic='abort'"];

fn variable(name: &str) -> Result<String> {
    env::var(name).with_context(|| format!("cannot read {name}"))
}

fn check_toolchain() -> Result<()> {
    let sysroot = Command::new(variable("RUSTC")?).args(["--print", "sysroot"]).output()?.stdout;
    let sources = Path::new(String::from_utf8_lossy(&sysroot).trim()).join("lib/rustlib/src/rust");
    // xtask sets the variable where rustup cannot add the sources.
    let has_sources = sources.exists() || env::var_os("__CARGO_TESTS_ONLY_SRC_ROOT").is_some();
    let has_linker = Command::new("bpf-linker").arg("--version").output().is_ok();
    ensure!(
        has_sources && has_linker,
        "sframe's BPF programs need Rust's sources and bpf-linker. To get them:\n{GET_TOOLCHAIN}"
    );
    Ok(())
}

/// A packaged crate is in no workspace, and must not be written to. So it is built from a copy.
fn manifest(out_dir: &Path) -> Result<PathBuf> {
    let source = Path::new(sframe_ebpf::SOURCE_FOLDER);
    if !source.join("Cargo.toml.orig").exists() {
        return Ok(source.join("Cargo.toml"));
    }
    let copy = out_dir.join("package");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    fs::create_dir(&copy)?;
    std::os::unix::fs::symlink(source.join("src"), copy.join("src"))?;
    fs::write(copy.join("Cargo.lock"), fs::read(source.join("Cargo.lock"))?)?;
    let (manifest, common) =
        (fs::read_to_string(source.join("Cargo.toml"))?, sframe_common::SOURCE_FOLDER);
    // The kernel's half must be built from the very code that ours is.
    let patch = format!("[workspace]\n[patch.crates-io]\nsframe-common.path = {common:?}\n");
    fs::write(copy.join("Cargo.toml"), format!("{manifest}\n{patch}"))?;
    Ok(copy.join("Cargo.toml"))
}

fn build() -> Result<()> {
    check_toolchain()?;
    let arch = variable("CARGO_CFG_TARGET_ARCH")?;
    let out_dir = PathBuf::from(variable("OUT_DIR")?);
    let target_dir =
        env::var_os("SFRAME_BPF_TARGET_DIR").map_or(out_dir.clone(), PathBuf::from).join(&arch);
    for source in [sframe_ebpf::SOURCE_FOLDER, sframe_common::SOURCE_FOLDER] {
        println!("cargo::rerun-if-changed={source}");
    }

    // xtask names a folder with an old C library, so that the program starts on old systems.
    let name = format!("SFRAME_SYSROOT_{arch}");
    println!("cargo::rerun-if-env-changed={name}");
    if let Ok(root) = env::var(name) {
        println!("cargo::rustc-link-arg-bins=--sysroot={root}");
        for option in ["-L{}/unwinder", "-B{}/usr/lib64", "-L{}/usr/lib64", "-L{}/lib64"] {
            println!("cargo::rustc-link-arg-bins={}", option.replace("{}", &root));
        }
    }

    let flags = [
        &format!("--cfg=bpf_target_arch=\"{arch}\""),
        "-Cdebuginfo=2",
        "-Clink-arg=--btf",
        // Otherwise each copy or clearing of a few words is a call of a loop over bytes.
        "-Clink-arg=--disable-expand-memcpy-in-order",
    ];
    let is_for_benchmarks = env::var_os("CARGO_FEATURE_BENCH").is_some();
    let names = if is_for_benchmarks { &["sframe-ebpf", "baseline"][..] } else { &["sframe-ebpf"] };
    let status = Command::new(variable("CARGO")?)
        .arg("build")
        .args(names.iter().flat_map(|name| ["--bin", name]))
        .args(["--profile", "bpf", "--manifest-path"])
        .arg(manifest(&out_dir)?)
        .args(PROFILE.map(|setting| format!("--config=profile.bpf.{setting}")))
        .args(["--target", BPF_TARGET, "-Zbuild-std=core", "--target-dir"])
        .arg(&target_dir)
        // BPF has no prebuilt `core`, and building it is not yet a stable feature.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        // Under clippy this would lint instead of compile.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .context("cannot run cargo")?;
    ensure!(
        status.success(),
        "the BPF programs did not build. They are known to with:\n{GET_TOOLCHAIN}"
    );

    for name in names {
        let built = target_dir.join(BPF_TARGET).join("bpf").join(name);
        fs::copy(&built, out_dir.join(name)).with_context(|| format!("cannot copy {built:?}"))?;
    }
    Ok(())
}

fn main() {
    if let Err(error) = build() {
        format!("{error:#}").lines().for_each(|line| println!("cargo::error={line}"));
    }
}
