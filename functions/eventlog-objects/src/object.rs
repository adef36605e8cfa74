//! One object during one poll: its description, and how its rows become records.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tidemark_core::config::{ObjectConfig, ObjectKind};
use tidemark_core::decode::json::Record;
use tidemark_core::model::Envelope;
use tidemark_core::model::{Fault, did_you_mean};
use tidemark_core::net::Aspect;
use tidemark_core::net::Page;
use tidemark_core::source::Opened;
use tidemark_salesforce::{ApiError, Client, LevelSignal, Pages, Queries, level_of, soql};

/// Of 16,384 bytes for a request's URI and headers, with room for the conditions. A comma takes three.
const LONGEST_FIELD_LIST: usize = 9000;
/// What Salesforce allows with `FIELDS(ALL)`.
const LIMIT_WITH_ALL_FIELDS: usize = 200;
pub(crate) const BIG_OBJECT_KEY: &str = "EventIdentifier";
/// A server's silent cap on a result is taken to be at least this.
pub(crate) const SMALLEST_CAP: u64 = 10;
const LIGHTER: &str = "name fewer `fields`, or an indexed `timestamp_field`";

pub(crate) struct Object {
    pub client: Arc<Client>,
    pub config: ObjectConfig,
    pub queries: Queries,
    described: OnceLock<Described>,
    /// The most rows that any query has returned in this poll, in usual pages and in small ones.
    /// A server's silent cap is at least this.
    largest_result: [AtomicU64; 2],
}

struct Described {
    /// The one that the cursor follows.
    time_field: String,
    /// The one that gives an entry its time.
    own_time_field: String,
    fields: String,
    /// Among `fields` only to place a row, and left out of its line.
    unwanted: Vec<String>,
    limit: Option<usize>,
    signals: Vec<(String, LevelSignal)>,
}

/// An entry of a describe. One that is odd in any way is still no reason to refuse the rest.
#[derive(Deserialize)]
#[serde(from = "Value")]
struct Named {
    name: String,
    r#type: String,
}

impl From<Value> for Named {
    fn from(entry: Value) -> Self {
        let text = |name: &str| entry[name].as_str().unwrap_or_default().to_owned();
        Self { name: text("name"), r#type: text("type").to_ascii_lowercase() }
    }
}

impl Object {
    pub(crate) fn new(client: Arc<Client>, config: ObjectConfig) -> Self {
        let queries = Queries::new(client.clone(), LIGHTER);
        let queries = if config.kind == ObjectKind::Ordinary { queries.with_deleted_rows() } else { queries };
        Self { client, config, queries, described: OnceLock::new(), largest_result: Default::default() }
    }

    /// Describes the object. That reply also gives the clock, and a field that was added shows at once.
    pub(crate) async fn open(&self) -> Result<Opened, Fault> {
        let page = match self.client.get(&self.client.path(&format!("sobjects/{}/describe", self.config.name))).await {
            Err(error) if error.is_gone() || error.has_code("INVALID_TYPE") => return Err(self.unknown().await),
            other => other?,
        };
        self.learn(&page)?;
        self.client.opened(self.client.time_of(&page)?, &self.config.name).await
    }

    /// The object with the fields that an older API version gives it, if that has it and all that the config names.
    pub(crate) async fn at_version(&self, version: u32) -> Result<Option<Self>, Fault> {
        let object = Self::new(self.client.clone(), self.config.clone());
        match self.client.get(&format!("/services/data/v{version}.0/sobjects/{}/describe", self.config.name)).await {
            Err(error) if error.is_gone() => Ok(None),
            page => Ok(object.learn(&page?).is_ok().then_some(object)),
        }
    }

    fn learn(&self, describe: &Page) -> Result<(), Fault> {
        #[derive(Deserialize)]
        struct Description {
            fields: Vec<Named>,
        }
        let described = self.choose(&self.client.json::<Description>(describe)?.fields)?;
        self.described.get_or_init(|| described);
        Ok(())
    }

