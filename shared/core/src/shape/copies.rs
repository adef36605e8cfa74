//! Finds hidden values where else they stand, as a whole value or a word, and replaces them.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use memchr::memmem::Finder;

use super::escapes::Unescaped;
use super::leaves::{Leaf, Site, leaves};
use super::reach::{Reach, is_wordy, names_a_kind};
use super::salesforce_id::minds_case;

/// Up to this many, a search for each is quicker than building one for all.
const FEW: usize = 32;
/// A URL inside a URL, or inside JSON that is itself a string.
const LAYERS_OF_ESCAPES: usize = 2;

pub(super) struct Sought {
    pub value: String,
    pub replacement: String,
    pub reach: Reach,
}

pub(super) struct Copies {
    sought: Vec<Sought>,
    search: Search,
    shortest: usize,
}

enum Search {
    Each(Vec<Finder<'static>>),
    All(AhoCorasick),
}

/// A copy, and the index of its value.
type Found = (Range<usize>, usize);

impl Copies {
    /// Of two replacements for one value, the first counts.
    pub(super) fn of(mut sought: Vec<Sought>) -> Self {
        let (mut seen, mut cleaned) = (HashSet::new(), Vec::new());
        sought.retain(|it| !it.replacement.contains(&it.value) && seen.insert((it.value.clone(), it.reach as u8)));
        let patterns: Vec<String> = sought.iter().map(|it| folded(&it.value)).collect();
        // It serves one record, so it is the kind that is quickest to build.
        let for_all = || AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(&patterns);
        let search = match (patterns.len() > FEW).then(for_all) {
            Some(Ok(automaton)) => Search::All(automaton),
            _ => Search::Each(patterns.iter().map(|pattern| Finder::new(pattern).into_owned()).collect()),
        };
        let mut copies =
            Self { shortest: patterns.iter().map(String::len).min().unwrap_or(usize::MAX), sought, search };
        // What a pattern leaves of one value may hold another.
        for index in 0..copies.sought.len() {
            if let Some(replaced) = copies.replace(&copies.sought[index].replacement, Site::Value("")) {
                cleaned.push((index, replaced));
            }
        }
        cleaned.into_iter().for_each(|(index, replaced)| copies.sought[index].replacement = replaced);
        copies
    }

    /// `None` if `text` has no copy.
    pub(super) fn replace(&self, text: &str, site: Site<'_>) -> Option<String> {
        if text.len() < self.shortest {
            return None;
        }
        let mut found = self.find(text, site, LAYERS_OF_ESCAPES);
        found.sort_unstable_by_key(|(at, index)| (at.start, Reverse(at.end), *index));
        let (mut replaced, mut copied) = (String::new(), 0);
        for (at, index) in found {
            if at.start >= copied {
                replaced.push_str(&text[copied..at.start]);
                replaced.push_str(&self.sought[index].replacement);
            }
            copied = copied.max(at.end);
        }
        (copied > 0).then(|| replaced + &text[copied..])
    }

    /// The same for each name and value. All else keeps its bytes.
    pub(super) fn replace_in_json(&self, json: &str) -> Option<String> {
        if self.sought.is_empty() {
            return None;
        }
        let (mut replaced, mut copied, mut namesakes) = (String::new(), 0, HashMap::new());
        for Leaf { at, text, site } in leaves(json) {
            let Some(mut text) = self.replace(&text, site) else { continue };
            if let Site::Name(object) = site {
                // A reader would drop one of two members that have the same name.
                let number = *namesakes.entry((object, text.clone())).and_modify(|count| *count += 1).or_insert(1u32);
                if number > 1 {
                    text = format!("{text}_{number}");
                }
            }
            replaced.push_str(&json[copied..at.start]);
            replaced.push_str(&serde_json::Value::from(text).to_string());
            copied = at.end;
        }
        (copied > 0).then(|| replaced + &json[copied..])
    }

    fn find(&self, text: &str, site: Site<'_>, layers: usize) -> Vec<Found> {
        let (haystack, mut found) = (folded(text), Vec::new());
        let mut consider = |start: usize, index: usize| {
            let sought = &self.sought[index];
            let at = start..start + sought.value.len();
            if is_word(text, &at) && sought.is_copied_by(&text[at.clone()], at.len() == text.len(), site) {
                found.push((at, index));
            }
        };
        match &self.search {
            Search::Each(finders) => {
                for (index, finder) in finders.iter().enumerate() {
                    finder.find_iter(haystack.as_bytes()).for_each(|start| consider(start, index));
                }
            }
            Search::All(automaton) => {
                automaton.find_overlapping_iter(&haystack).for_each(|it| consider(it.start(), it.pattern().as_usize()));
            }
        }
        drop(haystack);
        if layers > 0
            && let Some(inner) = Unescaped::of(text)
        {
            let outer =
                |(at, index): Found| (inner.offset_in_original(at.start)..inner.offset_in_original(at.end), index);
            found.extend(self.find(&inner.text, site, layers - 1).into_iter().map(outer));
        }
        found
    }
}

impl Sought {
    fn is_copied_by(&self, word: &str, is_whole: bool, site: Site<'_>) -> bool {
        (word == self.value || !minds_case(&self.value))
            && match site {
                Site::Value(field) => self.reach == Reach::Everywhere || !names_a_kind(field),
                // The record's own names are its schema. An object inside it may be a map, by user.
                Site::Name(object) => !is_wordy(&self.value) || is_whole && object > 0,
            }
    }
}

/// In lower case, with a space for the `+` that a form writes. Every character keeps its offset.
fn folded(text: &str) -> String {
    let fold = |c: char| match c {
        '+' => ' ',
        _ if c.is_ascii() => c.to_ascii_lowercase(),
        _ => c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8()).unwrap_or(c),
    };
    text.chars().map(fold).collect()
}

/// Whether neither end runs on into a longer word, number or mailbox.
fn is_word(text: &str, at: &Range<usize>) -> bool {
    let (word, before, after) = (&text[at.clone()], &text[..at.start], &text[at.end..]);
    let is_mailbox = || before.strip_suffix('.').is_some_and(|rest| rest.ends_with(joins)) && word.contains('@');
    !runs_on(word.chars().next(), before.chars().rev())
        && !runs_on(word.chars().next_back(), after.chars())
        && !is_mailbox()
}

fn runs_on(end: Option<char>, mut outside: impl Iterator<Item = char>) -> bool {
    match (end, outside.next(), outside.next()) {
        (Some('0'..='9'), Some('.'), Some('0'..='9')) => true,
        (Some(end), Some(next), _) => joins(end) && joins(next),
        _ => false,
    }
}

/// The scripts from U+2E80 on put no space between words.
fn joins(c: char) -> bool {
    c.is_alphanumeric() && c < '\u{2e80}'
}
