//! What checks the page: its linter, its type checker, and Firefox's driver.

use std::path::PathBuf;

use anyhow::Result;

use super::{Environment, cache, conda};
use crate::shell::{self, Run};

const CHECKERS: [&str; 4] =
    ["eslint@9.9.1", "@eslint/js@9.9.1", "globals@15.9.0", "typescript@5.9.3"];

/// The `node_modules` that has them.
pub fn checkers() -> Result<PathBuf> {
    let folder = cache::get("javascript-checkers", |folder| {
        let mut npm = shell::step("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]);
        npm.arg(folder).args(CHECKERS).install("ESLint and TypeScript")
    })?;
    Ok(folder.join("node_modules"))
}

pub fn geckodriver(environment: &mut Environment) -> Result<()> {
    let prefix = conda::packages("geckodriver", &["geckodriver"])?;
    environment.set("SFRAME_TEST_GECKODRIVER", prefix.join("bin/geckodriver"));
    Ok(())
}
