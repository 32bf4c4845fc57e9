//! Takes a profile apart without decoding it.

/// The fields of a profile that repeat.
pub mod tag {
    pub const SAMPLE_TYPE: usize = 1;
    pub const SAMPLE: usize = 2;
    pub const MAPPING: usize = 3;
    pub const LOCATION: usize = 4;
    pub const FUNCTION: usize = 5;
    pub const STRING: usize = 6;
}

/// The number of a field of a profile, and its content if it has a length.
pub fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(usize, &'a [u8])> {
    let key = prost::decode_length_delimiter(&mut *bytes).ok()?;
    let length = match key & 7 {
        0 => prost::decode_length_delimiter(&mut *bytes).map(|_| 0).ok()?,
        1 => 8,
        2 => prost::decode_length_delimiter(&mut *bytes).ok()?,
        5 => 4,
        _ => return None,
    };
    let is_table = (tag::SAMPLE..=tag::STRING).contains(&(key >> 3));
    Some((key >> 3, bytes.split_off(..length).filter(|_| key & 7 == 2 || !is_table)?))
}
