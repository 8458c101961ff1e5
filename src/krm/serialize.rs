//! Serializes resources into a new stream or ResourceList, with their original comments.
//!
//! To write resources back into the text that they were read from, use `Stream::rewrite`.

use std::fmt;

use super::resource::Resource;
use crate::diagnostic::Diagnostic;
use crate::parallel;
use crate::yaml::{self, Node};

/// Serializes `resources` as YAML documents that are separated by `---`.
pub fn to_plain_stream(resources: &[Resource]) -> Result<impl fmt::Display, Diagnostic> {
    Ok(join_documents(parallel::try_map(
        resources,
        Resource::to_yaml,
    )?))
}

/// Separates `documents`, each of which ends with a line break, with `---`.
pub fn join_documents(documents: Vec<String>) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        for (index, document) in documents.iter().enumerate() {
            if index > 0 {
                f.write_str("---\n")?;
            }
            f.write_str(document)?;
        }
        Ok(())
    })
}

/// Serializes the input for another function: a ResourceList with `config` as `functionConfig`.
pub fn to_resource_list(resources: &[Resource], config: &Node) -> Result<String, Diagnostic> {
    const HEADER: &str = "apiVersion: config.kubernetes.io/v1\nkind: ResourceList\n";
    let items = parallel::try_map(resources, to_list_item)?.concat();
    let function_config = yaml::to_document(&Node::from_iter([("functionConfig", config.clone())]));
    if items.is_empty() {
        Ok(format!("{HEADER}items: []\n{function_config}"))
    } else {
        Ok(format!("{HEADER}items:\n{items}{function_config}"))
    }
}

/// Serializes `resource` as an element of a block list. Empty lines are not indented.
fn to_list_item(resource: &Resource) -> Result<String, Diagnostic> {
    let mut item = String::new();
    for (index, line) in resource.to_yaml()?.split_inclusive('\n').enumerate() {
        if index == 0 {
            item.push_str("- ");
        } else if line != "\n" {
            item.push_str("  ");
        }
        item.push_str(line);
    }
    Ok(item)
}
