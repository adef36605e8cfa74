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
                // Each relationship here leads to a user.
                Some((relationship, _)) if value.is_null() => record[relationship] = value,
                Some((relationship, field)) => {
                    let id = row.get(&format!("{relationship}Id")).to_json();
                    let url = format!("{}/sobjects/User/{}", self.base, id.as_str().unwrap_or_default());
                    record[relationship] = json!({ "attributes": { "type": "User", "url": url }, field: value });
                }
                None => record[name] = value,
            }
        }
        record
    }
}
