//! TLS on the listener, with a certificate that can be renewed while it runs.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

use crate::sys::{identity::IdentityFiles, user::with_own_rights};

const REREAD_PERIOD: Duration = Duration::from_secs(1);

struct Renewable {
    files: IdentityFiles,
    latest: Mutex<(Arc<CertifiedKey>, Instant)>,
}

pub fn acceptor(files: IdentityFiles) -> Result<TlsAcceptor> {
    let latest = Mutex::new((files.read()?.for_server, Instant::now()));
    #[allow(deprecated, reason = "ring lacks post-quantum keys, but is quick to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config =
        config.with_no_client_auth().with_cert_resolver(Arc::new(Renewable { files, latest }));
    Ok(Arc::new(config).into())
}

impl ResolvesServerCert for Renewable {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let (key, read_at) = &mut *self.latest.lock();
        if read_at.elapsed() >= REREAD_PERIOD {
            *read_at = Instant::now();
            // Between the renewal of one file and that of the other, they do not match.
            match with_own_rights(|| self.files.read()) {
                Ok(identity) => *key = identity.for_server,
                Err(error) => log::debug!("keeping the last certificate: {error:#}"),
            }
        }
        Some(Arc::clone(key))
    }
}

impl fmt::Debug for Renewable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.files.certificate.fmt(out)
    }
}
