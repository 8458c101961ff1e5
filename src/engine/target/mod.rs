//! Finds, checks and writes the fields of one target.

mod conversion;
pub mod escaping;
pub mod images;
pub mod layer_effects;
pub mod locate;
pub mod overrides;
pub mod search;
pub mod shifted_indexes;
mod state;
mod token_index;
mod unreplayed_overrides;
pub mod validate;
pub mod write;

pub use conversion::{convert_between_base64_fields, get_scalar_type, parse_unquoted_scalar};
pub use state::{Derivation, FieldWrite, LocalSourceUse, TargetState, TargetStates, WriteContent};
pub use token_index::TokenIndex;
