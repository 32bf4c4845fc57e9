//! A certificate and its key, by which we prove who we are. No error quotes either.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context as _, Result, anyhow};
use rustls::{
    InconsistentKeys,
    pki_types::{PrivateKeyDer, pem::PemObject as _},
    sign::CertifiedKey,
};
use ureq::tls::{Certificate, ClientCert, PrivateKey};

use super::{file::read_text, http};

#[derive(Clone)]
pub struct IdentityFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl IdentityFiles {
    /// `start` is how the two options begin.
    pub fn of_options(start: &str, files: [Option<PathBuf>; 2]) -> Result<Option<Self>> {
        match files {
            [Some(certificate), Some(key)] => Ok(Some(Self { certificate, key })),
            [None, None] => Ok(None),
            _ => Err(anyhow!("--{start}-cert-file and --{start}-key-file need each other")),
        }
    }

    pub fn read(&self) -> Result<Identity> {
        let paths = [&self.certificate, &self.key];
        let [chain, key] = paths.map(|path| read_text(path));
        let names = paths.map(|path| format!("{path:?}"));
        Identity::from_pem([&chain?, &key?], [&names[0], &names[1]])
    }
}

pub struct Identity {
    pub for_server: Arc<CertifiedKey>,
    chain: Vec<Certificate<'static>>,
    key: String,
}

impl Identity {
    /// The chain, with our own certificate first, and the key; and what errors call them.
    pub fn from_pem([chain, key]: [&str; 2], [chain_name, key_name]: [&str; 2]) -> Result<Self> {
        let chain = http::certificates(chain.as_bytes(), chain_name)?;
        let secret = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok();
        let secret = secret.with_context(|| match key.contains("ENCRYPTED") {
            true => format!("{key_name} is protected by a password"),
            false => format!("{key_name} holds no PEM key"),
        })?;
        let encoded = chain.iter().map(|it| it.der().to_vec().into()).collect();
        #[allow(deprecated, reason = "ring lacks post-quantum keys, but is quick to build")]
        let checked =
            CertifiedKey::from_der(encoded, secret, &rustls::crypto::ring::default_provider());
        let for_server = Arc::new(checked.map_err(|error| match error {
            rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
                anyhow!("{key_name} is not the key of the first certificate in {chain_name}")
            }
            error => anyhow!("cannot use {chain_name} with {key_name}: {error}"),
        })?);
        Ok(Self { for_server, chain, key: key.to_owned() })
    }

    pub fn for_client(&self) -> Result<ClientCert> {
        let key = PrivateKey::from_pem(self.key.as_bytes()).ok().context("the key is not PEM")?;
        Ok(ClientCert::new_with_certs(&self.chain, key))
    }
}
