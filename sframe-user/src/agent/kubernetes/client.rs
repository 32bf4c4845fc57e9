//! Asks the API server for pods, as a kubeconfig says.

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context as _, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::json;
use ureq::{
    Agent, Proxy,
    config::Config,
    http::Uri,
    tls::RootCerts,
    unversioned::{
        resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
        transport::{DefaultConnector, NextTimeout},
    },
};

use super::kubeconfig::{Kubeconfig, Plugin};
use crate::sys::{file::read_text, http, identity::Identity};

const CONNECT_TIME: Duration = Duration::from_secs(30);

/// It holds credentials that expire, so each watch gets a new one.
pub struct Client {
    agent: Agent,
    url: String,
    headers: Vec<(&'static str, String)>,
}

/// The server's answer to what it will not do.
#[derive(Debug, Default, Deserialize, thiserror::Error)]
#[serde(default)]
#[error("{message}")]
pub struct Refusal {
    code: u16,
    message: String,
}

impl Refusal {
    /// Whether a watch would start before what the server remembers or, since etcd was restored
    /// from a backup, after all that it has.
    pub fn is_about_the_version(&self) -> bool {
        self.code == 410 || self.message.contains("Too large resource version")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Credentials {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

impl Client {
    /// A connection that is silent for `longest_silence` counts as dead.
    pub fn new(config: &Kubeconfig, longest_silence: Duration) -> Result<Self> {
        let Kubeconfig { cluster, user, .. } = config;
        let server = cluster.server.parse::<Uri>().ok();
        let server = server
            .filter(|it| matches!(it.scheme_str(), Some("http" | "https")))
            .context("the server is not an http:// or https:// URL")?;
        let credentials = credentials(config)?;
        let basic = user.username.as_ref().zip(user.password.as_ref());
        let basic =
            basic.map(|(name, password)| BASE64_STANDARD.encode(format!("{name}:{password}")));
        let authorization = (credentials.token.map(|token| format!("Bearer {}", token.trim())))
            .or(basic.map(|basic| format!("Basic {basic}")));
        ensure!(
            authorization.is_none() || !http::is_exposed(&server),
            "over http://, the network could read the kubeconfig's credentials: use https://"
        );
        let headers = (authorization.map(|it| ("Authorization", it)).into_iter())
            .chain(user.as_user.clone().map(|it| ("Impersonate-User", it)))
            .chain(user.as_groups.iter().flatten().map(|it| ("Impersonate-Group", it.clone())));

        let trusted =
            pem(config, &cluster.certificate_authority_data, &cluster.certificate_authority)?;
        let trusted =
            trusted.map(|it| http::certificates(it.as_bytes(), "the certificate authority"));
        let own = credentials.client_certificate_data.zip(credentials.client_key_data);
        let own = own.map(|(chain, key)| {
            Identity::from_pem([&chain, &key], ["the client's certificate", "the client's key"])?
                .for_client()
        });
        let tls = http::tls(trusted.transpose()?.map_or(RootCerts::PlatformVerifier, Into::into))
            .client_cert(own.transpose()?)
            .disable_verification(cluster.insecure_skip_tls_verify);
        let proxy = cluster.proxy_url.as_deref().map(Proxy::new).transpose();
        let settings = http::client(tls)
            .proxy(proxy.ok().context("the proxy-url is not a proxy's URL")?)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIME))
            .timeout_global(Some(longest_silence))
            .build();

        let mut url = format!("{}/api/v1/pods", cluster.server.trim_end_matches('/'));
        let agent = match cluster.tls_server_name.as_ref().zip(server.host()) {
            Some((name, host)) => {
                url = url.replacen(&format!("//{host}"), &format!("//{name}"), 1);
                Agent::with_parts(settings, DefaultConnector::new(), Always(server.clone()))
            }
            None => settings.into(),
        };
        Ok(Self { agent, url, headers: headers.collect() })
    }

    /// The body of the answer, or else perhaps a [`Refusal`].
    pub fn get_pods(&self, query: &[(&str, &str)]) -> Result<impl BufRead + use<>> {
        let request = self.agent.get(&self.url).query_pairs(query.iter().copied());
        let request =
            self.headers.iter().fold(request, |it, (name, value)| it.header(*name, value));
        let mut response = request.call()?;
        let status = response.status();
        if !status.is_success() {
            let body = response.body_mut().read_to_vec()?;
            let plain = || Refusal { code: status.as_u16(), message: status.to_string() };
            return Err(serde_json::from_slice(&body).unwrap_or_else(|_| plain()).into());
        }
        Ok(BufReader::new(response.into_body().into_reader()))
    }
}

fn credentials(config: &Kubeconfig) -> Result<Credentials> {
    let user = &config.user;
    if let Some(plugin) = &user.exec {
        return run(plugin, config)
            .with_context(|| format!("cannot get credentials from {:?}", plugin.command));
    }
    let from_file = user.token_file.as_ref().map(|path| read_text(&config.folder.join(path)));
    let provided = user.auth_provider.as_ref().and_then(|provider| {
        provider.config.get("id-token").or(provider.config.get("access-token")).cloned()
    });
    Ok(Credentials {
        token: from_file.transpose()?.or(user.token.clone()).or(provided),
        client_certificate_data: pem(
            config,
            &user.client_certificate_data,
            &user.client_certificate,
        )?,
        client_key_data: pem(config, &user.client_key_data, &user.client_key)?,
    })
}

fn run(plugin: &Plugin, config: &Kubeconfig) -> Result<Credentials> {
    #[derive(Deserialize)]
    struct Answer {
        status: Credentials,
    }
    let is_path = plugin.command.contains('/');
    let program =
        if is_path { config.folder.join(&plugin.command) } else { plugin.command.clone().into() };
    let question = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": false, "cluster": {"server": config.cluster.server}},
    });
    let output = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().map(|it| (&it.name, &it.value)))
        .env("KUBERNETES_EXEC_INFO", question.to_string())
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "it ended with {}", output.status);
    let answer = serde_json::from_slice::<Answer>(&output.stdout).ok();
    Ok(answer.context("it printed no ExecCredential")?.status)
}

/// What a kubeconfig gives either in base64 or as a file.
fn pem(
    config: &Kubeconfig,
    data: &Option<String>,
    path: &Option<PathBuf>,
) -> Result<Option<String>> {
    let Some(data) = data else {
        return path.as_ref().map(|path| read_text(&config.folder.join(path))).transpose();
    };
    let bytes = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()).ok();
    Ok(Some(String::from_utf8_lossy(&bytes.context("a -data field is not base64")?).into()))
}

/// Leads to this server, whatever name its certificate is checked for.
#[derive(Debug)]
struct Always(Uri);

impl Resolver for Always {
    fn resolve(
        &self,
        _: &Uri,
        config: &Config,
        time: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        DefaultResolver::default().resolve(&self.0, config, time)
    }
}
