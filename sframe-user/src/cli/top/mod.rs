//! `sframe top`, and its live view.

mod capture;
mod draw;
mod run;
mod screen;
mod view;
mod window;

pub use run::{Arguments, run};
use screen::Screen;
use view::{Request, View};
use window::Window;
