//! A transform whose field is a slip for one that the record has would let that field through.

use std::collections::BTreeSet;

use serde_json::value::RawValue;

use super::transform::BODY;
use super::{Shape, Transform};
use crate::decode::json::Record;

/// Columns of Salesforce's that are this close, and both real.
const REAL_PAIRS: [[&str; 2]; 4] =
    [["apitype", "apptype"], ["clientid", "clientip"], ["operationstage", "operationstate"], ["uri", "url"]];
/// Other sources choose their own names, and these endings make two of them.
const ENDINGS: [[&str; 2]; 2] = [["id", "ip"], ["uri", "url"]];

/// Which of the transforms' fields a feed has had.
#[derive(Clone, Default)]
pub(crate) struct FieldsMet {
    pub seen: BTreeSet<String>,
    /// Whether this poll has had a record to look in.
    pub were_searched: bool,
}

/// A name, and its value as JSON text.
type Member<'a> = (&'a str, &'a str);

impl Shape {
    /// Why this record must not be sent, if it must not. With `has_body`, a text goes with it.
    pub(crate) fn near_miss_in(&self, record: &Record<'_>, has_body: bool) -> Option<String> {
        self.near_miss_in_feed(record, has_body, &mut BTreeSet::new())
    }

    /// The same in a feed that has `seen` some of the fields as they are written. It adds those of this record.
    pub(crate) fn near_miss_in_feed(
        &self,
        record: &Record<'_>,
        has_body: bool,
        seen: &mut BTreeSet<String>,
    ) -> Option<String> {
        self.near_miss(&record.members().chain(has_body.then_some((BODY, ""))).collect::<Vec<_>>(), seen)
    }

    pub(super) fn near_miss(&self, members: &[Member<'_>], seen: &mut BTreeSet<String>) -> Option<String> {
        let is_exact = |path: &str| self.exact_fields.iter().any(|exact| exact == path);
        let misses = self.fields().filter_map(|(path, is_edit)| {
            let was_seen = seen.contains(path);
            if was_seen && is_exact(path) {
                return None;
            }
            let mut search = Search { is_salesforce: self.is_salesforce, found: BTreeSet::new() };
            let is_at_the_top = members.iter().any(|(name, _)| name.eq_ignore_ascii_case(path));
            if !is_at_the_top {
                search.among(members, path, "");
            }
            if is_at_the_top || search.found.iter().any(|real| real.eq_ignore_ascii_case(path)) {
                seen.extend((!was_seen).then(|| path.to_owned()));
                return None;
            }
            let is_seen_to = |real: &str| self.fields().any(|(other, edits)| edits == is_edit && covers(other, real));
            // A name that the feed has had is no slip, but the feed may spell the same field in two ways.
            let is_a_slip_for = |real: &&String| !is_seen_to(real) && (!was_seen || bare(real) == bare(path));
            let real = search.found.iter().find(is_a_slip_for).filter(|_| !is_exact(path))?;
            Some(format!(
                "a transform names `{path}`, but the records have `{real:.100}`, so nothing is sent; correct the name, \
                 or set `exact: true` on the transform if it is meant"
            ))
        });
        // Not `next`, since every field is to be looked for.
        misses.reduce(|first, _| first)
    }

    /// Whether it has any setting that could match nothing.
    pub(crate) fn names_fields(&self) -> bool {
        !(self.transforms.is_empty() && self.metadata_fields.is_empty() && self.labels.is_empty())
    }

    pub(crate) fn named_fields(&self) -> BTreeSet<String> {
        self.fields().map(|(path, _)| path.to_owned()).collect()
    }

    /// Each path that a transform names, and whether it edits what is there.
    fn fields(&self) -> impl Iterator<Item = (&str, bool)> {
        self.transforms.iter().flat_map(|transform| {
            let (paths, conditions) = match transform {
                Transform::Edit(paths, _) => (&paths[..], &[][..]),
                Transform::DropRow(conditions) => (&[][..], &conditions[..]),
            };
            let matched = conditions.iter().map(|(path, _)| (path.as_str(), false));
            paths.iter().map(|path| (path.as_str(), true)).chain(matched)
        })
    }
}

/// Whether `path` is `real`, or leads to an object that holds it.
fn covers(path: &str, real: &str) -> bool {
    real.split_at_checked(path.len())
        .is_some_and(|(start, rest)| start.eq_ignore_ascii_case(path) && (rest.is_empty() || rest.starts_with('.')))
}

/// Gathers the paths of a record that one path names, or nearly does.
struct Search {
    is_salesforce: bool,
    found: BTreeSet<String>,
}

impl Search {
    fn among(&mut self, members: &[Member<'_>], path: &str, above: &str) {
        let whole = bare(path);
        // `user_email` may be meant for `user.email`.
        let cuts: Vec<_> = path.match_indices(['.', '_']).map(|(at, _)| (bare(&path[..at]), &path[at + 1..])).collect();
        for (name, value) in members {
            let real = bare(name);
            if self.is_near(&whole, &real) {
                self.found.insert(format!("{above}{name}"));
            }
            for (first, rest) in cuts.iter().filter(|_| value.starts_with(['{', '['])) {
                if self.is_near(first, &real) {
                    self.inside(value, rest, &format!("{above}{name}."));
                }
            }
        }
    }

    fn inside(&mut self, json: &str, path: &str, above: &str) {
        if let Ok(record) = Record::parse(json) {
            return self.among(&record.members().collect::<Vec<_>>(), path, above);
        }
        let elements = serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default();
        let (first, rest) = path.split_once('.').unwrap_or((path, ""));
        match first.parse::<usize>().map(|index| elements.get(index)) {
            Ok(Some(_)) if rest.is_empty() => _ = self.found.insert(format!("{above}{first}")),
            Ok(Some(element)) => self.inside(element.get(), rest, &format!("{above}{first}.")),
            Ok(None) => {}
            Err(_) => elements.iter().for_each(|element| self.inside(element.get(), path, above)),
        }
    }

    fn is_near(&self, own: &str, real: &str) -> bool {
        own == real || own.len().abs_diff(real.len()) <= 2 && self.is_a_slip(own, real) && !self.are_two(own, real)
    }

    /// The shorter that two names are, the more likely it is that they are close by chance.
    fn is_a_slip(&self, own: &str, real: &str) -> bool {
        let (longer, more) = (own.len().max(real.len()), own.len().abs_diff(real.len()));
        match strsim::osa_distance(own, real) {
            1 if self.is_salesforce || strsim::hamming(own, real) == Ok(2) => longer >= 3,
            1 => longer >= if more == 0 { 5 } else { 4 },
            2 if more == 2 && longer >= 8 => {
                own.chars().next() == real.chars().next() && own.chars().next_back() == real.chars().next_back()
            }
            _ => false,
        }
    }

    /// Whether both are names in their own right.
    fn are_two(&self, own: &str, real: &str) -> bool {
        let unnumbered = |name: &str| name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        let end_so =
            |[one, other]: [&str; 2]| own.strip_suffix(one).is_some_and(|stem| real.strip_suffix(other) == Some(stem));
        unnumbered(own) == unnumbered(real)
            || REAL_PAIRS.iter().any(|pair| pair.contains(&own) && pair.contains(&real))
            || !self.is_salesforce && ENDINGS.iter().any(|&[one, other]| end_so([one, other]) || end_so([other, one]))
    }
}

/// Without case or separators.
fn bare(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