    async fn unknown(&self) -> Fault {
        #[derive(Deserialize)]
        struct Catalogue {
            sobjects: Vec<Named>,
        }
        let page = self.client.get(&self.client.path("sobjects")).await;
        let objects =
            page.and_then(|page| self.client.json::<Catalogue>(&page)).map(|all| all.sobjects).unwrap_or_default();
        let name = &self.config.name;
        let hint = did_you_mean(name, objects.iter().map(|object| object.name.as_str()));
        Fault::Failed(format!(
            "the org has no object `{name}`{hint}; check the name, the licence, the user's permissions and `api_version`"
        ))
    }

    fn choose(&self, all: &[Named]) -> Result<Described, Fault> {
        let ObjectConfig { name: object, kind, timestamp_field, .. } = &self.config;
        let find = |wanted: &str, setting: &str| {
            all.iter().find(|field| field.name.eq_ignore_ascii_case(wanted)).ok_or_else(|| {
                let hint = did_you_mean(wanted, all.iter().map(|field| field.name.as_str()));
                Fault::Failed(format!(
                    "{object} has no field `{wanted}`{hint}; check `{setting}` and the user's permissions"
                ))
            })
        };
        let time = find(timestamp_field, "timestamp_field").and_then(|field| match field.r#type.as_str() {
            "datetime" | "" => Ok(field),
            other => {
                Err(Fault::Failed(format!("{object}.{} is a {other}; `timestamp_field` needs a datetime", field.name)))
            }
        });
        let time = time.map_err(|fault| {
            let times: Vec<&str> =
                all.iter().filter(|field| field.r#type == "datetime").map(|field| &*field.name).collect();
            Fault::Failed(format!("{fault}. Its datetime fields: {}", times.join(", ")))
        })?;
        let key = match kind {
            ObjectKind::Ordinary => Some(find("Id", "name")?),
            ObjectKind::Big => Some(find(BIG_OBJECT_KEY, "big_object")?),
            ObjectKind::EventLog => None,
        };
        let (own, takes_all) = (self.config.fields.iter().flatten(), self.config.fields.is_none());
        let named = own.map(|field| find(field, "fields")).collect::<Result<Vec<_>, _>>()?;
        let stored = find("CreatedDate", "").ok().filter(|_| self.config.is_stored_late);
        let is_wanted = |field: &&Named| {
            let implied = key.filter(|_| self.config.is_keyed).into_iter().chain([time]);
            let is_named = named.iter().copied().chain(implied).any(|wanted| wanted.name == field.name);
            let is_safe =
                !field.name.is_empty() && field.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            // A blob makes Salesforce answer one row at a time.
            is_safe && (is_named || takes_all && field.r#type != "base64")
        };
        let unwanted: Vec<String> =
            key.into_iter().chain(stored).filter(|field| !is_wanted(field)).map(|field| field.name.clone()).collect();
        let related = Vec::from_iter(self.config.related_fields.iter().map(String::as_str));
        let own = all.iter().filter(is_wanted).map(|field| &field.name).chain(&unwanted);
        let names = [Vec::from_iter(own.map(String::as_str)), related.clone()].concat();
        let (fields, limit) = match names.iter().map(|name| name.len() + 3).sum::<usize>() <= LONGEST_FIELD_LIST {
            true => (names.join(","), None),
            false if takes_all && *kind == ObjectKind::Ordinary => {
                ([vec!["FIELDS(ALL)"], related].concat().join(","), Some(LIMIT_WITH_ALL_FIELDS))
            }
            false => {
                return Err(Fault::Failed(format!(
                    "{object} has too many fields for one query; name fewer in `fields`"
                )));
            }
        };
        let signals =
            names.iter().filter_map(|name| Some(((*name).to_owned(), LevelSignal::in_field(name)?))).collect();
        let (time_field, own_time_field) = (stored.unwrap_or(time).name.clone(), time.name.clone());
        Ok(Described { time_field, own_time_field, fields, unwanted, limit, signals })
    }

    /// The field that gives an entry its time.
    pub(crate) fn own_time_field(&self) -> &str {
        self.described.get().map_or(&self.config.timestamp_field, |described| &described.own_time_field)
    }

    /// The field that the cursor follows.
    pub(crate) fn time_field(&self) -> &str {
        self.described.get().map_or(&self.config.timestamp_field, |described| &described.time_field)
    }

    /// The conditions for `from..until`.
    pub(crate) fn between(&self, from: Timestamp, until: Timestamp) -> String {
        let field = self.time_field();
        format!("{field} >= {} AND {field} < {}", soql::instant(from), soql::instant(until))
    }

    /// The `LIMIT` that a query for whole rows needs.
    pub(crate) fn limit(&self) -> Option<usize> {
        self.described.get()?.limit
    }

    /// A query's ending, with that `LIMIT`.
    pub(crate) fn limited(&self, order: &str) -> String {
        self.limit().map_or_else(|| order.to_owned(), |limit| format!("{order} LIMIT {limit}"))
    }

    /// A query for whole rows.
    pub(crate) fn select(&self, conditions: &str, ending: &str) -> Pages<'_> {
        self.select_only(self.described.get().map_or("Id", |described| &described.fields), conditions, ending)
    }

