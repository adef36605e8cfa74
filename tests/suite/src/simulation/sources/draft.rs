//! What goes into a new record of any source: its name and, in a seed that hides values, one to hide.

use serde_json::{Value, json};

use super::Supply;
use crate::simulation::leaks::{ADDRESS, WORD};
use crate::simulation::records::Nature;

/// Loki's limit in a seed that hides values. The config does not know of it.
pub(in crate::simulation) const LONGEST_LINE: usize = 2000;
/// The member of [`Draft::json`] that transforms name.
pub(super) const LOGIN: &str = "account.login";

#[derive(Clone)]
pub(super) struct Draft {
    pub name: String,
    /// For the field that the transforms name.
    pub hidden: Option<String>,
    is_too_long: bool,
}

impl Draft {
    /// The text of a field that no transform names, which repeats the hidden value in a list.
    pub(super) fn echo(&self) -> String {
        let padding = if self.is_too_long { " and so on".repeat(LONGEST_LINE / 10) } else { String::new() };
        self.hidden.as_ref().map(|hidden| format!(" via 10.0.0.1, {hidden}, 10.0.0.2{padding}")).unwrap_or_default()
    }

    /// The name, followed by the echo.
    pub(super) fn text(&self) -> String {
        self.name.clone() + &self.echo()
    }

    pub(super) fn json(&self) -> Value {
        let Some(hidden) = &self.hidden else { return json!({"name": self.name}) };
        json!({
            "name": self.name,
            "account": {"login": hidden},
            "note": self.echo(),
            "seen_by": ["nobody", hidden],
            "changes": [{"old": {"owner": hidden}}],
            "roles": {hidden: "admin"},
        })
    }

    /// An object that does not parse.
    pub(super) fn broken_json(&self) -> String {
        format!("{{oops, {}", &self.json().to_string()[1..])
    }
}

impl Supply {
    /// Some sound records come out too long for Loki, and wait in the quarantine for a replay.
    pub(super) fn draft(&self, nature: Nature) -> Draft {
        let is_too_long = self.stage.hides_values && nature == Nature::Sound && self.stage.chance(4);
        let name = self.records.issue(if is_too_long { Nature::Unfit } else { nature });
        Draft { name, hidden: self.hidden_value(), is_too_long }
    }

    /// A record that is the same, at least once it is redacted.
    pub(super) fn twin_of(&self, draft: &Draft) -> Draft {
        let hidden = if self.stage.chance(50) { self.hidden_value() } else { draft.hidden.clone() };
        Draft { hidden, ..draft.clone() }
    }

    pub(super) fn hidden_value(&self) -> Option<String> {
        self.stage.hides_values.then(|| match self.stage.number(1..=3) {
            1 => format!("{WORD}{}", self.stage.number(0..=9999)),
            2 => format!("{WORD}{}@example.com", self.stage.number(0..=9999)),
            _ => format!("{ADDRESS}{:02}", self.stage.number(0..=99)),
        })
    }

    /// In a seed that hides values, adds a transform for each of `fields`, and makes metadata of them and of `echo`.
    pub(super) fn hiding(&self, mut config: Value, fields: &[&str], echo: &str) -> Value {
        if self.stage.hides_values {
            let transform = |field: &&str| match self.stage.pick(&["hash", "mask", "drop_field"]) {
                "hash" => json!({"action": "hash", "fields": [field], "salt": format!("{WORD}-is-the-salt")}),
                action => json!({"action": action, "fields": [field]}),
            };
            config["transforms"] = fields.iter().map(transform).collect();
            if self.stage.chance(50) {
                config["metadata_fields"] = fields.iter().copied().chain([echo]).collect();
            }
        }
        config
    }
}

/// The key of record `number`, where the config hides keys.
pub(super) fn hidden_key(number: u64) -> String {
    format!("{WORD}.{number}@example.com")
}
