//! Evaluates substitution rules over a stream of resources.
//!
//! [`evaluate_stream`] is the entry point. The engine does no I/O: files arrive loaded, and
//! resources that the stream lacks come through [`ExternalSource`]. `docs/architecture.md` follows
//! one substitution through the stages, and lists the order in which these modules may import each
//! other.

mod coerce;
mod context;
mod editor;
mod errors;
mod execute;
mod finalize;
mod generated;
mod model;
mod pass;
mod plan;
mod renames;
mod restore;
mod run;
mod schedule;
mod source;
mod target;
mod templates;
mod unrender;
mod value_cache;
mod variables;
mod visibility;

pub use coerce::decode_file_text;
pub use model::{
    AllowedSecrets, EngineInput, EngineOptions, EngineOutput, ExternalRead, ExternalSource,
    ObjectRequest, TraceEntry, TraceSource, WriteState,
};
pub use run::evaluate_stream;
pub use unrender::unrender_stream;
