#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| sframe_user::fuzzing::profile(input));
