//! Results on standard output.

use std::io::{self, BufWriter, StdoutLock, Write as _};

use anyhow::Result;

/// Runs `write`. A reader that has had enough, as `head` does, ends it early and is no failure.
pub fn with_stdout(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut out).and_then(|()| Ok(out.flush()?)) {
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}
