//! The EventLogFile object: its rows, its quirk and its downloads.

use std::io::BufRead;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Salesforce;
use super::error::ApiError;
use super::id::{canonical, record_id};
use super::org::Org;
use super::schema::{Field, FieldType, Row, Rules, Schema, Value, whole_second};
use super::soql::{Context, Query};
use crate::{Body, Reply, Request, RequestExt};

pub(super) const OBJECT: &str = "EventLogFile";
const KEY_PREFIX: &str = "0AT";
pub(super) const EVENT_TYPES: &str = "API ApexCallout ApexExecution ApexRestApi ApexSoap ApexTrigger \
    ApexUnexpectedException ApiTotalUsage AuraRequest BulkApi BulkApi2 ContentTransfer Dashboard FlowExecution \
    LightningPageView Login LoginAs Logout QueuedExecution Report ReportExport RestApi Search URI UniqueQuery \
    VisualforceRequest";

/// A well-formed file id. These sort by `number`, and all below the ids that the org makes up.
pub fn log_file_id(number: u32) -> String {
    record_id(KEY_PREFIX, number.into())
}

/// A log file to put in an org.
#[derive(Clone, Debug)]
pub struct LogFile {
    event_type: String,
    hourly: bool,
    log_date: Timestamp,
    content: Content,
    id: Option<String>,
    created: Option<Timestamp>,
    visible_from: Option<Timestamp>,
    sequence: Option<i64>,
    length: Option<f64>,
}

#[derive(Clone, Debug)]
pub(super) struct Content {
    plain: Body,
    gzipped: Body,
}

impl LogFile {
    /// A Daily file for the day that starts at `log_date`.
    pub fn daily(event_type: &str, log_date: Timestamp, content: impl Into<Body>) -> Self {
        let plain = content.into();
        Self {
            event_type: event_type.to_owned(),
            hourly: false,
            log_date,
            content: Content { gzipped: plain.gzipped(), plain },
            id: None,
            created: None,
            visible_from: None,
            sequence: None,
            length: None,
        }
    }

    /// An Hourly file for the hour that starts at `log_date`.
    pub fn hourly(event_type: &str, log_date: Timestamp, content: impl Into<Body>) -> Self {
        Self { hourly: true, ..Self::daily(event_type, log_date, content) }
    }

    /// Sets `Id` (see [`log_file_id`]). By default ids are in no relation to the order of creation.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Sets `CreatedDate`, less its fraction. By default it is the org's time when the file is added.
    pub fn created(self, at: Timestamp) -> Self {
        Self { created: Some(at), ..self }
    }

    /// Hides the file until the org's clock reads `at`. By default that is its `CreatedDate`.
    pub fn visible_from(self, at: Timestamp) -> Self {
        Self { visible_from: Some(at), ..self }
    }

    /// Hides the file until [`Salesforce::reveal_file`].
    pub fn hidden(self) -> Self {
        self.visible_from(Timestamp::MAX)
    }

    /// Sets `Sequence`. By default it is 0 for a Daily file, and the next of its hour for an Hourly one.
    pub fn sequence(self, sequence: i64) -> Self {
        Self { sequence: Some(sequence), ..self }
    }

    /// Sets `LogFileLength`. By default it is the content's size.
    pub fn length(self, length: f64) -> Self {
        Self { length: Some(length), ..self }
    }

    /// Compresses the content now and keeps that in memory, so that a benchmark does not time the stand-in.
    pub fn precompressed(mut self) -> Self {
        self.content.gzipped = self.content.gzipped.to_bytes().into();
        self
    }
}

/// What becomes of a replaced file's id. Real orgs have been reported to do both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// The new file takes over the id.
    SameId,
    /// The new file has its own, and the old one draws a 404.
    NewId,
}

impl Salesforce {
    /// Adds a file and gives its id.
    pub fn add_file(&self, file: LogFile) -> String {
        let now = self.now();
        insert(&mut self.org.lock(), file, now)
    }

