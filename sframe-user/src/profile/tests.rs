use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    sync::{Arc, LazyLock},
    time::{Duration, UNIX_EPOCH},
};

use sframe_common::stop::Stop;

use super::*;
use crate::{
    names::tests::Program,
    process::{Code, Module, Placement},
    stacks::{self, Frame},
};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: our caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: our caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

pub fn timing() -> Timing {
    Timing {
        start: UNIX_EPOCH + Duration::from_secs(1_700_000_000),
        duration: Duration::from_secs(2),
        period: Duration::from_millis(10),
    }
}

static NOWHERE: LazyLock<Arc<Placement>> = LazyLock::new(Arc::default);

fn sample<'a>(frames: &'a [Frame<'a>], stop: Option<Stop>) -> stacks::Sample<'a> {
    let (process_name, thread_name) = (&b"app"[..], &b"pool\xff 1"[..]);
    stacks::Sample {
        time: 0,
        trigger: stacks::Trigger::Counter,
        value: 10_000_000,
        is_snapshot: false,
        finished_in_userspace: false,
        pid: 7,
        tid: 8,
        process_name,
        thread_name,
        placement: &NOWHERE,
        frames,
        stop,
    }
}

/// Two complete samples in the kernel, and an incomplete one in generated code.
pub fn recorded() -> Profile {
    let program = Program::with_inlines();
    let file = program.module();
    let kernel = Module::new("[kernel]", Code::Kernel);
    let generated = Module::new("[anon]", Code::Generated);
    let whole = [
        Frame { module: &kernel, address: 1 },
        Frame { module: &file, address: program.address("mark") },
    ];
    let (mut intake, mut recorder) = Recorder::new();
    intake.add(&sample(&whole, None));
    recorder.name_new_locations();
    intake.add(&sample(&whole, None));
    intake.add(&sample(&[Frame { module: &generated, address: 9 }], Some(Stop::TooDeep)));
    drop(intake);
    recorder.finish(timing())
}

#[test]
fn equal_samples_add_up_and_the_program_comes_first() {
    let profile = recorded();
    assert_eq!(profile.total_samples(), 3);
    let values: Vec<_> = profile.samples.iter().map(|sample| &sample.values[..]).collect();
    assert_eq!(values, [[2, 20_000_000], [1, 10_000_000]]);
    assert_eq!(profile.mappings[0].build_id, "0123456789abcdef");
    let mappings: Vec<_> = profile.locations.iter().map(|location| location.mapping).collect();
    assert_eq!(mappings, [Some(1), Some(0), Some(2), None]);
}

#[test]
fn a_known_stack_allocates_nothing() {
    let module = Module::new("[unknown]", Code::Unknown);
    let frames: Vec<_> = (0..100).map(|address| Frame { module: &module, address }).collect();
    let (mut intake, _recorder) = Recorder::new();
    let mut allocations = || {
        let before = ALLOCATIONS.get();
        intake.add(&sample(&frames, Some(Stop::TooDeep)));
        intake.add(&sample(&frames[..5], None));
        ALLOCATIONS.get() - before
    };
    assert_ne!(allocations(), 0);
    assert_eq!(allocations(), 0);
}

#[test]
fn naming_lets_go_of_files() {
    let program = Program::with_inlines();
    let module = program.module();
    let path = module.path.clone();
    let is_open = || {
        let mut open = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        open.any(|descriptor| descriptor.path().read_link().is_ok_and(|target| target == path))
    };
    let (mut intake, mut recorder) = Recorder::new();
    intake.add(&sample(&[Frame { module: &module, address: program.address("mark") }], None));
    drop(module);
    assert!(is_open());
    recorder.name_new_locations();
    assert!(!is_open());
}

#[test]
fn threads_beyond_the_limit_share_their_samples() {
    let (mut intake, recorder) = Recorder::new();
    for pid in 1..=50_000 {
        intake.add(&stacks::Sample { pid, tid: pid, ..sample(&[], Some(Stop::TooDeep)) });
    }
    drop(intake);
    let profile = recorder.finish(timing());
    assert_eq!((profile.samples.len(), profile.total_samples()), (4096 + 1, 50_000));
}
