//! [`MaybeDeferred`], a value that is either parsed already, or is parsed when it is first read.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::sync::{Arc, LazyLock};

use crate::diagnostic::SourceFile;

/// Dereferences to a `T`, so readers cannot tell when it was parsed.
#[derive(Clone)]
pub enum MaybeDeferred<T> {
    Parsed(T),
    Deferred(Arc<DeferredValue<T>>),
}

/// The text of a value, and the function that parses it.
pub struct DeferredValue<T> {
    source: Arc<SourceFile>,
    range: Range<usize>,
    value: LazyLock<T, Box<dyn FnOnce() -> T + Send>>,
}

impl<T> MaybeDeferred<T> {
    /// Creates the value of `range` in `source`. The first read calls `parse` for it.
    pub fn defer(
        source: Arc<SourceFile>,
        range: Range<usize>,
        parse: impl FnOnce() -> T + Send + 'static,
    ) -> Self {
        Self::Deferred(Arc::new(DeferredValue {
            source,
            range,
            value: LazyLock::new(Box::new(parse)),
        }))
    }

    fn get_deferred_text(&self) -> Option<&str> {
        match self {
            Self::Parsed(_) => None,
            Self::Deferred(deferred) => Some(&deferred.source.text[deferred.range.clone()]),
        }
    }
}

impl<T> Deref for MaybeDeferred<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Self::Parsed(value) => value,
            Self::Deferred(deferred) => &deferred.value,
        }
    }
}

impl<T: Clone> DerefMut for MaybeDeferred<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        match self {
            Self::Parsed(value) => value,
            Self::Deferred(deferred) => {
                *self = Self::Parsed(T::clone(&deferred.value));
                self
            }
        }
    }
}

/// Two deferred values with the same text are equal without being parsed.
impl<T: PartialEq> PartialEq for MaybeDeferred<T> {
    fn eq(&self, other: &Self) -> bool {
        let text = self.get_deferred_text();
        (text.is_some() && text == other.get_deferred_text()) || **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for MaybeDeferred<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, formatter)
    }
}
