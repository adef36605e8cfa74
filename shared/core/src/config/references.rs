//! `${...}` in values: environment variables, files, Secrets Manager and SSM.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::error::Problem;
use super::values::is_word;
use super::yaml::{Node, Yaml};
use crate::model::time::TimeExt;
use crate::model::{Secret, chain};
use crate::net::Runtime;
use crate::net::aws::Aws;

/// How long a warm function trusts a secret that AWS bills for reading.
const KEEP_FOR: Duration = Duration::from_mins(5);

#[derive(Debug, PartialEq)]
enum Part<'a> {
    Literal(&'a str),
    Variable(&'a str),
    File(&'a str),
    SecretsManager { name: &'a str, key: Option<&'a str> },
    Parameter(&'a str),
}

fn parts(mut text: &str) -> Result<Vec<Part<'_>>, String> {
    const FORMS: &str = "write ${VAR}, ${file:PATH}, ${aws-sm:NAME}, ${aws-sm:NAME#KEY} or ${aws-ssm:NAME}, \
        or $${ for the characters themselves";
    let mut parts = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            parts.extend([Part::Literal(before), Part::Literal("${")]);
            text = after;
            continue;
        }
        let (inside, rest) = after.split_once('}').ok_or_else(|| format!("a reference is not closed; {FORMS}"))?;
        let reference = match inside.split_once(':').filter(|(_, name)| !name.is_empty()) {
            // A group in a `replacement`.
            None if inside.starts_with(|first: char| first.is_ascii_digit()) => {
                Part::Literal(&text[before.len()..text.len() - rest.len()])
            }
            None if is_word(inside, "_") => Part::Variable(inside),
            Some(("file", path)) => Part::File(path),
            Some(("aws-ssm", name)) => Part::Parameter(name),
            Some(("aws-sm", name)) => match name.split_once('#') {
                Some((name, key)) => Part::SecretsManager { name, key: Some(key) },
                None => Part::SecretsManager { name, key: None },
            },
            _ => return Err(format!("a reference is of no known kind; {FORMS}")),
        };
        parts.extend([Part::Literal(before), reference]);
        text = rest;
    }
    parts.push(Part::Literal(text));
    Ok(parts)
}

/// A value that holds references, and where it stands.
pub(super) struct Slot<'a> {
    pub path: Vec<String>,
    line: usize,
    written: &'a str,
    pub resolved: &'a mut Option<String>,
}

impl Slot<'_> {
    pub(super) fn problem(&self, message: String) -> Problem {
        Problem { path: self.path.clone(), ..Problem::new(message) }.on_line(self.line)
    }

    pub(super) fn check_syntax(&self) -> Result<(), Problem> {
        parts(self.written).map(drop).map_err(|message| self.problem(message))
    }

    pub(super) fn needs_aws(&self) -> bool {
        let remote = |part: &Part<'_>| matches!(part, Part::SecretsManager { .. } | Part::Parameter(_));
        parts(self.written).is_ok_and(|parts| parts.iter().any(remote))
    }
}

/// A reference in the source of `problem` that decides which other keys apply. While it is unresolved, they cannot be
/// judged.
pub(super) fn deciding(root: &mut Node, problem: &Problem) -> Option<Problem> {
    let decides = |slot: &Slot<'_>| {
        let is_deciding = matches!(
            Vec::from_iter(slot.path.iter().map(String::as_str))[..],
            ["sources", _, "type" | "preset" | "method"]
                | ["sources", _, "watermark" | "paging", "type"]
                | ["sources", _, "transforms", _, "action"]
        );
        // A key can be unknown only by the type of the block that it is in.
        let may_bear_on_keys = |(key, block): (&String, _)| key != "method" && problem.path.starts_with(block);
        is_deciding
            && problem.path.starts_with(&slot.path[..2])
            && (problem.unknown.is_none() || slot.path.split_last().is_some_and(may_bear_on_keys))
    };
    let advice = format!("this decides which other keys apply, so write it out in place of the reference ({problem})");
    slots(root).into_iter().find(decides).map(|slot| slot.problem(advice))
}

pub(super) fn slots(node: &mut Node) -> Vec<Slot<'_>> {
    fn walk<'a>(node: &'a mut Node, path: &[String], found: &mut Vec<Slot<'a>>) {
        let mut descend = |step: String, child| walk(child, &[path, &[step]].concat(), found);
        match &mut node.value {
            Yaml::Reference { written, resolved } => {
                found.push(Slot { path: path.to_vec(), line: node.line, written, resolved });
            }
            Yaml::List(items) => {
                items.iter_mut().enumerate().for_each(|(index, item)| descend(index.to_string(), item))
            }
            Yaml::Map(entries) => entries.iter_mut().for_each(|(key, child)| descend(key.name.clone(), child)),
            Yaml::Null | Yaml::Text(_) | Yaml::Plain(_) => {}
        }
    }
    let mut found = Vec::new();
    walk(node, &[], &mut found);
    found
}

