//! Stored entries as today's transforms would have made them.

mod applied;
mod remnants;
mod stored;
mod times;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use self::applied::Applied;
pub(crate) use self::applied::is_behind;
use self::remnants::{map_strings, without_cut_values, without_repeats};
use self::stored::Stored;
use self::stored::{OWN_LABELS, OWN_METADATA, has_spare_cell, number};
use self::times::{Times, as_given, later_by};
use crate::config::{IdentityBasis, LineKind, SourceConfig};
use crate::decode::json::Record;
use crate::destination::parts;
use crate::model::{Entry, Identity};
use crate::shape::{OUTCOME, Shape};
use crate::storage::quarantine::Origin;

pub(crate) const UNPARSED: &str = "a stored entry cannot be redacted, since its values may not stand under their names";

/// Serves the objects of one feed.
pub(crate) struct Reshaper {
    times: Times,
    pub longest_line: usize,
}

#[derive(Default)]
pub(crate) struct Reshaped {
    pub entries: Vec<Entry>,
    /// How many records `drop_row` left out.
    pub dropped: u64,
    /// The lines that cannot be redacted.
    pub unparsed: Vec<String>,
}

/// A record after what was left to do.
struct Redone<'a> {
    record: Record<'a>,
    body: Option<&'a str>,
    /// Whether the last digits of its time hash something that is hidden.
    needs_new_digits: bool,
}

impl Reshaper {
    pub(crate) fn new(longest_line: usize) -> Self {
        Self { times: Times::default(), longest_line }
    }

    /// Call it for all of the feed's entries first, so that none is made the same as another.
    pub(crate) fn reserve(&mut self, entries: &[Entry]) {
        entries.iter().for_each(|entry| self.times.reserve(entry));
    }

    /// Fails if a transform seems to misspell a field.
    pub(crate) fn reshape(
        &mut self,
        source: &SourceConfig,
        origin: &Origin,
        entries: &[Entry],
    ) -> Result<Reshaped, String> {
        let is_log = source.settings.line_kind() == LineKind::Text;
        let records = if is_log { Stored::logs(entries) } else { Stored::lines(entries) };
        let noted = origin.transforms.clone().map(Applied);
        let mut spelling = source.shape("");
        spelling.exact_fields.extend(noted.iter().flat_map(|applied| applied.fields_among(source)));
        let near_miss = |it: &Stored| spelling.near_miss_in(&Record::parse(&it.json).ok()?, is_log);
        if let Some(why) = records.iter().find_map(near_miss) {
            return Err(why);
        }
        let is_unnoted = origin.transforms.is_none();
        let applied = noted.unwrap_or_else(|| Applied::judged_from(&records, &source.shape("")));
        let may_be_ragged = source.settings.line_kind() == LineKind::Row && source.hides_values();
        let headers: BTreeSet<_> = records.iter().map(Stored::names).filter(|names| !has_spare_cell(names)).collect();

        let (mut reshaped, mut shapes, mut rest) = (Reshaped::default(), BTreeMap::new(), source.shape(""));
        for stored in &records {
            let event_type = stored.entries[0].labels.get("event_type").map_or("", String::as_str);
            let shape = &*shapes.entry(event_type).or_insert_with(|| source.shape(event_type));
            let mut json = if shape.hides_values() { without_cut_values(&stored.json) } else { stored.json.clone() };
            let mut body = Cow::Borrowed(stored.body.as_deref().unwrap_or_default());
            if is_unnoted {
                let results = applied.results(stored, shape);
                json = map_strings(&json, |text| without_repeats(text, &results));
                body = without_repeats(&body, &results).into();
            }
            rest.transforms = applied.rest_of(shape, stored);
            let redacted = rest.redact(json, None, &mut body);
            let is_sound = !(stored.parsed.is_null() || may_be_ragged && stored.is_ragged(&headers));
            match Record::parse(&redacted.json).ok().filter(|_| is_sound) {
                _ if redacted.is_dropped && is_sound => reshaped.dropped += 1,
                None if shape.hides_values() => {
                    reshaped.unparsed.extend(stored.entries.iter().map(|it| it.line.clone()))
                }
                None => reshaped.entries.extend_from_slice(&stored.entries),
                Some(record) => {
                    let body = stored.body.as_ref().map(|_| &*body);
                    let has_changed = redacted.json != stored.json || body != stored.body.as_deref();
                    let needs_new_digits =
                        match source.settings.identity_basis(event_type, &|field| !stored.values(field).is_empty()) {
                            IdentityBasis::Line => has_changed,
                            IdentityBasis::Original => has_changed || is_unnoted && shape.hides_values(),
                            IdentityBasis::Key(fields) => fields.iter().any(|field| {
                                let has_kept_it = record.text(field).is_some_and(|text| stored.values(field) == [text]);
                                has_changed && !has_kept_it
                                    || is_unnoted && shape.edits_reaching(field).next().is_some()
                            }),
                        };
                    if has_changed || needs_new_digits {
                        reshaped.entries.extend(self.entries(stored, Redone { record, body, needs_new_digits }, shape));
                    } else {
                        reshaped.entries.extend_from_slice(&stored.entries);
                    }
                }
            }
        }
        Ok(reshaped)
    }

