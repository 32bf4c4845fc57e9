//! What a file does not say of itself.

#[derive(Default)]
pub struct Options {
    /// The only sample type to keep. For folded files, which name none, what their values are.
    pub sample_type: Option<String>,
    /// Whether folded lines begin with a function rather than a thread's name.
    pub no_comm: bool,
}
