//! Installs sframe the ways that users of cargo do, from a copy of the checkout, for the tests.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::paths;
use crate::setup::Environment;
use crate::shell::{self, Run};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// These only have to record one chain, and each is a whole build of the crate.
const UNOPTIMISED: &str = "--config=profile.dev.package.sframe-user.opt-level=0";

/// Returns a folder with `from-git/bin/sframe` and `from-crates/bin/sframe`.
pub fn make(environment: &Environment) -> Result<PathBuf> {
    let (target, outside) = (paths::target()?, tempfile::tempdir()?);
    let roots = target.join("test-installs");
    // Always the same URL, since cargo keeps a clone of each.
    let repository = roots.join("repository");
    copy_checkout(&repository)?;
    let cargo = |subcommand: &str| {
        let mut cargo = environment.cargo();
        cargo
            .arg(subcommand)
            .current_dir(&outside)
            .env("SFRAME_BPF_TARGET_DIR", target.join("bpf"));
        cargo
    };
    let install = |root: &str| {
        let mut install = cargo("install");
        install.args(["--locked", "--debug", UNOPTIMISED, "--force", "--no-track"]);
        install.arg("--target-dir").arg(&target).env("CARGO_INCREMENTAL", "0");
        install.arg("--root").arg(roots.join(root));
        install
    };
    let url = format!("file://{}", repository.display());
    // Cargo takes the sources in its own folder to be unchanging, and would reuse an earlier copy's build.
    let before = fingerprints(&target)?;
    let installed = install("from-git").args(["--git", &url, "sframe-user"]).run();
    fingerprints(&target)?.difference(&before).try_for_each(fs::remove_dir_all)?;
    installed?;

    let mut package = cargo("package");
    package.args(["--workspace", "--exclude", "xtask", "--no-verify", "--target-dir", "made"]);
    package.arg("--manifest-path").arg(repository.join("Cargo.toml")).run()?;
    let unpack = |name: &str| {
        let file = format!("made/package/{name}-{VERSION}.crate");
        shell::step("tar")
            .args(["--extract", "--gzip", "--touch", "--file", &file])
            .current_dir(&outside)
            .run()?;
        anyhow::Ok(outside.path().join(format!("{name}-{VERSION}")))
    };
    let crate_folder = unpack("sframe-user")?;
    // A registry would supply these.
    let patch =
        |name| anyhow::Ok(format!("--config=patch.crates-io.{name}.path={:?}", unpack(name)?));
    let patches = [patch("sframe-common")?, patch("sframe-ebpf")?];
    // Moves only those two in the crate's lock file. The rest stay at the versions that we test.
    cargo("update").arg("--workspace").args(&patches).current_dir(&crate_folder).run()?;
    let mut from_crates = install("from-crates");
    from_crates.arg("--path").arg(crate_folder).args(patches);
    let profiles = outside.path().join("profiles.toml");
    fs::write(&profiles, workspace_profiles()?)?;
    from_crates.arg("--config").arg(profiles).run()?;
    Ok(roots)
}

/// The folders in which cargo notes that it has built our crates.
fn fingerprints(target: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut folders = BTreeSet::new();
    for entry in fs::read_dir(target.join("debug/.fingerprint"))? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with("sframe-") {
            folders.insert(entry.path());
        }
    }
    Ok(folders)
}

/// A packaged crate has none of these. With them, its dependencies are built already.
fn workspace_profiles() -> Result<String> {
    let manifest = fs::read_to_string(paths::workspace().join("Cargo.toml"))?;
    Ok(manifest[manifest.find("[profile.").context("Cargo.toml has no profiles")?..].to_owned())
}

/// As a new repository, with what has not been committed yet.
fn copy_checkout(copy: &Path) -> Result<()> {
    if copy.exists() {
        fs::remove_dir_all(copy)?;
    }
    fs::create_dir_all(copy)?;
    let names = ["Cargo.lock", "Cargo.toml", "LICENSE-APACHE", "LICENSE-MIT", "README.md", "xtask"];
    let crates = ["sframe-common", "sframe-ebpf", "sframe-user"];
    shell::step("cp")
        .arg("-RP")
        .args(names)
        .args(crates)
        .arg(copy)
        .current_dir(paths::workspace())
        .run()?;
    let git = |words: &str| {
        let mut git = shell::step("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]);
        git.args(words.split(' ')).current_dir(copy).read()
    };
    ["init", "add .", "commit --no-gpg-sign --no-verify -m copy"]
        .iter()
        .try_for_each(|it| git(it).map(drop))
}
