//! The one path from an envelope to an entry, for rows, JSON and text.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;

use super::labels::LabelSets;
use super::table::Cells;
use super::{BadRecord, FieldsMet, Known, Misfits, Ranking, Shape, Table, pseudonym};
use crate::decode::csv::Row;
use crate::decode::json::Record;
use crate::model::{Cover, Draft, Identity, Labels, Metadata, Taken};

/// What an envelope holds.
pub enum Body<'a> {
    Json(&'a Record<'a>),
    /// A record whose line is a text, which transforms know as `body`. Its `Id` is sent as metadata.
    Text(&'a Record<'a>, &'a str),
    /// A row of a file. One whose identity is not wanted only takes its rank among its twins.
    Row {
        row: &'a Row<'a>,
        table: &'a mut Table,
        is_wanted: &'a mut dyn FnMut(u128) -> bool,
    },
}

impl<'a> From<&'a Record<'a>> for Body<'a> {
    fn from(record: &'a Record<'a>) -> Self {
        Self::Json(record)
    }
}

impl Body<'_> {
    /// The record as JSON, and any text that goes with it.
    pub(crate) fn as_read(&self) -> (String, &str) {
        match self {
            Self::Json(record) => (record.to_json(), ""),
            Self::Text(record, text) => (record.to_json(), text),
            Self::Row { row, table, .. } => {
                let members = table.names().iter().map(|name| name.trim()).zip(row.cells());
                (serde_json::Value::from_iter(members).to_string(), "")
            }
        }
    }
}

/// What keeps a guess from being tested against a hash, where the transforms have no salt of their own.
pub(crate) struct Salts {
    pub of_marks: String,
    pub of_unparsed: String,
}

/// The records that have become no entry.
#[derive(Default)]
pub(crate) struct LeftOut {
    pub dropped: u64,
    pub sampled_out: u64,
    pub bad_records: Vec<BadRecord>,
}

/// Shapes the records of one poll.
pub(crate) struct Shaper {
    pub(super) shape: Arc<Shape>,
    pub(super) salts: Salts,
    /// The latest that it can be at the source.
    pub now: Timestamp,
    pub known: Known,
    pub ranking: Ranking,
    pub left_out: LeftOut,
    pub fields: FieldsMet,
    /// Why a transform would miss its field. Once it is set, nothing more may be sent, kept or passed.
    pub refusal: Option<String>,
    labels: LabelSets,
    line: Vec<u8>,
    metadata: Metadata,
}

/// A record that has passed its transforms, and has not been delivered before.
struct Admitted<'a> {
    fields: Fields<'a>,
    identity: Identity,
    is_dropped: bool,
}

enum Fields<'a> {
    /// Its line has been written. With no `cells`, the row itself serves.
    Row {
        table: &'a Table,
        row: &'a Row<'a>,
        cells: Option<Cells<'a>>,
    },
    Json {
        record: &'a Record<'a>,
        text: Option<&'a str>,
        has_lost_key: bool,
    },
}

impl Fields<'_> {
    /// A row finds the field `name` in the column that its table has looked up.
    fn value(&self, name: &str, column: impl FnOnce(&Table) -> Option<usize>) -> Option<Cow<'_, str>> {
        match self {
            Self::Row { table, cells: Some(cells), .. } => cells.get(column(table)?)?.as_deref().map(Cow::from),
            Self::Row { table, row, .. } => row.get(column(table)?).map(Cow::from),
            Self::Json { record, .. } => record.text(name),
        }
    }
}

impl Shaper {
    pub(crate) fn new(shape: Shape, labels: Labels, salts: Salts, now: Timestamp) -> Self {
        let (known, ranking, left_out, fields, refusal, line, metadata) = Default::default();
        let (shape, labels) = (Arc::new(shape), LabelSets::new(labels));
        Self { shape, salts, now, known, ranking, left_out, fields, refusal, labels, line, metadata }
    }

    pub(crate) fn rules(&self) -> &Arc<Shape> {
        &self.shape
    }

    pub(crate) fn set_rules(&mut self, shape: Shape) {
        self.shape = Arc::new(shape);
        self.labels.forget_rules();
    }

    pub(crate) fn set_label(&mut self, name: &str, value: &str) {
        self.labels.set(name, value);
    }

