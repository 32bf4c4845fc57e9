//! `cargo xtask dist`: a tarball and a Debian package for each architecture.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::shell::{self, Run};
use crate::{paths, setup};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const UNIT: &str = "lib/systemd/system/sframe.service";
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/sframe"),
    ("fish", "share/fish/vendor_completions.d/sframe.fish"),
    ("zsh", "share/zsh/site-functions/_sframe"),
];

pub struct Packages {
    pub tarball: PathBuf,
    pub deb: PathBuf,
}

/// Packs `binary` into `folder`. `native` is a build for this machine, which writes the manuals.
pub fn pack(arch: Arch, binary: &Path, native: &Path, folder: &Path) -> Result<Packages> {
    setup::ensure(&[setup::DIST])?;
    let stage = paths::target()?.join("stage").join(arch.name);
    let _lock = setup::lock(&stage)?;
    let name = format!("sframe-{VERSION}-{}-linux", arch.name);
    let (prefix, root) = (stage.join(&name), stage.join("deb"));
    for old in [&prefix, &root].into_iter().filter(|old| old.exists()) {
        fs::remove_dir_all(old)?;
    }
    lay_out(&prefix, binary, native)?;

    let tarball = stage.join(format!("{name}.tar.gz"));
    shell::step("tar")
        .args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--file"])
        .args([&tarball, Path::new("--directory"), &stage, Path::new(&name)])
        .run()?;

    let deb = stage.join(format!("sframe_{VERSION}_{}.deb", arch.debian));
    move_into_debian_root(&prefix, &root)?;
    write(&root.join("DEBIAN/control"), control(arch, binary)?.as_bytes())?;
    write(&root.join("DEBIAN/conffiles"), b"/etc/sframe/agent.toml\n")?;
    make_readable(&root)?;
    let mut dpkg = shell::step("dpkg-deb");
    dpkg.args(["--root-owner-group", "-Zgzip", "-z6", "--build"]).args([&root, &deb]).read()?;
    fs::remove_dir_all(&root)?;

    // Moved last, so that the folder never has half a package.
    fs::create_dir_all(folder)?;
    let publish = |file: PathBuf| {
        let published = folder.join(file.file_name().context("a package has no name")?);
        fs::rename(file, &published)?;
        anyhow::Ok(published)
    };
    Ok(Packages { tarball: publish(tarball)?, deb: publish(deb)? })
}

/// As it goes under `/usr/local`.
fn lay_out(prefix: &Path, binary: &Path, native: &Path) -> Result<()> {
    let copy = |from: &Path, to: &str| {
        let content = fs::read(from).with_context(|| format!("cannot read {}", from.display()))?;
        write(&prefix.join(to), &content)
    };
    copy(binary, "bin/sframe")?;
    fs::set_permissions(prefix.join("bin/sframe"), fs::Permissions::from_mode(0o755))?;
    let source = paths::workspace();
    copy(&source.join("deploy/sframe.service"), UNIT)?;
    copy(&source.join("deploy/agent.toml"), "share/doc/sframe/agent.toml")?;
    for name in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
        copy(&source.join(name), &format!("share/doc/sframe/{name}"))?;
    }
    for page in fs::read_dir(source.join("docs"))? {
        let page = page?;
        copy(&page.path(), &format!("share/doc/sframe/docs/{}", page.file_name().display()))?;
    }
    write(&prefix.join("share/doc/sframe/THIRD-PARTY"), third_parties()?.as_bytes())?;
    for (shell, path) in COMPLETIONS {
        let script = shell::step(native).args(["completions", shell]).read()?;
        write(&prefix.join(path), (script + "\n").as_bytes())?;
    }
    let manuals = prefix.join("share/man/man1");
    fs::create_dir_all(&manuals)?;
    shell::step(native).arg("manuals").arg(&manuals).run()?;
    shell::step("gzip").args(["--recursive", "--no-name", "--best"]).arg(manuals).run()?;
    make_readable(prefix)
}

fn third_parties() -> Result<String> {
    let mut tree = shell::step("cargo");
    tree.current_dir(paths::workspace()).args(["tree", "--package", "sframe-user"]);
    tree.args(["--edges", "normal,no-proc-macro", "--prefix", "none", "--format", "{p}: {l}"]);
    let tree = tree.read()?;
    let crates = tree.lines().filter(|it| !it.starts_with("sframe-") && !it.ends_with("(*)"));
    let crates: std::collections::BTreeSet<_> = crates.map(|line| format!("{line}\n")).collect();
    let head = "sframe includes these Rust crates, unchanged, under their own licences.\n\
                `cargo vendor` in sframe's source tree gives their sources and licence texts.\n\n";
    Ok(crates.into_iter().fold(head.to_owned(), |text, line| text + &line))
}

fn move_into_debian_root(prefix: &Path, root: &Path) -> Result<()> {
    let usr = root.join("usr");
    fs::create_dir_all(root.join("etc/sframe"))?;
    fs::rename(prefix, &usr)?;
    fs::rename(usr.join("share/doc/sframe/agent.toml"), root.join("etc/sframe/agent.toml"))?;
    fs::rename(usr.join("share/zsh/site-functions"), usr.join("share/zsh/vendor-completions"))?;
    fs::copy(usr.join("share/doc/sframe/LICENSE-MIT"), usr.join("share/doc/sframe/copyright"))?;
    let unit = fs::read_to_string(usr.join(UNIT))?.replace("/usr/local/bin/", "/usr/bin/");
    Ok(fs::write(usr.join(UNIT), unit)?)
}

fn control(arch: Arch, binary: &Path) -> Result<String> {
    let versions = shell::step("readelf").args(["--version-info", "--wide"]).arg(binary).read()?;
    let minors = versions.split("Name: GLIBC_2.").skip(1);
    let minors = minors.filter_map(|rest| rest.split([' ', '.']).next()?.parse::<u32>().ok());
    let minor = minors.max().context("the binary names no version of glibc")?;
    let (oldest, can_be_older) = (setup::glibc::MINOR, setup::conda::is_available());
    ensure!(minor <= oldest || !can_be_older, "the binary needs glibc 2.{minor}, not 2.{oldest}");
    Ok(format!(
        "Package: sframe\nVersion: {VERSION}\nArchitecture: {}\nMaintainer: The sframe project\n\
         Installed-Size: {}\nDepends: libc6 (>= 2.{})\nSection: devel\nPriority: optional\n\
         Description: profiler for whole stacks without frame pointers\n \
         It walks stacks in the kernel with eBPF, by SFrame and .eh_frame tables,\n \
         and writes flame graphs, pprof files and timelines.\n",
        arch.debian,
        fs::metadata(binary)?.len() / 1024,
        minor,
    ))
}

fn write(path: &Path, content: &[u8]) -> Result<()> {
    fs::create_dir_all(path.parent().context("a file has no folder")?)?;
    fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))
}

/// Whatever the umask is.
fn make_readable(folder: &Path) -> Result<()> {
    shell::step("chmod").args(["-R", "u=rwX,go=rX"]).arg(folder).run()
}
