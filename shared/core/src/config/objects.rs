//! A source of type `eventlog_objects`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::{Problem, refuse};
use super::timing::{Sweeps, Timing};
use super::types::{IdentityBasis, SharedKeys, SourceSettings};
use super::values::{ApiName, Length, NameOr, parsed};

const ALL: &str = "*";
/// Stored Real-Time Event Monitoring objects that are Big Objects.
const BIG_OBJECTS: [&str; 13] = [
    "ApiEvent",
    "BulkApiResultEventStore",
    "FileEventStore",
    "IdentityProviderEventStore",
    "IdentityVerificationEvent",
    "LightningUriEvent",
    "ListViewEvent",
    "LoginAsEvent",
    "LoginEvent",
    "LogoutEvent",
    "PermissionSetEventStore",
    "ReportEvent",
    "UriEvent",
];

/// Salesforce objects, read with SOQL.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectsConfig {
    /// The entry under `orgs:`. May be left out when there is one.
    pub(super) org: Option<String>,
    /// Names, or entries with settings of their own.
    objects: Vec<NameOr<Entry>>,
    /// Where a feed with no cursor starts. Default 1h.
    lookback: Option<Length>,
    /// How far behind Salesforce's clock a poll stops. Default 5m for Big Objects, 1h for Event Log Objects, else 0.
    settle_window: Option<Length>,
    /// How long after its first read a window is read again: one length or a list; 0 is off. Default [1h, 6h, 2d].
    sweep_after: Option<Sweeps>,
}

/// One object.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Entry {
    /// The object's API name.
    name: ApiName,
    /// The date-time field that gives an entry its time, and that the cursor follows. Known objects have the right one by default, others CreatedDate.
    timestamp_field: Option<ApiName>,
    /// True for a Big Object. The known ones are recognised by name.
    big_object: Option<bool>,
    /// The fields to read, beside the key and the time. A related record's are written as `CreatedBy.Username`. Default `"*"`: all that describe lists.
    #[serde(default)]
    #[schemars(with = "Vec<ApiName>")]
    fields: Vec<FieldName>,
    /// In place of the source's.
    lookback: Option<Length>,
    /// In place of the source's.
    settle_window: Option<Length>,
    /// In place of the source's.
    sweep_after: Option<Sweeps>,
}

/// A name, a path of names, or `*`.
#[derive(Clone, Debug)]
struct FieldName(String);

impl<'de> Deserialize<'de> for FieldName {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:unresolved", |text| {
            text.split('.').filter(|_| text != ALL).try_for_each(|name| ApiName::parse(name).map(drop))?;
            Ok(Self(text.to_owned()))
        })
    }
}

impl Entry {
    fn fields(&self) -> impl Iterator<Item = String> {
        self.fields.iter().map(|field| field.0.clone())
    }
}

/// How an object must be queried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Ordinary,
    Big,
    EventLog,
}

/// One object, with every default filled in. Its names are safe inside SOQL.
#[derive(Clone, Debug)]
pub struct ObjectConfig {
    pub name: String,
    pub kind: ObjectKind,
    pub timestamp_field: String,
    /// Its rows may be stored hours after their EventDate, so the cursor follows CreatedDate.
    pub is_stored_late: bool,
    /// Whether a row's identity is its key. If not, it is its content.
    pub is_keyed: bool,
    /// `None` for all.
    pub fields: Option<Vec<String>>,
    /// Those of related records, beside them.
    pub related_fields: Vec<String>,
    pub timing: Timing,
    /// Where Salesforce documents it.
    pub retention: Option<Duration>,
}

impl ObjectsConfig {
    pub fn objects(&self) -> impl Iterator<Item = ObjectConfig> {
        self.objects.iter().map(|NameOr(entry)| self.complete(entry))
    }