    pub(crate) fn misfits(&mut self) -> Misfits<'_> {
        Misfits(self)
    }

    /// Whether a record of this key is known. It cannot tell if a transform masks or drops the key.
    pub(crate) fn knows_key(&self, key: &str, version: &str) -> bool {
        let knows = |key: &str| self.known.has(Identity::of_key(key, version).value());
        knows(key) || self.shape.salt().is_some_and(|salt| knows(&pseudonym(salt, key)))
    }

    /// Gives `emit` the record's entry, if it gets one.
    pub(crate) fn shape(&mut self, body: Body<'_>, cover: Cover<'_>, emit: impl FnOnce(Draft<'_>)) -> Taken {
        let finish = |shaper: &mut Self, admitted: Admitted<'_>| shaper.finish(admitted, cover, emit);
        let outcome = match body {
            Body::Json(record) => self.admit_json(record, None, cover, finish),
            Body::Text(record, text) => self.admit_json(record, Some(text), cover, finish),
            Body::Row { row, table, is_wanted } => {
                self.admit_row(row, table, is_wanted, cover.position).map(|admitted| finish(self, admitted))
            }
        };
        outcome.err().unwrap_or(Taken::New)
    }

    /// For a record that is not wanted. It still takes its rank, on which the entries of its twins depend.
    pub(crate) fn pass_over(&mut self, body: Body<'_>, cover: Cover<'_>) -> Taken {
        let counted = std::mem::take(&mut self.left_out);
        let taken = self.shape(body, cover, |_| {});
        self.left_out = counted;
        taken
    }

    fn admit_row<'a>(
        &mut self,
        row: &'a Row<'a>,
        table: &'a mut Table,
        is_wanted: &mut dyn FnMut(u128) -> bool,
        position: i64,
    ) -> Result<Admitted<'a>, Taken> {
        let encoded = table.encode(row, position, &mut self.line);
        if let Some(columns) = table.named_columns.take() {
            self.fields.seen.extend(columns);
            self.fields.were_searched = true;
        }
        if let Some(why) = &table.near_miss {
            self.refusal.get_or_insert_with(|| why.clone());
        }
        // Neither a row that is refused, nor one that an old ledger has, takes a rank from its twins.
        let is_passed = table.near_miss.is_some() || encoded.former.is_some_and(|it| self.known.has(it.value()));
        let identity = if is_passed { encoded.content } else { table.ranked(encoded.content, position) };
        if !is_wanted(identity.value()) || is_passed {
            return Err(Taken::Repeat);
        }
        if let Some(shift) = &encoded.shift {
            return Err(self.misfits().shifted_row(row, position, shift));
        }
        if self.known.scope.is_some() && !self.known.admit(position, identity.value()) {
            return Err(Taken::Repeat);
        }
        Ok(Admitted {
            fields: Fields::Row { table, row, cells: encoded.cells },
            identity,
            is_dropped: encoded.is_dropped,
        })
    }

    fn admit_json(
        &mut self,
        record: &Record<'_>,
        text: Option<&str>,
        cover: Cover<'_>,
        then: impl FnOnce(&mut Self, Admitted<'_>),
    ) -> Result<(), Taken> {
        if self.shape.transforms.is_empty() {
            let (identity, fields) =
                (self.identity_if_new(record, cover)?, Fields::Json { record, text, has_lost_key: false });
            then(self, Admitted { fields, identity, is_dropped: false });
            return Ok(());
        }
        if self.refuses(record, text.is_some()) {
            return Err(Taken::New);
        }
        let mut body = Cow::Borrowed(text.unwrap_or_default());
        let redacted = self.shape.redact(record.to_json(), cover.key.map(|(key, _)| key), &mut body);
        let result = Record::parse(&redacted.json).map_err(|why| {
            self.misfits().bytes(redacted.json.as_bytes(), cover.position, &format!("a record cannot be used: {why}"))
        })?;
        let identity = self.redacted_identity_if_new(record, (&result, &body), &redacted, cover)?;
        let fields = Fields::Json { record: &result, text: text.map(|_| &*body), has_lost_key: redacted.has_lost_key };
        then(self, Admitted { fields, identity, is_dropped: redacted.is_dropped });
        Ok(())
    }

    /// Stops the poll if a transform would miss a field of this record by a slip.
    pub(super) fn refuses(&mut self, record: &Record<'_>, has_body: bool) -> bool {
        // Also after a refusal: a later record may show that the name is right, and the next run then goes on.
        let miss = self.shape.near_miss_in_feed(record, has_body, &mut self.fields.seen);
        self.fields.were_searched = true;
        self.refusal = self.refusal.take().or(miss);
        self.refusal.is_some()
    }

    fn finish(&mut self, admitted: Admitted<'_>, cover: Cover<'_>, emit: impl FnOnce(Draft<'_>)) {
        let (Admitted { fields, identity, is_dropped }, Self { shape, labels, line, metadata, .. }) =
            (admitted, &mut *self);
        if is_dropped || !identity.is_in_sample(shape.sample) {
            *if is_dropped { &mut self.left_out.dropped } else { &mut self.left_out.sampled_out } += 1;
            return;
        }
        metadata.clear();
        let common = |place: usize| match &fields {
            Fields::Json { record, .. } => shape.common.value_in(record, place),
            row => row.value("", |table| *table.common_columns.get(place)?),
        };
        shape.common.describe(cover.level, common, metadata);
        if cover.is_time_borrowed {
            metadata.add("timestamp_missing", "true");
        }
        for (index, name) in shape.metadata_fields.iter().enumerate() {
            metadata.add(name, &fields.value(name, |table| *table.metadata_columns.get(index)?).unwrap_or_default());
        }
        let labels = labels.under(&shape.labels, |(index, rule)| {
            rule.choose(fields.value(&rule.field, |table| *table.label_columns.get(index)?).as_deref())
        });
        match fields {
            Fields::Row { .. } => {}
            Fields::Json { record, text: None, has_lost_key } => {
                line.clear();
                record.write(line);
                if has_lost_key {
                    name_in_line(identity, line);
                }
            }
            Fields::Json { record, text: Some(text), .. } => {
                metadata.add("record_id", &record.text("Id").unwrap_or_default());
                let (time, text_of) = (identity.stamp_part(cover.time, 0, 1), Some((identity, cover.time)));
                return emit(Draft { id: identity.value(), time, labels, line: text.as_bytes(), metadata, text_of });
            }
        }
        emit(Draft { id: identity.value(), time: identity.stamp(cover.time), labels, line, metadata, text_of: None });
    }
}

/// Whether [`name_in_line`] has ended it, so that its identity is of its content.
pub(crate) fn has_lost_key(line: &[u8]) -> bool {
    line.last_chunk::<21>().is_some_and(|end| end.starts_with(br#""_record":""#))
}

/// Six digits of a timestamp cannot keep a thousand equal lines of one millisecond apart, so a line
/// that has lost its key gets a member in its place.
fn name_in_line(identity: Identity, line: &mut Vec<u8>) {
    line.pop();
    let comma = if line.len() > 1 { "," } else { "" };
    line.extend_from_slice(format!(r#"{comma}"_record":"{:08x}"}}"#, (identity.value() >> 96) as u32).as_bytes());
}
