//! The servers to which the agent sends its profiles.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use clap::Args;

use crate::agent::push::{Authentication, Backend, Credentials, Protocol};

#[derive(Args)]
#[command(next_help_heading = "Push")]
pub struct PushArguments {
    /// Send profiles to Pyroscope, such as http://pyroscope:4040
    #[arg(long, value_name = "URL")]
    pyroscope: Option<String>,
    /// Trust only these PEM certificates
    #[arg(long, value_name = "FILE")]
    pyroscope_ca_file: Option<PathBuf>,
    /// A bearer token
    #[arg(long, value_name = "FILE")]
    pyroscope_token_file: Option<PathBuf>,
    /// The user, for basic authentication
    #[arg(long, value_name = "NAME")]
    pyroscope_user: Option<String>,
    /// That user's password
    #[arg(long, value_name = "FILE")]
    pyroscope_password_file: Option<PathBuf>,
    /// The tenant, sent as X-Scope-OrgID
    #[arg(long, value_name = "ID")]
    pyroscope_tenant: Option<String>,
    /// More headers, one `Name: value` on each line
    #[arg(long, value_name = "FILE")]
    pyroscope_headers_file: Option<PathBuf>,
    /// Send the credentials and headers over http://, even beyond loopback
    #[arg(long)]
    pyroscope_allow_plaintext: bool,

    /// Send profiles as OTLP over HTTP, such as to http://collector:4318
    #[arg(long, value_name = "URL")]
    otlp: Option<String>,
    /// Trust only these PEM certificates
    #[arg(long, value_name = "FILE")]
    otlp_ca_file: Option<PathBuf>,
    /// A bearer token
    #[arg(long, value_name = "FILE")]
    otlp_token_file: Option<PathBuf>,
    /// The user, for basic authentication
    #[arg(long, value_name = "NAME")]
    otlp_user: Option<String>,
    /// That user's password
    #[arg(long, value_name = "FILE")]
    otlp_password_file: Option<PathBuf>,
    /// The tenant, sent as X-Scope-OrgID
    #[arg(long, value_name = "ID")]
    otlp_tenant: Option<String>,
    /// More headers, one `Name: value` on each line
    #[arg(long, value_name = "FILE")]
    otlp_headers_file: Option<PathBuf>,
    /// Send the credentials and headers over http://, even beyond loopback
    #[arg(long)]
    otlp_allow_plaintext: bool,
}

/// One protocol's options.
struct Options {
    protocol: Protocol,
    url: Option<String>,
    ca_file: Option<PathBuf>,
    token_file: Option<PathBuf>,
    user: Option<String>,
    password_file: Option<PathBuf>,
    tenant: Option<String>,
    headers_file: Option<PathBuf>,
    allows_plaintext: bool,
}

impl PushArguments {
    /// Reads the files that the options name, but contacts no server.
    pub fn targets(self) -> Result<Vec<Backend>> {
        let pyroscope = Options {
            protocol: Protocol::Pyroscope,
            url: self.pyroscope,
            ca_file: self.pyroscope_ca_file,
            token_file: self.pyroscope_token_file,
            user: self.pyroscope_user,
            password_file: self.pyroscope_password_file,
            tenant: self.pyroscope_tenant,
            headers_file: self.pyroscope_headers_file,
            allows_plaintext: self.pyroscope_allow_plaintext,
        };
        let otlp = Options {
            protocol: Protocol::Otlp,
            url: self.otlp,
            ca_file: self.otlp_ca_file,
            token_file: self.otlp_token_file,
            user: self.otlp_user,
            password_file: self.otlp_password_file,
            tenant: self.otlp_tenant,
            headers_file: self.otlp_headers_file,
            allows_plaintext: self.otlp_allow_plaintext,
        };
        [pyroscope, otlp].into_iter().filter_map(|it| it.target().transpose()).collect()
    }
}

impl Options {
    fn target(self) -> Result<Option<Backend>> {
        let name = self.protocol.name();
        let Some(url) = &self.url else {
            return match self.any_detail() {
                Some(option) => bail!("--{name}-{option} needs --{name} URL"),
                None => Ok(None),
            };
        };
        let authentication = match (self.token_file, self.user, self.password_file) {
            (None, None, None) => None,
            (Some(token_file), None, None) => Some(Authentication::Bearer { token_file }),
            (None, Some(user), Some(password_file)) => {
                Some(Authentication::Basic { user, password_file })
            }
            (Some(_), ..) => bail!("give --{name}-token-file or a user and password, not both"),
            (None, ..) => bail!("--{name}-user and --{name}-password-file need each other"),
        };
        let credentials = Credentials {
            authentication,
            tenant: self.tenant,
            headers_file: self.headers_file,
            allows_plaintext: self.allows_plaintext,
        };
        let target = Backend::new(self.protocol, url, self.ca_file, credentials);
        target.map(Some).with_context(|| format!("--{name}"))
    }

    fn any_detail(&self) -> Option<&'static str> {
        let details = [
            ("ca-file", self.ca_file.is_some()),
            ("token-file", self.token_file.is_some()),
            ("user", self.user.is_some()),
            ("password-file", self.password_file.is_some()),
            ("tenant", self.tenant.is_some()),
            ("headers-file", self.headers_file.is_some()),
            ("allow-plaintext", self.allows_plaintext),
        ];
        details.into_iter().find_map(|(option, is_given)| is_given.then_some(option))
    }
}
