//! Makes waits readable: what each is for, who has ended it, and which threads were only idle.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Label, LabelValue, Line, Location, Measure, Merger, Profile, Sample, label};
use crate::{names::instrumentation, sampler::stacks::WOKEN_BY};

/// What a wait is for, by how the name of a kernel function on its stack begins. The first row with
/// any such function decides.
const KINDS: [(&str, &[&str]); 13] = [
    ("futex", &["futex_", "do_futex"]),
    ("poll", &["ep_poll", "do_epoll_", "do_select", "do_sys_poll", "do_poll", "io_cqring_wait"]),
    (
        "disk",
        &[
            "io_schedule",
            "folio_wait",
            "wait_on_page",
            "__wait_on_buffer",
            "blk_",
            "submit_bio",
            "jbd2_",
            "balance_dirty_pages",
            "vfs_fsync",
            "do_fsync",
            "xlog_",
            "btrfs_",
            "rpc_wait",
            "fuse_",
            "request_wait_answer",
        ],
    ),
    (
        "socket",
        &["sk_", "sock_", "__skb_", "tcp_", "udp_", "inet_", "unix_", "__sys_accept", "__sys_recv"],
    ),
    ("pipe", &["pipe_", "anon_pipe_", "fifo_", "eventfd_"]),
    ("sleep", &["do_nanosleep", "hrtimer_nanosleep", "timerfd_", "msleep", "usleep_range"]),
    ("child", &["do_wait", "kernel_wait", "wait_for_vfork", "kernel_clone"]),
    ("terminal", &["n_tty_", "tty_"]),
    (
        "signal",
        &[
            "sigsuspend",
            "do_sigtimedwait",
            "signalfd_",
            "__do_sys_pause",
            "do_signal_stop",
            "ptrace_stop",
        ],
    ),
    (
        "lock",
        &[
            "__mutex_lock",
            "mutex_lock",
            "rwsem_",
            "rt_mutex",
            "locks_",
            "flock_",
            "fcntl_setlk",
            "do_semtimedop",
            "__do_semtimedop",
        ],
    ),
    ("memory", &["handle_mm_fault", "__alloc_pages", "try_to_free", "mem_cgroup_"]),
    (
        WORK,
        &["worker_thread", "smpboot_thread_fn", "rescuer_thread", "kthread_worker_fn", "rcu_gp_"],
    ),
    ("kernel", &[""]),
];
const WORK: &str = "work";

/// Every such wait is a futex's, so a function near it must tell which. It is a lock otherwise.
const FUTEX_USES: [(&str, &[&str]); 2] = [
    ("thread", &["pthread_join", "pthread_clockjoin", "pthread_timedjoin", "Thread::join"]),
    (
        "condition",
        &["cond_", "ondition", "Condvar", "barrier_wait", "notesleep", "notetsleep", "::park"],
    ),
];
const FUTEX_DEPTH: usize = 6;

/// The kinds in which a thread waits for something to do.
const IDLING: [&str; 6] = ["condition", "poll", "signal", "thread", "child", WORK];
/// A thread that is in one wait for so many hundredths of the run has done nothing else.
const IDLE_PERCENT: u128 = 90;

const SCHEDULER: [&str; 5] =
    ["schedule", "__schedule", "io_schedule", "preempt_schedule", "__cond_resched"];
const INTERRUPT_ENTRIES: [&str; 8] = [
    "asm_sysvec_",
    "sysvec_",
    "__sysvec_",
    "asm_common_interrupt",
    "common_interrupt",
    "el1_interrupt",
    "el0_interrupt",
    "gic_handle_irq",
];

fn begins_with(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start))
}

/// Puts `[wait: KIND]` in the place of the scheduler's frames, and turns wakers' stacks round.
pub(super) fn explain(profile: &mut Profile) {
    let mut explainer = Explainer { marks: HashMap::default(), reversed: HashMap::default() };
    let mut labels = HashMap::default();
    let mut samples = std::mem::take(&mut profile.samples);
    for sample in &mut samples {
        let state = sample.text_label(label::STATE);
        if state == Some("running") {
            continue;
        }
        let (waker, waiter) = explainer.split(profile, &sample.locations);
        let kernel = |stack: &'_ [u32]| {
            stack.iter().map_while(|at| profile.kernel_function(*at)).collect::<Vec<_>>()
        };
        let waiter = &waiter[instrumentation(kernel(waiter).into_iter())..];
        let functions = kernel(waiter);
        let kind = if state == Some("runnable") {
            "CPU"
        } else {
            kind(profile, &functions, &waiter[functions.len()..])
        };
        let waiter =
            &waiter[functions.iter().take_while(|it| begins_with(it, &SCHEDULER)).count()..];
        let mark = explainer.mark(profile, format!("[wait: {kind}]"));
        sample.locations = waker.into_iter().chain([mark]).chain(waiter.iter().copied()).collect();
        // The entry keeps the old labels, so that no others get their address.
        let with_kind = || (with_label(sample, label::WAIT, kind), Arc::clone(&sample.labels));
        sample.labels = Arc::clone(
            &labels.entry((Arc::as_ptr(&sample.labels), kind)).or_insert_with(with_kind).0,
        );
    }
    profile.samples = samples;
}

