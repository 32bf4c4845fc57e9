/// Why a table, a function or a row cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the SFrame {0} is cut short")]
    Truncated(&'static str),
    #[error("not an SFrame table: its magic number is {0:#06x}")]
    BadMagic(u16),
    #[error("unknown SFrame version {0}")]
    UnknownVersion(u8),
    #[error("unknown SFrame flags {0:#04x}")]
    UnknownFlags(u8),
    #[error("unknown SFrame ABI {0}")]
    UnknownAbi(u8),
    #[error("the SFrame table has no function {0}")]
    NoSuchFunction(u32),
    #[error("SFrame function {0} has no relocation for its address")]
    MissingRelocation(u32),
    #[error("unknown SFrame FDE type {0}")]
    UnknownFdeType(u8),
    #[error("invalid SFrame field width code {0}")]
    BadWidth(u8),
    #[error("an SFrame row of this kind cannot have {0} data words")]
    BadWordCount(usize),
    #[error("invalid SFrame control word {0:#x}")]
    BadControlWord(u32),
}
