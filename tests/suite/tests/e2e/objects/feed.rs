//! A world with one feed, and one way to fill it and look at it whatever its kind.

use std::ops::{Deref, DerefMut};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidemark_core::engine::Reply;
use tidemark_standins::salesforce::{ApexLog, Record, is_next_page, is_query};
use tidemark_standins::{Fault, Request};
use tidemark_tests::world::{Outcomes, Storage, World, hours, mins, secs};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Kind {
    pub object: &'static str,
    pub time_field: &'static str,
    /// The field that tells the tests' rows apart.
    pub mark: &'static str,
    /// The default `settle_window`.
    pub settle: SignedDuration,
}

pub(super) const LOGIN_HISTORY: Kind =
    Kind { object: "LoginHistory", time_field: "LoginTime", mark: "Browser", settle: secs(0) };
pub(super) const AUDIT_TRAIL: Kind =
    Kind { object: "SetupAuditTrail", time_field: "CreatedDate", mark: "Display", ..LOGIN_HISTORY };
pub(super) const CUSTOM: Kind = Kind { object: "MyAudit__c", mark: "Name", ..AUDIT_TRAIL };
/// Ordinary, but with milliseconds.
pub(super) const ANOMALY: Kind =
    Kind { object: "ApiAnomalyEventStore", time_field: "CreatedDate", mark: "Username", ..LOGIN_HISTORY };
pub(super) const BIG: Kind = Kind { object: "LoginEvent", time_field: "EventDate", settle: mins(5), ..ANOMALY };
pub(super) const EVENT_LOG: Kind =
    Kind { object: "LoginEventLog", time_field: "Timestamp", mark: "UserName", settle: hours(1) };
pub(super) const IDP: Kind =
    Kind { object: "IdpEventLog", time_field: "Timestamp", mark: "IdentityUsed", ..LOGIN_HISTORY };
pub(super) const APEX: Kind = Kind { object: "ApexLog", time_field: "SystemModstamp", mark: "Mark", ..BIG };

pub(super) const ORDINARY: [Kind; 5] = [LOGIN_HISTORY, AUDIT_TRAIL, CUSTOM, ANOMALY, IDP];
pub(super) const OBJECTS: [Kind; 4] = [LOGIN_HISTORY, ANOMALY, BIG, EVENT_LOG];
pub(super) const EVERY_KIND: [Kind; 6] = [LOGIN_HISTORY, ANOMALY, IDP, BIG, EVENT_LOG, APEX];

/// A time on the day that test clocks start.
pub(super) fn at(time: &str) -> Timestamp {
    format!("2026-07-01T{time}Z").parse().unwrap()
}

/// The source `audit`, with `settings` in YAML's flow style.
pub(super) fn source(settings: &str) -> String {
    format!("audit: {{type: eventlog_objects, {settings}}}")
}

/// Changes the JSON of a reply that is a success.
pub(super) fn rewrite(change: impl Fn(&mut Value) + Send + Sync + 'static) -> Fault {
    Fault::alter(move |reply| {
        if reply.status == 200 {
            let mut body: Value = serde_json::from_str(&reply.body_text()).unwrap();
            change(&mut body);
            reply.body = body.to_string().into();
        }
    })
}

/// Matches every page of a query.
pub(super) fn is_page(request: &Request) -> bool {
    is_query(request) || is_next_page(request)
}

fn marks(prefix: &str, count: i32) -> impl Iterator<Item = String> {
    (0..count).map(move |number| format!("{prefix}{number}"))
}

/// A row, or for Apex logs a log.
pub(super) struct Row {
    mark: String,
    time: Timestamp,
    visible_from: Timestamp,
    key: Option<u32>,
}

pub(super) fn row(mark: impl Into<String>, time: Timestamp) -> Row {
    Row { mark: mark.into(), time, visible_from: time, key: None }
}

impl Row {
    pub(super) fn visible_from(self, visible_from: Timestamp) -> Self {
        Self { visible_from, ..self }
    }

    pub(super) fn key(self, number: u32) -> Self {
        Self { key: Some(number), ..self }
    }
}

pub(super) struct Feed {
    world: World,
    pub kind: Kind,
}

impl Feed {
    pub(super) fn new(kind: Kind, settings: &str) -> Self {
        Self::of(World::new(""), kind, settings)
    }

    pub(super) fn stored_in(storage: Storage, kind: Kind, settings: &str) -> Self {
        Self::of(World::new("").stored_in(storage), kind, settings)
    }

    pub(super) fn in_real_time(kind: Kind, settings: &str) -> Self {
        Self::of(World::in_real_time("").stored_in(Storage::Aws), kind, settings)
    }

