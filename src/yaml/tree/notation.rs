//! [`Notation`]: the tag or the spelling that a node has in the source text, in two bytes.
//!
//! A node has no room for a pointer, and few scalars have a spelling that differs from the
//! canonical text of their value. So those spellings are interned, and a node stores an index.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;

use super::text::Text;

/// Grows only with distinct spellings, and to at most `u16::MAX` of them.
static SPELLINGS: LazyLock<Mutex<IndexSet<Text>>> = LazyLock::new(Mutex::default);

/// A YAML tag other than those of the core schema, such as `!!str` and `!!int`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagKind {
    /// A tag that only some program can resolve, such as `!vault`.
    Application,
    /// `!!binary`.
    Binary,
    /// A tag that does not change the value, such as `!!timestamp`.
    Standard,
}

/// The source text of a number or boolean, compared with the canonical text of its value, which is
/// its JSON.
#[derive(Debug, PartialEq, Eq)]
pub enum Spelling {
    Canonical,
    /// Differs from the canonical text, as `1.10`, `0755` and `True` do.
    Custom(Text),
    /// Differs from the canonical text, and the table of spellings was full.
    Unknown,
}

/// A [`TagKind`] or a [`Spelling`]. No node has both, since a tagged scalar is a string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notation(u16);

impl Notation {
    const NONE: Self = Self(0);
    const APPLICATION_TAG: Self = Self(1);
    const BINARY_TAG: Self = Self(2);
    const STANDARD_TAG: Self = Self(3);
    const UNKNOWN_SPELLING: Self = Self(4);
    /// The code of the first element of [`SPELLINGS`].
    const FIRST_SPELLING_CODE: u16 = 5;

    /// Returns the notation of a node with `tag`.
    pub fn from_tag(tag: Option<TagKind>) -> Self {
        match tag {
            None => Self::NONE,
            Some(TagKind::Application) => Self::APPLICATION_TAG,
            Some(TagKind::Binary) => Self::BINARY_TAG,
            Some(TagKind::Standard) => Self::STANDARD_TAG,
        }
    }

    /// Returns the notation of a scalar whose `spelling` is not canonical.
    pub fn from_spelling(spelling: &str) -> Self {
        let mut spellings = lock_spellings();
        let index = spellings.get_index_of(spelling).unwrap_or(spellings.len());
        let Ok(code) = u16::try_from(index + usize::from(Self::FIRST_SPELLING_CODE)) else {
            return Self::UNKNOWN_SPELLING;
        };
        if index == spellings.len() {
            spellings.insert(spelling.into());
        }
        Self(code)
    }

    /// Returns the tag, if there is one.
    pub fn get_tag(self) -> Option<TagKind> {
        match self {
            Self::APPLICATION_TAG => Some(TagKind::Application),
            Self::BINARY_TAG => Some(TagKind::Binary),
            Self::STANDARD_TAG => Some(TagKind::Standard),
            _ => None,
        }
    }

    /// Returns the spelling, which is canonical for a tagged node.
    pub fn get_spelling(self) -> Spelling {
        match self.0.checked_sub(Self::FIRST_SPELLING_CODE) {
            Some(index) => Spelling::Custom(lock_spellings()[usize::from(index)].clone()),
            None if self == Self::UNKNOWN_SPELLING => Spelling::Unknown,
            None => Spelling::Canonical,
        }
    }
}

fn lock_spellings() -> MutexGuard<'static, IndexSet<Text>> {
    SPELLINGS.lock().unwrap_or_else(PoisonError::into_inner)
}