    fn entries(&mut self, stored: &Stored, redone: Redone<'_>, shape: &Shape) -> Vec<Entry> {
        let (Redone { mut record, body, needs_new_digits }, old) = (redone, &stored.entries[0]);
        if needs_new_digits {
            record.remove("_record");
        }
        let (line, given) = (record.to_json(), as_given(old.timestamp, &stored.parsed));
        let identity = Identity::of_content(line.as_bytes(), given.as_millisecond(), false);
        let mut entry = described(old, &record, shape);
        let Some(body) = body else {
            entry.timestamp = self.times.place(old, &line, |rank| match needs_new_digits {
                true => identity.with_rank(rank).stamp(given),
                false => later_by(old.timestamp, rank.into()),
            });
            return vec![Entry { line, ..entry }];
        };

        // A log's status is stored nowhere else.
        entry.metadata.extend(old.metadata.get(OUTCOME).map(|outcome| (OUTCOME.to_owned(), outcome.clone())));
        let is_whole = stored.entries.len() == number(old, "parts");
        let texts = if is_whole { parts(body, self.longest_line) } else { vec![body] };
        let (first, count) = if is_whole { (1, texts.len()) } else { (number(old, "part"), number(old, "parts")) };
        let start =
            if needs_new_digits { identity.stamp_part(given, first.saturating_sub(1), count) } else { old.timestamp };
        entry.metadata.retain(|name, _| !["record_id", "part", "parts"].contains(&name.as_str()));
        entry.metadata.extend(record.text("Id").map(|id| ("record_id".to_owned(), id.into_owned())));
        let part = |(index, text): (usize, &str)| {
            let timestamp = self.times.place(old, text, |rank| later_by(start, index as i64 + i64::from(rank)));
            let mut part = Entry { timestamp, line: text.to_owned(), ..entry.clone() };
            let numbers = [("part", first + index), ("parts", count)].into_iter().filter(|_| count > 1);
            part.metadata.extend(numbers.map(|(name, number)| (name.to_owned(), number.to_string())));
            part
        };
        texts.into_iter().enumerate().map(part).collect()
    }
}

/// An entry with no line, whose metadata and labels come from `record`. Loki's own labels are set when it is sent.
fn described(old: &Entry, record: &Record<'_>, shape: &Shape) -> Entry {
    let (mut labels, mut metadata) = (old.labels.clone(), old.metadata.clone());
    labels.retain(|name, _| OWN_LABELS.contains(&name.as_str()));
    metadata.retain(|name, _| OWN_METADATA.contains(&name.as_str()));
    // A file's columns are found in any case.
    let text = |field: &str| {
        let in_any_case = || record.members().find(|(name, _)| name.trim().eq_ignore_ascii_case(field));
        record.text(field).or_else(|| record.text(in_any_case()?.0)).filter(|text| !text.is_empty())
    };
    labels.extend(shape.labels.iter().map(|rule| (rule.name.clone(), rule.value(text(&rule.field).as_deref()).into())));
    metadata.extend(shape.metadata_fields.iter().filter_map(|name| Some((name.clone(), text(name)?.into_owned()))));
    metadata.extend(shape.common.of_line(record));
    Entry { timestamp: old.timestamp, labels, metadata, line: String::new() }
}
