//! A pattern for a field's values, in any case.

use serde::{Deserialize, Deserializer};
use wildmatch::WildMatch;

#[derive(Clone, Debug)]
pub(crate) enum Glob {
    /// ASCII, with no `*`. Most are, and comparing is several times as fast as matching.
    Plain(String),
    Any,
    Wild(WildMatch),
}

impl Glob {
    pub(crate) fn matches(&self, value: &str) -> bool {
        match self {
            Self::Plain(text) => {
                let mut rest = value.chars();
                let is_next = |own: char| rest.next().is_some_and(|it| own == '?' || own.eq_ignore_ascii_case(&it));
                text.chars().all(is_next) && rest.next().is_none()
            }
            Self::Any => true,
            Self::Wild(pattern) => pattern.matches(value),
        }
    }
}

impl<'de> Deserialize<'de> for Glob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match String::deserialize(deserializer)? {
            text if text == "*" => Self::Any,
            text if text.is_ascii() && !text.contains('*') => Self::Plain(text),
            text => Self::Wild(WildMatch::new_case_insensitive(&text)),
        })
    }
}
