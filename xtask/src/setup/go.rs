//! Versions of Go that Debian 12 lacks.

use std::path::PathBuf;

use anyhow::Result;

use super::{Environment, conda};
use crate::shell::{self, Run};

/// The minor version that `collector/go.mod` asks for.
const RECENT_MINOR: u32 = 26;
const NEWEST: &str = "go1.27.3";

pub fn is_recent() -> bool {
    let version = shell::command("go").args(["env", "GOVERSION"]).read().unwrap_or_default();
    version.split('.').nth(1).and_then(|minor| minor.parse().ok()) >= Some(RECENT_MINOR)
}

pub fn recent() -> Result<PathBuf> {
    if is_recent() {
        return Ok("go".into());
    }
    let version = format!("1.{RECENT_MINOR}");
    let specs = [format!("go={version}"), format!("go-nocgo={version}")];
    let prefix = conda::packages(&format!("go-{version}"), &[&specs[0], &specs[1]])?;
    Ok(prefix.join("bin/go"))
}

/// Go fetches it as a module, into its own cache.
pub fn newest(environment: &mut Environment) -> Result<()> {
    let mut go = shell::command(recent()?);
    let root = go.args(["env", "GOROOT"]).env("GOTOOLCHAIN", NEWEST).env_remove("GOROOT").read()?;
    environment.set("SFRAME_TEST_NEWEST_GO", PathBuf::from(root.trim()).join("bin/go"));
    Ok(())
}
