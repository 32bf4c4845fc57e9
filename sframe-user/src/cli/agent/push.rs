//! The servers to which the agent sends its profiles.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use clap::Args;

use crate::{
    agent::push::{Authentication, Backend, Credentials, Protocol},
    sys::identity::IdentityFiles,
};

/// Declares the options of one protocol, whose names all begin alike.
macro_rules! options_of {
    ($arguments:ident, $protocol:ident, $name:literal, $help:literal) => {
        #[derive(Args)]
        #[group(skip)]
        struct $arguments {
            #[arg(id = $name, long = $name, value_name = "URL", help = $help)]
            url: Option<String>,
            /// Trust only these PEM certificates
            #[arg(id = concat!($name, "-ca-file"), long = concat!($name, "-ca-file"), value_name = "FILE")]
            ca_file: Option<PathBuf>,
            /// Show the server this PEM certificate and its chain
            #[arg(id = concat!($name, "-cert-file"), long = concat!($name, "-cert-file"), value_name = "FILE")]
            cert_file: Option<PathBuf>,
            /// That certificate's PEM key
            #[arg(id = concat!($name, "-key-file"), long = concat!($name, "-key-file"), value_name = "FILE")]
            key_file: Option<PathBuf>,
            /// A bearer token
            #[arg(id = concat!($name, "-token-file"), long = concat!($name, "-token-file"), value_name = "FILE")]
            token_file: Option<PathBuf>,
            /// The user, for basic authentication
            #[arg(id = concat!($name, "-user"), long = concat!($name, "-user"), value_name = "NAME")]
            user: Option<String>,
            /// That user's password
            #[arg(id = concat!($name, "-password-file"), long = concat!($name, "-password-file"), value_name = "FILE")]
            password_file: Option<PathBuf>,
            /// The tenant, sent as X-Scope-OrgID
            #[arg(id = concat!($name, "-tenant"), long = concat!($name, "-tenant"), value_name = "ID")]
            tenant: Option<String>,
            /// More headers, one `Name: value` on each line
            #[arg(id = concat!($name, "-headers-file"), long = concat!($name, "-headers-file"), value_name = "FILE")]
            headers_file: Option<PathBuf>,
            /// Send the credentials and headers over http://, even beyond loopback
            #[arg(id = concat!($name, "-allow-plaintext"), long = concat!($name, "-allow-plaintext"))]
            allows_plaintext: bool,
        }

        impl From<$arguments> for Options {
            fn from(it: $arguments) -> Self {
                Self {
                    protocol: Protocol::$protocol,
                    url: it.url,
                    ca_file: it.ca_file,
                    identity: [it.cert_file, it.key_file],
                    token_file: it.token_file,
                    user: it.user,
                    password_file: it.password_file,
                    tenant: it.tenant,
                    headers_file: it.headers_file,
                    allows_plaintext: it.allows_plaintext,
                }
            }
        }
    };
}

options_of!(
    ForPyroscope,
    Pyroscope,
    "pyroscope",
    "Send profiles to Pyroscope, such as http://pyroscope:4040"
);
options_of!(ForParca, Parca, "parca", "Send profiles to Parca, such as http://parca:7070");
options_of!(
    ForOtlp,
    Otlp,
    "otlp",
    "Send profiles as OTLP over HTTP, such as to http://collector:4318"
);

#[derive(Args)]
#[command(next_help_heading = "Push")]
pub struct PushArguments {
    #[command(flatten)]
    pyroscope: ForPyroscope,
    #[command(flatten)]
    parca: ForParca,
    #[command(flatten)]
    otlp: ForOtlp,
}

/// One protocol's options.
struct Options {
    protocol: Protocol,
    url: Option<String>,
    ca_file: Option<PathBuf>,
    identity: [Option<PathBuf>; 2],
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
        let all: [Options; 3] = [self.pyroscope.into(), self.parca.into(), self.otlp.into()];
        all.into_iter().filter_map(|it| it.target().transpose()).collect()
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
            identity: IdentityFiles::of_options(name, self.identity)?,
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
            ("cert-file", self.identity[0].is_some()),
            ("key-file", self.identity[1].is_some()),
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
