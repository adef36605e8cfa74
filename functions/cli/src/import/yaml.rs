//! Writes a config as YAML that a person would go on to edit.

use serde_json::Value;

const WIDEST_LINE: usize = 100;

pub(super) fn write(config: &Value) -> String {
    let mut text = String::new();
    block(config, "", &mut text);
    text
}

/// Lists go on one line while they fit, and their entries always.
fn block(mapping: &Value, indent: &str, text: &mut String) {
    for (key, value) in mapping.as_object().into_iter().flatten() {
        let (key, inline) = (scalar(key), flow(value));
        match value {
            Value::Object(keys) if !keys.is_empty() => {
                *text += &format!("{indent}{key}:\n");
                block(value, &format!("{indent}  "), text);
            }
            Value::Array(items) if items.iter().any(Value::is_object) || inline.len() > WIDEST_LINE => {
                *text += &format!("{indent}{key}:\n");
                items.iter().for_each(|item| *text += &format!("{indent}  - {}\n", flow(item)));
            }
            _ => *text += &format!("{indent}{key}: {inline}\n"),
        }
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(keys) => {
            let members = keys.iter().map(|(key, value)| format!("{}: {}", scalar(key), flow(value)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// JSON's quoting is also YAML's.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c))
        && !["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&&*text.to_lowercase());
    if is_plain { text.to_owned() } else { Value::from(text).to_string() }
}
