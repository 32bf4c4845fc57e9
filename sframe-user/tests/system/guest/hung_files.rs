//! A file system that stops answering.

use rustix::process::Signal;

use super::require_guest;
use crate::support::{Process, Recorder, Scratch, chain, command};

#[test]
fn cost_only_their_own_frames_and_do_not_delay_the_end() {
    require_guest();
    for request in ["open", "read"] {
        let scratch = Scratch::new();
        let serve =
            scratch.script(&format!("mkdir fuse; exec $P/mute-fuse fuse $P/chain {request}"));
        let server = Process::spawn(command(&["sh", "-c", &serve]));
        server.wait_for_line("mounted");
        let script = scratch.script("fuse/hung 0 & read go; $P/chain $MS; echo done; wait");
        let mut recorder = Recorder::start(&["--", "sh", "-c", &script]);
        server.wait_for_line("holding");
        recorder.process.send("\n");
        recorder.process.wait_for_line("done");
        recorder.process.signal_group(Signal::INT);
        recorder.process.wait_for_line("Wrote");
        // The kernel keeps a thread until its request is answered, or the server has gone.
        drop(server);
        let profile = recorder.finish();
        scratch.run("umount -l fuse");
        profile.assert_chain_in("chain", &chain());
        assert!(profile.count(|stack| stack.comm == "hung") > 0, "{:?}", profile.stats);
    }
}
