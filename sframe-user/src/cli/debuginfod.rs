//! The options for fetching debug files.

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::values;
use crate::names::Debuginfod;

#[derive(Args)]
pub struct DebuginfodArguments {
    /// Fetch missing debug files from this server, or from those in DEBUGINFOD_URLS
    #[arg(long, value_name = "URL", require_equals = true)]
    debuginfod: Option<Option<String>>,
    /// The time allowed for one debug file. All together get four times as much
    #[arg(long, value_name = "DURATION", default_value = "30s", requires = "debuginfod", value_parser = values::duration)]
    debuginfod_timeout: Duration,
}

impl DebuginfodArguments {
    pub fn start(&self) -> Result<Option<Debuginfod>> {
        let usual = || std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
        let servers = self.debuginfod.clone().map(|url| url.unwrap_or_else(usual));
        servers.map(|servers| Debuginfod::start(&servers, self.debuginfod_timeout)).transpose()
    }
}
