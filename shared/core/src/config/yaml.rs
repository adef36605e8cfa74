//! YAML as a tree that remembers its lines. Scalars stay text until a setting says what they are.

use std::collections::BTreeMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::error::Problem;

const DEEPEST: usize = 128;
/// Aliases can multiply a small file without end.
const LARGEST_EXPANSION: usize = 16 << 20;

#[derive(Clone)]
pub struct Node {
    pub(crate) line: usize,
    pub(crate) value: Yaml,
}

#[derive(Clone)]
pub(crate) enum Yaml {
    Null,
    Text(String),
    /// Unquoted, so it may be a number or a truth value.
    Plain(String),
    /// Holds references. Errors show `written`, since what they stand for may be secret.
    Reference {
        written: String,
        resolved: Option<String>,
    },
    List(Vec<Node>),
    Map(Vec<(Key, Node)>),
}

#[derive(Clone)]
pub(crate) struct Key {
    pub name: String,
    pub line: usize,
}

impl Node {
    pub(crate) fn entries(&self) -> &[(Key, Node)] {
        if let Yaml::Map(entries) = &self.value { entries } else { &[] }
    }

    pub(super) fn of_text(line: usize, text: &str) -> Self {
        Self { line, value: Yaml::Text(text.to_owned()) }
    }

