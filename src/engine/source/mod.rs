//! Reads the sources of a task: literals, files, and fields of resources in the stream or outside.

mod external;
mod normalize;
mod reader;
mod value;
mod variables;

pub use external::record_potential_reads;
pub use normalize::compute_final_name;
pub use reader::SourceReader;
pub use value::read_source;
