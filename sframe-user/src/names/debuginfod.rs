//! Fetches debug files by build id, on a thread of its own, so that nothing waits for a server.

use std::{
    fs,
    io::{self, Read as _},
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, Sender, TryRecvError},
    task::Poll,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use foldhash::HashSet;
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use ureq::{Agent, tls::RootCerts};

use crate::{
    file::descriptor_path,
    http,
    process::{DebugFile, Root},
};

const MAX_FILE_BYTES: u64 = 2 << 30;
const MAX_BUILD_ID_BYTES: usize = 64;
/// All downloads together may take as long as this many files.
const TIME_LIMITS_IN_ALL: u32 = 4;

type Answer = Option<DebugFile>;

pub struct Debuginfod {
    requests: Sender<(Vec<u8>, Sender<Answer>)>,
}

/// A file that has been asked for.
pub struct Download(Receiver<Answer>);

struct Client {
    agent: Agent,
    servers: Vec<String>,
    cache: PathBuf,
    time_limit: Duration,
    time_left: Duration,
    /// Build ids that no server gave us.
    refused: HashSet<Vec<u8>>,
}

impl Debuginfod {
    /// `servers` are URLs, separated by spaces. `time_limit` is for one file.
    pub fn start(servers: &str, time_limit: Duration) -> Result<Self> {
        let servers: Vec<_> =
            servers.split_whitespace().map(|url| url.trim_end_matches('/').to_owned()).collect();
        ensure!(
            !servers.is_empty(),
            "--debuginfod needs a server: write --debuginfod=URL, or set DEBUGINFOD_URLS"
        );
        for url in &servers {
            ensure!(
                url.parse().is_ok_and(|url: ureq::http::Uri| {
                    matches!(url.scheme_str(), Some("http" | "https"))
                }),
                "the debuginfod server {url:?} is not an http:// or https:// URL"
            );
        }
        let cache = cache_folder().context("debuginfod needs XDG_CACHE_HOME or HOME")?;
        fs::create_dir_all(&cache)
            .with_context(|| format!("cannot make debuginfod's cache, {cache:?}"))?;
        let mut client = Client {
            agent: http::client(RootCerts::WebPki).build().into(),
            servers,
            cache,
            time_limit,
            time_left: time_limit.saturating_mul(TIME_LIMITS_IN_ALL),
            refused: HashSet::default(),
        };
        let (requests, queue) = mpsc::channel::<(Vec<u8>, Sender<Answer>)>();
        thread::Builder::new().name("debuginfod".into()).spawn(move || {
            for (build_id, answer) in queue {
                let _no_longer_wanted = answer.send(client.with_supplement(&build_id));
            }
        })?;
        Ok(Self { requests })
    }

    pub fn request(&self, build_id: &[u8]) -> Option<Download> {
        let (answer, download) = mpsc::channel();
        let build_id = Some(build_id).filter(|id| id.len() <= MAX_BUILD_ID_BYTES)?;
        self.requests.send((build_id.to_vec(), answer)).ok().map(|()| Download(download))
    }
}

impl Download {
    pub fn poll(&self) -> Poll<Answer> {
        match self.0.try_recv() {
            Err(TryRecvError::Empty) => Poll::Pending,
            answer => Poll::Ready(answer.ok().flatten()),
        }
    }
}

fn cache_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let usual = || Some(std::env::home_dir()?.join(".cache"));
    Some(chosen.filter(|path| path.is_absolute()).or_else(usual)?.join("sframe/debuginfod"))
}

impl Client {
    fn with_supplement(&mut self, build_id: &[u8]) -> Answer {
        let mut file = self.get(build_id)?;
        let supplement = file.supplement_id().filter(|id| id.len() <= MAX_BUILD_ID_BYTES);
        file.supplement = supplement.and_then(|id| self.get(&id)).map(Box::new);
        Some(file)
    }

    fn get(&mut self, build_id: &[u8]) -> Answer {
        let hex = hex::encode(build_id);
        let cached = Root::at(&self.cache).and_then(|cache| cache.open(Path::new(&hex)));
        let cached = cached.and_then(|file| DebugFile::with_build_id(file, build_id));
        if cached.is_some() || self.time_left.is_zero() || self.refused.contains(build_id) {
            return cached;
        }
        let (started, allowed) = (Instant::now(), self.time_limit.min(self.time_left));
        let file = self.servers.iter().find_map(|server| {
            let time_limit = allowed.checked_sub(started.elapsed())?;
            self.download(server, build_id, &hex, time_limit)
                .inspect_err(|error| log::warn!("debuginfod: no file for {hex}: {error:#}"))
                .ok()?
        });
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        if self.time_left.is_zero() {
            log::warn!("debuginfod: out of time, so only the cache is used from now on");
        }
        if file.is_none() {
            self.refused.insert(build_id.to_vec());
        }
        file
    }

    fn download(&self, server: &str, id: &[u8], hex: &str, time: Duration) -> Result<Answer> {
        let request = self.agent.get(format!("{server}/buildid/{hex}/debuginfo"));
        let response = match request.config().timeout_global(Some(time)).build().call() {
            Err(ureq::Error::StatusCode(404)) => return Ok(None),
            response => response?,
        };
        let too_large = format!("it is larger than {} GiB", MAX_FILE_BYTES >> 30);
        ensure!(response.body().content_length() <= Some(MAX_FILE_BYTES), too_large);
        // The file has no name until it is whole, so nothing is left if we exit meanwhile.
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = rustix::fs::open(&self.cache, flags, Mode::RUSR | Mode::WUSR);
        let mut file = fs::File::from(file.context("cannot write to the cache")?);
        let mut body = response.into_body().into_reader().take(MAX_FILE_BYTES + 1);
        ensure!(io::copy(&mut body, &mut file)? <= MAX_FILE_BYTES, too_large);
        file.sync_data()?;
        let file = DebugFile::with_build_id(file, id)
            .context("what arrived is not an ELF file with this build id")?;

        let (from, to) = (descriptor_path(&file.file), self.cache.join(hex));
        let _usually_absent = fs::remove_file(&to);
        if let Err(error) = rustix::fs::linkat(CWD, from, CWD, &to, AtFlags::SYMLINK_FOLLOW) {
            log::debug!("cannot keep {to:?}: {error}");
        }
        Ok(Some(file))
    }
}
