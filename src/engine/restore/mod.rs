//! Turns a rendered resource back into its authored form, using its render record, and describes
//! rendered fields for the next record. The two directions share how fields are identified.
//!
//! Restoring runs before planning, so the evaluator sees what a first run would see.

mod ambiguity;
mod apply;
mod created;
mod describe;
mod edits;
mod inventory;
mod keys;
mod legacy;
mod matching;
mod previous;
mod resource;
mod unmatched;

pub use describe::{RenderedField, describe_string, finish_entries};
pub use previous::{PreviousRender, Retention};
pub use resource::restore_resource;
