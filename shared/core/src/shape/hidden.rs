//! Edits the fields that transforms name, and keeps track of the values that this hides in one record.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};

use super::copies::{Copies, Sought};
use super::edit::{BLANK, Edit, Veil, domain_of_email};
use super::leaves::{Leaf, Site, leaves};
use super::path::{map_elements, map_members};
use super::reach::{self, Reach};
use super::salesforce_id::{other_length, widened};
use crate::decode::json::{text_of, write_compact};

struct Change {
    before: String,
    after: String,
    veil: Veil,
    reach: Reach,
}

pub(super) struct Editor {
    knows_ids: bool,
    pub has_widened_an_id: bool,
    changes: Vec<Change>,
}

/// What the transforms have taken out of one record.
pub(crate) struct Hidden {
    changes: Vec<Change>,
    pub(super) copies: Copies,
}

impl Editor {
    /// With `knows_ids`, both lengths of a Salesforce Id are one value.
    pub(super) fn new(knows_ids: bool) -> Self {
        Self { knows_ids, has_widened_an_id: false, changes: Vec::new() }
    }

    /// As [`Edit::apply`].
    pub(super) fn apply<'a>(&mut self, edit: &Edit, field: &str, value: Cow<'a, str>) -> Option<Cow<'a, str>> {
        let after = self.edited(edit, &value);
        if after.as_deref() == Some(&*value) {
            return Some(value);
        }
        let reach = if after.is_some() { reach::of_target(&value) } else { reach::of_bystander(&value, field) };
        self.note(edit, &value, after.as_deref(), reach);
        self.note_words(edit, &value);
        after.map(Cow::Owned)
    }

    /// The same for a text that is too long to have a copy in its record. It may be megabytes, so it is not kept.
    pub(super) fn apply_to_long<'a>(&mut self, edit: &Edit, text: Cow<'a, str>) -> Option<Cow<'a, str>> {
        self.note_words(edit, &text);
        edit.apply(text)
    }

    /// The same for JSON text. An array's elements are edited one by one, and null stays null.
    pub(super) fn apply_to_json(&mut self, edit: &Edit, field: &str, json: &str) -> Option<String> {
        match (edit, json.as_bytes().first()) {
            (Edit::Drop, Some(b'n' | b'[' | b'{')) => {
                self.note_leaves(edit, field, json);
                None
            }
            (_, Some(b'n')) => Some(json.to_owned()),
            (_, Some(b'[')) => Some(map_elements(json, |_, value| self.apply_to_json(edit, field, value))),
            (Edit::Replace(..), Some(b'{')) => Some(map_members(json, |name, it| self.apply_to_json(edit, name, it))),
            (_, Some(b'{')) => {
                self.note_leaves(edit, field, json);
                let mut compact = Vec::new();
                write_compact(&mut compact, json);
                let after = self.apply(edit, field, String::from_utf8_lossy(&compact))?;
                Some(serde_json::Value::from(after).to_string())
            }
            _ => {
                let (before, after) = (text_of(json), self.apply(edit, field, text_of(json))?);
                Some(if after == before { json.to_owned() } else { serde_json::Value::from(after).to_string() })
            }
        }
    }

    pub(super) fn finish(self) -> Hidden {
        // A field may be edited twice. A copy then gets the last result, and the one between is no original.
        let (mut last, mut results) = (HashMap::<&str, &str>::new(), HashSet::<&str>::new());
        for Change { before, after, .. } in self.changes.iter().rev() {
            let result = last.get(after.as_str()).copied().unwrap_or(after);
            last.insert(before, result);
        }
        let mut sought = Vec::new();
        for Change { before, after, reach, .. } in &self.changes {
            if *reach != Reach::Nowhere && !results.contains(before.as_str()) {
                let replacement = last.get(before.as_str()).copied().unwrap_or(after);
                let value = before.trim();
                let forms = [Some(value.to_owned()), other_length(value).filter(|_| self.knows_ids)];
                let seek = |value| Sought { value, replacement: replacement.to_owned(), reach: *reach };
                sought.extend(forms.into_iter().flatten().map(seek));
            }
            results.insert(after);
        }
        Hidden { copies: Copies::of(sought), changes: self.changes }
    }

    fn edited(&mut self, edit: &Edit, value: &str) -> Option<String> {
        let wide = if self.knows_ids && matches!(edit, Edit::Hash(_)) { widened(value) } else { None };
        self.has_widened_an_id |= wide.is_some();
        edit.apply(wide.as_deref().unwrap_or(value).into()).map(Cow::into_owned)
    }

    fn note(&mut self, edit: &Edit, before: &str, after: Option<&str>, reach: Reach) {
        if !before.is_empty() && after != Some(before) {
            let (before, after) = (before.to_owned(), after.unwrap_or(BLANK).to_owned());
            self.changes.push(Change { before, after, veil: edit.veil(), reach });
        }
    }

    /// The parts of a value that may have copies of their own.
    fn note_words(&mut self, edit: &Edit, value: &str) {
        let Edit::Replace(pattern, replacement) = edit else { return self.note_addresses(edit, value) };
        let (mut seen, mut replaced) = (HashSet::new(), String::new());
        for captures in pattern.captures_iter(value) {
            let found = captures.get_match().as_str();
            replaced.clear();
            captures.expand(replacement, &mut replaced);
            for (before, after) in [(found, &*replaced), difference(found, &replaced)] {
                let reach = reach::of_target(before);
                if reach != Reach::Nowhere && seen.insert(before) {
                    self.note(edit, before, Some(after), reach);
                }
            }
        }
    }

    /// For a value that goes with a larger one. A copy becomes what the edit would make of it alone.
    fn note_part(&mut self, edit: &Edit, part: &str, reach: Reach) {
        let after = self.edited(edit, part);
        self.note(edit, part, after.as_deref(), reach);
    }

    fn note_leaves(&mut self, edit: &Edit, field: &str, json: &str) {
        for Leaf { text, site, .. } in leaves(json) {
            match site {
                Site::Value(name) if text != "null" => {
                    self.note_part(edit, &text, reach::of_bystander(&text, if name.is_empty() { field } else { name }));
                    self.note_addresses(edit, &text);
                }
                Site::Name(_) if address(&text).is_some() => self.note_part(edit, &text, Reach::Everywhere),
                _ => {}
            }
        }
    }

    /// Each address within a value, or one that has a port or is spelt in an unusual way.
    fn note_addresses(&mut self, edit: &Edit, value: &str) {
        let words = value.split(|c: char| c.is_whitespace() || r#",;<>"'()/=&?|"#.contains(c));
        // A browser's version looks like a network's address.
        let words = words.map(|word| word.trim_end_matches('.')).filter(|word| !word.ends_with(".0"));
        let (mut seen, addresses) = (HashSet::new(), words.filter_map(|word| Some([word.into(), address(word)?])));
        for part in addresses.flatten().filter(|part| *part != value && seen.insert(part.clone())) {
            self.note_part(edit, &part, reach::of_target(&part));
        }
    }
}

