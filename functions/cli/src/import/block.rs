//! One mapping of sf2loki's config. Settings are taken out as they are converted, and whatever is left
//! at the end is listed, so that none can be lost in silence.

use std::cell::RefCell;

use serde_json::{Map, Value};

use super::reasons::why_not;

#[derive(Default)]
pub(super) struct Notes(RefCell<Vec<String>>);

impl Notes {
    pub(super) fn add(&self, setting: &str, text: &str) {
        self.0.borrow_mut().push(format!("{setting}: {text}"));
    }

    pub(super) fn into_lines(self) -> Vec<String> {
        self.0.into_inner()
    }
}

pub(super) struct Block<'n> {
    path: String,
    settings: Map<String, Value>,
    notes: &'n Notes,
}

impl<'n> Block<'n> {
    pub(super) fn new(path: String, value: Value, notes: &'n Notes) -> Result<Self, String> {
        let mut settings = match value {
            Value::Object(settings) => settings,
            Value::Null => Map::new(),
            _ if path.is_empty() => return Err("it is not a mapping; is it sf2loki's config?".to_owned()),
            _ => return Err(format!("{path}: this takes `key: value` lines, indented below it")),
        };
        settings.retain(|_, value| !value.is_null());
        Ok(Self { path, settings, notes })
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    pub(super) fn note(&self, key: &str, text: &str) {
        self.notes.add(&self.path_of(key), text);
    }

    pub(super) fn error(&self, key: &str, text: &str) -> String {
        format!("{}: {text}", self.path_of(key))
    }

    /// Lists the block as a whole, in place of its settings.
    pub(super) fn leave_out(mut self, why: &str) {
        if !std::mem::take(&mut self.settings).is_empty() {
            self.notes.add(&self.path, why);
        }
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.settings.get(key).is_some_and(|value| value != "")
    }

    /// An empty text counts as no value.
    pub(super) fn take(&mut self, key: &str) -> Option<Value> {
        self.settings.shift_remove(key).filter(|value| value != "")
    }

    /// Moves a setting into `target` as it is written.
    pub(super) fn carry(&mut self, key: &str, target: &mut Value, new_key: &str) {
        if let Some(value) = self.take(key) {
            target[new_key] = value;
        }
    }

    pub(super) fn block(&mut self, key: &str) -> Result<Self, String> {
        Self::new(self.path_of(key), self.take(key).unwrap_or_default(), self.notes)
    }

    pub(super) fn list(&mut self, key: &str) -> Vec<Value> {
        match self.take(key) {
            Some(Value::Array(items)) => items,
            other => other.into_iter().collect(),
        }
    }

    pub(super) fn texts(&mut self, key: &str) -> Result<Vec<String>, String> {
        let texts: Option<_> = self.list(key).iter().map(|item| item.as_str().map(str::to_owned)).collect();
        texts.ok_or_else(|| self.error(key, "this takes a list of plain values"))
    }

    /// A list of mappings. An entry that is only text is its `name`.
    pub(super) fn blocks(&mut self, key: &str) -> Result<Vec<Self>, String> {
        let entries = self.list(key).into_iter().enumerate().map(|(index, entry)| {
            let entry = if entry.is_string() { serde_json::json!({"name": entry}) } else { entry };
            Self::new(format!("{}[{index}]", self.path_of(key)), entry, self.notes)
        });
        entries.collect()
    }

    /// A setting that shapes the new config, so that a reference in it must be read now.
    pub(super) fn decided(&mut self, key: &str) -> Result<Option<String>, String> {
        let Some(value) = self.take(key) else { return Ok(None) };
        let text = value.as_str().ok_or_else(|| self.error(key, "this takes a plain value"))?;
        let Some(name) = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) else {
            return Ok(Some(text.to_owned()));
        };
        self.note(key, &format!("{name} was read now, and the new config no longer follows it"));
        let unset = format!("the new config depends on this, but {name} is not set; export it");
        std::env::var(name).map(Some).map_err(|_| self.error(key, &unset))
    }

    pub(super) fn flag(&mut self, key: &str) -> Result<Option<bool>, String> {
        match self.decided(key)?.map(|text| text.to_lowercase()).as_deref() {
            None => Ok(None),
            Some("true" | "yes" | "on" | "1") => Ok(Some(true)),
            Some("false" | "no" | "off" | "0") => Ok(Some(false)),
            Some(_) => Err(self.error(key, "this takes true or false")),
        }
    }

    /// `key` as it is written, or else a reference to `key_file`.
    pub(super) fn secret(&mut self, key: &str) -> Result<Option<Value>, String> {
        let file_key = format!("{key}_file");
        match (self.take(key), self.take(&file_key)) {
            (Some(secret), Some(_)) => {
                self.note(&file_key, &format!("left out, since `{key}` is set too"));
                Ok(Some(secret))
            }
            (secret, None) => Ok(secret),
            (None, Some(Value::String(path))) if !path.contains('}') => Ok(Some(format!("${{file:{path}}}").into())),
            (None, Some(path)) => {
                self.settings.insert(file_key.clone(), path);
                let path = self.decided(&file_key)?.filter(|path| !path.contains('}'));
                let nested = || self.error(&file_key, "a reference cannot hold another; write the path out");
                Ok(Some(format!("${{file:{}}}", path.ok_or_else(nested)?).into()))
            }
        }
    }
}

impl Drop for Block<'_> {
    fn drop(&mut self) {
        for key in self.settings.keys() {
            let path = self.path_of(key);
            self.notes.add(&path, &format!("no equivalent; {}", why_not(&path)));
        }
    }
}
