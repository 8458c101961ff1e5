//! The public Rust API. It exposes no type of the other modules except two plain enums.

mod diagnostic;
mod renderer;

pub use diagnostic::{Diagnostic, Error, ResourceRef};
pub use renderer::{RenderOutput, Renderer, render};
