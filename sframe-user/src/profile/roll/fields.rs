//! A pprof file, cut into its messages. None of them is decoded until it is needed.

use anyhow::{Context as _, Result, ensure};
use prost::Message;

use crate::profile::output::pprof::{
    proto,
    wire::{next_field, tag},
};

/// Ours. pprof's own numbers end at 15, and its readers pass over those that they do not know.
pub const STEP_TAG: usize = 1000;
const MAX_MESSAGES: usize = 16 << 20;
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_SAMPLE_TYPES: usize = 64;
const DAMAGED: &str = "it is not a whole pprof profile";

#[derive(Default)]
pub struct Fields<'a> {
    /// Without its tables.
    pub head: proto::Profile,
    pub samples: Vec<&'a [u8]>,
    pub mappings: Vec<&'a [u8]>,
    pub locations: Vec<&'a [u8]>,
    pub functions: Vec<&'a [u8]>,
    pub strings: Vec<&'a [u8]>,
    pub steps: Vec<&'a [u8]>,
}

impl<'a> Fields<'a> {
    pub fn of(mut bytes: &'a [u8]) -> Result<Self> {
        let mut fields = Self::default();
        for _ in 0..MAX_MESSAGES {
            let types = fields.head.sample_type.len();
            ensure!(types <= MAX_SAMPLE_TYPES, "it has more than {MAX_SAMPLE_TYPES} sample types");
            if bytes.is_empty() {
                ensure!(types > 0, "it has no sample type");
                return Ok(fields);
            }
            let whole = bytes;
            let (tag, content) = next_field(&mut bytes).context(DAMAGED)?;
            ensure!(content.len() <= MAX_MESSAGE_BYTES, "one of its entries is larger than 16 MiB");
            match tag {
                tag::SAMPLE => fields.samples.push(content),
                tag::MAPPING => fields.mappings.push(content),
                tag::LOCATION => fields.locations.push(content),
                tag::FUNCTION => fields.functions.push(content),
                tag::STRING => fields.strings.push(content),
                STEP_TAG => fields.steps.push(content),
                _ => fields.head.merge(&whole[..whole.len() - bytes.len()]).context(DAMAGED)?,
            }
        }
        anyhow::bail!("it has more than {MAX_MESSAGES} entries")
    }
}

/// Decodes into a message that is at hand, to keep its allocations.
pub fn refill(message: &mut impl Message, bytes: &[u8]) -> Result<()> {
    message.clear();
    message.merge(bytes).context(DAMAGED)
}

/// Appends one entry of a field that repeats.
pub fn append(out: &mut Vec<u8>, tag: usize, content: &[u8]) {
    for number in [tag << 3 | 2, content.len()] {
        let _a_vector_grows = prost::encode_length_delimiter(number, out);
    }
    out.extend_from_slice(content);
}
