//! Base64, SHA-256 and text decoding, in the formats that Kubernetes and its tools use.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

/// Encodes `bytes` as standard, padded base64 on one line.
pub fn to_base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Decodes standard, padded base64. Returns `None` if `encoded` is invalid.
///
/// Whitespace is ignored, because kustomize wraps long values over several lines.
pub fn from_base64(encoded: &[u8]) -> Option<Vec<u8>> {
    let without_whitespace: Vec<u8> = encoded
        .iter()
        .copied()
        .filter(|byte| !byte.is_ascii_whitespace())
        .collect();
    BASE64_STANDARD.decode(without_whitespace).ok()
}

/// Returns whether Kubernetes accepts `text` as base64, which allows line breaks but no spaces.
pub fn is_base64(text: &[u8]) -> bool {
    !text.iter().any(|byte| b" \t\x0c".contains(byte)) && from_base64(text).is_some()
}

/// Returns the SHA-256 digest of `bytes` as 64 lowercase hexadecimal digits.
pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Decodes `bytes` as UTF-8, or as UTF-16 after a byte order mark, and removes that mark.
///
/// Returns `None` if `bytes` is malformed in that encoding.
pub fn decode_text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    if has_errors { None } else { Some(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_base64_ignores_whitespace_and_requires_padding() {
        let cases = [
            ("aGVsbG8=", Some("hello")),
            ("aGVs\n  bG8=\n", Some("hello")),
            ("", Some("")),
            ("aGVsbG8", None),
            ("a!==", None),
        ];
        for (encoded, expected) in cases {
            let decoded = from_base64(encoded.as_bytes());
            assert_eq!(decoded.as_deref(), expected.map(str::as_bytes), "{encoded}");
        }
    }

    #[test]
    fn decode_text_follows_the_byte_order_mark() {
        let cases: [(&[u8], _); 5] = [
            (b"\xc3\xa9", Some("é")),
            (b"\xef\xbb\xbf\xc3\xa9", Some("é")),
            (b"\xff\xfe\xe9\x00", Some("é")),
            (b"\xfe\xff\x00\xe9", Some("é")),
            (b"\xe9", None),
        ];
        for (bytes, expected) in cases {
            assert_eq!(decode_text(bytes).as_deref(), expected, "{bytes:?}");
        }
    }

    #[test]
    fn sha256_hex_matches_standard_test_vector() {
        assert_eq!(
            sha256_hex(b"abc"),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        );
    }
}
