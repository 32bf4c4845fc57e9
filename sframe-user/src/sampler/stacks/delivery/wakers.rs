//! Joins a wait with the stack that has ended it.

use std::sync::Arc;

use foldhash::HashMap;

use crate::sampler::{
    process::{Code, Module},
    stacks::{OwnedSample, Sample},
};

/// How the name of the frame between the two stacks begins. It is also its module's path.
pub const WOKEN_BY: &str = "[woken by ";
/// The same, for the frame that ends a waker's stack if that is cut short.
const INCOMPLETE_WAKER: &str = "[waker incomplete: ";
/// The value of a wait that has its waker, until its length is known.
const JOINED: i64 = -1;
/// Threads can rename themselves without end.
const MAX_MARKS: usize = 4096;

#[derive(Default)]
pub struct Wakers {
    marks: HashMap<String, Arc<Module>>,
}

impl Wakers {
    /// The waker's frames, leaf first, then lead to a mark, and that to the waiter's leaf.
    pub fn join(&mut self, waiter: &mut OwnedSample, waker: &Sample) {
        if waker.time < waiter.time || waiter.value == JOINED {
            return;
        }
        waiter.value = JOINED;
        // A PID of 0 is a CPU that was idle, or a task outside our namespace.
        let thread = if waker.pid == 0 { b"the kernel" } else { waker.thread_name };
        let frames = waker.frames.iter().map(|frame| (Arc::clone(frame.module), frame.address));
        let end = waker.stop.map(|stop| self.mark(INCOMPLETE_WAKER, stop.name()));
        let joint = self.mark(WOKEN_BY, &String::from_utf8_lossy(thread));
        waiter.frames.splice(..0, frames.chain(end).chain([joint]));
    }

    fn mark(&mut self, start: &str, rest: &str) -> (Arc<Module>, u64) {
        if self.marks.len() == MAX_MARKS {
            self.marks.clear();
        }
        let module = self.marks.entry(format!("{start}{rest}]")).or_insert_with_key(|name| {
            Module::new(start, Code::Stub { name: name.clone(), is_gap: false })
        });
        (Arc::clone(module), 0)
    }
}
