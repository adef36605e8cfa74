//! One object during one poll: its description, and how its rows become records.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde::Deserialize;
use tidemark_core::config::{ObjectConfig, ObjectKind};
use tidemark_core::json::Record;
use tidemark_core::{Facts, Fault, Opened, did_you_mean};
use tidemark_salesforce::{ApiError, Client, LevelSignal, level_of, soql};

/// Of 16,384 bytes for a request's URI and headers, with room for the conditions. A comma takes three.
const LONGEST_FIELD_LIST: usize = 9000;
/// What Salesforce allows with `FIELDS(ALL)`.
const LIMIT_WITH_ALL_FIELDS: usize = 200;
pub(crate) const BIG_OBJECT_KEY: &str = "EventIdentifier";

pub(crate) struct Object {
    pub client: Arc<Client>,
    pub config: ObjectConfig,
    described: OnceLock<Described>,
    /// The most rows that any query has returned in this poll. A server's silent cap is at least this.
    largest_result: AtomicUsize,
}

struct Described {
    time_field: String,
    fields: String,
    limit: Option<usize>,
    signals: Vec<(String, LevelSignal)>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(default)]
    r#type: String,
}

impl Object {
    pub(crate) fn new(client: Arc<Client>, config: ObjectConfig) -> Self {
        Self { client, config, described: OnceLock::new(), largest_result: 0.into() }
    }

    /// Describes the object. That reply also gives the clock, and a field that was added shows at once.
    pub(crate) async fn open(&self) -> Result<Opened, Fault> {
        #[derive(Deserialize)]
        struct Description {
            fields: Vec<Named>,
        }
        let page = match self.client.get(&self.client.path(&format!("sobjects/{}/describe", self.config.name))).await {
            Err(error) if error.is_gone() || error.has_code("INVALID_TYPE") => return Err(self.unknown().await),
            other => other?,
        };
        let described = self.choose(&self.client.json::<Description>(&page)?.fields)?;
        self.described.get_or_init(|| described);
        self.client.opened(self.client.time_of(&page)?, &self.config.name).await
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
            "the org has no object `{name}`{hint}; check the name, the licence and the user's permissions"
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
        let named = self.config.fields.iter().map(|field| find(field, "fields")).collect::<Result<Vec<_>, _>>()?;
        let is_wanted = |field: &&Named| {
            let is_named = named.iter().copied().chain(key).chain([time]).any(|wanted| wanted.name == field.name);
            let is_safe = field.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            // A blob makes Salesforce answer one row at a time.
            is_safe && (is_named || named.is_empty() && field.r#type != "base64")
        };
        let names: Vec<&str> = all.iter().filter(is_wanted).map(|field| field.name.as_str()).collect();
        let (fields, limit) = match names.iter().map(|name| name.len() + 3).sum::<usize>() <= LONGEST_FIELD_LIST {
            true => (names.join(","), None),
            false if named.is_empty() && *kind == ObjectKind::Ordinary => {
                ("FIELDS(ALL)".into(), Some(LIMIT_WITH_ALL_FIELDS))
            }
            false => {
                return Err(Fault::Failed(format!(
                    "{object} has too many fields for one query; name fewer in `fields`"
                )));
            }
        };
        let signals =
            names.iter().filter_map(|name| Some(((*name).to_owned(), LevelSignal::in_field(name)?))).collect();
        Ok(Described { time_field: time.name.clone(), fields, limit, signals })
    }

    pub(crate) fn time_field(&self) -> &str {
        self.described.get().map_or(&self.config.timestamp_field, |described| &described.time_field)
    }

    /// The conditions for `from..until`.
    pub(crate) fn between(&self, from: Timestamp, until: Timestamp) -> String {
        let field = self.time_field();
        format!("{field} >= {} AND {field} < {}", soql::instant(from), soql::instant(until))
    }

    /// The path of a query for whole rows, and the `LIMIT` in it.
    pub(crate) fn select(&self, conditions: &str, order: &str) -> (String, Option<usize>) {
        let (fields, limit) =
            self.described.get().map_or(("Id", None), |described| (&described.fields, described.limit));
        let ending = limit.map_or_else(|| order.to_owned(), |limit| format!("{order} LIMIT {limit}"));
        (self.select_only(fields, conditions, &ending), limit)
    }

    pub(crate) fn select_only(&self, fields: &str, conditions: &str, ending: &str) -> String {
        self.client
            .query_path(format!("SELECT {fields} FROM {} WHERE {conditions} {ending}", self.config.name).trim_end())
    }

    pub(crate) fn facts(&self, record: &Record<'_>, time: Timestamp) -> Facts<'static> {
        Facts::at(time).level(level_of(record, self.described.get().map_or(&[], |described| &described.signals)))
    }

    /// Whether a result of this many rows cannot have been cut off: a larger one has been served.
    /// That holds whatever the server's cap is, and whether or not it pages.
    pub(crate) fn is_surely_whole(&self, rows: usize, total_size: u64) -> bool {
        let largest = self.largest_result.fetch_max(rows, Relaxed);
        total_size <= rows as u64 && (rows <= 1 || rows < largest)
    }

    /// How many rows match, for the objects that can be counted.
    pub(crate) async fn count(&self, conditions: &str) -> Result<u64, ApiError> {
        let path = self.select_only("COUNT()", conditions, "");
        Ok(self.client.rows::<Record<'_>>(&path, &self.client.get(&path).await?)?.total_size)
    }
}

/// A row's version: a row that comes back with another time is another record.
pub(crate) fn version(time: Timestamp) -> String {
    time.as_millisecond().to_string()
}
