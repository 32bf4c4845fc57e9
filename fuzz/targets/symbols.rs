#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| sframe_user::fuzzing::names(input));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    sframe_fuzz::mutate_in_place(data, size, max_size, seed)
});
