//! The documented limits on input size and on work.
//!
//! Every error that reports an exceeded limit contains the word "limit".

/// The size of one input stream, and the total size of the values that one run writes.
pub const MAX_INPUT_BYTES: usize = 1 << 30;
/// The size of one value or file, and the total size that the aliases of one document expand to.
pub const MAX_VALUE_BYTES: usize = 16 << 20;
/// The nesting depth of a document, a value or a path.
pub const MAX_NESTING_DEPTH: usize = 256;
/// The number of token occurrences in one string.
pub const MAX_TOKEN_COUNT: usize = 1_000_000;
/// The number of `..` segments in a path. Each multiplies the matches by the depth of the tree.
pub const MAX_DESCENDANT_SEGMENTS: usize = 2;
/// The product of the sizes of a path's unions, such as `[0,1]`.
pub const MAX_UNION_COMBINATIONS: usize = 100_000;
/// The number of operators in one Jinja tag or expression. Operator chains compile recursively.
pub const MAX_OPERATOR_COUNT: usize = 1_000;
/// The fuel of one template: one unit per instruction, and one per 64 bytes that it produces.
pub const MAX_TEMPLATE_FUEL: u64 = 4_000_000;
/// The number of rows in the matrix of one `ObjectTemplate`.
pub const MAX_MATRIX_ROWS: usize = 100_000;
/// The length of a chain of `ObjectTemplate`s in which each reads the output of the previous one.
pub const MAX_TEMPLATE_CHAIN_LENGTH: usize = 16;
/// The cost of the layers that one build includes more than once: for each further include, ten
/// units, and one for each name that a resource in its output has or had.
pub const MAX_REPEATED_INCLUDE_COST: usize = 250_000;
/// The number of diagnostics that are reported in full. The rest are only counted.
pub const MAX_DIAGNOSTICS_SHOWN: usize = 100;

/// Formats a limit such as [`MAX_VALUE_BYTES`] for a message, as in `16 MiB` or `1 GiB`.
pub fn format_byte_count(byte_count: usize) -> String {
    if byte_count >= 1 << 30 {
        format!("{} GiB", byte_count >> 30)
    } else {
        format!("{} MiB", byte_count >> 20)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_byte_count_selects_unit() {
        assert_eq!(format_byte_count(MAX_VALUE_BYTES), "16 MiB");
        assert_eq!(format_byte_count(MAX_INPUT_BYTES), "1 GiB");
    }
}
