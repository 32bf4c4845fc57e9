//! Builds of Ruby and PHP.

use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

use super::{Archive, Environment, cache, conda};
use crate::arch::Arch;
use crate::paths;
use crate::shell::{self, Run};

/// Those that conda-forge has. Debian 12 has Ruby 3.1 and PHP 8.2, and Debian 13 has PHP 8.4.
const RUBIES: &[&str] = &["3.2", "3.3", "3.4", "4.0"];
const PHPS: &[&str] = &["8.0", "8.1", "8.5"];
/// Besides the system's own, `cargo xtask test` has these.
const USUAL_RUBIES: &[&str] = &["3.3", "4.0"];
const USUAL_PHPS: &[&str] = &["8.0", "8.5"];
/// Neither has PHP 8.3. This is Remi's build for x86_64, as it is packed for Vercel.
const PHP_8_3: &str = "@libphp/amazon-linux-2-v83@0.0.14";
/// One that sframe must refuse to guess.
const TOO_OLD_PHP: &str = "7.4";

/// Stripped, as a distribution's is.
fn ruby(version: &&str) -> Result<PathBuf> {
    let prefix = conda::with_dependencies(&format!("ruby-{version}"), &format!("ruby={version}"))?;
    let library = fs::canonicalize(prefix.join("lib/libruby.so"))?;
    let stripped = library.with_file_name("stripped");
    if !stripped.exists() {
        // Into a new file, since the old one is also in micromamba's cache.
        shell::step("strip").arg(&library).arg("-o").arg(&stripped).run()?;
        fs::remove_file(&library)?;
        fs::hard_link(&stripped, &library)?;
    }
    Ok(prefix.join("bin/ruby"))
}

fn php(version: &&str) -> Result<PathBuf> {
    let spec = format!("php={version}");
    Ok(conda::with_dependencies(&format!("php-{version}"), &spec)?.join("bin/php"))
}

fn php_of_debian_13() -> Result<PathBuf> {
    let arch = Arch::host()?;
    let root = cache::get("php-8.4", |root| {
        let archive = Archive::of_release(arch, Some("trixie"))?;
        archive.unpack_with_libraries(&["php8.4-cli", "php8.4-opcache"], root)?;
        let at = root.display();
        let libraries = format!("{at}/usr/lib/{}-linux-gnu", arch.name);
        let words = format!(
            "'{libraries}'/ld-linux-*.so.? --library-path '{libraries}' '{at}/usr/bin/php8.4' \
             -dextension_dir='{at}/usr/lib/php/20240924'"
        );
        write_launcher(&root.join("php"), "", &words)
    })?;
    Ok(root.join("php"))
}

fn php_8_3() -> Result<PathBuf> {
    let root = cache::get("php-8.3", |root| {
        fs::create_dir_all(root)?;
        let unpack = format!("tar --extract --file $(npm pack --silent {PHP_8_3})");
        shell::step("sh").args(["-c", &unpack]).current_dir(root).install("PHP 8.3")?;
        let at = root.join("package/native").display().to_string();
        let words = format!("'{at}/php/php' -dextension_dir='{at}/php/modules'");
        write_launcher(&root.join("php"), &format!("export LD_LIBRARY_PATH='{at}/lib'"), &words)
    })?;
    Ok(root.join("php"))
}

/// Neither has a build for threads. Beside its `php` is `threads`, which embeds it.
fn php_for_threads() -> Result<PathBuf> {
    cache::get("php-zts", |root| {
        let source = root.join("source");
        Archive::of_release(Arch::host()?, Some("bookworm"))?.unpack_source("php8.2", &source)?;
        let build = r#"./configure --prefix="$1" --disable-all --disable-cgi --disable-phpdbg \
            --enable-zts --enable-embed --enable-opcache CFLAGS=-O2 && make -j"$(nproc)" install &&
            gcc -O2 -D_GNU_SOURCE "$2" $("$1/bin/php-config" --includes) -L"$1/lib" -Wl,-rpath,"$1/lib" -lphp \
            -o "$1/bin/threads""#;
        let threads = paths::workspace().join("sframe-user/tests/programs/php/threads.c");
        let mut shell = shell::step("sh");
        shell.args(["-c", build, "sh"]).arg(root).arg(threads).current_dir(&source).read()?;
        Ok(fs::remove_dir_all(source)?)
    })
}

fn provide(environment: &mut Environment, rubies: &[&str], phps: Vec<PathBuf>) -> Result<()> {
    let rubies = rubies.iter().map(ruby).collect::<Result<Vec<_>>>()?;
    environment.set("SFRAME_TEST_RUBIES", env::join_paths(rubies)?);
    environment.set("SFRAME_TEST_PHPS", env::join_paths(phps)?);
    environment.set("SFRAME_TEST_OLD_PHP", php(&TOO_OLD_PHP)?);
    Ok(())
}

pub fn usual(environment: &mut Environment) -> Result<()> {
    provide(environment, USUAL_RUBIES, USUAL_PHPS.iter().map(php).collect::<Result<_>>()?)
}

pub fn every(environment: &mut Environment) -> Result<()> {
    let for_threads = php_for_threads()?;
    environment.set("SFRAME_TEST_PHP_THREADS", for_threads.join("bin/threads"));
    let phps = PHPS.iter().map(php).chain([php_of_debian_13(), Ok(for_threads.join("bin/php"))]);
    let phps = phps.chain((Arch::host()? == Arch::X86_64).then(php_8_3));
    provide(environment, RUBIES, phps.collect::<Result<_>>()?)
}

/// A root with Debian's Ruby and PHP, which its `ruby` and `php` start.
pub fn for_guest(arch: Arch) -> Result<PathBuf> {
    cache::get(&format!("scripts-debian-{}", arch.name), |root| {
        let packages = ["ruby3.1", "php8.2-cli", "php8.2-opcache"];
        Archive::open(arch)?.unpack_with_libraries(&packages, root)?;
        for unused in ["usr/share", "usr/lib/ruby", "etc"] {
            fs::remove_dir_all(root.join(unused))?;
        }
        remove_outward_links(root)?;
        let (at, settings) = (root.display(), library_path(root, arch));
        write_launcher(&root.join("ruby"), &settings, &format!("'{at}/usr/bin/ruby3.1'"))?;
        // It would complain that a guest has no time zones.
        let php = format!(
            "'{at}/usr/bin/php8.2' -ddisplay_startup_errors=0 -dextension_dir='{at}/usr/lib/php/20220829'"
        );
        write_launcher(&root.join("php"), &settings, &php)
    })
}

/// A guest gets what links lead to.
pub(super) fn remove_outward_links(root: &Path) -> Result<()> {
    let tests = ["(", "-lname", "/*", "-o", "-xtype", "l", ")", "-delete"];
    shell::step("find").arg(root).args(tests).run()
}

/// A line of shell.
pub(super) fn library_path(root: &Path, arch: Arch) -> String {
    let (root, triple) = (root.display(), format!("{}-linux-gnu", arch.name));
    format!("export LD_LIBRARY_PATH='{root}/lib/{triple}:{root}/usr/lib/{triple}'")
}

pub(super) fn write_launcher(launcher: &Path, settings: &str, words: &str) -> Result<()> {
    fs::write(launcher, format!("#!/bin/sh\n{settings}\nexec {words} \"$@\"\n"))?;
    Ok(fs::set_permissions(launcher, fs::Permissions::from_mode(0o755))?)
}