    /// A bare value is a list of one.
    pub(super) fn items(&self) -> &[Node] {
        match &self.value {
            Yaml::List(items) => items,
            Yaml::Null | Yaml::Map(_) => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// A scalar's text, with its references as they stand.
    pub(super) fn written(&self) -> Option<&str> {
        match &self.value {
            Yaml::Text(text) | Yaml::Plain(text) | Yaml::Reference { written: text, .. } => Some(text),
            Yaml::Null | Yaml::List(_) | Yaml::Map(_) => None,
        }
    }

    /// A scalar's text, if it has no reference left.
    pub(super) fn resolved(&self) -> Option<&str> {
        if let Yaml::Reference { resolved, .. } = &self.value { resolved.as_deref() } else { self.written() }
    }

    /// A copy in which all is on one line.
    pub(super) fn on_line(&self, line: usize) -> Node {
        let entry = |(key, node): &(Key, Node)| (Key { name: key.name.clone(), line }, node.on_line(line));
        let value = match &self.value {
            Yaml::List(items) => Yaml::List(items.iter().map(|item| item.on_line(line)).collect()),
            Yaml::Map(entries) => Yaml::Map(entries.iter().map(entry).collect()),
            scalar => scalar.clone(),
        };
        Node { line, value }
    }

    pub(super) fn without(&self, keys: &[&str]) -> Node {
        self.filtered(|key, node| (!keys.contains(&key)).then(|| node.clone()))
    }

    /// A copy of a mapping with the entries for which `keep` gives a value.
    pub(super) fn filtered(&self, keep: impl Fn(&str, &Node) -> Option<Node>) -> Node {
        let kept = self.entries().iter().filter_map(|(key, node)| Some((key.clone(), keep(&key.name, node)?)));
        Node { line: self.line, value: Yaml::Map(kept.collect()) }
    }

    pub(super) fn has_reference(&self) -> bool {
        match &self.value {
            Yaml::Reference { written, .. } => written.replace("$${", "").contains("${"),
            Yaml::List(items) => items.iter().any(Self::has_reference),
            _ => self.entries().iter().any(|(_, node)| node.has_reference()),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Node> {
        self.entries().iter().find(|(key, _)| key.name == name).map(|(_, node)| node)
    }

    /// Adds or replaces one key of a mapping.
    pub(crate) fn set_text(&mut self, path: &[&str], text: String) {
        let Some((name, rest)) = path.split_first() else { return self.value = Yaml::Text(text) };
        let (line, mut entries) = (self.line, self.entries().to_vec());
        let mut inner = self.get(name).cloned().unwrap_or(Node { line, value: Yaml::Null });
        inner.set_text(rest, text);
        entries.retain(|(key, _)| key.name != *name);
        entries.push((Key { name: (*name).to_owned(), line: inner.line }, inner));
        self.value = Yaml::Map(entries);
    }

    /// This node, with the keys that it lacks taken from `defaults`.
    pub(crate) fn laid_over(&self, defaults: &Node) -> Node {
        let Yaml::Map(own) = &self.value else { return self.clone() };
        // Blocks of another type share nothing.
        let type_of = |node: &Node| node.get("type").and_then(|name| super::de::read::<String>(name).ok());
        if type_of(self).zip(type_of(defaults)).is_some_and(|(own, default)| !own.trim().eq_ignore_ascii_case(&default))
        {
            return self.clone();
        }
        let merged = |(key, node): &(Key, Node)| {
            (key.clone(), defaults.get(&key.name).map_or(node.clone(), |d| node.laid_over(d)))
        };
        let lacking = defaults.entries().iter().filter(|(key, _)| self.get(&key.name).is_none());
        Node { line: self.line, value: Yaml::Map(own.iter().map(merged).chain(lacking.cloned()).collect()) }
    }

    pub(super) fn at(&self, path: impl IntoIterator<Item = impl AsRef<str>>) -> Option<&Node> {
        path.into_iter().try_fold(self, |node, step| match &node.value {
            Yaml::List(items) => items.get(step.as_ref().parse::<usize>().ok()?),
            _ => node.get(step.as_ref()),
        })
    }

    /// `path` as the file has it: only as far as a bare value, or else the nearest of `causes` that is written.
    pub(super) fn as_written(&self, path: &[String], causes: &[&str]) -> Vec<String> {
        let deepest = (0..=path.len()).rev().find_map(|depth| Some((depth, self.at(&path[..depth])?)));
        let (depth, node) = deepest.unwrap_or((0, self));
        if depth == path.len() || !matches!(node.value, Yaml::Map(_) | Yaml::List(_) | Yaml::Null) {
            return path[..depth].to_vec();
        }
        let under = |depth: usize| {
            causes
                .iter()
                .map(move |key| path[..depth].iter().cloned().chain(key.split('.').map(str::to_owned)).collect())
        };
        let mut candidates = (0..=depth).rev().flat_map(under);
        candidates.find(|other: &Vec<String>| self.at(other).is_some()).unwrap_or_else(|| path.to_vec())
    }

    /// Fails if a required key is missing because it is misspelt.
    pub(super) fn refuse_a_slip_for(&self, wanted: &'static str) -> Result<(), Problem> {
        let is_a_slip =
            |name: &str| self.get(wanted).is_none() && strsim::osa_distance(&name.to_lowercase(), wanted) < 2;
        self.entries().iter().find(|(key, _)| is_a_slip(&key.name)).map_or(Ok(()), |(key, _)| {
            Err(Problem { unknown: Some((key.name.clone(), vec![wanted])), ..Problem::new("") }.on_line(key.line))
        })
    }

    /// The line of the deepest part of `path` that is in the file.
    pub(crate) fn line_of(&self, path: &[String]) -> usize {
        let (mut node, mut line) = (self, self.line);
        for step in path {
            let next = match &node.value {
                Yaml::Map(entries) => entries.iter().find(|(key, _)| key.name == *step).map(|(key, n)| (n, key.line)),
                Yaml::List(items) => step.parse().ok().and_then(|index: usize| items.get(index)).map(|n| (n, n.line)),
                _ => None,
            };
            let Some(next) = next else { break };
            (node, line) = next;
        }
        line
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Yaml::Null => serde_json::Value::Null,
            Yaml::Text(text) | Yaml::Plain(text) | Yaml::Reference { written: text, .. } => text.as_str().into(),
            Yaml::List(items) => items.iter().map(Node::to_json).collect(),
            Yaml::Map(entries) => entries.iter().map(|(key, node)| (key.name.clone(), node.to_json())).collect(),
        }
    }

    /// About how many bytes the tree holds, and how deep it is.
    fn measure(&self) -> (usize, usize) {
        let sum = |(size, depth): (usize, usize), (more, below): (usize, usize)| (size + more, depth.max(below + 1));
        match &self.value {
            Yaml::Null => (64, 0),
            Yaml::Text(text) | Yaml::Plain(text) | Yaml::Reference { written: text, .. } => (64 + text.len(), 0),
            Yaml::List(items) => items.iter().map(Node::measure).fold((64, 0), sum),
            Yaml::Map(entries) => {
                let keys: usize = entries.iter().map(|(key, _)| 64 + key.name.len()).sum();
                entries.iter().map(|(_, node)| node.measure()).fold((64 + keys, 0), sum)
            }
        }
    }
}

pub(crate) fn parse(text: &str) -> Result<Node, Problem> {
    let mut reader = Reader { parser: Parser::new_from_str(text), anchors: BTreeMap::new(), expanded: 0, line: 1 };
    let mut root = None;
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(root.unwrap_or(Node { line: 1, value: Yaml::Null })),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => match reader.node(event, 0)? {
                Node { value: Yaml::Null, .. } => {}
                node if root.is_none() => root = Some(node),
                node => return Err(Problem::new("a second YAML document begins; remove the `---`").on_line(node.line)),
            },
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Node>,
    expanded: usize,
    line: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>, Problem> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => Err(Problem::new(format!(
                "this is not valid YAML: {}; indent with spaces, and quote values that hold `*`, `: `, `{{` or `#`",
                error.info()
            ))
            .on_line(error.marker().line())),
            None => Ok(Event::StreamEnd),
        }
    }

    fn problem(&self, message: &str) -> Problem {
        Problem::new(message).on_line(self.line)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node, Problem> {
        let line = self.line;
        self.spend((0, depth))?;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => (scalar(&text, style), anchor),
            Event::SequenceStart(anchor, _) => (self.list(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(depth + 1)?, anchor),
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).cloned().ok_or_else(|| self.problem("an alias holds itself"))?;
                let (size, below) = node.measure();
                return self.spend((size, depth + below)).map(|()| node);
            }
            _ => return Err(self.problem("the file ends too early")),
        };
        let node = Node { line, value };
        if anchor != 0 {
            self.spend(node.measure())?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn spend(&mut self, (size, depth): (usize, usize)) -> Result<(), Problem> {
        self.expanded += size;
        if depth > DEEPEST {
            Err(self.problem("this is nested deeper than the limit of 128"))
        } else if self.expanded > LARGEST_EXPANSION {
            Err(self.problem("the aliases expand to over 16 MB; use fewer"))
        } else {
            Ok(())
        }
    }

    fn list(&mut self, depth: usize) -> Result<Yaml, Problem> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Yaml::List(items)),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Yaml, Problem> {
        let (mut entries, mut merged, mut lines) = (Vec::new(), Vec::new(), BTreeMap::new());
        loop {
            let key = match self.next()? {
                Event::MappingEnd => break,
                Event::Scalar(name, ..) => Key { name: name.into_owned(), line: self.line },
                _ => return Err(self.problem("a key must be plain text; quote a value that starts with `{` or `[`")),
            };
            let event = self.next()?;
            let node = self.node(event, depth)?;
            // What follows the colon may be a secret, which no later message must quote as a key.
            if let (Some((name, _)), Yaml::Null) = (key.name.split_once(':'), &node.value) {
                return Err(Problem::new(format!("put a space after `{name}:`")).on_line(key.line));
            }
            if let Some(first) = lines.insert(key.name.clone(), key.line) {
                let message = format!("`{}` is already set on line {first}; keep one of them", key.name);
                return Err(Problem::new(message).on_line(key.line));
            }
            match (key.name.as_str(), node) {
                ("<<", Node { value: Yaml::Map(more), .. }) => merged.extend(more),
                ("<<", Node { value: Yaml::List(maps), .. }) => {
                    merged.extend(maps.iter().flat_map(Node::entries).cloned());
                }
                (_, node) => entries.push((key, node)),
            }
        }
        entries.extend(merged.into_iter().filter(|(key, _)| lines.insert(key.name.clone(), key.line).is_none()));
        Ok(Yaml::Map(entries))
    }
}

fn scalar(text: &str, style: ScalarStyle) -> Yaml {
    if style == ScalarStyle::Plain && matches!(text, "" | "~" | "null" | "Null" | "NULL") {
        Yaml::Null
    } else if text.contains("${") {
        Yaml::Reference { written: text.to_owned(), resolved: None }
    } else if style == ScalarStyle::Plain {
        Yaml::Plain(text.to_owned())
    } else {
        Yaml::Text(text.to_owned())
    }
}
