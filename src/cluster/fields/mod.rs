//! Compares the fields of a rendered object with those of its live version, and builds the patch.
//!
//! Nothing here sends a request.

mod align;
mod compare;
mod embedded;
mod locate;
mod ownership;
mod patch;
mod quantity;

pub use compare::{Certainty, compare_applied_object, compare_written_field};
pub use embedded::WrittenDocument;
pub use locate::{LocatedField, locate_fields};
pub use ownership::build_ownership_patch;
pub use patch::build_merge_patch;
