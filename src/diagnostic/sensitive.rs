//! [`SensitiveText`], the parts of a diagnostic that quote the content of a value.
//!
//! The code that builds a diagnostic marks them without knowing where the value came from. They are
//! removed later, and only if that was a Secret.

/// The marked fragments of one diagnostic.
#[derive(Clone, Debug, Default)]
pub(super) struct SensitiveText {
    fragments: Vec<Fragment>,
    /// The help text that replaces a sensitive one.
    pub fallback_help: Option<String>,
}

#[derive(Clone, Debug)]
struct Fragment {
    text: String,
    /// What a redacted message has in place of `text`.
    replacement: String,
}

impl SensitiveText {
    /// Marks each occurrence of `text`.
    pub fn add(&mut self, text: String, replacement: String) {
        self.fragments.push(Fragment { text, replacement });
    }

    /// Whether `text` contains a marked fragment.
    pub fn occurs_in(&self, text: &str) -> bool {
        let mut fragments = self.fragments.iter();
        fragments.any(|fragment| text.contains(&fragment.text))
    }

    /// Replaces the marked fragments in `message`.
    pub fn redact_message(&self, message: &mut String) {
        for Fragment { text, replacement } in &self.fragments {
            *message = message.replace(text, replacement);
        }
    }
}