fn with_label(sample: &Sample, key: &str, text: &str) -> Arc<[Label]> {
    let added = Label { key: key.to_owned(), value: LabelValue::Text(text.to_owned()) };
    sample.labels.iter().cloned().chain([added]).collect()
}

fn kind(profile: &Profile, kernel: &[&str], user: &[u32]) -> &'static str {
    let row = KINDS.iter().find(|(_, starts)| kernel.iter().any(|name| begins_with(name, starts)));
    match row.map_or("kernel", |(kind, _)| kind) {
        "futex" => {
            let lines =
                user.iter().take(FUTEX_DEPTH).flat_map(|at| &profile.locations[*at as usize].lines);
            let names: Vec<_> =
                lines.map(|line| &profile.functions[line.function as usize].name).collect();
            let is_used = |parts: &[&str]| {
                names.iter().any(|name| parts.iter().any(|part| name.contains(part)))
            };
            FUTEX_USES.iter().find(|(_, parts)| is_used(parts)).map_or("lock", |(kind, _)| kind)
        }
        kind => kind,
    }
}

struct Explainer {
    marks: HashMap<String, u32>,
    reversed: HashMap<u32, u32>,
}

impl Explainer {
    fn mark(&mut self, profile: &mut Profile, name: String) -> u32 {
        *self.marks.entry(name).or_insert_with_key(|name| profile.add_mark(name.clone()))
    }

    /// The waker's frames, outermost first and with their mark, and the waiter's.
    fn split<'a>(&mut self, profile: &mut Profile, stack: &'a [u32]) -> (Vec<u32>, &'a [u32]) {
        let is_joint = |at: &u32| {
            profile
                .mapping_of(&profile.locations[*at as usize])
                .is_some_and(|it| it.path == WOKEN_BY)
        };
        let Some(joint) = stack.iter().position(is_joint) else { return (Vec::new(), stack) };
        let (mut waker, mut mark) = (&stack[..joint], stack[joint]);
        // The thread that an interrupt happens to find has no part in it.
        let mut kernel = waker.iter().map_while(|at| profile.kernel_function(*at));
        if let Some(entry) = kernel.position(|name| begins_with(name, &INTERRUPT_ENTRIES)) {
            (waker, mark) =
                (&waker[..=entry], self.mark(profile, format!("{WOKEN_BY}an interrupt]")));
        }
        let frames = waker.iter().rev().map(|at| self.reverse(profile, *at));
        (frames.chain([mark]).collect(), &stack[joint + 1..])
    }

    /// The same location, with its inlined functions the other way round.
    fn reverse(&mut self, profile: &mut Profile, at: u32) -> u32 {
        let &Location { mapping, address, ref lines } = &profile.locations[at as usize];
        if lines.len() < 2 {
            return at;
        }
        let lines =
            lines.iter().rev().map(|&Line { function, line }| Line { function, line }).collect();
        *self.reversed.entry(at).or_insert_with(|| {
            profile.locations.push(Location { mapping, address, lines });
            profile.locations.len() as u32 - 1
        })
    }
}

impl Profile {
    /// Takes the waits out of a profile of CPU time that has been given some too.
    pub fn split_off_waits(&mut self) -> anyhow::Result<Self> {
        let is_wait = |sample: &Sample| sample.text_label(label::STATE) == Some("blocked");
        let (waits, running) = std::mem::take(&mut self.samples).into_iter().partition(is_wait);
        self.samples = waits;
        self.relabel(|labels| labels.iter().filter(|it| it.key != label::STATE).cloned().collect());
        explain(self);
        let waits = Merger::compact(self);
        self.samples = running;
        let (period, period_type) = Measure::OffCpu.period(self.duration);
        Ok(Self { sample_types: Measure::OffCpu.sample_types(), period, period_type, ..waits? })
    }

    /// Labels the waits of threads that only waited for something to do, or that never woke, unless
    /// for a lock or a disk. Gives the number of those threads: 0 if there is little else to show.
    pub fn label_idle_threads(&mut self) -> usize {
        let key = |sample: &Sample| {
            let kind = KINDS.iter().map(|it| it.0).chain(FUTEX_USES.map(|it| it.0));
            let kind =
                kind.into_iter().find(|kind| sample.text_label(label::WAIT) == Some(kind))?;
            Some((sample.number_label(label::TID)?, kind))
        };
        let mut totals = HashMap::<_, (i64, u128)>::default();
        for sample in &self.samples {
            if let (Some(key), &[waits, nanos]) = (key(sample), &sample.values[..]) {
                let total = totals.entry(key).or_default();
                *total = (total.0 + waits, total.1 + nanos as u128);
            }
        }
        let run = self.duration.as_nanos();
        let all: u128 = totals.values().map(|(_, nanos)| nanos).sum();
        totals.retain(|(_, kind), (waits, nanos)| {
            let has_nothing_to_do =
                IDLING.contains(kind) || (*waits == 1 && !["lock", "disk"].contains(kind));
            has_nothing_to_do && *nanos * 100 >= run * IDLE_PERCENT
        });
        if (all - totals.values().map(|(_, nanos)| nanos).sum::<u128>()) * 100 < run {
            return 0;
        }
        for sample in self
            .samples
            .iter_mut()
            .filter(|it| key(it).is_some_and(|key| totals.contains_key(&key)))
        {
            sample.labels = with_label(sample, label::IDLE, "true");
        }
        totals.len()
    }
}
