//! Executes the tasks of a plan: reads their sources and writes their fields.

mod compute;
mod deferral;
mod errors;
mod executor;
mod interpolate;
mod keys;
mod local_sources;
mod trace;
mod update;
mod yaml_default;

pub use executor::execute_plan;
