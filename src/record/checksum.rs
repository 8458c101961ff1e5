//! The checksums that the stored annotations contain.

use crate::encoding;
use crate::yaml::{self, Node, Text};

/// How many hexadecimal digits of a SHA-256 digest a checksum keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChecksumLength {
    /// Enough that different texts never agree by chance.
    Full = 12,
    /// One byte, which cannot confirm a guess of Secret data.
    Short = 2,
}

impl ChecksumLength {
    /// Returns the length to use for a text that `is_secret` or not.
    pub fn from_secrecy(is_secret: bool) -> Self {
        if is_secret { Self::Short } else { Self::Full }
    }
}

/// Returns the checksum of `text`. A short checksum is a prefix of the full one.
pub fn compute_checksum(text: &str, length: ChecksumLength) -> Text {
    encoding::sha256_hex(text.as_bytes())[..length as usize].into()
}

/// Returns the checksum of a value of any type. The order of map keys does not affect it.
pub fn compute_value_checksum(value: &Node, length: ChecksumLength) -> Text {
    compute_checksum(&yaml::to_go_json(value), length)
}
