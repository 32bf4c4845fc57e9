//! How a language's frames are told from others.

use std::hash::{Hash, Hasher};

#[derive(Debug, PartialEq, Eq)]
pub struct Language {
    pub name: &'static str,
    /// Ends its frames in text.
    pub mark: &'static str,
    /// Whether text shows the file's name after the function's.
    pub shows_file: bool,
    /// The path of the mapping that its frames have in a profile.
    pub mapping: &'static str,
    /// OpenTelemetry's `profile.frame.type`.
    pub frame_type: &'static str,
    /// In graphs: red, green and blue.
    pub colour: [u8; 3],
    /// How the names of its runtime's files usually begin, after any `lib`.
    pub file_prefix: &'static str,
    /// The same for libraries that start a chain of script frames on a borrowed stretch of the
    /// stack. What lies beyond their frame is some other chain's, or is overwritten.
    pub coroutine_libraries: &'static [&'static str],
}

impl Hash for Language {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