    /// Puts `file` in the place of `old_id`, and gives its id.
    ///
    /// Unless `file` says otherwise, it is visible at once, and created now or a second after the old one,
    /// whichever is later.
    pub fn replace_file(&self, old_id: &str, replacement: Replacement, mut file: LogFile) -> String {
        let now = self.now();
        let mut org = self.org.lock();
        let old = remove(&mut org, old_id);
        if let (None, Value::DateTime(old_created)) = (file.created, old.get("CreatedDate")) {
            file.created = Some(now.max(*old_created + SignedDuration::from_secs(1)));
            file.visible_from.get_or_insert(now);
        }
        if replacement == Replacement::SameId {
            file.id = Some(old.id);
        }
        insert(&mut org, file, now)
    }

    /// Makes a hidden file visible, with the `CreatedDate` that it always had.
    pub fn reveal_file(&self, id: &str) {
        let mut org = self.org.lock();
        let index = position(&mut org, id);
        org.table_mut(OBJECT).rows[index].visible_from = Timestamp::MIN;
    }

    /// Removes a file, as retention does. Its download then draws a 404.
    pub fn delete_file(&self, id: &str) {
        remove(&mut self.org.lock(), id);
    }
}

/// Removes the files that are older than the org keeps them.
pub(super) fn expire(org: &mut Org, now: Timestamp) {
    let Some(retention) = org.settings.file_retention else { return };
    org.table_mut(OBJECT).rows.retain(|row| row.time("CreatedDate").is_none_or(|created| created + retention > now));
}

/// Adds `picklistValues` to the object's describe.
pub(super) fn describe_picklists(org: &Org, description: &mut serde_json::Value) {
    for field in description["fields"].as_array_mut().into_iter().flatten() {
        let values = match field["name"].as_str() {
            Some("EventType") => &org.settings.event_types[..],
            Some("Interval") => &["Daily", "Hourly"],
            _ => &[],
        };
        let entry = |value| json!({ "active": true, "defaultValue": false, "label": value, "value": value });
        field["picklistValues"] = values.iter().map(entry).collect();
    }
}

fn position(org: &mut Org, id: &str) -> usize {
    let index = org.table_mut(OBJECT).rows.iter().position(|row| row.id == id);
    index.unwrap_or_else(|| panic!("the org has no log file {id}"))
}

fn remove(org: &mut Org, id: &str) -> Row {
    let index = position(org, id);
    org.log_contents.remove(id);
    org.table_mut(OBJECT).rows.remove(index)
}

fn insert(org: &mut Org, file: LogFile, now: Timestamp) -> String {
    assert!(org.settings.hourly_files || !file.hourly, "this org has no hourly files");
    org.ids_issued += 1;
    let scrambled = xxh3_64_with_seed(org.settings.org_id.as_bytes(), org.ids_issued) | 1 << 32;
    let id = file.id.map_or_else(|| record_id(KEY_PREFIX, scrambled), |id| canonical(&id).expect("a well-formed id"));
    assert!(!org.log_contents.contains_key(&id), "the org already has a log file {id}");

    let period = [
        ("EventType", Value::Text(file.event_type)),
        ("Interval", Value::Text(if file.hourly { "Hourly" } else { "Daily" }.into())),
        ("LogDate", Value::DateTime(whole_second(file.log_date))),
    ];
    let rows = &mut org.table_mut(OBJECT).rows;
    let siblings = rows.iter().filter(|row| period.iter().all(|(name, value)| row.get(name).compare(value).is_eq()));
    let sequence = file.sequence.unwrap_or_else(|| if file.hourly { siblings.count() as i64 + 1 } else { 0 });
    let created = whole_second(file.created.unwrap_or(now));
    let columns = header_names(&file.content.plain);
    let details = [
        ("Id", Value::Id(id.clone())),
        ("IsDeleted", Value::Boolean(false)),
        ("CreatedDate", Value::DateTime(created)),
        ("CreatedById", Value::Id(record_id("005", 0))),
        ("LastModifiedDate", Value::DateTime(created)),
        ("SystemModstamp", Value::DateTime(created)),
        ("Sequence", Value::Int(sequence)),
        ("LogFileLength", Value::Double(file.length.unwrap_or_else(|| file.content.plain.length() as f64))),
        ("LogFileContentType", Value::Text("CSV".into())),
        ("ApiVersion", Value::Double(66.0)),
        ("LogFileFieldTypes", Value::Text(columns.split(',').map(|_| "String").collect::<Vec<_>>().join(","))),
        ("LogFileFieldNames", Value::Text(columns)),
    ];
    let values = period.into_iter().chain(details).map(|(name, value)| (name.to_owned(), value)).collect();
    rows.push(Row::new(id.clone(), values, file.visible_from.unwrap_or(created)));
    org.log_contents.insert(id.clone(), file.content);
    id
}

