//! Reads and edits checkpoints as an operator would, behind Tidemark's back.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::aws::Table;

/// Either store, with items as plain JSON. Cheap to clone into a hook.
#[derive(Clone, Debug)]
pub enum Checkpoints {
    Folder(PathBuf),
    Table(Table),
}

impl Checkpoints {
    /// The item, or null if there is none.
    pub fn get(&self, key: &str) -> Value {
        let item = match self {
            Self::Folder(folder) => {
                fs::read(file(folder, key)).ok().map(|bytes| serde_json::from_slice(&bytes).expect("a JSON checkpoint"))
            }
            Self::Table(table) => table.get(key).map(|item| plain(&json!({"M": item}))),
        };
        item.unwrap_or_default()
    }

    /// The JSON inside `cursor`, or null if it holds none.
    pub fn cursor(&self, key: &str) -> Value {
        self.get(key)["cursor"].as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Every item, as [`Self::replace_all`] takes them.
    pub fn backup(&self) -> Vec<Value> {
        match self {
            Self::Folder(folder) => {
                let files =
                    fs::read_dir(folder).expect("the state folder").map(|entry| entry.expect("an entry").path());
                let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes).expect("a JSON checkpoint");
                files.filter_map(|path| fs::read(path).ok()).map(parse).collect()
            }
            Self::Table(table) => table.scan().into_iter().map(|item| plain(&json!({"M": item}))).collect(),
        }
    }

    /// Leaves the store as if it had been made anew, with these items.
    pub fn replace_all(&self, items: &[Value]) {
        let key = |item: &Value| item["pk"].as_str().expect("a key").to_owned();
        match self {
            Self::Folder(folder) => {
                fs::remove_dir_all(folder).and_then(|()| fs::create_dir(folder)).expect("emptying the state folder");
                items.iter().for_each(|item| fs::write(file(folder, &key(item)), item.to_string()).expect("a write"));
            }
            Self::Table(table) => {
                self.backup().iter().for_each(|item| table.delete(&key(item)));
                items.iter().for_each(|item| table.put(typed(item.clone())["M"].take()));
            }
        }
    }

    /// Changes one attribute, with no condition. Creates a missing item.
    pub fn set(&self, key: &str, attribute: &str, value: impl Into<Value>) {
        match self {
            Self::Folder(folder) => {
                let (mut item, draft) = (self.get(key), folder.join("draft"));
                item[attribute] = value.into();
                fs::create_dir_all(folder).expect("the state folder");
                fs::write(&draft, item.to_string()).expect("writing a checkpoint");
                fs::rename(draft, file(folder, key)).expect("replacing a checkpoint");
            }
            Self::Table(table) => table.set_attribute(key, attribute, typed(value.into())),
        }
    }
}

fn file(folder: &Path, key: &str) -> PathBuf {
    let escape = |byte: u8| match byte {
        b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    folder.join(key.bytes().map(escape).collect::<String>() + ".json")
}

fn typed(value: Value) -> Value {
    match value {
        Value::Null => json!({"NULL": true}),
        Value::Bool(flag) => json!({"BOOL": flag}),
        Value::Number(number) => json!({"N": number.to_string()}),
        Value::String(text) => json!({"S": text}),
        Value::Array(list) => json!({"L": list.into_iter().map(typed).collect::<Vec<_>>()}),
        Value::Object(map) => json!({"M": map.into_iter().map(|(key, it)| (key, typed(it))).collect::<Map<_, _>>()}),
    }
}

fn plain(attribute: &Value) -> Value {
    let (kind, value) = attribute.as_object().and_then(|map| map.iter().next()).expect("a typed attribute");
    match (kind.as_str(), value) {
        ("NULL", _) => Value::Null,
        ("N", Value::String(digits)) => serde_json::from_str(digits).expect("a number"),
        ("L", Value::Array(list)) => list.iter().map(plain).collect(),
        ("M", Value::Object(map)) => map.iter().map(|(key, it)| (key.clone(), plain(it))).collect(),
        _ => value.clone(),
    }
}
