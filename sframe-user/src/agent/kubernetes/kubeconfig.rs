//! Where the API server is and who we are to it, from a kubeconfig or from our own pod.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow};
use serde::Deserialize;

use crate::sys::file::read_text;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Kubeconfig {
    pub cluster: Cluster,
    pub user: User,
    /// Where relative paths start.
    pub folder: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: String,
    pub certificate_authority: Option<PathBuf>,
    pub certificate_authority_data: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub tls_server_name: Option<String>,
    pub proxy_url: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub token: Option<String>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<PathBuf>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub client_certificate: Option<PathBuf>,
    pub client_certificate_data: Option<String>,
    pub client_key: Option<PathBuf>,
    pub client_key_data: Option<String>,
    pub exec: Option<Plugin>,
    pub auth_provider: Option<Provider>,
    #[serde(rename = "as")]
    pub as_user: Option<String>,
    pub as_groups: Option<Vec<String>>,
}

/// A program that prints credentials.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plugin {
    pub api_version: Option<String>,
    pub command: String,
    pub args: Option<Vec<String>>,
    pub env: Option<Vec<Variable>>,
}

#[derive(Clone, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Deserialize)]
pub struct Provider {
    #[serde(default)]
    pub config: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Document {
    current_context: String,
    contexts: Option<Vec<Named>>,
    clusters: Option<Vec<Named>>,
    users: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    context: Option<Pairing>,
    cluster: Option<Cluster>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct Pairing {
    cluster: String,
    user: Option<String>,
}

impl Kubeconfig {
    pub fn read(path: &Path) -> Result<Self> {
        // The parser's message may quote a secret.
        let document: Document = yaml_serde::from_str(&read_text(path)?).map_err(|error| {
            anyhow!(
                "line {} is not a kubeconfig's YAML",
                error.location().map_or(1, |it| it.line())
            )
        })?;
        let find =
            |list: Option<Vec<Named>>, name: &str| list?.into_iter().find(|it| it.name == name);
        let pairing = find(document.contexts, &document.current_context)
            .and_then(|it| it.context)
            .context("its current-context is none of its contexts")?;
        let cluster = find(document.clusters, &pairing.cluster)
            .and_then(|it| it.cluster)
            .with_context(|| format!("it has no cluster {:?}", pairing.cluster))?;
        let user = pairing.user.and_then(|name| find(document.users, &name)?.user);
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Self { cluster, user: user.unwrap_or_default(), folder })
    }

    pub fn of_own_pod() -> Result<Self> {
        let variable = |name| env::var(name).with_context(|| format!("{name} is not set"));
        let (host, port) =
            (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        Ok(Self {
            cluster: Cluster {
                server: format!("https://{host}:{port}"),
                certificate_authority: Some("ca.crt".into()),
                ..Cluster::default()
            },
            user: User { token_file: Some("token".into()), ..User::default() },
            folder: SERVICE_ACCOUNT.into(),
        })
    }
}