impl Hidden {
    /// The veil that leaves least of any value, if any was hidden.
    pub(super) fn thickest_veil(&self) -> Option<Veil> {
        self.changes.iter().map(|change| change.veil).max()
    }

    /// How `value`, or a word of it, was hidden.
    pub(super) fn veil_over(&self, value: &str) -> Option<Veil> {
        let own = self.changes.iter().filter(|change| change.before == value).map(|change| change.veil).min();
        own.or_else(|| self.copies.replace(value, Site::Value("")).and(self.thickest_veil()))
    }

    /// The values that are not to be guessed.
    pub(super) fn guarded(&self) -> impl Iterator<Item = &str> {
        self.changes.iter().filter(|change| change.veil != Veil::Unsalted).map(|change| change.before.as_str())
    }
}

/// An email, or an IP address as it is usually written.
fn address(text: &str) -> Option<Cow<'_, str>> {
    let ip = text.parse::<IpAddr>().or_else(|_| text.parse::<SocketAddr>().map(|socket| socket.ip()));
    ip.ok().map(|ip| ip.to_canonical().to_string().into()).or_else(|| domain_of_email(text).map(|_| text.into()))
}

/// Both, without the words that they start and end with alike: what `token=X` hides of `token=abc` is `abc`.
fn difference<'a, 'b>(before: &'a str, after: &'b str) -> (&'a str, &'b str) {
    fn alike(own: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
        let same = own.zip(other).take_while(|(own, other)| own == other);
        let lengths = |(all, words): (usize, usize), (c, _): (char, char)| {
            (all + c.len_utf8(), if c.is_alphanumeric() { words } else { all + c.len_utf8() })
        };
        same.fold((0, 0), lengths).1
    }
    let start = alike(before.chars(), after.chars());
    let (before, after) = (&before[start..], &after[start..]);
    let end = alike(before.chars().rev(), after.chars().rev());
    (&before[..before.len() - end], &after[..after.len() - end])
}
