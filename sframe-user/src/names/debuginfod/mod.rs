//! Asks for debug files by build id. A thread of its own fetches them, so nothing waits for a server.

#[cfg(feature = "cli")]
mod client;

use std::{
    sync::mpsc::{self, Receiver, Sender, TryRecvError},
    task::Poll,
};

use crate::sampler::process::DebugFile;

const MAX_BUILD_ID_BYTES: usize = 64;

type Answer = Option<DebugFile>;

#[derive(Clone)]
pub struct Debuginfod {
    requests: Sender<(Vec<u8>, Sender<Answer>)>,
}

/// A file that has been asked for.
pub struct Download(Receiver<Answer>);

impl Download {
    pub fn wait(self) -> Answer {
        self.0.recv().ok().flatten()
    }

    pub fn poll(&self) -> Poll<Answer> {
        match self.0.try_recv() {
            Err(TryRecvError::Empty) => Poll::Pending,
            answer => Poll::Ready(answer.ok().flatten()),
        }
    }
}

impl Debuginfod {
    pub fn request(&self, build_id: &[u8]) -> Option<Download> {
        let (answer, download) = mpsc::channel();
        let build_id = Some(build_id).filter(|id| id.len() <= MAX_BUILD_ID_BYTES)?;
        self.requests.send((build_id.to_vec(), answer)).ok().map(|()| Download(download))
    }
}
