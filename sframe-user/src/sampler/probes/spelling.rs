//! Probes as people write them.

use std::{fmt, str::FromStr};

use crate::sys::text::printable;

const FORMS: &str = "write syscall:NAME, uprobe:FILE:SYMBOL, usdt:FILE:PROVIDER:NAME, tracepoint:GROUP:NAME \
                     or kprobe:FUNCTION";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Spelling {
    Uprobe { file: String, symbol: String },
    Usdt { file: String, provider: String, name: String },
    Tracepoint { group: String, name: String },
    Kprobe { function: String },
    SystemCall { name: String },
}

impl FromStr for Spelling {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, rest) = text.split_once(':').unwrap_or_default();
        // The last part keeps its colons, for names such as `std::vector::push_back`.
        let parts: Vec<&str> = rest.splitn(if kind == "usdt" { 3 } else { 2 }, ':').collect();
        let is_word = |part: &str| {
            part.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.*?".contains(letter))
        };
        let spelling = match (kind, &parts[..]) {
            _ if parts.contains(&"") => None,
            ("uprobe", &[file, symbol]) => {
                Some(Self::Uprobe { file: file.into(), symbol: symbol.into() })
            }
            ("usdt", &[file, provider, name]) => {
                Some(Self::Usdt { file: file.into(), provider: provider.into(), name: name.into() })
            }
            ("tracepoint", &[group, name]) if is_word(group) && is_word(name) => {
                Some(Self::Tracepoint { group: group.into(), name: name.into() })
            }
            ("kprobe", &[function]) if is_word(function) => {
                Some(Self::Kprobe { function: function.into() })
            }
            ("syscall", &[name]) if is_word(name) => Some(Self::SystemCall { name: name.into() }),
            _ => None,
        };
        spelling.ok_or(FORMS)
    }
}

impl fmt::Display for Spelling {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&printable(&match self {
            Self::Uprobe { file, symbol } => format!("uprobe:{file}:{symbol}"),
            Self::Usdt { file, provider, name } => format!("usdt:{file}:{provider}:{name}"),
            Self::Tracepoint { group, name } => format!("tracepoint:{group}:{name}"),
            Self::Kprobe { function } => format!("kprobe:{function}"),
            Self::SystemCall { name } => format!("syscall:{name}"),
        }))
    }
}
