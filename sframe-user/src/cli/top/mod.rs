//! The live view of `sframe top`.

mod arguments;
mod capture;
mod draw;
mod screen;
mod view;
mod window;

pub use arguments::Arguments;
pub use screen::Screen;
pub use view::{Request, View};
pub use window::Window;
