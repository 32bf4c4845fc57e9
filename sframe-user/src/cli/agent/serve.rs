//! The agent's options for HTTP.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use anyhow::{Result, bail};
use clap::Args;

use crate::{
    agent::serve::{Access, Options, Token},
    sys::identity::IdentityFiles,
};

#[derive(Args)]
#[command(next_help_heading = "HTTP")]
pub struct ServeArguments {
    /// Serve the page, pprof, /metrics and /healthz; a bare port means loopback
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Ask clients for the token in this file, as a bearer token or a password
    #[arg(long, value_name = "FILE")]
    listen_token_file: Option<PathBuf>,
    /// Answer anyone who can reach the address, even beyond loopback
    #[arg(long)]
    listen_without_token: bool,
    /// Serve HTTPS with this PEM certificate and its chain
    #[arg(long, value_name = "FILE")]
    listen_cert_file: Option<PathBuf>,
    /// That certificate's PEM key
    #[arg(long, value_name = "FILE")]
    listen_key_file: Option<PathBuf>,
}

impl ServeArguments {
    /// `None` if nothing is to be served.
    pub fn options(&self) -> Result<Option<Options>> {
        let files = [self.listen_cert_file.clone(), self.listen_key_file.clone()];
        let identity = IdentityFiles::of_options("listen", files)?;
        let Some(address) = self.listen else {
            if identity.is_some() {
                bail!("--listen-cert-file and --listen-key-file need --listen");
            }
            if self.listen_token_file.is_some() || self.listen_without_token {
                bail!("--listen-token-file and --listen-without-token need --listen");
            }
            return Ok(None);
        };
        let access = match (&self.listen_token_file, self.listen_without_token) {
            (Some(_), true) => {
                bail!("give --listen-token-file or --listen-without-token, not both")
            }
            (Some(path), false) => Access::Token(Token::read(path)?),
            (None, true) => Access::Anyone,
            (None, false) if address.ip().to_canonical().is_loopback() => Access::Local,
            (None, false) => bail!(
                "other machines can reach {address}, and profiles show what runs here: \
                 give --listen-token-file FILE, or --listen-without-token"
            ),
        };
        Ok(Some(Options { address, access, identity }))
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    match text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().map_err(
            |_| "give a port, or an IP address and a port, such as 7777, 0.0.0.0:7777 or [::]:7777",
        ),
    }
}
