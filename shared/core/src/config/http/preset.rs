//! The catalogue of known APIs. Each is a file in `presets/`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::config::de::{UNRESOLVED, read};
use crate::config::error::Problem;
use crate::config::yaml::{self, Node, Yaml};
use crate::model::{ConfigError, did_you_mean};

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("presets/", $name, ".yaml")))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "1password" "atlassian" "auth0" "bitwarden" "box" "cloudflare" "confluence" "dropbox" "duo" "entra" "github_audit"
    "gitlab" "google_workspace" "hcp_terraform" "jira" "jumpcloud" "microsoft365" "okta" "openai" "pagerduty"
    "slack_audit" "snyk" "tailscale" "workday" "zendesk" "zoom"
};
/// Whoever writes one of these brings a credential of their own.
const LOGINS: [&str; 5] = ["token", "username", "oauth2", "hmac", "headers"];

/// A known API.
pub struct Preset {
    pub name: &'static str,
    /// Its file.
    pub definition: &'static str,
    pub about: About,
    root: Node,
}

/// What a preset's file says beside the source's keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct About {
    pub title: String,
    /// What it reads.
    pub logs: String,
    /// The steps to take at the vendor.
    pub setup: Vec<String>,
    #[serde(default)]
    pub notes: Vec<String>,
    /// The keys that a user writes beside `type` and `preset`.
    pub example: String,
    /// What each input is.
    #[serde(default)]
    pub with: serde_json::Map<String, serde_json::Value>,
    #[serde(default)]
    pub secret: Vec<String>,
    #[serde(default)]
    pub defaults: BTreeMap<String, String>,
    /// The stream that has the source's own key.
    pub main: Option<String>,
    /// The streams that are read unless `streams` is written. Default: `main`, or else all.
    #[serde(default)]
    reads: Vec<String>,
}

/// One entry of a list under `choices`, without its `source`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Way {
    /// Any of these inputs picks it. The way that has none is taken if no other is.
    #[serde(default)]
    when: Vec<String>,
    /// A key that the user must then write.
    needs: Option<String>,
}

impl Preset {
    pub fn names() -> impl Iterator<Item = &'static str> {
        FILES.iter().map(|(name, _)| *name)
    }

    pub fn named(name: &str) -> Result<Self, ConfigError> {
        Self::find(name).map_err(|problem| ConfigError(format!("the preset {problem}")))
    }

    pub(super) fn find(name: &str) -> Result<Self, Problem> {
        let name = if name == UNRESOLVED { "okta" } else { name.trim() };
        let (name, definition) = FILES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let (hint, known) = (did_you_mean(name, Self::names()), Vec::from_iter(Self::names()).join(", "));
            Problem::new(format!("`{name}` is not known{hint}; use one of: {known}"))
        })?;
        let root = yaml::parse(definition)?;
        let about = serde_json::from_value(root.without(&["source", "choices", "streams"]).to_json());
        Ok(Self { name, definition, about: about.map_err(|error| Problem::new(error.to_string()))?, root })
    }

    /// Its errors then point to the user's `line`.
    pub(super) fn on_line(self, line: usize) -> Self {
        Self { root: self.root.on_line(line), ..self }
    }

    /// Each input, and what it is.
    pub fn inputs(&self) -> Vec<(String, String)> {
        self.about.with.iter().map(|(name, it)| (name.clone(), it.as_str().unwrap_or_default().to_owned())).collect()
    }

    pub fn streams(&self) -> Vec<&str> {
        self.root.get("streams").map_or(&[][..], Node::entries).iter().map(|(key, _)| &*key.name).collect()
    }

    /// Those that are read unless `streams` is written.
    pub fn usual_streams(&self) -> Vec<&str> {
        let named = Vec::from_iter(self.about.reads.iter().chain(&self.about.main).map(String::as_str));
        if named.is_empty() { self.streams() } else { named }
    }

    /// `None` for an API with one log.
    pub fn streams_in_words(&self) -> Option<String> {
        let (all, usual) = (self.streams(), self.usual_streams());
        let listed = |names: &[&str]| Vec::from_iter(names.iter().map(|name| format!("`{name}`"))).join(", ");
        let others = Vec::from_iter(all.iter().copied().filter(|name| !usual.contains(name)));
        let own_key = if self.about.main.is_some() { ", under the source's own key" } else { "" };
        let more =
            if others.is_empty() { String::new() } else { format!(" `streams` may also name {}.", listed(&others)) };
        (all.len() > 1).then(|| format!("By default it reads {}{own_key}.{more}", listed(&usual)))
    }

    /// What its `source` says under a key that takes one value, such as `pace`.
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.root.at(["source", key])?.written()
    }

    /// A source to paste under `sources:`.
    pub fn example(&self) -> String {
        let keys = format!("type: http\npreset: {}\n{}", self.name, self.about.example);
        keys.lines().fold(format!("{}:\n", self.name), |block, line| format!("{block}  {line}\n"))
    }

    /// The source's keys, for the inputs that the user's `own` block has.
    pub(super) fn keys_for(&self, own: &Node) -> Result<Node, Problem> {
        let mut keys = self.root.get("source").cloned().unwrap_or(Node { line: own.line, value: Yaml::Null });
        for choice in self.root.get("choices").map_or(&[][..], Node::items) {
            if let Some(more) = choose(choice.items(), own)?.get("source") {
                keys = more.laid_over(&keys);
            }
        }
        Ok(keys)
    }

    pub(super) fn keys_of_stream(&self, name: &str) -> Option<&Node> {
        self.root.at(["streams", name]).filter(|keys| !keys.entries().is_empty())
    }
}

fn choose<'a>(nodes: &'a [Node], own: &Node) -> Result<&'a Node, Problem> {
    let ways = nodes.iter().map(|node| Ok((node, read::<Way>(&node.without(&["source"]))?)));
    let ways: Vec<_> = ways.collect::<Result<_, Problem>>()?;
    let given = |way: &Way| way.when.iter().find(|name| own.at(["with", name]).is_some()).cloned();
    let picked = Vec::from_iter(ways.iter().filter_map(|(node, way)| Some((*node, given(way)?))));
    let fallback = ways.iter().find(|(_, way)| way.when.is_empty());
    let needed = fallback.and_then(|(_, way)| way.needs.as_deref());
    let is_written = |key: &str| {
        let streams = own.get("streams").map_or(&[][..], Node::items);
        own.get(key).is_some() || !streams.is_empty() && streams.iter().all(|stream| stream.get(key).is_some())
    };
    let is_met = |key: &str| if LOGINS.contains(&key) { LOGINS.into_iter().any(is_written) } else { is_written(key) };
    match (&picked[..], fallback) {
        ([(node, _)], _) => Ok(node),
        ([(_, one), (_, other), ..], _) => {
            Err(Problem::at(other, format!("`{one}` takes its place; keep one of them")).within("with"))
        }
        ([], Some((node, _))) if needed.is_none_or(is_met) => Ok(node),
        ([], _) => {
            let inputs = ways.iter().filter_map(|(_, way)| Some(format!("`with.{}`", way.when.first()?)));
            let all = Vec::from_iter(needed.map(|key| format!("`{key}`")).into_iter().chain(inputs)).join(" or ");
            Err(match needed {
                Some(key) if LOGINS.contains(&key) => {
                    Problem::at(key, format!("this API needs a credential; add {all}"))
                }
                Some(key) => Problem::new(format!("`{key}` is missing; add {all}")),
                None => Problem::at("with", format!("an input is missing; add {all}")),
            })
        }
    }
}