    fn complete(&self, entry: &Entry) -> ObjectConfig {
        let name = entry.name.0.to_ascii_lowercase();
        let (kind, timing) = match entry.big_object.unwrap_or_else(|| is_known_big(&name)) {
            true => (ObjectKind::Big, Timing::settling(5)),
            false if name.ends_with("eventlog") && name != "idpeventlog" => {
                (ObjectKind::EventLog, Timing::settling(60))
            }
            false => (ObjectKind::Ordinary, Timing::settling(0)),
        };
        let (timestamp_field, days_kept) = match name.as_str() {
            "loginhistory" => ("LoginTime", None),
            "verificationhistory" => ("VerificationTime", None),
            "idpeventlog" => ("Timestamp", None),
            "setupaudittrail" => ("CreatedDate", Some(180)),
            "loginevent" | "identityverificationevent" => ("EventDate", Some(3650)),
            _ if is_known_big(&name) || name.ends_with("eventstore") => ("EventDate", Some(180)),
            _ if kind == ObjectKind::EventLog => ("Timestamp", Some(30)),
            _ if kind == ObjectKind::Big => ("EventDate", None),
            _ => ("CreatedDate", None),
        };
        let timestamp_field = entry.timestamp_field.as_ref().map_or(timestamp_field, |field| &field.0);
        let is_ordinary_store = kind == ObjectKind::Ordinary && name.ends_with("eventstore");
        let (related_fields, own) = entry.fields().partition(|field| field.contains('.'));
        ObjectConfig {
            name: entry.name.0.clone(),
            kind,
            timestamp_field: timestamp_field.to_owned(),
            is_stored_late: is_ordinary_store && timestamp_field.eq_ignore_ascii_case("EventDate"),
            // IdpEventLog too: the identity sets an entry's last digits, which must never change.
            is_keyed: kind == ObjectKind::Big || !name.ends_with("eventlog"),
            fields: (!entry.fields.is_empty() && entry.fields().all(|field| field != ALL)).then_some(own),
            related_fields,
            timing: timing
                .with([self.lookback, self.settle_window], &self.sweep_after)
                .with([entry.lookback, entry.settle_window], &entry.sweep_after),
            retention: days_kept.map(|days| Duration::from_hours(days * 24)),
        }
    }
}

impl SourceSettings for ObjectsConfig {
    fn shared_keys() -> SharedKeys {
        SharedKeys { timing: false, feeds: Some(("objects", false)) }
    }

    fn org(&self) -> Option<Option<&str>> {
        Some(self.org.as_deref())
    }

    fn lookback_of(&self, feed: Option<&str>, _shared: &Timing) -> Option<Duration> {
        self.objects().find(|object| Some(&*object.name) == feed).map(|object| object.timing.lookback)
    }

    fn sweeps(&self) -> Vec<Sweeps> {
        self.objects().map(|object| object.timing.sweep_after).collect()
    }

    fn named_feeds(&self) -> Vec<Option<String>> {
        self.objects().map(|object| Some(object.name)).collect()
    }

    fn keys_in_cursor(&self) -> &[&str] {
        &["Id", "EventIdentifier"]
    }

    fn identity_basis(&self, event_type: &str, _has: &dyn Fn(&str) -> bool) -> IdentityBasis {
        match self.objects().find(|object| object.name.eq_ignore_ascii_case(event_type)) {
            Some(object) if !object.is_keyed => IdentityBasis::Line,
            Some(object) if object.kind == ObjectKind::Big => IdentityBasis::key(&["EventIdentifier"]),
            _ => IdentityBasis::key(&["Id"]),
        }
    }

    fn validate(&self) -> Result<(), Problem> {
        refuse(self.objects.is_empty(), "objects", "this is empty; name an object, such as LoginHistory")?;
        for (index, NameOr(entry)) in self.objects.iter().enumerate() {
            let name = &entry.name.0;
            let check = || {
                let repeats = self.objects[..index].iter().any(|earlier| earlier.0.name.is_same_as(&entry.name));
                refuse(repeats, "name", format!("`{name}` is listed twice; remove one"))?;
                let object = self.complete(entry);
                let cannot_relate = object.kind != ObjectKind::Ordinary && !object.related_fields.is_empty();
                refuse(cannot_relate, "fields", format!("{name} gives no field of a related record; name its own"))?;
                let is_denied = entry.big_object == Some(false) && is_known_big(name);
                refuse(is_denied, "big_object", format!("{name} is a Big Object; remove this"))
            };
            check().map_err(|problem| problem.within(index).within("objects"))?;
        }
        Ok(())
    }
}

fn is_known_big(name: &str) -> bool {
    BIG_OBJECTS.iter().any(|known| known.eq_ignore_ascii_case(name))
}
