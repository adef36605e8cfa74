//! Config errors, which name the file, the line and the remedy.

use std::fmt;

use crate::model::did_you_mean;

/// A mistake that does not yet know its file, and perhaps not its line.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub(crate) message: Box<str>,
    /// The keys that lead to it, outermost first.
    pub(crate) path: Vec<String>,
    pub(crate) line: Option<usize>,
    /// If `path` is not in the file: the keys beside it that may have led to this.
    pub(crate) causes: &'static [&'static str],
    /// For an unknown key: the key, and the ones that would do.
    pub(crate) unknown: Option<(String, Vec<&'static str>)>,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into().into(), path: Vec::new(), line: None, causes: &[], unknown: None }
    }

    pub(crate) fn at(key: impl ToString, message: impl Into<String>) -> Self {
        Self::new(message).within(key)
    }

    pub(crate) fn within(mut self, key: impl ToString) -> Self {
        self.path.insert(0, key.to_string());
        self
    }

    pub(crate) fn caused_by(self, causes: &'static [&'static str]) -> Self {
        Self { causes, ..self }
    }

    pub(crate) fn on_line(mut self, line: usize) -> Self {
        self.line.get_or_insert(line);
        self
    }
}

/// Fails with a problem at `key` if `is_wrong`.
pub(crate) fn refuse(is_wrong: bool, key: impl ToString, message: impl Into<String>) -> Result<(), Problem> {
    if is_wrong { Err(Problem::at(key, message)) } else { Ok(()) }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(formatter, "{}: ", self.path.join("."))?;
        }
        match &self.unknown {
            Some((key, known)) => {
                let hint = did_you_mean(key, known.iter().copied());
                write!(formatter, "unknown key `{key}`{hint}; remove it or use one of: {}", known.join(", "))
            }
            None => formatter.write_str(&self.message),
        }
    }
}

impl std::error::Error for Problem {}

impl serde::de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self { unknown: Some((key.to_owned(), known.to_vec())), ..Self::new("") }
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        let hint = did_you_mean(value, known.iter().copied());
        Self::new(format!("`{value}` is not known{hint}; use one of: {}", known.join(", ")))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(format!("`{key}` is missing; add it"))
    }
}
