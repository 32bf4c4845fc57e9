//! Opening files that anybody may have put there, and naming those that are open.

mod kept;
mod offset;
mod open;
mod place;
mod text;
mod truncation;

pub use self::open::{HANDLE, MAX_LINKS, descriptor_path, open_at_once};
pub use kept::{Kept, status};
pub use offset::FileOffset;
pub use place::{Folder, Resolved, TEMPORARY_PREFIX};
pub use text::read_text;
