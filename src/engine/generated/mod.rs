//! Puts the resources that `ObjectTemplate`s generate into the stream, in place of those that a
//! previous run generated.

mod edits;
mod outputs;

pub use outputs::{PreviousOutputs, collect_allowed_taints};
