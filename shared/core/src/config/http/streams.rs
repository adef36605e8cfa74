//! From a source's block to the settings of each of its feeds.
//!
//! Each layer overrides those before it: the preset, the preset's stream, the source's own keys, its own stream.

use std::collections::BTreeMap;

use super::HttpConfig;
use super::inputs::{Inputs, ORIGIN, STREAM, names_in};
use super::preset::Preset;
use crate::config::de::{UNRESOLVED, read};
use crate::config::error::{Problem, refuse};
use crate::config::values::{Endpoint, is_word};
use crate::config::yaml::{Node, Yaml};
use crate::model::{Secret, did_you_mean};

/// What all streams share.
const OF_THE_SOURCE: [&str; 7] = ["preset", "with", "streams", "pace", "tls", "proxy", "allow_http"];
const OF_A_REQUEST: [&str; 4] = ["url", "path", "query", "body"];
const LONGEST_NAME: usize = 60;

/// One feed of an `http` source.
#[derive(Clone, Debug)]
pub(super) struct HttpFeed {
    /// `None` for a source that has no streams.
    pub stream: Option<String>,
    /// Whether it has the source's own key and labels.
    pub is_main: bool,
    pub config: HttpConfig,
}

/// A stream that is to be read.
struct Wanted {
    name: Option<String>,
    /// Its place under `streams`, and the keys that it has there.
    entry: Option<(usize, Node)>,
}

struct Block<'a> {
    own: &'a Node,
    preset: Option<&'a Preset>,
    /// `None` where braces are only text.
    inputs: Option<Inputs<'a>>,
}

pub(super) fn feeds_of(own: &Node) -> Result<Vec<HttpFeed>, Problem> {
    let preset = own.get("preset").map(|name| Preset::find(&read::<String>(name)?)).transpose();
    let preset = preset.map_err(|problem| problem.within("preset"))?.map(|preset| preset.on_line(own.line));
    let declared = preset.as_ref().map(Preset::inputs).unwrap_or_default();
    let known = match declared.is_empty() {
        true => Vec::from_iter(names_in(own).into_iter().filter(|name| ![ORIGIN, STREAM].contains(name))),
        false => declared.iter().map(|(name, _)| name.as_str()).collect(),
    };
    let mut inputs = Inputs::read(own, &known, &declared).map_err(|problem| problem.within("with"))?;
    for (name, value) in preset.iter().flat_map(|preset| &preset.about.defaults) {
        inputs = inputs.or(name, Node::of_text(own.line, value));
    }
    let has_inputs = ["preset", "with", "streams"].iter().any(|key| own.get(key).is_some());
    let block = Block { own, preset: preset.as_ref(), inputs: has_inputs.then_some(inputs) };

    let wanted = block.wanted().map_err(|problem| problem.within("streams"))?;
    let feeds: Vec<_> = wanted.iter().map(|wanted| block.feed(wanted)).collect::<Result<_, _>>()?;
    refuse_twins(&feeds).map(|()| feeds)
}

fn refuse_twins(feeds: &[HttpFeed]) -> Result<(), Problem> {
    let mut requests = BTreeMap::new();
    for HttpFeed { stream, config, .. } in feeds {
        let (name, request) = (stream.as_deref().unwrap_or_default(), config.request_in_short());
        if let Some(other) = requests.insert(request.clone(), name).filter(|_| !request.contains(UNRESOLVED)) {
            let advice = "give each its own `path` or `query`, and make `url` a bare origin";
            return Err(Problem::at("streams", format!("`{other}` and `{name}` would ask for the same; {advice}")));
        }
    }
    Ok(())
}

