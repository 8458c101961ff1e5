//! Reads text of at most [`MAX_INPUT_BYTES`] into a [`SourceFile`].

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::paths::{build_io_error, to_display_path};
use crate::diagnostic::{Diagnostic, DiagnosticKind, SourceFile};
use crate::encoding;
use crate::limits::{MAX_INPUT_BYTES, format_byte_count};

/// Reads the file at `path`. Diagnostics refer to it by its display path.
pub fn read_source_file(path: &Path) -> Result<Arc<SourceFile>, Diagnostic> {
    let file = File::open(path).map_err(|error| build_io_error("read", path, &error))?;
    let size_hint = file.metadata().map_or_default(|metadata| metadata.len());
    let name = to_display_path(path).display().to_string();
    read_text(&name, file, size_hint)
}

/// Reads `reader` to its end. Diagnostics refer to it as `name`.
///
/// `size_hint` is the expected number of bytes, or zero if that is unknown.
pub fn read_text(
    name: &str,
    reader: impl Read,
    size_hint: u64,
) -> Result<Arc<SourceFile>, Diagnostic> {
    let bytes = read_bytes(name, reader, size_hint)?;
    // UTF-8 is not copied, and keeps its byte order mark for the output.
    let text = String::from_utf8(bytes).or_else(|error| {
        if let Some(text) = encoding::decode_text(error.as_bytes()) {
            return Ok(text.into_owned());
        }
        let offset = error.utf8_error().valid_up_to();
        Err(
            Diagnostic::error(format!("{name} is not valid UTF-8 at byte offset {offset}"))
                .with_kind(DiagnosticKind::Syntax)
                .with_help("convert the input to UTF-8"),
        )
    })?;
    Ok(SourceFile::new(name, text))
}

fn read_bytes(name: &str, reader: impl Read, size_hint: u64) -> Result<Vec<u8>, Diagnostic> {
    if size_hint > MAX_INPUT_BYTES as u64 {
        return Err(build_size_limit_error(name));
    }

    // One extra byte distinguishes input that exceeds the limit from input that equals it.
    let mut reader = reader.take(MAX_INPUT_BYTES as u64 + 1);
    let mut bytes = Vec::with_capacity(size_hint as usize);
    if let Err(error) = reader.read_to_end(&mut bytes) {
        // Memory can run out before the limit is reached. If the input exceeds the limit, that is
        // the more useful error, so free the buffer and count the remaining bytes.
        drop(bytes);
        let exceeds_limit = error.kind() == io::ErrorKind::OutOfMemory
            && io::copy(&mut reader, &mut io::sink()).is_ok()
            && reader.limit() == 0;
        if exceeds_limit {
            return Err(build_size_limit_error(name));
        }
        let diagnostic = Diagnostic::io_error("read", Path::new(name), error);
        return Err(diagnostic.with_kind(DiagnosticKind::Io));
    }
    if reader.limit() == 0 {
        return Err(build_size_limit_error(name));
    }
    Ok(bytes)
}

fn build_size_limit_error(name: &str) -> Diagnostic {
    let limit = format_byte_count(MAX_INPUT_BYTES);
    Diagnostic::error(format!("{name} exceeds the size limit of {limit}"))
        .with_kind(DiagnosticKind::LimitExceeded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn read_text_reads_all_input_for_any_size_hint() {
        for size_hint in [0, 2, 5, 100] {
            let source = read_text("input", "a: 1\n".as_bytes(), size_hint).unwrap();
            assert_eq!(source.text, "a: 1\n", "{size_hint}");
        }
    }

    #[test]
    fn read_text_rejects_size_hint_above_limit() {
        let error = read_text("input", io::empty(), MAX_INPUT_BYTES as u64 + 1).unwrap_err();
        assert_eq!(error.kind, DiagnosticKind::LimitExceeded);
    }

    #[test]
    fn read_text_reports_offset_of_invalid_utf8() {
        let error = read_text("input", b"abc\xff".as_slice(), 0).unwrap_err();
        assert_eq!(error.kind, DiagnosticKind::Syntax);
        assert!(error.message.contains(" 3"), "{error}");
    }
}
