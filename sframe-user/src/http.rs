//! What our HTTP clients have in common.

use std::{net::IpAddr, sync::Arc};

use ureq::{
    Agent,
    config::ConfigBuilder,
    http::Uri,
    tls::{RootCerts, TlsConfig},
    typestate::AgentScope,
};

pub fn client(trusted: RootCerts) -> ConfigBuilder<AgentScope> {
    #[allow(deprecated, reason = "ring lacks post-quantum keys, but is quick to build")]
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(trusted);
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("sframe/", env!("CARGO_PKG_VERSION")))
}

pub fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
}

/// Whether others on the network can read what is sent there.
pub fn is_exposed(url: &Uri) -> bool {
    url.scheme_str() != Some("https") && !is_loopback(url)
}
