//! `with`: values that stand in a source's other keys as `{{name}}`.

use std::sync::LazyLock;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use regex::Regex;

use crate::config::de::read;
use crate::config::error::Problem;
use crate::config::yaml::{Node, Yaml};
use crate::model::did_you_mean;

/// `{{name}}`, or `{{name.member}}` for a member of an input that is JSON.
static PLACEHOLDER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\{\{ *([A-Za-z_][A-Za-z0-9_-]*)(?:\.([A-Za-z0-9_-]+))? *\}\}").ok());
/// What would end a segment of a path.
const IN_A_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'/').add(b'\\').add(b'?').add(b'#').add(b'%').add(b'&');
pub(super) const ORIGIN: &str = "origin";
pub(super) const STREAM: &str = "stream";

#[derive(Clone)]
pub(super) struct Inputs<'a> {
    values: Vec<(String, Node)>,
    /// What a preset says of each of its own.
    declared: &'a [(String, String)],
    /// Whether `with` or `streams` is written. If not, braces in the user's own keys are only text.
    is_strict: bool,
}

struct Placeholder<'t> {
    place: std::ops::Range<usize>,
    name: &'t str,
    member: Option<&'t str>,
}

fn placeholders(text: &str) -> Vec<Placeholder<'_>> {
    // Most configs have none, and need not compile the pattern.
    let pattern = text.contains("{{").then(|| PLACEHOLDER.as_ref()).flatten();
    let found = pattern.into_iter().flat_map(|pattern| pattern.captures_iter(text)).filter_map(|found| {
        let (place, name) = (found.get(0)?.range(), found.get(1)?.as_str());
        Some(Placeholder { place, name, member: found.get(2).map(|member| member.as_str()) })
    });
    found.collect()
}

/// The inputs that a node uses, at any depth.
pub(super) fn names_in(node: &Node) -> Vec<&str> {
    match &node.value {
        Yaml::List(items) => items.iter().flat_map(names_in).collect(),
        Yaml::Map(entries) => entries.iter().flat_map(|(_, node)| names_in(node)).collect(),
        _ => placeholders(node.written().unwrap_or_default()).into_iter().map(|it| it.name).collect(),
    }
}

impl<'a> Inputs<'a> {
    /// `known` are the names that `with` may have.
    pub(super) fn read(source: &Node, known: &[&str], declared: &'a [(String, String)]) -> Result<Self, Problem> {
        let with = source.get("with");
        with.map(read::<std::collections::BTreeMap<String, serde::de::IgnoredAny>>).transpose()?;
        let entries = with.map_or(&[][..], Node::entries);
        for (key, node) in entries {
            let hint = did_you_mean(&key.name, known.iter().copied());
            let message = match &node.value {
                _ if !known.contains(&&*key.name) && declared.is_empty() => {
                    format!("nothing uses this input{hint}; remove it, or write `{{{{{}}}}}` where it goes", key.name)
                }
                _ if !known.contains(&&*key.name) => {
                    format!("the preset has no such input{hint}; remove it or use one of: {}", known.join(", "))
                }
                _ if !names_in(node).is_empty() => "an input cannot hold another; write its value out".to_owned(),
                Yaml::List(_) => "this takes a value, not a list".to_owned(),
                Yaml::Map(_) => continue,
                _ if node.written().is_none_or(|text| text.trim().is_empty()) => {
                    "this is empty; give it a value or remove it".to_owned()
                }
                _ => continue,
            };
            return Err(Problem::at(&key.name, message).on_line(key.line));
        }
        let values = entries.iter().map(|(key, node)| (key.name.clone(), node.clone())).collect();
        Ok(Self { values, declared, is_strict: with.or(source.get("streams")).is_some() })
    }

    /// With one more, unless it is given.
    pub(super) fn or(mut self, name: &str, value: Node) -> Self {
        self.values.push((name.to_owned(), value));
        self
    }

    /// A copy of `node`, which stands under `key`, with the inputs in their places.
    pub(super) fn fill(&self, key: &str, node: &Node) -> Result<Node, Problem> {
        let value = match &node.value {
            Yaml::List(items) => Yaml::List(items.iter().map(|item| self.fill(key, item)).collect::<Result<_, _>>()?),
            Yaml::Map(entries) => {
                let filled = entries.iter().map(|(key, node)| Ok((key.clone(), self.fill(&key.name, node)?)));
                Yaml::Map(filled.collect::<Result<_, Problem>>()?)
            }
            _ => return self.fill_text(matches!(key, "url" | "token_url" | "path"), node),
        };
        Ok(Node { line: node.line, value })
    }

    fn fill_text(&self, is_a_url: bool, node: &Node) -> Result<Node, Problem> {
        let written = node.written().unwrap_or_default();
        match &placeholders(written)[..] {
            [] => return Ok(node.clone()),
            [whole] if whole.place.len() == written.len() => return Ok(self.value(whole)?.unwrap_or(node.clone())),
            _ => {}
        }
        // What a reference stands for must not show in an error, so the result is one too.
        let mut is_referred = matches!(node.value, Yaml::Reference { .. });
        let text = node.resolved().unwrap_or(written);
        let (mut filled, mut is_resolved) = (text.to_owned(), node.resolved().is_some());
        for placeholder in placeholders(text).iter().rev() {
            let Some(input) = self.value(placeholder)? else { continue };
            let value: String = read(&input).map_err(|problem| problem.within(placeholder.name).within("with"))?;
            is_referred |= matches!(input.value, Yaml::Reference { .. });
            is_resolved &= input.resolved().is_some();
            let value = match is_a_url && placeholder.place.start > 0 {
                true => utf8_percent_encode(value.trim(), IN_A_URL).to_string(),
                false => value.trim().to_owned(),
            };
            filled.replace_range(placeholder.place.clone(), &value);
        }
        let value = match is_referred {
            true => Yaml::Reference { written: written.to_owned(), resolved: is_resolved.then_some(filled) },
            false => Yaml::Text(filled),
        };
        Ok(Node { line: node.line, value })
    }

    /// `None` if the braces are only text.
    fn value(&self, Placeholder { name, member, .. }: &Placeholder<'_>) -> Result<Option<Node>, Problem> {
        let Some((_, input)) = self.values.iter().find(|(given, _)| given == name) else {
            let about = self.declared.iter().find(|(known, _)| known == name).map(|(_, about)| format!(": {about}"));
            let is_wanted = about.is_some() || self.is_strict;
            let missing = Problem::at("with", format!("`{name}` is missing; add it{}", about.unwrap_or_default()));
            return if is_wanted { Err(missing) } else { Ok(None) };
        };
        let Some(member) = member else { return Ok(Some(input.clone())) };
        let found = match (&input.value, input.resolved()) {
            (Yaml::Map(_), _) => input.get(member).cloned(),
            (_, None) => Some(input.clone()),
            (_, Some(json)) => {
                let json = serde_json::from_str::<serde_json::Value>(json).unwrap_or_default();
                let text =
                    json[member].as_str().map(str::to_owned).or(json[member].as_number().map(ToString::to_string));
                let written = format!("{{{{{name}.{member}}}}}");
                text.map(|text| Node { line: input.line, value: Yaml::Reference { written, resolved: Some(text) } })
            }
        };
        let advice =
            format!("this is no JSON object with `{member}`; give the whole text of the file, as ${{file:PATH}} does");
        found.map(Some).ok_or_else(|| Problem::at(name, advice).within("with"))
    }
}