impl Block<'_> {
    fn wanted(&self) -> Result<Vec<Wanted>, Problem> {
        let Some(written) = self.own.get("streams") else {
            let names = self.preset.map(Preset::usual_streams).unwrap_or_default();
            let names = if names.is_empty() { vec![None] } else { names.into_iter().map(Some).collect() };
            return Ok(names.into_iter().map(|name| Wanted { name: name.map(str::to_owned), entry: None }).collect());
        };
        let entries: Vec<serde::de::IgnoredAny> = read(written)?;
        if entries.is_empty() {
            return Err(Problem::new("this is empty; name a stream or remove it"));
        }
        let mut wanted: Vec<Wanted> = Vec::new();
        for (index, entry) in written.items().iter().enumerate() {
            let keys = entry.without(&["name"]);
            let name =
                self.name_of(entry.get("name").unwrap_or(entry), &keys).map_err(|problem| problem.within(index))?;
            let is_taken = |other: &Wanted| other.name.as_ref().is_some_and(|other| other.eq_ignore_ascii_case(&name));
            refuse(wanted.iter().any(is_taken), index, "this is listed twice; remove one")?;
            for key in OF_THE_SOURCE {
                let advice = "all streams share this; move it up to the source";
                refuse(keys.get(key).is_some(), key, advice).map_err(|problem| problem.within(index))?;
            }
            wanted.push(Wanted { name: Some(name), entry: Some((index, keys)) });
        }
        Ok(wanted)
    }

    /// As the preset spells it.
    fn name_of(&self, name: &Node, keys: &Node) -> Result<String, Problem> {
        if name.has_reference() {
            return Err(Problem::new("the monitor and the deployment read a stream's name too, so write it out"));
        }
        let name: String = read(name)?;
        let (name, known) = (name.trim(), self.preset.map(Preset::streams).unwrap_or_default());
        if let Some(known) = known.iter().find(|known| known.eq_ignore_ascii_case(name)) {
            return Ok((*known).to_owned());
        }
        // Or a misspelt name would read the preset's usual log once more.
        if self.preset.is_some() && OF_A_REQUEST.iter().all(|key| keys.get(key).is_none()) {
            let hint = did_you_mean(name, known.iter().copied());
            let advice = match known.is_empty() {
                true => "it reads one log, so remove `streams`".to_owned(),
                false => format!("use one of: {}", known.join(", ")),
            };
            let own = "or give a stream of your own its `name` and `path`";
            return Err(Problem::new(format!("the preset has no stream `{name}`{hint}; {advice}; {own}")));
        }
        match is_word(name, "_-.") && name.len() <= LONGEST_NAME {
            true => Ok(name.to_owned()),
            false => Err(Problem::new(format!(
                "a stream's name is made of up to {LONGEST_NAME} letters, digits, `_`, `-` and `.`"
            ))),
        }
    }

    fn feed(&self, wanted: &Wanted) -> Result<HttpFeed, Problem> {
        let (entry, name) = (wanted.entry.as_ref().map(|(_, keys)| keys), wanted.name.as_deref());
        let users = entry.map_or(self.own.clone(), |entry| entry.laid_over(self.own));
        let of_stream = self.preset.zip(name).and_then(|(preset, name)| preset.keys_of_stream(name));
        let presets = self.preset.map(|preset| preset.keys_for(self.own)).transpose()?;
        let mut presets = presets.map(|keys| of_stream.map_or(keys.clone(), |own| own.laid_over(&keys)));

        if let Some(url) = users.get("url") {
            let has_a_path = read::<Endpoint>(url).is_ok_and(|url| url.0.path() != "/");
            let would_lose_its_own = entry.is_none_or(|entry| entry.get("url").is_none())
                && entry.into_iter().chain(of_stream).any(|keys| keys.get("path").is_some());
            let advice = "its path would replace each stream's; write only the origin, or give the stream a `url`";
            refuse(has_a_path && would_lose_its_own, "url", advice)?;
            // The inputs that it holds are then not needed.
            if has_a_path || url.resolved().is_none() {
                presets = presets.map(|keys| keys.without(&["path"]));
            }
        }
        let keys =
            presets.as_ref().map_or(users.clone(), |presets| users.laid_over(presets)).without(&["with", "streams"]);
        let mut config = self.read(&keys, name).map_err(|problem| blame(problem, wanted, &users, &keys))?;

        let is_own = |block: &str, key: &str| users.at([block, key]).is_some();
        let in_url: BTreeMap<_, _> = config.url.0.query_pairs().into_owned().collect();
        config.query.retain(|name, _| is_own("query", name) || !in_url.contains_key(name));
        config.has_presets_format = !is_own("watermark", "format");
        config.short_lived.take_if(|_| users.get("retention").is_some() && users.get("short_lived").is_none());
        config.secret_inputs = self.secret_inputs();
        config.validate().map_err(|problem| blame(problem, wanted, &users, &keys))?;
        let is_main = name.is_none() || name == self.preset.and_then(|preset| preset.about.main.as_deref());
        Ok(HttpFeed { stream: wanted.name.clone(), is_main, config })
    }

    fn read(&self, keys: &Node, stream: Option<&str>) -> Result<HttpConfig, Problem> {
        let Some(mut inputs) = self.inputs.clone() else { return read(keys) };
        if let Some(stream) = stream {
            inputs = inputs.or(STREAM, Node::of_text(keys.line, stream));
        }
        let url = inputs.fill("url", keys.get("url").ok_or_else(|| Problem::new("`url` is missing; add it"))?)?;
        let origin = read::<Endpoint>(&url).map_err(|problem| problem.within("url"))?.0.origin().ascii_serialization();
        read(&inputs.or(ORIGIN, Node::of_text(url.line, &origin)).fill("", keys)?)
    }

    /// Those that the preset names. With none, a reference is the sign of one, as in `headers`.
    fn secret_inputs(&self) -> Vec<(String, Secret)> {
        let given = self.own.get("with").map_or(&[][..], Node::entries).iter();
        let secrets = given.flat_map(|(key, node)| match self.preset.filter(|preset| !preset.about.with.is_empty()) {
            Some(preset) => {
                let value = node.resolved().filter(|_| preset.about.secret.contains(&key.name));
                Vec::from_iter(value.map(|value| (key.name.clone(), Secret::new(value.trim()))))
            }
            None => secrets_in(&key.name, node),
        });
        secrets.collect()
    }
}

