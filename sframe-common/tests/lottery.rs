use sframe_common::lottery::Lottery;

#[test]
fn few_waits_are_chosen_and_their_weights_add_up_to_all() {
    const PERIOD: u64 = 50_000_000;
    let (mut lottery, mut random) = (Lottery::default(), fastrand::Rng::with_seed(1));
    let (mut samples, mut estimates) = (0, [0; 2]);
    // For 200 s, one thread waits every 100 µs, and another every second.
    for turn in 0..2_000_000 {
        let is_rare = turn % 10_000 == 0;
        let nanos = if is_rare { 1_000_000_000 } else { 100_000 };
        let weight = lottery.draw(nanos, turn * 100_000, PERIOD, random.u32(..));
        samples += u64::from(weight > 0);
        estimates[usize::from(is_rare)] += weight * nanos;
    }
    assert!((3900..4300).contains(&samples), "{samples}");
    assert!(estimates[0].abs_diff(200_000_000_000) < 10_000_000_000, "{estimates:?}");
    assert_eq!(estimates[1], 200_000_000_000);
}
