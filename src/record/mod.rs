//! The annotations that a run stores for later runs: the render record and the `generated-by`
//! marker. Users commit them, so every released version must stay readable.
//! `docs/render-record.md` describes the format.

mod checksum;
mod field_entry;
mod generated_by;
mod key_entry;
mod legacy;
mod optional_keys;
mod render_record;
mod rendered_text;
mod source_entry;

pub use checksum::{ChecksumLength, compute_checksum, compute_value_checksum};
pub use field_entry::{EntryContent, FieldEntry, NullForm, UNKNOWN_DECLARER, ValueEntry};
pub use generated_by::GeneratedBy;
pub use key_entry::KeyEntry;
pub use legacy::{LegacyContent, LegacyEntry};
pub use render_record::RenderRecord;
pub use rendered_text::{
    Fingerprint, FingerprintKind, Occurrence, RenderedText, TokenSpan, count_lines,
};
pub use source_entry::SourceEntry;
