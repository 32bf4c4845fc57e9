//! `--frames`, which every command that takes stacks has.

use clap::{
    Args,
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
};

use crate::sampler::kernel::Frames;

const CHOICES: [(&str, Frames, &str); 3] = [
    ("mixed", Frames::Mixed, "A script's functions, in place among the native ones"),
    ("script", Frames::Script, "The same, without the interpreter's own functions that they call"),
    ("native", Frames::Native, "Only native functions"),
];

#[derive(Args)]
pub struct FramesArgument {
    /// Which frames a runtime such as Python, Java, Node, Ruby or PHP shows
    #[arg(long, value_name = "KIND", default_value = "mixed", value_parser = frames())]
    pub frames: Frames,
}

fn frames() -> impl TypedValueParser<Value = Frames> {
    PossibleValuesParser::new(CHOICES.map(|(name, _, help)| PossibleValue::new(name).help(help)))
        .map(|name| CHOICES.iter().find(|it| it.0 == name).map_or(Frames::default(), |it| it.1))
}
