//! Renders Jinja templates: string fields of a resource, and the rows of an `ObjectTemplate`.

mod expander;
mod field;
mod matrix;

pub use field::{RenderedField, build_template_error, render_field};
pub use matrix::expand_object_template;
