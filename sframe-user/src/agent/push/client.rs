//! One server, and posting to it.

use std::{
    io::{Read as _, Write as _},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use ureq::{
    Agent, Proxy,
    http::{Request, Uri, header},
    tls::RootCerts,
};

use super::{Credentials, Protocol, parca, reply::Reply, retry};
use crate::sys::{file::read_text, http};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 64 << 10;

/// A server whose address and files have been checked.
#[derive(Clone)]
pub struct Backend {
    pub(super) protocol: Protocol,
    url: Uri,
    ca_file: Option<PathBuf>,
    credentials: Credentials,
    /// Gone after a failure, so that a renewed CA or certificate is read.
    agent: Option<Agent>,
}

impl Backend {
    pub fn new(
        protocol: Protocol,
        url: &str,
        ca_file: Option<PathBuf>,
        credentials: Credentials,
    ) -> Result<Self> {
        let url = endpoint(protocol, url)?;
        let is_encrypted = url.scheme_str() == Some("https");
        ensure!(is_encrypted || ca_file.is_none(), "a CA file needs an https:// URL");
        ensure!(
            is_encrypted || credentials.identity.is_none(),
            "a certificate needs an https:// URL"
        );
        credentials.read()?;
        let has_secrets =
            credentials.authentication.is_some() || credentials.headers_file.is_some();
        ensure!(
            !has_secrets || !http::is_exposed(&url) || credentials.allows_plaintext,
            "over http://, the network could read the credentials: \
             use https://, or give --{}-allow-plaintext",
            protocol.name()
        );
        let agent = Some(agent(&url, ca_file.as_deref(), &credentials)?);
        Ok(Self { protocol, url, ca_file, credentials, agent })
    }

    pub(super) fn post(&mut self, body: &[u8]) -> Result<Reply> {
        let secrets = self.credentials.read()?;
        let mut request =
            Request::post(&self.url).header(header::CONTENT_TYPE, self.protocol.content_type());
        let compressed = match self.protocol {
            // Its profiles are compressed, and its server would not decompress more.
            Protocol::Parca => parca::envelope(body),
            _ => {
                request = request.header(header::CONTENT_ENCODING, "gzip");
                let mut compressed = GzEncoder::new(Vec::new(), Compression::default());
                compressed.write_all(body)?;
                compressed.finish()?
            }
        };
        let mut request = request.body(&compressed[..])?;
        request.headers_mut().extend(secrets.headers.clone());

        let new = || agent(&self.url, self.ca_file.as_deref(), &self.credentials);
        let agent = self.agent.take().map_or_else(new, Ok)?;
        let response = agent.run(request).with_context(|| {
            format!("no answer from {}", self.url.authority().map_or("", |it| it.as_str()))
        })?;
        self.agent = response.status().is_success().then_some(agent);
        let retry_after = response.headers().get(header::RETRY_AFTER);
        let retry_after = retry_after
            .and_then(|value| retry::parse_retry_after(value.to_str().ok()?, SystemTime::now()));
        let (status, mut body) = (response.status(), Vec::new());
        let mut reader = response.into_body().into_reader().take(MAX_REPLY_BYTES);
        let _the_status_stands = reader.read_to_end(&mut body);
        Ok(Reply { status, retry_after, body, sent_bytes: compressed.len() as u64, secrets })
    }
}

/// Adds the protocol's path, unless it is there. No error quotes the URL, which may hold a secret.
pub(super) fn endpoint(protocol: Protocol, url: &str) -> Result<Uri> {
    let name = protocol.name();
    let url = url.trim().parse::<Uri>().ok().filter(|url| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.host().is_some_and(|host| !host.is_empty())
    });
    let url = url.context("the URL must start with http:// or https://, and name a host")?;
    let authority = url.authority().context("the URL names no host")?;
    ensure!(
        !authority.as_str().contains('@'),
        "anyone could read a password in the URL: use --{name}-user and --{name}-password-file"
    );
    ensure!(
        authority.as_str() == authority.host() || authority.port().is_some(),
        "the URL's port is not a number up to 65535"
    );
    let base = url.path().trim_end_matches('/');
    let base = base.strip_suffix(protocol.path()).unwrap_or(base);
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let path = format!("{base}{}{query}", protocol.path());
    Ok(ureq::http::uri::Builder::from(url).path_and_query(path).build()?)
}

fn agent(url: &Uri, ca_file: Option<&Path>, credentials: &Credentials) -> Result<Agent> {
    let trusted = match ca_file {
        Some(path) => http::certificates(read_text(path)?.as_bytes(), &format!("{path:?}"))?.into(),
        None => RootCerts::PlatformVerifier,
    };
    let own = credentials.identity.as_ref().map(|it| it.read()?.for_client()).transpose()?;
    let config = http::client(http::tls(trusted).client_cert(own))
        .proxy(if http::is_loopback(url) { None } else { proxy()? })
        // A redirect would take the secrets and the profile to a server that nobody named.
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(TIME_LIMIT));
    Ok(config.build().into())
}

/// The library would go round a proxy whose address it cannot read.
fn proxy() -> Result<Option<Proxy>> {
    for name in ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY"]
        .into_iter()
        .flat_map(|it| [it.to_owned(), it.to_lowercase()])
    {
        let address = std::env::var(&name).unwrap_or_default();
        ensure!(address.is_empty() || Proxy::new(&address).is_ok(), "{name} is not a proxy's URL");
    }
    Ok(Proxy::try_from_env())
}
