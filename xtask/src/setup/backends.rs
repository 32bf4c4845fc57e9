//! What the tests of pushing talk to, or compare with.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::Result;

use super::{Environment, cache, go};
use crate::paths;
use crate::shell::{self, Run};

const PYROSCOPE_CLIENT: &str = "pyroscope-io==1.4.0";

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
    let install = |folder: &Path| {
        shell::step("/usr/bin/python3")
            .args(["-m", "pip", "install", "--quiet", "--only-binary=:all:", "--target"])
            .arg(folder)
            .arg(PYROSCOPE_CLIENT)
            .install("Grafana's Pyroscope client")
    };
    let folder = cache::get(&PYROSCOPE_CLIENT.replace("==", "-"), install)?;
    environment.set("SFRAME_TEST_PYROSCOPE_CLIENT", folder);
    Ok(())
}
