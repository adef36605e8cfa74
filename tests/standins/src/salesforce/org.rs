//! The state of one org.

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp};

use super::error::{INVALID_FILTER, MALFORMED_QUERY};
use super::event_log_file::{self, Content};
use super::oauth::Sessions;
use super::objects::{grant_all, standard_schemas};
use super::paging::Locators;
use super::schema::{Schema, Table};
use super::settings::Settings;
use crate::Body;

/// Counts of what an org has done.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// Successful logins.
    pub logins: u64,
    /// Calls that counted against the daily quota: queries, further pages, describes and downloads.
    pub api_calls: u64,
    /// Each query, in order. Further pages are not queries.
    pub queries: Vec<LoggedQuery>,
    /// The id of each log file and Apex log body served, in order.
    pub downloads: Vec<String>,
}

impl Usage {
    /// The queries refused for their syntax or for an ill-typed literal.
    pub fn malformed_queries(&self) -> Vec<&str> {
        let malformed =
            self.queries.iter().filter(|query| matches!(query.error, Some(MALFORMED_QUERY | INVALID_FILTER)));
        malformed.map(|query| query.soql.as_str()).collect()
    }
}

/// A query that reached the parser.
#[derive(Clone, Debug)]
pub struct LoggedQuery {
    /// Its text.
    pub soql: String,
    /// The `errorCode` that it drew.
    pub error: Option<&'static str>,
}

/// The times of recent events, for limits over a rolling period.
#[derive(Default)]
pub(super) struct Recent(VecDeque<Timestamp>);

impl Recent {
    pub(super) fn record(&mut self, now: Timestamp) {
        self.0.push_back(now);
    }

    pub(super) fn count(&mut self, period: SignedDuration, now: Timestamp) -> u64 {
        while self.0.front().is_some_and(|&at| at + period <= now) {
            self.0.pop_front();
        }
        self.0.len() as u64
    }
}

#[derive(Default)]
pub(super) struct Org {
    pub settings: Settings,
    pub sessions: Sessions,
    pub locators: Locators,
    pub recent_calls: Recent,
    pub usage: Usage,
    /// Keyed by lower-case name, since SOQL ignores case.
    pub tables: BTreeMap<String, Table>,
    pub log_contents: BTreeMap<String, Content>,
    pub apex_bodies: BTreeMap<String, Body>,
    pub ids_issued: u64,
    pub queries_run: u64,
}

impl Org {
    pub(super) fn new(settings: Settings) -> Self {
        let mut org = Self::default();
        standard_schemas().into_iter().for_each(|schema| org.define(schema));
        org.apply(settings);
        grant_all(&mut org);
        org
    }

    pub(super) fn apply(&mut self, settings: Settings) {
        self.define(event_log_file::schema(settings.hourly_files));
        self.settings = settings;
    }

    /// Adds an object, or changes its schema and keeps its rows.
    pub(super) fn define(&mut self, schema: Schema) {
        let key = schema.name.to_ascii_lowercase();
        let rows = self.tables.remove(&key).map(|table| table.rows).unwrap_or_default();
        self.tables.insert(key, Table { schema, rows });
    }

    /// An object as the API at `base` sees it: the Tooling API has its own.
    pub(super) fn table(&self, name: &str, base: &str) -> Option<&Table> {
        self.tables.get(&name.to_ascii_lowercase()).filter(|table| table.schema.is_served_at(base))
    }

    pub(super) fn table_mut(&mut self, name: &str) -> &mut Table {
        self.tables.get_mut(&name.to_ascii_lowercase()).unwrap_or_else(|| panic!("the org has no object {name}"))
    }

    pub(super) fn api_calls_today(&mut self, now: Timestamp) -> u64 {
        self.recent_calls.count(SignedDuration::from_hours(24), now) + self.settings.api_calls_by_others
    }
}
