//! Has one hot line, whose code is all inlined from the standard library.

#[inline(never)]
fn work() -> u64 {
    let mut sum = 1_u64;
    for turn in 0..200_000 {
        sum += std::hint::black_box(turn);
        sum = (0..1000).fold(sum, |sum, it| std::hint::black_box(sum * 31 + it)); // hot
    }
    sum
}

fn main() {
    work();
}
