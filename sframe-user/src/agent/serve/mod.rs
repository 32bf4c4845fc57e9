//! The agent's HTTP server.

mod access;
mod chart;
mod connections;
mod download;
mod flame;
mod labels;
mod metrics;
mod peer;
mod routes;
mod selection;
mod source;
mod tables;
mod tls;
mod view;

use std::net::{SocketAddr, TcpListener};

pub use access::{Access, Token};
use anyhow::{Context, Result};
pub use metrics::Gauges;
use tokio_rustls::TlsAcceptor;

use crate::sys::{identity::IdentityFiles, user::with_own_rights};

pub struct Options {
    pub address: SocketAddr,
    pub access: Access,
    pub identity: Option<IdentityFiles>,
}

/// Holds the port, so that a taken one is found before any sampling starts.
pub struct Server {
    listener: TcpListener,
    access: Access,
    tls: Option<TlsAcceptor>,
}

impl Server {
    pub fn bind(Options { address, access, identity }: Options) -> Result<Self> {
        let tls = with_own_rights(|| identity.map(tls::acceptor).transpose());
        let tls = tls.context("--listen-cert-file and --listen-key-file")?;
        let listener =
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { listener, access, tls })
    }

    /// Serves until the runtime ends. Returns the URL, with the port that was picked.
    pub fn start(self, sources: Gauges) -> Result<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let address = format!("{scheme}://{}", self.listener.local_addr()?);
        self.listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        tokio::spawn(connections::serve(listener, self.tls, routes::router(sources, self.access)));
        Ok(address)
    }
}