    /// A query for what identifies and places each row.
    pub(crate) fn select_keys(&self, conditions: &str, ending: &str) -> Pages<'_> {
        let mut fields = vec!["Id", self.time_field(), self.own_time_field()];
        fields.dedup();
        self.select_only(&fields.join(","), conditions, ending)
    }

    fn select_only(&self, fields: &str, conditions: &str, ending: &str) -> Pages<'_> {
        self.queries.ask(&format!("SELECT {fields} FROM {} WHERE {conditions} {ending}", self.config.name))
    }

    /// A row without the fields that were read only to place it.
    pub(crate) fn line<'r, 'a>(&self, record: &'r Record<'a>) -> Cow<'r, Record<'a>> {
        let mut line = Cow::Borrowed(record);
        self.described
            .get()
            .iter()
            .flat_map(|described| &described.unwanted)
            .for_each(|name| line.to_mut().remove(name));
        line
    }

    pub(crate) fn envelope<'r>(&self, record: &'r Record<'r>, time: Timestamp) -> Envelope<'r, &'r Record<'r>> {
        let signals = self.described.get().map_or(&[][..], |described| &described.signals);
        self.client.http.explain(Aspect::Id, || match self.config.kind {
            _ if !self.config.is_keyed => "none, so each row is known by its content".to_owned(),
            ObjectKind::Big => format!("`{BIG_OBJECT_KEY}`"),
            _ => "`Id`".to_owned(),
        });
        self.client.http.explain(Aspect::Time, || format!("`{}`", self.own_time_field()));
        Envelope::new(record, time).level(level_of(record, signals))
    }

    /// Whether a result of this many rows cannot have been cut off: a larger one has been served.
    /// That holds whatever the server's cap is, and whether or not it pages.
    pub(crate) fn is_surely_whole(&self, result: &Pages<'_>) -> bool {
        let rows = result.given();
        let largest = self.largest_result[usize::from(self.queries.has_small_pages())].fetch_max(rows, Relaxed);
        result.next_path().is_none() && !result.is_short() && (rows <= 1 || rows < largest)
    }

    /// How many rows match, if Salesforce says.
    pub(crate) async fn count(&self, conditions: &str) -> Result<Option<u64>, ApiError> {
        self.select_only("COUNT()", conditions, "").first_count().await
    }
}

/// A row's version: a row that comes back with another time is another record.
pub(crate) fn version(time: Timestamp) -> String {
    time.as_millisecond().to_string()
}
