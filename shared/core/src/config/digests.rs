//! Digests of a source's settings, by which an audit tells whether a span was shipped as it would be today.

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::timing::TimingKeys;
use super::yaml::{Node, Yaml};
use super::{HttpConfig, SourceConfig};
use crate::shape::Transform;

/// To be raised by a release that corrects an entry's line, labels or last digits.
const FORM_OF_ENTRIES: u32 = 1;
/// To be raised by one that changes which records become entries, or their times.
const SELECTION_OF_ENTRIES: u32 = 1;

/// A type's own keys that decide neither. Any other may, so a new key errs towards `unchecked`.
const HARMLESS: &[&str] = &[
    "name",
    "org",
    "exclude",
    "retention",
    "start",
    "idle",
    "page_size",
    "paging",
    "endpoint",
    "tls",
    "proxy",
    "allow_http",
    "headers",
    "token",
    "token_scheme",
    "username",
    "password",
    "token_header",
    "oauth2",
    "hmac",
    "account",
    "pace",
    "errors",
    "level",
    "common",
    "short_lived",
    "key",
    "entra",
];

/// Of a type's own keys as they are written, and of each named entry in its list of feeds.
#[derive(Clone, Debug)]
pub(super) struct OwnKeys(u64, Vec<(String, u64)>);

impl OwnKeys {
    pub(super) fn of(block: &Node, list: Option<&str>) -> Self {
        let digest = |node: &Node| {
            let matters =
                |key: &str| !HARMLESS.contains(&key) && !TimingKeys::NAMES.contains(&key) && Some(key) != list;
            // A preset's inputs are its login and its origin.
            let selects = |name: &str| node.get("preset").is_none() && !HttpConfig::may_be_credential(name, "a value");
            let what_matters = |key: &str, value: &Node| match key {
                "with" => Some(value.filtered(|name, input| selects(name).then(|| input.clone()))),
                _ => matters(key).then(|| value.clone()),
            };
            let mut json = node.filtered(what_matters).to_json();
            json.sort_all_objects();
            if json == json!({}) { 0 } else { xxh3_64(json.to_string().as_bytes()) }
        };
        let entries = match list.and_then(|list| block.get(list)).map(|list| &list.value) {
            Some(Yaml::List(entries)) => &entries[..],
            _ => &[],
        };
        let named = |entry: &Node| Some((entry.get("name")?.to_json().as_str()?.to_lowercase(), digest(entry)));
        Self(digest(block), entries.iter().filter_map(named).collect())
    }
}

/// See [`crate::storage::coverage::Coverage`].
pub(crate) struct Digests {
    pub form: String,
    pub selection: String,
    /// Whether `sample` or `drop_row` leaves records out.
    pub leaves_out: bool,
}

impl SourceConfig {
    /// `shaping` is [`super::Settings::shaping_of`] this source.
    pub(crate) fn digests(&self, event_type: &str, shaping: &str) -> Digests {
        let (shape, OwnKeys(own, entries)) = (self.shape(event_type), &self.own_keys);
        let listed = self.settings.entry_of(event_type).to_lowercase();
        let entry = entries.iter().find(|(name, _)| *name == listed).map_or(0, |(_, it)| *it);
        let leaves_out =
            shape.sample.is_some() || shape.transforms.iter().any(|it| matches!(it, Transform::DropRow(_)));
        // What is sampled or dropped follows from what the other transforms leave.
        let transforms = shape.in_order();
        let selection = json!([SELECTION_OF_ENTRIES, own, entry, shape.sample, leaves_out.then_some(&transforms)]);
        let digest = |all: &Value| format!("{:08x}", xxh3_64(all.to_string().as_bytes()) as u32);
        let form = digest(&json!([FORM_OF_ENTRIES, selection, shaping, transforms]));
        Digests { form, selection: digest(&selection), leaves_out }
    }
}