fn header_names(content: &Body) -> String {
    let start = content.chunks().next().unwrap_or_default();
    start[..start.len().min(16 * 1024)].lines().next().and_then(Result::ok).unwrap_or_default().replace('"', "")
}

pub(super) fn schema(hourly_files: bool) -> Schema {
    let always = [
        ("Id", FieldType::Id),
        ("IsDeleted", FieldType::Boolean),
        ("CreatedDate", FieldType::DateTime),
        ("CreatedById", FieldType::Reference),
        ("LastModifiedDate", FieldType::DateTime),
        ("SystemModstamp", FieldType::DateTime),
        ("EventType", FieldType::Picklist),
        ("LogDate", FieldType::DateTime),
        ("LogFileLength", FieldType::Double),
        ("LogFileContentType", FieldType::String),
        ("ApiVersion", FieldType::Double),
        ("LogFileFieldNames", FieldType::TextArea),
        ("LogFileFieldTypes", FieldType::TextArea),
        ("LogFile", FieldType::Base64),
    ];
    let hourly = [("Sequence", FieldType::Int), ("Interval", FieldType::Picklist)].into_iter().filter(|_| hourly_files);
    Schema {
        name: OBJECT.into(),
        key_prefix: KEY_PREFIX.into(),
        fields: always.into_iter().chain(hourly).map(|(name, kind)| Field::new(name, kind)).collect(),
        whole_seconds: true,
        time_field: None,
        tooling: false,
        since: 0,
        rules: Box::new(IntervalQuirk { hourly_files }),
    }
}

/// A query sees only Daily files, unless it filters on `Interval` or, surprisingly, on `Id`.
struct IntervalQuirk {
    hourly_files: bool,
}

impl Rules for IntervalQuirk {
    fn screen<'a>(&self, query: &Query, mut rows: Vec<&'a Row>, _: &Context) -> Result<Vec<&'a Row>, ApiError> {
        if !(self.hourly_files && (query.filters_on("Interval") || query.filters_on("Id"))) {
            rows.retain(|row| matches!(row.get("Interval"), Value::Text(interval) if interval == "Daily"));
        }
        Ok(rows)
    }
}

pub(super) fn download(org: &mut Org, request: &Request, id: &str, now: Timestamp) -> Result<Reply, ApiError> {
    let id = canonical(id).ok_or_else(ApiError::not_found)?;
    if !org.table_mut(OBJECT).rows.iter().any(|row| row.id == id && row.visible_from <= now) {
        return Err(ApiError::not_found());
    }
    let content = &org.log_contents[&id];
    let accepts_gzip = request.header("accept-encoding").is_some_and(|encodings| encodings.contains("gzip"));
    let reply = if accepts_gzip && org.settings.gzip {
        Reply::new(200, "text/csv", content.gzipped.clone()).with_header("content-encoding", "gzip")
    } else {
        Reply::new(200, "text/csv", content.plain.clone())
    };
    org.usage.downloads.push(id);
    Ok(Reply { framing: org.settings.download_framing, ..reply })
}
