//! Splits one of kpt's comments into text that is known now, and references for `kpt live apply`.

use crate::engine::coerce;
use crate::engine::model::{ReadError, SourceValue, Task, taint};
use crate::engine::source::{SourceReader, read_source};
use crate::rules::Operation;
use crate::yaml::Text;

/// A comment with at least one reference that has no value yet.
pub(super) struct DeferredComment {
    /// The text with a token for each of `references`. `None` if kpt replaces the whole field.
    pub placeholder: Option<SourceValue>,
    pub references: Vec<DeferredReference>,
}

/// A reference that becomes an entry of kpt's annotation.
pub(super) struct DeferredReference {
    /// The index in the sources of the rule.
    pub source_index: usize,
    pub token: Option<Text>,
}

/// Splits the comment of `task`. Without a `reader`, all of its references are deferred.
pub(super) fn split_comment<'a>(
    mut reader: Option<SourceReader<'_, 'a>>,
    task: &Task<'a>,
) -> Result<DeferredComment, ReadError> {
    let Operation::Join(literals) = &task.rule().operation else {
        let reference = DeferredReference {
            source_index: 0,
            token: None,
        };
        return Ok(DeferredComment {
            placeholder: None,
            references: vec![reference],
        });
    };
    let mut placeholder = SourceValue::default();
    let mut known_texts = Vec::new();
    for source_index in 0..task.sources.len() {
        let result = reader
            .as_mut()
            .map(|reader| read_source(reader, task, source_index));
        known_texts.push(match result {
            None | Some(Err(ReadError::FieldNotFound(_) | ReadError::NotReady(_))) => None,
            Some(result) => {
                let source = result?;
                taint::add_taints(&mut placeholder.taints, &source.taints);
                placeholder.read_fields.extend(source.read_fields);
                Some(coerce::convert_to_text(&source.value, task.syntax())?)
            }
        });
    }

    let token_prefix = choose_token_prefix(literals, &known_texts);
    let mut text = literals[0].to_string();
    let mut references = Vec::new();
    for (source_index, known_text) in known_texts.iter().enumerate() {
        let token = format!("{token_prefix}{source_index}}}");
        text.extend([
            known_text.as_deref().unwrap_or(&token),
            &literals[source_index + 1],
        ]);
        if known_text.is_none() {
            let token = Some(token.into());
            references.push(DeferredReference {
                source_index,
                token,
            });
        }
    }
    placeholder.value = text.into();
    Ok(DeferredComment {
        placeholder: Some(placeholder),
        references,
    })
}

/// kpt replaces every occurrence of a token, so the prefix must not occur in the other text.
fn choose_token_prefix(literals: &[Text], known_texts: &[Option<Text>]) -> String {
    let mut other_text = literals[0].to_string();
    for (known_text, literal) in known_texts.iter().zip(&literals[1..]) {
        other_text.extend([known_text.as_deref().unwrap_or_default(), literal]);
    }
    let mut token_prefix = String::from("${ref");
    while other_text.contains(&token_prefix) {
        token_prefix.push('_');
    }
    token_prefix
}
