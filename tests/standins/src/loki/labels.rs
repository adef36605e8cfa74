//! Label sets in their text form, `{a="b", c="d"}`.

use std::collections::BTreeMap;
use std::str::Chars;

/// Names and values, in name order.
pub type Labels = BTreeMap<String, String>;

pub(super) const SERVICE_NAME: &str = "service_name";

/// The labels that `service_name` is taken from, best first.
const SERVICE_SOURCES: [&str; 8] =
    ["service", "app", "application", "app_name", "name", "container", "component", "job"];

/// Parses a stream's labels and completes them as Loki does: empty values go, and `service_name` comes.
pub(super) fn parse(text: &str) -> Result<Labels, String> {
    let mut rest = text.trim().strip_prefix('{').ok_or("expected '{'")?.trim_start();
    let mut labels = Labels::new();
    while rest != "}" {
        let (name, tail) = rest.split_once('=').ok_or("expected a label or '}'")?;
        let name = name.trim_end();
        if !is_identifier(name) {
            return Err(format!("unexpected {name:?} in label set, expected identifier"));
        }
        let mut input = tail.trim_start().strip_prefix('"').ok_or("expected a quoted string")?.chars();
        if labels.insert(name.to_owned(), unquote(&mut input)?).is_some() {
            return Err(format!("duplicate label name {name:?}"));
        }
        rest = input.as_str().trim_start();
        if rest != "}" {
            rest = rest.strip_prefix(',').ok_or("expected ',' or '}'")?.trim_start();
        }
    }
    labels.retain(|_, value| !value.is_empty());
    let service = SERVICE_SOURCES.iter().find_map(|source| labels.get(*source)).cloned();
    labels.entry(SERVICE_NAME.into()).or_insert(service.unwrap_or_else(|| "unknown_service".into()));
    Ok(labels)
}

pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Reads a Go string literal, from after its opening quote.
pub(super) fn unquote(input: &mut Chars) -> Result<String, &'static str> {
    let mut value = Vec::new();
    loop {
        match input.next() {
            None | Some('\n') => return Err("unterminated quoted string"),
            Some('"') => return String::from_utf8(value).map_err(|_| "invalid UTF-8"),
            Some('\\') => value.extend(unescape(input).ok_or("unknown escape sequence")?),
            Some(character) => value.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
}

fn unescape(input: &mut Chars) -> Option<Vec<u8>> {
    let code = input.next()?;
    let mut digits =
        |count, radix, start| (0..count).try_fold(start, |sum, _| Some(sum * radix + input.next()?.to_digit(radix)?));
    let byte = match code {
        'a' => 7,
        'b' => 8,
        't' => 9,
        'n' => 10,
        'v' => 11,
        'f' => 12,
        'r' => 13,
        '"' | '\\' => code as u32,
        'x' => digits(2, 16, 0)?,
        '0'..='3' => digits(2, 8, code.to_digit(8)?)?,
        'u' | 'U' => return Some(char::from_u32(digits(if code == 'u' { 4 } else { 8 }, 16, 0)?)?.to_string().into()),
        _ => return None,
    };
    Some(vec![byte as u8])
}

pub(super) fn format(labels: &Labels) -> String {
    let quote = |value: &str| serde_json::Value::from(value).to_string();
    let pairs: Vec<_> = labels.iter().map(|(name, value)| format!("{name}={}", quote(value))).collect();
    format!("{{{}}}", pairs.join(", "))
}
