//! Writes Avro's binary form, for the types that Salesforce's events have.

use std::collections::BTreeMap;

use serde_json::Value;

/// Panics if `value` does not fit `schema`.
pub(super) fn encode(schema: &Value, value: &Value) -> Vec<u8> {
    let mut writer = Writer::default();
    writer.learn(schema);
    writer.write(schema, value);
    writer.bytes
}

#[derive(Default)]
struct Writer<'a> {
    named: BTreeMap<&'a str, &'a Value>,
    bytes: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn learn(&mut self, schema: &'a Value) {
        if let (Some("record" | "enum"), Some(name)) = (schema["type"].as_str(), schema["name"].as_str()) {
            self.named.insert(name, schema);
        }
        let members = schema.as_object().into_iter().flat_map(|members| members.values());
        members.chain(list(schema)).for_each(|inner| self.learn(inner));
    }

    fn write(&mut self, schema: &'a Value, value: &Value) {
        if let Some(union) = schema.as_array() {
            let index = union.iter().position(|variant| (variant == "null") == value.is_null()).expect("a variant");
            self.long(index as i64);
            return self.write(&union[index], value);
        }
        match schema.as_str().or(schema["type"].as_str()).expect("a type") {
            "null" => {}
            "boolean" => self.bytes.push(value.as_bool().expect("a boolean").into()),
            "int" | "long" => self.long(value.as_i64().expect("an integer")),
            "double" => self.bytes.extend(value.as_f64().expect("a number").to_le_bytes()),
            "string" => {
                let text = value.as_str().expect("a string");
                self.long(text.len() as i64);
                self.bytes.extend(text.as_bytes());
            }
            "enum" => self.long(list(&schema["symbols"]).iter().position(|it| it == value).expect("a symbol") as i64),
            "array" => {
                if !list(value).is_empty() {
                    self.long(list(value).len() as i64);
                    list(value).iter().for_each(|item| self.write(&schema["items"], item));
                }
                self.long(0);
            }
            "record" => {
                for field in list(&schema["fields"]) {
                    self.write(&field["type"], &value[field["name"].as_str().expect("a name")]);
                }
            }
            name => self.write(self.named[name.rsplit('.').next().unwrap_or(name)], value),
        }
    }

    fn long(&mut self, number: i64) {
        prost::encoding::encode_varint(((number << 1) ^ (number >> 63)) as u64, &mut self.bytes);
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
