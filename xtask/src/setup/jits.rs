//! Builds of Java and Node.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;

use super::{Archive, Environment, cache, conda, scripts};
use crate::arch::Arch;
use crate::shell::{self, Run};

/// Those that conda-forge has, but for the one that Debian has too.
const JDKS: &[u32] = &[8, 9, 10, 11, 20, 21, 22, 23, 24, 25];
const NODES: &[u32] = &[18, 20, 22, 24];
/// Besides the system's own, `cargo xtask test` has the oldest and the newest.
const USUAL_JDKS: &[u32] = &[8, 25];
const USUAL_NODES: &[u32] = &[18, 24];
/// One that sframe must refuse to guess.
const TOO_NEW_NODE: u32 = 26;

fn java(version: &u32) -> Result<PathBuf> {
    let spec = format!("openjdk={version}");
    Ok(conda::packages(&format!("jdk-{version}"), &[&spec, "libzlib"])?.join("bin/java"))
}

fn node(version: &u32) -> Result<PathBuf> {
    let spec = format!("nodejs={version}");
    Ok(conda::with_dependencies(&format!("node-{version}"), &spec)?.join("bin/node"))
}

fn provide(environment: &mut Environment, jdks: &[u32], nodes: &[u32]) -> Result<()> {
    let jdks = jdks.iter().map(java).collect::<Result<Vec<_>>>()?;
    let nodes = nodes.iter().map(node).collect::<Result<Vec<_>>>()?;
    environment.set("SFRAME_TEST_JAVAS", env::join_paths(jdks)?);
    environment.set("SFRAME_TEST_NODES", env::join_paths(nodes)?);
    environment.set("SFRAME_TEST_NEW_NODE", node(&TOO_NEW_NODE)?);
    Ok(())
}

pub fn usual(environment: &mut Environment) -> Result<()> {
    provide(environment, USUAL_JDKS, USUAL_NODES)
}

pub fn every(environment: &mut Environment) -> Result<()> {
    provide(environment, JDKS, NODES)
}

pub fn async_profiler(environment: &mut Environment) -> Result<()> {
    let folder = cache::get("async-profiler", |folder| {
        fs::create_dir_all(folder)?;
        let mut maven = shell::step("mvn");
        maven.args(["-q", "dependency:copy", "-Dartifact=tools.profiler:async-profiler:4.6"]);
        maven.arg("-DoutputDirectory=.").current_dir(folder).install("async-profiler")?;
        shell::step("jar").args(["xf", "async-profiler-4.6.jar"]).current_dir(folder).run()
    })?;
    let platform = if Arch::host()? == Arch::ARM64 { "linux-arm64" } else { "linux-x64" };
    environment
        .set("SFRAME_BENCH_ASYNC_PROFILER", folder.join(platform).join("libasyncProfiler.so"));
    Ok(())
}

/// A root with Debian's Java and Node, which its `java` and `node` start.
pub fn for_guest(arch: Arch) -> Result<PathBuf> {
    const PACKAGES: &str = "openjdk-17-jre-headless nodejs libnode108 libstdc++6 zlib1g libbrotli1 \
        libc-ares2 libicu72 libnghttp2-14 libssl3 libuv1 node-acorn node-cjs-module-lexer node-undici";
    cache::get(&format!("jits-debian-{}", arch.name), |root| {
        Archive::open(arch)?.unpack(&Vec::from_iter(PACKAGES.split_whitespace()), root)?;
        fs::remove_dir_all(root.join("usr/share/doc"))?;
        scripts::remove_outward_links(root)?;
        shell::step("find").arg(root).args(["-name", "java-1.*", "-type", "l", "-delete"]).run()?;
        let jdk = root.join(format!("usr/lib/jvm/java-17-openjdk-{}", arch.debian));
        let settings = root.join("etc/java-17-openjdk");
        fs::copy(settings.join(format!("jvm-{}.cfg", arch.debian)), jdk.join("lib/jvm.cfg"))?;
        fs::copy(settings.join("security/java.security"), jdk.join("conf/security/java.security"))?;
        // Node looks for some of its modules in /usr/share.
        let modules = format!(
            "mkdir -p /usr/share; ln -sf '{}/usr/share/nodejs' /usr/share/",
            root.display()
        );
        let settings = format!("{modules}\n{}", scripts::library_path(root, arch));
        for (name, program) in [("java", jdk.join("bin/java")), ("node", root.join("usr/bin/node"))]
        {
            let words = format!("'{}'", program.display());
            scripts::write_launcher(&root.join(name), &settings, &words)?;
        }
        Ok(())
    })
}
