//! The thread that fetches debug files, and its cache.

use std::{
    fs::FileTimes,
    io::{self, Read as _},
    os::unix::fs::MetadataExt as _,
    path::PathBuf,
    sync::mpsc::{self, Sender},
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context as _, Result, ensure};
use foldhash::HashSet;
use rustix::fs::{AtFlags, CWD};
use ureq::{Agent, http::Uri, tls::RootCerts};

use super::{Answer, Debuginfod, MAX_BUILD_ID_BYTES};
use crate::{
    sampler::process::DebugFile,
    sys::{
        file::{Folder, descriptor_path},
        http,
        user::{self, Invoker},
    },
};

const MAX_FILE_BYTES: u64 = 2 << 30;
/// Beyond this, the files that were used longest ago go.
const MAX_CACHE_BYTES: u64 = 4 << 30;
/// All downloads together may take as long as this many files.
const TIME_LIMITS_IN_ALL: u32 = 4;

struct Client {
    agent: Agent,
    servers: Vec<String>,
    cache: Folder,
    time_limit: Duration,
    time_left: Duration,
    /// Build ids that no server gave us.
    refused: HashSet<Vec<u8>>,
}

impl Debuginfod {
    /// `servers` are URLs, separated by spaces. `time_limit` is for one file.
    pub fn start(servers: &str, time_limit: Duration) -> Result<Self> {
        let servers = urls(servers)?;
        let cache = cache_folder().context("debuginfod needs XDG_CACHE_HOME or HOME")?;
        let cache = Folder::reach(&cache, false)
            .with_context(|| format!("cannot make debuginfod's cache, {cache:?}"))?;
        let mut client = Client {
            agent: http::client(http::tls(RootCerts::PlatformVerifier)).build().into(),
            servers,
            cache,
            time_limit,
            time_left: time_limit.saturating_mul(TIME_LIMITS_IN_ALL),
            refused: HashSet::default(),
        };
        let (requests, queue) = mpsc::channel::<(Vec<u8>, Sender<Answer>)>();
        let serve = move || {
            prune(&client.cache, MAX_CACHE_BYTES);
            for (build_id, answer) in queue {
                let _no_longer_wanted = answer.send(client.with_supplement(&build_id));
            }
        };
        user::with_own_rights(|| thread::Builder::new().name("debuginfod".into()).spawn(serve))?;
        Ok(Self { requests })
    }
}

/// The list can also hold words for other clients, such as Fedora's `ima:enforcing`.
fn urls(list: &str) -> Result<Vec<String>> {
    let mut urls = Vec::new();
    for word in list.split_whitespace() {
        let url = word.parse::<Uri>().ok();
        let Some(url) = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https"))) else {
            log::debug!("debuginfod: skipping {word:?}");
            continue;
        };
        ensure!(
            !http::is_exposed(&url) || url.authority().is_none_or(|it| !it.as_str().contains('@')),
            "the password for a debuginfod server would travel unencrypted: use https://"
        );
        urls.push(word.trim_end_matches('/').to_owned());
    }
    ensure!(
        !list.trim().is_empty(),
        "--debuginfod needs a server: write --debuginfod=URL, or set DEBUGINFOD_URLS"
    );
    ensure!(!urls.is_empty(), "the debuginfod server {list:?} is not an http:// or https:// URL");
    Ok(urls)
}

fn prune(cache: &Folder, max_bytes: u64) {
    let mut files = cache.files().unwrap_or_default();
    files.retain(|(name, _)| hex::decode(name.as_encoded_bytes()).is_ok());
    files.sort_by_key(|(_, found)| std::cmp::Reverse(found.accessed().ok()));
    let mut bytes = 0_u64;
    for (name, found) in files {
        bytes = bytes.saturating_add(found.len());
        if bytes > max_bytes {
            let _gone = cache.remove(name);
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
        let cached = self.cache.open(&hex).ok().and_then(|file| {
            let _not_ours = file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
            DebugFile::with_build_id(file, build_id)
        });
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
        let mut file = self.cache.unnamed_file().context("cannot write to the cache")?;
        let owner = self.cache.as_file().metadata()?.uid();
        if Invoker::of_sudo().is_some_and(|invoker| invoker.uid() == owner) {
            user::hand_over(&file);
        }
        let mut body = response.into_body().into_reader().take(MAX_FILE_BYTES + 1);
        ensure!(io::copy(&mut body, &mut file)? <= MAX_FILE_BYTES, too_large);
        file.sync_data()?;
        let found = DebugFile::with_build_id(file.try_clone()?, id)
            .context("what arrived is not an ELF file with this build id")?;

        prune(&self.cache, MAX_CACHE_BYTES.saturating_sub(file.metadata()?.len()));
        let _usually_absent = self.cache.remove(hex);
        let (from, cache) = (descriptor_path(&file), self.cache.as_file());
        if let Err(error) = rustix::fs::linkat(CWD, from, cache, hex, AtFlags::SYMLINK_FOLLOW) {
            log::debug!("cannot keep {hex} in the cache: {error}");
        }
        Ok(Some(found))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn words_for_other_clients_are_skipped() {
        let fedora = "ima:enforcing https://a.example/ ima:ignore file:///srv http://b.example";
        assert_eq!(urls(fedora).unwrap(), ["https://a.example", "http://b.example"]);
        for (list, cause) in
            [("", "needs a"), ("a.example", "not an"), ("http://u:p@a.example", "unenc")]
        {
            assert!(urls(list).unwrap_err().to_string().contains(cause), "{list}");
        }
    }

    #[test]
    fn the_cache_keeps_what_was_used_last_and_what_is_not_its_own() {
        let folder = tempfile::tempdir().unwrap();
        for (name, used) in [("0a", 3), ("0b", 1), ("0c", 2), ("notes", 0)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(100).unwrap();
            let used = SystemTime::UNIX_EPOCH + Duration::from_secs(used);
            file.set_times(FileTimes::new().set_accessed(used)).unwrap();
        }
        let cache = Folder::reach(folder.path(), false).unwrap();
        prune(&cache, 250);
        let mut left: Vec<_> = cache.files().unwrap().into_iter().map(|(name, _)| name).collect();
        left.sort();
        assert_eq!(left, ["0a", "0c", "notes"]);
    }
}
