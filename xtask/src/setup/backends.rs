//! What the tests of pushing talk to, or compare with.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Archive, Environment, cache, go};
use crate::arch::Arch;
use crate::paths;
use crate::shell::{self, Run};

const PYROSCOPE_CLIENT: &str = "pyroscope-io==1.4.0";

const CHDB: &str = "chdb-core==26.11.1";

/// An OpenTelemetry Collector, which no distribution packages.
pub fn collector(environment: &mut Environment) -> Result<()> {
    let sources = paths::workspace().join("xtask/src/setup/collector");
    let mut hasher = DefaultHasher::new();
    for name in ["main.go", "go.mod"] {
        fs::read(sources.join(name))?.hash(&mut hasher);
    }
    let folder = cache::get(&format!("collector-{:x}", hasher.finish()), |folder| {
        fs::create_dir(folder)?;
        shell::step(go::recent()?)
            .args(["build", "-buildvcs=false", "-trimpath", "-tags=grpcnotrace"])
            // Optimising some 700 packages would take longer than all the tests.
            .args(["-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w", "-o"])
            .arg(folder.join("collector"))
            .current_dir(&sources)
            .env("CGO_ENABLED", "0")
            .env_remove("GOROOT")
            .install("the OpenTelemetry Collector")
    })?;
    environment.set("SFRAME_TEST_COLLECTOR", folder.join("collector"));
    Ok(())
}

/// Grafana's own client, against which our fake Pyroscope is checked.
pub fn pyroscope_client(environment: &mut Environment) -> Result<()> {
    environment.set("SFRAME_TEST_PYROSCOPE_CLIENT", python_package(PYROSCOPE_CLIENT, &[])?);
    Ok(())
}

/// ClickHouse's engine as a Python module. No server of a version that the Collector takes is packaged.
pub fn clickhouse(environment: &mut Environment) -> Result<()> {
    environment.set("SFRAME_TEST_CHDB", python_package(CHDB, &["--no-deps"])?);
    Ok(())
}

/// Unpacked, since installing it would replace another Docker's client and start a service.
pub fn docker(environment: &mut Environment) -> Result<()> {
    let unpack = |folder: &Path| {
        Archive::open(Arch::host()?)?.unpack(&["docker.io", "busybox-static"], folder)
    };
    let folder = cache::get("docker", unpack)?;
    environment.set("SFRAME_TEST_BUSYBOX", folder.join("bin/busybox"));
    environment.set("SFRAME_TEST_DOCKER", folder);
    Ok(())
}

fn python_package(spec: &str, options: &[&str]) -> Result<PathBuf> {
    cache::get(&spec.replace("==", "-"), |folder| {
        shell::step("/usr/bin/python3")
            .args(["-m", "pip", "install", "--quiet", "--only-binary=:all:", "--target"])
            .arg(folder)
            .args(options)
            .arg(spec)
            .install(spec)
    })
}