    fn of(world: World, kind: Kind, settings: &str) -> Self {
        // Most tests loop over kinds, and a failure must show which it was.
        println!("{} with {{{settings}}}", kind.object);
        let mut feed = Self { world, kind };
        feed.configure(settings);
        feed
    }

    pub(super) fn configure(&mut self, settings: &str) {
        self.world.sources = match self.kind {
            APEX => format!("debug: {{type: apexlog, {settings}}}"),
            Kind { object, .. } => source(&format!("objects: [{object}], {settings}")),
        };
    }

    pub(super) fn key(&self) -> String {
        if self.kind == APEX { "debug".to_owned() } else { format!("audit:{}", self.kind.object) }
    }

    /// Gives the row's Id.
    pub(super) fn add(&self, Row { mark, time, visible_from, key }: Row) -> String {
        if self.kind == APEX {
            let log = ApexLog::new(time, json!({ APEX.mark: mark }).to_string()).visible_from(visible_from);
            return self.salesforce.add_apex_log(key.into_iter().fold(log, ApexLog::key));
        }
        let record = Record::at(time).visible_from(visible_from).set(self.kind.mark, mark);
        self.salesforce.insert(self.kind.object, key.into_iter().fold(record, Record::key))
    }

    /// Adds rows that are `step` apart, and gives their marks.
    pub(super) fn add_many(&self, prefix: &str, count: i32, first: Timestamp, step: SignedDuration) -> Vec<String> {
        for (number, mark) in (0..).zip(marks(prefix, count)) {
            self.add(row(mark, first + step * number));
        }
        marks(prefix, count).collect()
    }

    /// Moves the clock on to `time`, and polls until caught up.
    #[track_caller]
    pub(super) fn poll_at(&self, time: Timestamp) -> Reply {
        self.poll_after(time.duration_since(self.now()))
    }

    #[track_caller]
    pub(super) fn poll_after(&self, pause: SignedDuration) -> Reply {
        assert!(!pause.is_negative(), "the clock is already past that time");
        self.advance(pause);
        let reply = self.run();
        reply.assert_caught_up();
        reply
    }

    pub(super) fn checkpoint(&self) -> Value {
        self.checkpoints.get(&self.key())
    }

    /// As if a run had stored it, where `checkpoints.set` alone is an operator's edit.
    pub(super) fn replace_cursor(&self, cursor: &Value) {
        let text = cursor.to_string();
        let digest = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()));
        self.checkpoints.set(&self.key(), "cursor", text);
        self.checkpoints.set(&self.key(), "cursor_digest", digest);
    }

    pub(super) fn late_rows(&self) -> u64 {
        self.checkpoint()["late_rows"].as_u64().unwrap_or(0)
    }

    /// The text of each query since the usage was last reset.
    pub(super) fn queries(&self) -> Vec<String> {
        self.salesforce.usage().queries.into_iter().map(|query| query.soql).collect()
    }

    /// The times that `soql` compares the feed's time field to with one of `operators`.
    pub(super) fn bounds(&self, soql: &str, operators: &[&str]) -> Vec<Timestamp> {
        let words: Vec<_> = soql.split([' ', '(', ')']).filter(|word| !word.is_empty()).collect();
        let comparisons = words.windows(3).filter(|it| it[0] == self.kind.time_field && operators.contains(&it[1]));
        comparisons.map(|it| it[2].parse().unwrap()).collect()
    }

    #[track_caller]
    pub(super) fn assert_shows(&self, marks: impl IntoIterator<Item = impl Into<String>>) {
        self.assert_shown(self.kind.mark, marks);
    }

    /// As [`Self::assert_shows`], and that no row was sent twice.
    #[track_caller]
    pub(super) fn assert_delivered_once(&self, marks: impl IntoIterator<Item = impl Into<String>>) {
        self.assert_shows(marks);
        self.assert_nothing_sent_twice();
    }

    #[track_caller]
    pub(super) fn assert_no_flag(&self) {
        let item = self.checkpoint();
        let flags = ["gap", "cursor_reset", "last_error", "quarantined", "pages_skipped", "consecutive_failures"];
        assert!(flags.iter().all(|flag| item[flag].is_null() || item[flag] == 0), "{item}");
    }

    #[track_caller]
    pub(super) fn assert_no_query_refused(&self) {
        let refused = self.salesforce.usage().queries.into_iter().find(|query| query.error.is_some());
        assert!(refused.is_none(), "{refused:?}");
    }
}

impl Deref for Feed {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Feed {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}
