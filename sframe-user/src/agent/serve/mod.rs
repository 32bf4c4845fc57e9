//! The agent's HTTP server.

mod access;
mod connections;
mod download;
mod flame;
mod labels;
mod metrics;
mod peer;
mod routes;
mod selection;
mod tables;
mod view;

use std::net::{SocketAddr, TcpListener};

pub use access::{Access, Token};
use anyhow::{Context, Result};
pub use metrics::Gauges;

pub struct Options {
    pub address: SocketAddr,
    pub access: Access,
}

/// Holds the port, so that a taken one is found before any sampling starts.
pub struct Server {
    listener: TcpListener,
    access: Access,
}

impl Server {
    pub fn bind(Options { address, access }: Options) -> Result<Self> {
        let listener =
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { listener, access })
    }

    /// Serves until the runtime ends. Returns the address, with the port that was picked.
    pub fn start(self, sources: Gauges) -> Result<SocketAddr> {
        let address = self.listener.local_addr()?;
        self.listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        tokio::spawn(connections::serve(listener, routes::router(sources, self.access)));
        Ok(address)
    }
}
