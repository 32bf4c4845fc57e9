//! `-o FILE.json`, read as the Firefox Profiler's documentation describes the format.

use std::fs;

use serde_json::Value;

use crate::support::{SFRAME, Scratch};

/// Each sample's time in milliseconds, its weight, and its functions, outermost first.
fn samples(thread: &Value) -> Vec<(f64, u64, Vec<&str>)> {
    let index = |value: &Value| value.as_u64().map(|it| it as usize);
    let (samples, stacks, mut time) = (&thread["samples"], &thread["stackTable"], 0.0);
    let sample = |at: usize| {
        time += samples["timeDeltas"][at].as_f64().unwrap();
        let chain =
            std::iter::successors(index(&samples["stack"][at]), |it| index(&stacks["prefix"][it]));
        let name = |stack: usize| {
            let function = index(&thread["frameTable"]["func"][index(&stacks["frame"][stack])?])?;
            thread["stringArray"][index(&thread["funcTable"]["name"][function])?].as_str()
        };
        let mut names: Vec<_> = chain.map(|stack| name(stack).unwrap()).collect();
        names.reverse();
        (time, samples["weight"][at].as_u64().unwrap(), names)
    };
    (0..index(&samples["length"]).unwrap()).map(sample).collect()
}

fn record(scratch: &Scratch, arguments: &str) -> Value {
    scratch.run(&format!("'{SFRAME}' record -o t.json --stats stats.json {arguments}"));
    serde_json::from_slice(&fs::read(scratch.path("t.json")).unwrap()).unwrap()
}

#[test]
fn every_sample_has_its_thread_and_its_time() {
    let scratch = Scratch::new();
    scratch.run("cp $P/chain first; cp $P/chain second");
    let profile = record(&scratch, "-F 997 -- sh -c './first 200; ./second 200; true'");
    let threads = profile["threads"].as_array().unwrap();
    let stats: Value =
        serde_json::from_slice(&fs::read(scratch.path("stats.json")).unwrap()).unwrap();
    assert_eq!(stats["samples"], threads.iter().map(|it| samples(it).len()).sum::<usize>());

    let [first, second] = ["first", "second"].map(|name| {
        let mut spinning = samples(threads.iter().find(|it| it["name"] == name).unwrap());
        spinning.retain(|(_, _, names)| names.last() == Some(&"spin"));
        for (_, weight, names) in &spinning {
            assert_eq!((*weight, names.len(), names[0], names[3]), (1, 45, "_start", "main"));
        }
        spinning[0].0..spinning.last().unwrap().0
    });
    assert!(first.start > 0.0 && first.end < second.start, "{first:?} {second:?}");
    assert!(second.end - second.start > 100.0, "{second:?}");
    let refusal = scratch.run(&format!("! '{SFRAME}' report . -o again.json 2>&1"));
    assert!(refusal.contains("only `record`, `trace` and `latency`"), "{refusal}");
}

#[test]
fn a_wait_weighs_its_length() {
    let profile = record(&Scratch::new(), "--off-cpu -- sleep 0.3");
    let thread = &profile["threads"][0];
    assert_eq!(thread["samples"]["weightType"], "tracing-ms");
    let longest = samples(thread).into_iter().max_by_key(|sample| sample.1).unwrap();
    assert!(longest.1 >= 250 && longest.2.iter().any(|it| it.contains("nanosleep")), "{longest:?}");
}
