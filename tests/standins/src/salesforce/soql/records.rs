//! The rows that a query found. They become JSON a page at a time, since most of a large result is never asked for.

use std::ops::Range;

use serde_json::{Value as Json, json};

use crate::salesforce::schema::{Field, FieldType, Row};

pub(in crate::salesforce) struct Records {
    pub(super) object: String,
    pub(super) base: String,
    pub(super) fields: Vec<Field>,
    pub(super) rows: Vec<Row>,
    /// Whether `totalSize` is known when there are several pages.
    pub(in crate::salesforce) is_counted: bool,
}

impl Records {
    pub(in crate::salesforce) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(in crate::salesforce) fn to_json(&self, range: Range<usize>) -> Json {
        self.rows[range].iter().map(|row| self.record(row)).collect()
    }

    fn record(&self, row: &Row) -> Json {
        let url = format!("{}/sobjects/{}/{}", self.base, self.object, row.id);
        let mut record = json!({ "attributes": { "type": self.object, "url": url } });
        for Field { name, kind, .. } in &self.fields {
            let value =
                if *kind == FieldType::Base64 { json!(format!("{url}/{name}")) } else { row.get(name).to_json() };
            let value = if row.blank.as_ref() == Some(name) { Json::Null } else { value };
            match name.split_once('.') {
                // The only relationship here leads to a user.
                Some((relationship, field)) => {
                    record[relationship] = json!({ "attributes": { "type": "User" }, field: value });
                }
                None => record[name] = value,
            }
        }
        record
    }
}
