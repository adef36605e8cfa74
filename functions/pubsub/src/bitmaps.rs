//! Change Data Capture says which fields changed as bitmaps over the schema. This turns them into names.

use std::collections::BTreeMap;

use serde_json::Value;

const BITMAP_FIELDS: [&str; 3] = ["changedFields", "nulledFields", "diffFields"];

/// An event's fields in the schema's order.
pub(crate) struct FieldNames(Vec<Field>);

struct Field {
    name: String,
    /// Of a compound field, such as an address.
    parts: Vec<String>,
}

impl FieldNames {
    pub(crate) fn of(schema: &Value) -> Self {
        let mut records = BTreeMap::new();
        let field = |field| Field { name: name_of(field), parts: parts_of(type_of(field), &mut records) };
        Self(fields_of(schema).map(field).collect())
    }

    pub(crate) fn top_level(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|field| field.name.as_str())
    }

    /// An entry that is no bitmap over this schema stays as it came.
    pub(crate) fn expand_in(&self, header: &mut Value) {
        for name in BITMAP_FIELDS {
            let Some(Value::Array(entries)) = header.get_mut(name) else { continue };
            let expand = |entry: Value| match entry.as_str().and_then(|bitmap| self.names_in(bitmap)) {
                Some(names) => names.into_iter().map(Value::from).collect(),
                None => vec![entry],
            };
            *entries = std::mem::take(entries).into_iter().flat_map(expand).collect();
        }
    }

    /// `0x06` is fields 1 and 2, and `4-0x03` is parts 0 and 1 of field 4.
    fn names_in(&self, bitmap: &str) -> Option<Vec<String>> {
        let Some((position, bitmap)) = bitmap.split_once('-') else {
            return set_bits(bitmap)?.map(|bit| Some(self.0.get(bit)?.name.clone())).collect();
        };
        let Field { name, parts } = self.0.get(position.parse::<usize>().ok()?)?;
        set_bits(bitmap)?.map(|bit| Some(format!("{name}.{}", parts.get(bit)?))).collect()
    }
}

/// Lowest first. An object may have hundreds of fields, so no integer is wide enough.
fn set_bits(bitmap: &str) -> Option<impl Iterator<Item = usize>> {
    let digits: Vec<u32> = bitmap.strip_prefix("0x")?.chars().rev().map(|c| c.to_digit(16)).collect::<Option<_>>()?;
    Some((0..digits.len() * 4).filter(move |bit| digits[bit / 4] >> (bit % 4) & 1 == 1))
}

/// The fields of the record that a type holds. A record is spelled out once, and named after that.
fn parts_of(kind: &Value, records: &mut BTreeMap<String, Vec<String>>) -> Vec<String> {
    let unqualified = |name: &str| name.rsplit('.').next().unwrap_or(name).to_owned();
    match kind {
        Value::String(name) => records.get(&unqualified(name)).cloned().unwrap_or_default(),
        Value::Array(union) => union.iter().flat_map(|variant| parts_of(variant, records)).collect(),
        record => {
            for field in fields_of(record) {
                parts_of(type_of(field), records);
            }
            let parts: Vec<_> = fields_of(record).map(name_of).collect();
            records.insert(unqualified(&name_of(record)), parts.clone());
            parts
        }
    }
}

fn fields_of(record: &Value) -> impl Iterator<Item = &Value> {
    record["fields"].as_array().into_iter().flatten()
}

fn type_of(field: &Value) -> &Value {
    &field["type"]
}

fn name_of(named: &Value) -> String {
    named["name"].as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn bitmaps_may_be_wide_and_anything_else_is_kept() {
        let fields: Vec<_> = (0..200).map(|number| json!({"name": format!("F{number}"), "type": "string"})).collect();
        let wide = format!("0x8{}2", "0".repeat(48));
        let junk = json!(["Name", "0xZ", "999-0x1", "3-0x1", format!("0x1{}", "0".repeat(50)), 7]);
        let mut header = json!({"changedFields": [wide], "nulledFields": ["0x0"], "diffFields": junk});

        FieldNames::of(&json!({"fields": fields})).expand_in(&mut header);

        assert_eq!(header, json!({"changedFields": ["F1", "F199"], "nulledFields": [], "diffFields": junk}));
    }
}
