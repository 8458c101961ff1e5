//! Seeded property tests of `krm_splice::render`. Third-party parsers verify its output.

mod edited_output;
mod editing;
mod embedded;
mod large_streams;
mod patched_lists;
mod paths;
mod rerendering;
mod strategies;
mod support;
