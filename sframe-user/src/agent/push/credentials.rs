//! Secrets. They are read from their files for each request, so that they can be rotated, and no
//! error quotes them.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::sys::{file::read_text, identity::IdentityFiles};

const TENANT: HeaderName = HeaderName::from_static("x-scope-orgid");

#[derive(Clone, Default)]
pub struct Credentials {
    pub identity: Option<IdentityFiles>,
    pub authentication: Option<Authentication>,
    pub tenant: Option<String>,
    /// Lines of `Name: value`.
    pub headers_file: Option<PathBuf>,
    /// Whether they may cross the network unencrypted.
    pub allows_plaintext: bool,
}

#[derive(Clone)]
pub enum Authentication {
    Bearer { token_file: PathBuf },
    Basic { user: String, password_file: PathBuf },
}

/// The credentials as they are now.
#[derive(Default)]
pub struct Secrets {
    pub headers: HeaderMap,
    texts: Vec<String>,
}

impl Credentials {
    pub(super) fn read(&self) -> Result<Secrets> {
        let mut secrets = Secrets::default();
        if let Some(path) = &self.headers_file {
            secrets.add_headers(path)?;
        }
        if let Some(tenant) = &self.tenant {
            let tenant = HeaderValue::from_str(tenant).ok().filter(|it| !it.is_empty());
            let tenant = tenant.context("the tenant is empty or has a control character")?;
            secrets.headers.insert(TENANT, tenant);
        }
        let (scheme, value, path) = match &self.authentication {
            None => return Ok(secrets),
            Some(Authentication::Bearer { token_file }) => {
                ("Bearer", read_line(token_file)?.trim().to_owned(), token_file)
            }
            Some(Authentication::Basic { user, password_file }) => {
                ensure!(!user.contains(':'), "a user's name cannot contain a colon");
                let password = read_line(password_file)?;
                let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
                secrets.texts.push(password);
                ("Basic", encoded, password_file)
            }
        };
        let header = HeaderValue::try_from(format!("{scheme} {value}"));
        let header = header.with_context(|| format!("{path:?} has a control character"))?;
        secrets.headers.insert(header::AUTHORIZATION, header);
        secrets.texts.push(value);
        Ok(secrets)
    }
}

impl Secrets {
    /// Servers and proxies quote requests in their errors.
    pub fn redact(&self, text: &str) -> String {
        let mut secrets: Vec<_> = self.texts.iter().filter(|it| !it.is_empty()).collect();
        // One may be a part of another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    fn add_headers(&mut self, path: &Path) -> Result<()> {
        for (number, line) in (1..).zip(read_text(path)?.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let header = line.split_once(':').and_then(|(name, value)| {
                let (name, value) = (name.trim().parse::<HeaderName>().ok()?, value.trim());
                // A server may quote `Scheme secret` without its scheme.
                self.texts.extend(value.split_once(' ').map(|(_, secret)| secret.to_owned()));
                self.texts.push(value.to_owned());
                Some((name, HeaderValue::from_str(value).ok()?))
            });
            let (name, value) = header
                .with_context(|| format!("line {number} of {path:?} is not `Name: value`"))?;
            ensure!(
                !name.as_str().starts_with("content-") && name != header::TRANSFER_ENCODING,
                "line {number} of {path:?} sets {name}, which the protocol fixes"
            );
            self.headers.append(name, value);
        }
        Ok(())
    }
}

fn read_line(path: &Path) -> Result<String> {
    let text = read_text(path)?;
    let line = text.trim_end_matches(['\r', '\n']);
    ensure!(!line.trim().is_empty(), "{path:?} is empty");
    ensure!(!line.contains('\n'), "{path:?} has more than one line");
    Ok(line.to_owned())
}
