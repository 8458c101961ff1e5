//! [`ImageEdit`], an entry of a kustomization's `images`. It applies to the images in the
//! resources, and also to an image that a rule of a lower layer writes.

use regex::Regex;

use super::scalars::read_string;
use crate::yaml::{Node, PathSegment, Text};

/// An entry of a kustomization's `images`.
#[derive(Debug)]
pub struct ImageEdit {
    /// As in kustomize, the entry's name is a regular expression. An invalid one matches nothing.
    pattern: Option<Regex>,
    entry: Node,
}

impl ImageEdit {
    /// Compiles `entry`, which has the form `{name, newName?, newTag?, digest?, tagSuffix?}`.
    pub fn new(entry: &Node) -> Self {
        const VERSION: &str = "[a-zA-Z0-9_.{}-]*";
        let name = entry.get_str("name");
        Self {
            pattern: Regex::new(&format!("^{name}(:{VERSION})?(@sha256:{VERSION})?$")).ok(),
            entry: entry.clone(),
        }
    }

    /// Whether `path` is the image of a container, which `images` updates in any kind.
    pub fn is_container_image(path: &[PathSegment]) -> bool {
        let [
            ..,
            PathSegment::Key(list),
            PathSegment::Index(_),
            PathSegment::Key(key),
        ] = path
        else {
            return false;
        };
        key == "image" && matches!(list.as_str(), "containers" | "initContainers")
    }

    /// The node of the entry's `name`.
    pub fn get_name_node(&self) -> Node {
        self.entry.get("name").cloned().unwrap_or_default()
    }

    /// Returns the updated `image`, or `None` if the entry does not match it.
    pub fn apply(&self, image: &str) -> Option<String> {
        if !self.pattern.as_ref()?.is_match(image) {
            return None;
        }
        let (name, version) = split_image(image);
        let mut updated = self.get_text("newName").to_string();
        if updated.is_empty() {
            updated = name.into();
        }
        let tag_suffix = self.get_text("tagSuffix");
        if self.sets_version() {
            updated += &self.format_version();
        } else if tag_suffix.is_empty() {
            updated += version;
        } else {
            // The digest would not match the new tag.
            let tag = version.split('@').next().unwrap_or_default();
            updated += &format!(":{}{tag_suffix}", tag.trim_start_matches(':'));
        }
        Some(updated)
    }

    /// Whether the entry replaces the tag or the digest of the images that it matches.
    pub fn sets_version(&self) -> bool {
        !self.get_text("newTag").is_empty() || !self.get_text("digest").is_empty()
    }

    /// Whether the images `left` and `right` have the same tag and digest.
    pub fn has_same_version(left: &str, right: &str) -> bool {
        split_image(left).1 == split_image(right).1
    }

    /// Whether `image` has the name and the version that the entry produces.
    pub(super) fn may_have_produced(&self, image: &str) -> bool {
        let (name, version) = split_image(image);
        let has_name = match self.get_text("newName").as_str() {
            "" => self.apply(image).is_some(),
            new_name => new_name == name,
        };
        has_name && (!self.sets_version() || version == self.format_version())
    }

    /// Returns `newTag` and `digest` with their separators, as far as they are set.
    fn format_version(&self) -> String {
        let mut version = String::new();
        for (separator, key) in [(':', "newTag"), ('@', "digest")] {
            let text = self.get_text(key);
            if !text.is_empty() {
                version += &format!("{separator}{text}");
            }
        }
        version
    }

    fn get_text(&self, key: &str) -> Text {
        read_string(self.entry.get(key))
    }
}

/// Splits `image` into its name, and its tag and digest with their separators.
fn split_image(image: &str) -> (&str, &str) {
    // A colon before the first slash belongs to the registry's port.
    let path_start = image.find('/').unwrap_or(0);
    let path_length = image[path_start..].find([':', '@']);
    image.split_at(path_length.map_or(image.len(), |length| path_start + length))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parse_single_document;

    #[test]
    fn apply_replaces_name_tag_and_digest() {
        let cases = [
            ("app:1", "{name: app, newTag: 2}", Some("app:2")),
            (
                "app:1",
                "{name: app, newName: team/app}",
                Some("team/app:1"),
            ),
            ("app:1@sha256:a", "{name: app, newTag: b}", Some("app:b")),
            (
                "app:1",
                "{name: app, digest: 'sha256:a'}",
                Some("app@sha256:a"),
            ),
            (
                "host:80/app",
                "{name: 'host:80/app', newTag: b}",
                Some("host:80/app:b"),
            ),
            (
                "app:1@sha256:a",
                "{name: app, tagSuffix: -b}",
                Some("app:1-b"),
            ),
            ("team/app:1", "{name: app, newTag: b}", None),
        ];
        for (image, entry, expected) in cases {
            let edit = ImageEdit::new(&parse_single_document(entry).unwrap());
            assert_eq!(edit.apply(image).as_deref(), expected, "{entry}");
        }
    }
}