/// What a warm process has read from AWS.
#[derive(Default)]
pub(crate) struct SecretCache(Mutex<BTreeMap<String, (Timestamp, Secret)>>);

impl SecretCache {
    /// After a failure, which a rotated secret may have caused.
    pub(crate) fn forget(&self) {
        self.0.lock().clear();
    }
}

pub(crate) struct Resolver<'a> {
    pub runtime: &'a Runtime,
    pub aws: &'a Aws,
    pub cache: &'a SecretCache,
}

impl Resolver<'_> {
    /// The outer error is the config's own. The inner is a reference that cannot be read from here.
    pub(super) async fn fill(&self, slot: &mut Slot<'_>) -> Result<Result<(), Problem>, Problem> {
        let (mut text, mut places) = (String::new(), Vec::new());
        for part in parts(slot.written).map_err(|message| slot.problem(message))? {
            let value = match self.value(&part).await {
                Ok(value) => value,
                Err(message) => return Ok(Err(slot.problem(message))),
            };
            if value.trim().is_empty() && !matches!(part, Part::Literal(_)) {
                let message = format!("a reference in `{}` is empty; give it a value", slot.written);
                return Err(slot.problem(message));
            }
            places.extend((!matches!(part, Part::Literal(_))).then(|| text.len()..text.len() + value.len()));
            text.push_str(&value);
        }
        super::sent::hide(self.runtime, &slot.path, &text, &places);
        *slot.resolved = Some(text);
        Ok(Ok(()))
    }

    async fn value(&self, part: &Part<'_>) -> Result<String, String> {
        match *part {
            Part::Literal(text) => Ok(text.to_owned()),
            Part::Variable(name) => {
                std::env::var(name).map_err(|_| format!("the environment variable {name} is not set; export it"))
            }
            Part::File(path) => {
                let bytes =
                    super::read_limited(path.as_ref()).map_err(|error| format!("cannot read {path}: {error}"))?;
                Ok(crate::decode::text::decode(&bytes).trim_end_matches(['\r', '\n']).to_owned())
            }
            Part::Parameter(name) => self.cached(format!("ssm:{name}"), self.parameter(name)).await,
            Part::SecretsManager { name, key } => {
                let whole = self.cached(format!("sm:{name}"), self.secret(name)).await?;
                let Some(key) = key else { return Ok(whole) };
                match serde_json::from_str::<serde_json::Value>(&whole).ok().as_ref().and_then(|json| json.get(key)) {
                    Some(serde_json::Value::String(text)) => Ok(text.clone()),
                    Some(serde_json::Value::Number(number)) => Ok(number.to_string()),
                    _ => Err(format!("the secret {name} is not a JSON object with text under `{key}`; check the key")),
                }
            }
        }
    }

    async fn cached(&self, id: String, read: impl Future<Output = Result<String, String>>) -> Result<String, String> {
        let now = self.runtime.now();
        if let Some((_, value)) = self.cache.0.lock().get(&id).filter(|(at, _)| now.elapsed_since(*at) < KEEP_FOR) {
            return Ok(value.expose().to_owned());
        }
        let value = Box::pin(read).await?;
        self.cache.0.lock().insert(id, (now, Secret::new(&value)));
        Ok(value)
    }

    async fn secret(&self, name: &str) -> Result<String, String> {
        let client = aws_sdk_secretsmanager::Client::new(&self.aws.config_for(name).await);
        let reply = client.get_secret_value().secret_id(name).send().await.map_err(|error| {
            format!("cannot read the secret {name}: {}; check its name and the permissions", chain(&error))
        })?;
        reply.secret_string.ok_or_else(|| format!("the secret {name} is binary; store it as text"))
    }

    async fn parameter(&self, name: &str) -> Result<String, String> {
        let client = aws_sdk_ssm::Client::new(&self.aws.config_for(name).await);
        let reply = client.get_parameter().name(name).with_decryption(true).send().await.map_err(|error| {
            format!("cannot read the parameter {name}: {}; check its name and the permissions", chain(&error))
        })?;
        Ok(reply.parameter.and_then(|parameter| parameter.value).unwrap_or_default())
    }
}
