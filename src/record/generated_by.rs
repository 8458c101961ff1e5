//! The annotation `krm-splice.dev/generated-by`, which marks the output of an `ObjectTemplate`.

use std::fmt;

use crate::krm::{ObjectRef, Resource, annotations};

/// The value of the annotation: `[NAMESPACE/]NAME` and then the other fields in order,
/// separated by spaces. Older releases wrote fewer of them.
#[derive(Clone, Copy, Default)]
pub struct GeneratedBy<'a> {
    /// The name of the template, after its namespace if that differs from the output's.
    pub template: &'a str,
    /// The checksum of the resource as the template generated it.
    pub generated_checksum: Option<&'a str>,
    /// The checksum of the resource after other rules wrote to it.
    pub output_checksum: Option<&'a str>,
    /// Like `output_checksum`, for only the fields that the template generated.
    pub fields_checksum: Option<&'a str>,
    /// The name that the template gave the resource.
    pub name: Option<&'a str>,
}

impl<'a> GeneratedBy<'a> {
    /// Reads the annotation of `resource`, if it has one.
    pub fn parse(resource: &'a Resource) -> Option<Self> {
        let mut words = resource
            .annotation_text(annotations::GENERATED_BY)?
            .splitn(5, ' ');
        Some(Self {
            template: words.next()?,
            generated_checksum: words.next(),
            output_checksum: words.next(),
            fields_checksum: words.next(),
            name: words.next(),
        })
    }

    /// Returns the name of the template without its namespace.
    pub fn template_name(&self) -> &'a str {
        self.template.rsplit('/').next().unwrap_or_default()
    }

    /// Returns a reference to the template, to be resolved relative to the output.
    pub fn to_template_ref(self) -> ObjectRef {
        let (namespace, name) = self.template.split_once('/').unwrap_or(("", self.template));
        ObjectRef {
            group: "templates.kluctl.io".into(),
            kind: "ObjectTemplate".into(),
            name: name.into(),
            namespace: namespace.into(),
        }
    }
}

impl fmt::Display for GeneratedBy<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.template)?;
        let words = [
            self.generated_checksum,
            self.output_checksum,
            self.fields_checksum,
            self.name,
        ];
        for word in words.into_iter().flatten() {
            write!(formatter, " {word}")?;
        }
        Ok(())
    }
}
