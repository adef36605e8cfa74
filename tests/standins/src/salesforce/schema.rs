//! Objects of any kind: typed fields, rows, and the rules that set one kind apart.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value as Json, json};
use xxhash_rust::xxh3::xxh3_64;

use super::error::ApiError;
use super::settings::Settings;
use super::soql::{Context, Query};

#[derive(Clone, Debug)]
pub(super) enum Value {
    Null,
    Boolean(bool),
    Int(i64),
    Double(f64),
    Id(String),
    Text(String),
    DateTime(Timestamp),
}

impl Value {
    /// SOQL's order: nulls first, ids by byte, other text without regard to case.
    pub(super) fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Boolean(a), Self::Boolean(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Double(a), Self::Double(b)) => a.total_cmp(b),
            (Self::Id(a), Self::Id(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.to_lowercase().cmp(&b.to_lowercase()),
            (Self::DateTime(a), Self::DateTime(b)) => a.cmp(b),
            _ => other.is_null().cmp(&self.is_null()),
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(super) fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Boolean(value) => json!(value),
            Self::Int(value) => json!(value),
            Self::Double(value) => json!(value),
            Self::Id(value) | Self::Text(value) => json!(value),
            Self::DateTime(at) => json!(format!("{}.{:03}+0000", at.strftime("%FT%T"), at.subsec_millisecond())),
        }
    }
}

/// A field's type, as describe names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldType {
    Id,
    Reference,
    Boolean,
    Int,
    Double,
    String,
    Picklist,
    /// Long text, which can only be selected.
    TextArea,
    DateTime,
    /// A blob. Selecting it gives the path to download it from.
    Base64,
}

impl FieldType {
    pub(super) fn api_name(self) -> String {
        format!("{self:?}").to_ascii_lowercase()
    }

    /// Whether it may appear in WHERE and ORDER BY.
    pub(super) fn is_comparable(self) -> bool {
        !matches!(self, Self::TextArea | Self::Base64)
    }

    pub(super) fn is_groupable(self) -> bool {
        self.is_comparable() && !matches!(self, Self::Double | Self::DateTime)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub name: String,
    pub kind: FieldType,
    pub filterable: bool,
    /// The first API version whose describe lists it.
    pub since: u8,
}

impl Field {
    pub(super) fn new(name: &str, kind: FieldType) -> Self {
        Self { name: name.to_owned(), kind, filterable: kind.is_comparable(), since: 0 }
    }
}

/// What one kind of object does differently from a plain table.
pub(super) trait Rules: Send + Sync {
    /// Refuses a query that this kind does not support, or narrows the rows that the query can see.
    fn screen<'a>(&self, query: &Query, rows: Vec<&'a Row>, context: &Context) -> Result<Vec<&'a Row>, ApiError>;

    /// The order before ORDER BY applies. Salesforce promises none, so it follows neither insertion nor id.
    fn arrange(&self, rows: &mut [&Row], _: &Context) {
        rows.sort_by_cached_key(|row| xxh3_64(row.id.as_bytes()));
    }

    /// Where a result silently stops, if this kind does not page.
    fn row_cap(&self, _: &Settings) -> Option<usize> {
        None
    }

    /// Whether a result of several pages has a `totalSize` other than -1.
    fn counts_pages(&self) -> bool {
        true
    }

    /// Whether each row has an `Id` of its own.
    fn has_ids(&self) -> bool {
        true
    }

    /// How long after its own time a row can first be queried, unless the test says otherwise.
    fn usual_delay(&self) -> SignedDuration {
        SignedDuration::ZERO
    }
}

pub(super) struct Schema {
    pub name: String,
    pub key_prefix: String,
    pub fields: Vec<Field>,
    /// Whether times keep no fraction, in which case a literal loses its own.
    pub whole_seconds: bool,
    /// The field that holds a row's time, if the width of a query matters.
    pub time_field: Option<String>,
    /// Whether it belongs to the Tooling API instead of the usual one.
    pub tooling: bool,
    /// The first API version that has it.
    pub since: u8,
    pub rules: Box<dyn Rules>,
}

impl Schema {
    pub(super) fn field(&self, name: &str) -> Result<&Field, ApiError> {
        self.fields.iter().find(|field| field.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            ApiError::invalid_field(format!(
                "No such column '{name}' on entity '{}'. If you are attempting to use a custom field, be sure to \
                 append the '__c' after the custom field name. Please reference your WSDL or the describe call for \
                 the appropriate names.",
                self.name
            ))
        })
    }

    pub(super) fn is_served_at(&self, base: &str) -> bool {
        self.tooling == base.ends_with("/tooling") && self.since <= version_in(base)
    }

    /// The object's entry in the global describe. `base` is `/services/data/vNN.0`.
    pub(super) fn summary(&self, base: &str) -> Json {
        let url = format!("{base}/sobjects/{}", self.name);
        json!({
            "name": self.name,
            "label": self.name,
            "keyPrefix": self.key_prefix,
            "custom": self.name.ends_with("__c"),
            "queryable": true,
            "urls": { "sobject": url, "describe": format!("{url}/describe"), "rowTemplate": format!("{url}/{{ID}}") },
        })
    }

    pub(super) fn describe(&self, base: &str) -> Json {
        let describe_field = |field: &Field| {
            json!({
                "name": field.name,
                "label": field.name,
                "type": field.kind.api_name(),
                "custom": field.name.ends_with("__c"),
                "filterable": field.filterable,
                "sortable": field.kind.is_comparable(),
                "groupable": field.kind.is_groupable(),
            })
        };
        let mut description = self.summary(base);
        description["fields"] = self
            .fields
            .iter()
            .filter(|field| !field.name.contains('.') && field.since <= version_in(base))
            .map(describe_field)
            .collect();
        description
    }
}

#[derive(Clone)]
pub(super) struct Row {
    pub id: String,
    /// Keyed by the schema's spelling. A missing field is null.
    pub values: Arc<BTreeMap<String, Value>>,
    /// When queries begin to see it, which need not follow any of its own times.
    pub visible_from: Timestamp,
    /// Only `queryAll` sees it.
    pub is_recycled: bool,
    /// A field that replies give as null, though filters see its value.
    pub blank: Option<String>,
}

impl Row {
    pub(super) fn new(id: String, values: BTreeMap<String, Value>, visible_from: Timestamp) -> Self {
        Self { id, values: Arc::new(values), visible_from, is_recycled: false, blank: None }
    }

    pub(super) fn get(&self, field: &str) -> &Value {
        self.values.get(field).unwrap_or(&Value::Null)
    }

    pub(super) fn time(&self, field: &str) -> Option<Timestamp> {
        if let Value::DateTime(at) = self.get(field) { Some(*at) } else { None }
    }
}

pub(super) struct Table {
    pub schema: Schema,
    pub rows: Vec<Row>,
}

pub(super) fn whole_second(at: Timestamp) -> Timestamp {
    Timestamp::from_second(at.as_second()).expect("a whole second of a valid time")
}

/// The major version in `/services/data/vNN.0`.
pub(super) fn version_in(base: &str) -> u8 {
    let major = base.strip_prefix("/services/data/v").and_then(|rest| rest.split_once('.')?.0.parse().ok());
    major.expect("a path that was routed")
}
