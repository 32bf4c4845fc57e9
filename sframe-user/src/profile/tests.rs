use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    sync::{Arc, LazyLock},
    time::{Duration, UNIX_EPOCH},
};

use sframe_common::{stop::Stop, time::Time};

use super::*;
use crate::{
    names::tests::Program,
    sampler::{
        process::{Code, Generated, Module, Placement},
        stacks::{self, Frame, Sink as _, Taken},
    },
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

pub fn roomy() -> Room {
    Room::of(1 << 30)
}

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
        time: Time::ZERO,
        trigger: stacks::Trigger::Counter,
        value: 10_000_000,
        is_snapshot: false,
        finished_in_userspace: false,
        fields: &[],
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
    let generated = Module::new("[anon]", Code::Generated(Generated::of([0; 2], None).into()));
    let whole = [
        Frame { module: &kernel, address: 1 },
        Frame { module: &file, address: program.address("mark") },
    ];
    let (mut intake, mut recorder) = Recorder::new(&roomy());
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
    let (mut intake, _recorder) = Recorder::new(&roomy());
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
    let is_open =
        || std::fs::read_to_string("/proc/self/maps").unwrap().contains(path.to_str().unwrap());
    let (mut intake, mut recorder) = Recorder::new(&roomy());
    intake.add(&sample(&[Frame { module: &module, address: program.address("mark") }], None));
    drop(module);
    assert!(is_open());
    recorder.name_new_locations();
    assert!(!is_open());
}

#[test]
fn threads_beyond_the_limit_share_their_samples() {
    let (mut intake, recorder) = Recorder::new(&roomy());
    for pid in 1..=50_000 {
        intake.add(&stacks::Sample { pid, tid: pid, ..sample(&[], Some(Stop::TooDeep)) });
    }
    drop(intake);
    let profile = recorder.finish(timing());
    assert_eq!((profile.samples.len(), profile.total_samples()), (4096 + 1, 50_000));
}

#[test]
fn without_room_a_greedy_process_loses_its_callers_first_and_every_sample_counts() {
    let module = Module::new("[unknown]", Code::Unknown);
    let (mut intake, recorder) = Recorder::new(&Room::of(1 << 20));
    let mut add = |pid, seed: u64| {
        let frames: Vec<_> =
            (0..50).map(|at| Frame { module: &module, address: at * seed }).collect();
        intake.add(&stacks::Sample { pid, tid: pid, ..sample(&frames, None) })
    };
    let shortened = (1..=10_000).filter(|seed| add(1, *seed) == Taken::Shortened).count();
    assert!((9800..10_000).contains(&shortened), "{shortened}");
    assert!(add(1, 1) == Taken::Whole && add(2, 1 << 20) == Taken::Whole);
    assert!(intake.bytes() < 1 << 20);
    drop(intake);
    let profile = recorder.finish(timing());
    assert_eq!(profile.total_samples(), 10_002);
    let is_marked =
        |it: &&Sample| profile.frames(it).any(|it| it.function.name.contains("memory_limit"));
    assert_eq!(
        profile.samples.iter().filter(is_marked).map(Sample::weight).sum::<u64>(),
        shortened as u64
    );
}

#[test]
fn samples_that_come_late_are_booked_by_their_own_times() {
    let mut slicer = Slicer::new(Duration::from_millis(10), false, &roomy());
    slicer.keep_to(Rhythm {
        interval: Duration::from_secs(10),
        max_bytes: u64::MAX,
        on_cut: Box::new(|| {}),
    });
    let (mut sink, now) = (slicer.sink(), crate::sys::clock::now());
    for second in [1, 2, 3, 11, 31, 32] {
        sink.take(&stacks::Sample {
            time: now + Duration::from_secs(second),
            ..sample(&[], Some(Stop::TooDeep))
        });
    }
    sink.reach(now + Duration::from_secs(41));
    let slices = std::iter::from_fn(|| slicer.next_slice());
    let totals: Vec<_> =
        slices.map(|it| (it.profile.duration.as_secs(), it.profile.total_samples())).collect();
    assert_eq!(totals, [(10, 3), (10, 1), (10, 0), (10, 2)]);
}
