//! The `variables` of `Splice`s: which definition an object takes, and the syntax of references.
//!
//! Each string is scanned once for all variables, so the time does not depend on their number.
//! `plan` creates one task for each variable that a field refers to. `execute` writes the field
//! when the last of them has its value.

mod expand;
mod index;
mod scan;

pub use expand::{check_source_keys_unchanged, expand_variable_lists};
pub use index::{VariableIndex, VariableScope};
pub use scan::{Part, Reference, may_contain_reference, scan_text};
