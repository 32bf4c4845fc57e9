//! Who may ask.

use std::{fs::File, io::Read, net::IpAddr, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{Html, IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

use super::peer::Peer;
use crate::sys::user::Invoker;

const MAX_TOKEN_BYTES: usize = 4096;

#[derive(Clone)]
pub enum Access {
    /// Root, our own user and the one who called sudo, under a name that cannot belong to a website.
    Local,
    Token(Token),
    Anyone,
}

#[derive(Clone)]
pub struct Token(Arc<[u8]>);

impl Token {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(2 * MAX_TOKEN_BYTES as u64).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read the token in {path:?}"))?;
        let token = bytes.trim_ascii();
        ensure!(
            (1..=MAX_TOKEN_BYTES).contains(&token.len()) && token.iter().all(u8::is_ascii_graphic),
            "{path:?} must hold one token: 1 to {MAX_TOKEN_BYTES} ASCII characters without spaces"
        );
        Ok(Self(token.into()))
    }

    fn is_in(&self, headers: &HeaderMap) -> bool {
        offered_token(headers).is_some_and(|offered| offered.ct_eq(&self.0).into())
    }
}

/// Browsers and pprof cannot send a bearer token, so the password of any user counts too.
fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match &*scheme.to_ascii_lowercase() {
        "bearer" => Some(value.trim().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(value.trim()).ok()?;
            Some(pair[memchr::memchr(b':', &pair)? + 1..].to_vec())
        }
        _ => None,
    }
}

/// A website can point its own name at 127.0.0.1, but its requests still carry that name.
fn names_this_machine(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST) else { return true };
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    })
}

/// Another site may link to the page, but not make a visitor's browser start work here.
fn comes_from_another_site(request: &Request) -> bool {
    let site = request.headers().get("sec-fetch-site");
    request.uri().path() != "/" && site.is_some_and(|it| it == "cross-site" || it == "same-site")
}

async fn is_trusted(peer: Option<Peer>) -> bool {
    let owner = tokio::task::spawn_blocking(move || peer?.owner()).await.ok().flatten();
    let trusted =
        [Some(0), Some(rustix::process::geteuid().as_raw()), Invoker::of_sudo().map(Invoker::uid)];
    owner.is_some() && trusted.contains(&owner)
}

/// A browser that is challenged asks again without a word, so it first gets a page that says why.
fn ask_for_token(request: &Request) -> Response {
    const WRONG: &str = "<!doctype html><title>sframe</title><p>That token is wrong. The password \
        is the content of the agent's --listen-token-file. <a href=\"?again\">Try again</a>";
    let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="sframe""#)];
    let accepted =
        request.headers().get(header::ACCEPT).map(|it| it.as_bytes()).unwrap_or_default();
    let is_page = accepted.starts_with(b"text/html") && request.uri().query().is_none();
    let advice = match offered_token(request.headers()) {
        Some(_) if is_page => return (StatusCode::UNAUTHORIZED, Html(WRONG)).into_response(),
        Some(_) => "that token is wrong: give the content of the agent's --listen-token-file\n",
        None => "give the agent's token, as a bearer token or as any user's password\n",
    };
    (StatusCode::UNAUTHORIZED, challenge, advice).into_response()
}

pub async fn guard(State(access): State<Access>, request: Request, next: Next) -> Response {
    let peer = request.extensions().get().copied();
    match access {
        Access::Token(token) if !token.is_in(request.headers()) => ask_for_token(&request),
        Access::Local if !names_this_machine(request.headers()) => {
            let advice = "without a token, the agent answers only as localhost or an IP address\n";
            (StatusCode::FORBIDDEN, advice).into_response()
        }
        Access::Local if !is_trusted(peer).await => {
            let advice = "without a token, the agent answers only root, its own user and the user \
                who called sudo: start it with --listen-token-file FILE, and give that token\n";
            (StatusCode::FORBIDDEN, advice).into_response()
        }
        _ if comes_from_another_site(&request) => {
            (StatusCode::FORBIDDEN, "other sites may link only to /\n").into_response()
        }
        _ => next.run(request).await,
    }
}
