//! The kinds of frame, and how text tells them apart.

use crate::runtimes::{LANGUAGES, Language};

const KERNEL_MARK: &str = "_[k]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Native,
    Kernel,
    Script(&'static Language),
}

impl Kind {
    /// The name under which perf and pprof know the kernel. That of loaded code follows it.
    pub const KERNEL_MAPPING: &str = "[kernel.kallsyms]";

    /// All but `Native`.
    pub fn marked() -> impl Iterator<Item = Self> {
        LANGUAGES.iter().map(|language| Self::Script(language)).chain([Self::Kernel])
    }

    pub fn of_mapping(path: &str) -> Self {
        Self::marked().find(|kind| path.starts_with(kind.mapping())).unwrap_or(Self::Native)
    }

    /// How the path of such code's mapping begins.
    pub fn mapping(self) -> &'static str {
        match self {
            Self::Native => "",
            Self::Kernel => Self::KERNEL_MAPPING,
            Self::Script(language) => language.mapping,
        }
    }

    pub fn mark(self) -> &'static str {
        match self {
            Self::Native => "",
            Self::Kernel => KERNEL_MARK,
            Self::Script(language) => language.mark,
        }
    }

    /// What stands before the mark.
    pub fn title(self, function: &str, source_file: &str) -> String {
        let file = source_file.rsplit('/').next().unwrap_or_default();
        match self {
            Self::Script(it) if it.shows_file && !file.is_empty() => format!("{function} ({file})"),
            _ => function.to_owned(),
        }
    }

    /// Undoes a title and a mark: the kind, the function, and the name of its file.
    pub fn parse(text: &str) -> (Self, &str, &str) {
        let marked = Self::marked().find_map(|kind| Some((kind, text.strip_suffix(kind.mark())?)));
        let (kind, title) = marked.unwrap_or((Self::Native, text));
        let parts = title.strip_suffix(')').and_then(|it| it.split_once(" ("));
        let shows_file = matches!(kind, Self::Script(language) if language.shows_file);
        let is_a_name =
            |(_, file): &(&str, &str)| shows_file && !file.is_empty() && !file.contains('/');
        let (function, file) = parts.filter(is_a_name).unwrap_or((title, ""));
        (kind, function, file)
    }
}
