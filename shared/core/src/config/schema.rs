//! The config's JSON Schema, from the types that read it.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::connection::Proxy;
use super::settings::File;
use super::shape::PerType;
use super::source::GeneralKeys;
use super::timing::TimingKeys;
use super::types::{SHIPPED, TypeRow};
use super::values::{ApiName, BlobLocation, Endpoint, Length, NameOr, Size, StateLocation};

/// For a type that is read from text by code of its own.
macro_rules! described_as {
    ($($type:ty => $schema:tt,)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

described_as! {
    Length => {"type": ["string", "number"]},
    Size => {"type": ["string", "number"]},
    super::Sweeps => {"type": ["string", "number", "array"], "items": {"type": ["string", "number"]}},
    crate::model::Secret => {"type": ["string", "number", "boolean"], "writeOnly": true},
    super::SentTime => {"anyOf": [{"enum": ["rfc3339", "rfc3339_seconds", "seconds", "milliseconds"]}, {"type": "string"}]},
    Proxy => {"type": "string"},
    Endpoint => {"type": "string"},
    StateLocation => {"type": "string"},
    BlobLocation => {"type": "string"},
    ApiName => {"type": "string"},
}

impl<T: JsonSchema> JsonSchema for NameOr<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

pub(super) fn of<T: JsonSchema>() -> Value {
    let mut schema = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<T>();
    schema.remove("$schema");
    schema.remove("title");
    schema.to_value()
}

fn add_properties(schema: &mut Value, more: &Value) {
    for (name, property) in more["properties"].as_object().into_iter().flatten() {
        if schema["properties"][name].is_null() {
            schema["properties"][name] = property.clone();
        }
    }
}

/// The keys that not every source takes.
fn own_keys(row: &TypeRow) -> Value {
    let mut schema = (row.schema)();
    if (row.keys)().timing {
        add_properties(&mut schema, &of::<TimingKeys>());
    }
    schema
}

fn common() -> Value {
    let mut schema = of::<GeneralKeys>();
    schema["properties"]["type"]["enum"] = SHIPPED.iter().map(|row| row.name).collect();
    schema
}

/// The schema of the whole file.
pub fn schema() -> Value {
    let sources = SHIPPED.iter().map(|row| {
        let (name, mut schema) = (row.name, own_keys(row));
        if let Some(entry) = (row.keys)().feeds.and_then(|(list, _)| schema.pointer_mut(&format!("/properties/{list}/items"))) {
            if entry.get("properties").is_none() {
                *entry = json!({"properties": {"name": {"type": "string"}}, "required": ["name"], "additionalProperties": false});
            }
            entry["type"] = json!(["string", "object"]);
            add_properties(entry, &of::<PerType>());
        }
        add_properties(&mut schema, &common());
        add_properties(&mut schema, &of::<PerType>());
        json!({"if": {"properties": {"type": {"const": name}}}, "then": schema})
    });
    let source = json!({"type": "object", "required": ["type"], "properties": {"type": common()["properties"]["type"]}, "allOf": sources.collect::<Vec<_>>()});
    let mut file = of::<File>();
    file["properties"]["sources"]["additionalProperties"] = source;
    loosen(&mut file);
    let mut whole = json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "Tidemark's config"});
    whole.as_object_mut().into_iter().for_each(|whole| whole.extend(file.as_object().cloned().unwrap_or_default()));
    whole
}

/// Any scalar may be a reference, and YAML may have made a number of any text. An empty value is an error.
fn loosen(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return schema.as_array_mut().into_iter().flatten().for_each(loosen);
    };
    let types = match keywords.get("type") {
        Some(Value::String(name)) => vec![name.as_str()],
        Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).filter(|name| *name != "null").collect(),
        _ => Vec::new(),
    };
    let mut types: Vec<String> = types.into_iter().map(str::to_owned).collect();
    let also = match types.first().map(String::as_str) {
        Some("boolean" | "integer" | "number") => Some("string"),
        Some("string") if types.len() == 1 && !keywords.contains_key("enum") => Some("number"),
        _ => None,
    };
    types.extend(also.map(str::to_owned));
    if !types.is_empty() {
        keywords.insert("type".to_owned(), types.into());
        keywords.shift_remove("default");
    }
    keywords
        .get_mut("enum")
        .and_then(Value::as_array_mut)
        .into_iter()
        .for_each(|values| values.retain(|value| !value.is_null()));
    keywords
        .iter_mut()
        .filter(|(keyword, value)| *keyword != "type" || value.is_object())
        .for_each(|(_, value)| loosen(value));
}

/// Fails unless the file, or what follows `marker` in it, is `generated`. With `UPDATE_DOCS` set, it is made so.
#[cfg(test)]
pub(super) fn assert_generated(file: &str, marker: Option<&str>, generated: &str) {
    let path = format!("{}/../../{file}", env!("CARGO_MANIFEST_DIR"));
    let read = || std::fs::read_to_string(&path).unwrap_or_default();
    let head = marker.map(|marker| format!("{}{marker}", read().split(marker).next().unwrap()));
    let expected = head.unwrap_or_default() + generated;
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &expected).unwrap();
    }
    assert!(read() == expected, "{file} has drifted; run: UPDATE_DOCS=1 tests/run --lib reference");
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARKER: &str = "<!-- The rest is generated from the types: UPDATE_DOCS=1 tests/run --lib reference -->\n";

    fn choices(property: &Value) -> Vec<String> {
        let nested = ["oneOf", "anyOf"]
            .into_iter()
            .filter_map(|keyword| property[keyword].as_array())
            .flatten()
            .flat_map(choices);
        let own =
            property["enum"].as_array().into_iter().flatten().chain([&property["const"]]).filter_map(Value::as_str);
        own.map(|value| format!("`{value}`")).chain(nested).collect()
    }

    fn rows(prefix: &str, schema: &Value) -> String {
        let row = |(name, property): (&String, &Value)| {
            let meaning =
                property["description"].as_str().unwrap_or_else(|| panic!("{prefix}{name} has no description"));
            let is_required = schema["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
            let choices = choices(property).join(", ");
            let choices = if choices.is_empty() { choices } else { format!(" One of {choices}.") };
            let own = format!(
                "| `{prefix}{name}` | {}{}{choices} |\n",
                if is_required { "**Required.** " } else { "" },
                meaning.replace('\n', " ")
            );
            own + &rows(&format!("{prefix}{name}."), property)
                + &rows(&format!("{prefix}{name}[]."), &property["items"])
                + &rows(&format!("{prefix}{name}.NAME."), &property["additionalProperties"])
        };
        schema["properties"].as_object().into_iter().flatten().map(row).collect()
    }

    #[test]
    fn the_reference_in_the_manual_is_up_to_date() {
        let general = [
            ("The file", of::<File>()),
            ("Every source", common()),
            ("Every source, and each of its event types, objects, topics or streams", of::<PerType>()),
        ];
        let by_type = SHIPPED.iter().map(|row| (format!("`type: {}`", row.name), own_keys(row)));
        let sections = general.into_iter().map(|(title, schema)| (title.to_owned(), schema)).chain(by_type);
        let reference: String = sections
            .map(|(title, schema)| format!("\n## {title}\n\n| Key | Meaning |\n|---|---|\n{}", rows("", &schema)))
            .collect();
        assert_generated("docs/configuration.md", Some(MARKER), &reference);
    }
}