/// Members count too, since `{{input.member}}` sends one by itself.
fn secrets_in(name: &str, node: &Node) -> Vec<(String, Secret)> {
    if matches!(node.value, Yaml::Map(_)) {
        return node.entries().iter().flat_map(|(key, member)| secrets_in(&key.name, member)).collect();
    }
    let is_reference = matches!(node.value, Yaml::Reference { .. });
    let Some(value) = node.resolved().filter(|value| is_reference || HttpConfig::may_be_credential(name, value)) else {
        return Vec::new();
    };
    let members = serde_json::from_str::<serde_json::Map<_, _>>(value).unwrap_or_default();
    let texts = members.values().filter_map(serde_json::Value::as_str).chain([value]);
    texts.map(|text| (name.to_owned(), Secret::new(text.trim()))).collect()
}

/// Moves a problem with the merged `keys` to where the user can mend it.
fn blame(problem: Problem, wanted: &Wanted, users: &Node, keys: &Node) -> Problem {
    let path = Vec::from_iter(problem.path.iter().chain(problem.unknown.as_ref().map(|(key, _)| key)).cloned());
    let written = keys.at(&path).filter(|_| !path.is_empty());
    let input = written.filter(|node| node.written().is_some()).and_then(|node| names_in(node).first().copied());
    let entry = wanted.entry.as_ref().filter(|(_, entry)| !entry.entries().is_empty());
    match (entry, input.filter(|name| users.at(["with", name]).is_some())) {
        (_, Some(name)) => Problem { path: vec!["with".to_owned(), name.to_owned()], ..problem },
        (Some((index, entry)), _) if entry.at(&path).is_some() => problem.within(index).within("streams"),
        _ if written.is_some() && users.at(&path).is_none() => {
            let (key, why) = (problem.path.join("."), problem.message.split(';').next().unwrap_or_default());
            let advice = "change those, or write the source without a preset";
            Problem::at("preset", format!("it sets `{key}`, which does not fit the keys beside it ({why}); {advice}"))
        }
        _ => problem,
    }
}
