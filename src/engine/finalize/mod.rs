//! After all writes: updates the render record and kpt's annotation of each target, or removes
//! them.

mod annotations;
mod group;
mod keys;
mod kpt_annotation;
mod record_writer;
mod replaced_rules;
mod secret_fields;

pub use group::finalize_group;
