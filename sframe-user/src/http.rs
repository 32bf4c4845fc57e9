//! What our HTTP clients have in common.

use std::sync::Arc;

use ureq::{
    Agent,
    config::ConfigBuilder,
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
