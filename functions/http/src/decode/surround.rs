//! What a reply says beside its items.

use tidemark_core::decode::json::Record;

use crate::api::plain;

/// What is looked at for signs of an error or of more pages.
const DEEPEST: usize = 4;
const MOST_FIELDS: usize = 500;

/// The body without its items. It is empty for a bare array and for NDJSON.
#[derive(Default)]
pub(crate) struct Surround(String);

pub(crate) struct Field<'a> {
    /// Dotted.
    pub path: String,
    /// As [`plain`] writes them.
    pub name: String,
    pub parent: String,
    /// JSON text.
    pub value: &'a str,
}

impl Surround {
    pub(super) fn new(text: String) -> Self {
        Self(text)
    }

    pub(crate) fn record(&self) -> Option<Record<'_>> {
        Record::at_any_depth(&self.0)
    }

    /// The JSON text at a dotted path.
    pub(crate) fn raw(&self, path: &str) -> Option<&str> {
        self.record()?.raw(path)
    }

    pub(crate) fn fields(&self) -> Vec<Field<'_>> {
        self.record().map_or_else(Vec::new, |record| fields_of(&record))
    }
}

/// The members of a record and of the objects inside it, the outermost first.
pub(super) fn fields_of<'a>(record: &Record<'a>) -> Vec<Field<'a>> {
    let (mut fields, mut level) = (Vec::new(), vec![(String::new(), String::new(), record.clone())]);
    for _ in 0..DEEPEST {
        for (prefix, parent, object) in std::mem::take(&mut level) {
            for (name, value) in object.members().take(MOST_FIELDS.saturating_sub(fields.len())) {
                let field = Field { path: format!("{prefix}{name}"), name: plain(name), parent: parent.clone(), value };
                let inner = value.starts_with('{').then(|| Record::at_any_depth(value)).flatten();
                level.extend(inner.map(|inner| (format!("{}.", field.path), field.name.clone(), inner)));
                fields.push(field);
            }
        }
    }
    fields
}
