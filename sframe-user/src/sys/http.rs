//! What our HTTP clients have in common.

use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, ensure};
use ureq::{
    Agent,
    config::ConfigBuilder,
    http::Uri,
    tls::{Certificate, PemItem, RootCerts, TlsConfig, TlsConfigBuilder, parse_pem},
    typestate::AgentScope,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

pub fn tls(trusted: RootCerts) -> TlsConfigBuilder {
    #[allow(deprecated, reason = "ring lacks post-quantum keys, but is quick to build")]
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(trusted)
}

pub fn client(tls: TlsConfigBuilder) -> ConfigBuilder<AgentScope> {
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("sframe/", env!("CARGO_PKG_VERSION")))
}

/// `what` names the source in an error.
pub fn certificates(pem: &[u8], what: &str) -> Result<Vec<Certificate<'static>>> {
    let mut certificates = Vec::new();
    for item in parse_pem(pem) {
        // The parser's error may quote the file, which may hold a key.
        let item = item.ok().with_context(|| format!("{what} is not valid PEM"))?;
        if let PemItem::Certificate(certificate) = item {
            certificates.push(certificate);
        }
    }
    ensure!(!certificates.is_empty(), "{what} holds no PEM certificate");
    Ok(certificates)
}

/// The wait after a failure that follows `earlier_failures` in a row. It is random, so that nodes
/// which fail together drift apart.
pub fn backoff(earlier_failures: u32) -> Duration {
    let longest = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(earlier_failures));
    longest.min(MAX_BACKOFF).mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Whether a request has failed before any of it was sent.
pub fn has_not_connected(error: &anyhow::Error) -> bool {
    use ureq::{Error, Timeout};
    match error.downcast_ref() {
        Some(Error::Io(error)) => error.kind() == std::io::ErrorKind::ConnectionRefused,
        Some(Error::Timeout(stage)) => matches!(stage, Timeout::Resolve | Timeout::Connect),
        Some(error) => {
            matches!(
                error,
                Error::HostNotFound | Error::ConnectionFailed | Error::ConnectProxyFailed(_)
            )
        }
        None => true,
    }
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
