//! Makes AArch64's CIEs acceptable to gimli.
//!
//! gimli refuses the augmentation letters `B` (return addresses are signed with key B) and `G`
//! (the stack is tagged). Neither has data or changes a rule, so a copy without them reads alike.

use gimli::{Endianity, RunTimeEndian};

/// A copy of `.eh_frame` in which every entry keeps its offset.
pub(super) fn without_arm_letters(section: &[u8], endian: RunTimeEndian) -> Vec<u8> {
    let mut copy = Vec::new();
    let mut rest = section;
    while let Some(length) = rest.get(..4).map(|field| endian.read_u32(field) as usize)
        && length != 0
        && let Some((entry, after)) = rest.split_at_checked(4 + length)
    {
        let end = copy.len() + entry.len();
        // A CIE has an id of 0 and a version before its letters.
        if let [_, _, _, _, 0, 0, 0, 0, _, b'z', tail @ ..] = entry {
            let (letters, fields) = tail.split_at(memchr::memchr(0, tail).unwrap_or(0));
            copy.extend(&entry[..entry.len() - tail.len()]);
            copy.extend(letters.iter().filter(|letter| !b"BG".contains(letter)));
            copy.extend(fields);
            copy.resize(end, gimli::DW_CFA_nop.0);
        } else {
            copy.extend(entry);
        }
        rest = after;
    }
    copy
}
