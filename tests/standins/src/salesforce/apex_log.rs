//! The Tooling API's ApexLog: its rows and their bodies.

use jiff::{SignedDuration, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

use super::Salesforce;
use super::error::ApiError;
use super::id::{canonical, record_id};
use super::objects::{self, Record};
use super::org::Org;
use crate::{Body, Reply};

pub(super) const OBJECT: &str = "ApexLog";

/// The 18-character Id of the user with this name.
pub fn user_id(username: &str) -> String {
    record_id("005", xxh3_64(username.to_lowercase().as_bytes()))
}

/// A debug log to put in an org.
#[derive(Clone, Debug)]
pub struct ApexLog {
    started: Timestamp,
    duration: SignedDuration,
    username: String,
    body: Body,
    visible_from: Option<Timestamp>,
    key: Option<u32>,
}

impl ApexLog {
    /// The log of a transaction that began at `started` and took no time.
    pub fn new(started: Timestamp, body: impl Into<Body>) -> Self {
        let username = "developer@org.example".to_owned();
        Self { started, duration: SignedDuration::ZERO, username, body: body.into(), visible_from: None, key: None }
    }

    /// Sets how long the transaction ran. Its log is written, and its `SystemModstamp` set, when it ends.
    pub fn lasting(self, duration: SignedDuration) -> Self {
        Self { duration, ..self }
    }

    /// Sets whose log it is (see [`user_id`]).
    pub fn user(self, username: &str) -> Self {
        Self { username: username.to_owned(), ..self }
    }

    /// Hides the log until the org's clock reads `at`. By default that is when the transaction ends.
    pub fn visible_from(self, at: Timestamp) -> Self {
        Self { visible_from: Some(at), ..self }
    }

    /// As [`Record::key`].
    pub fn key(self, number: u32) -> Self {
        Self { key: Some(number), ..self }
    }
}

impl Salesforce {
    /// Adds a debug log and gives its Id.
    pub fn add_apex_log(&self, log: ApexLog) -> String {
        let ended = log.started + log.duration;
        let record = Record::at(ended)
            .visible_from(log.visible_from.unwrap_or(ended))
            .set("StartTime", log.started.to_string())
            .set("DurationMilliseconds", log.duration.as_millis() as i64)
            .set("LogLength", log.body.length())
            .set("LogUserId", user_id(&log.username))
            .set("LogUser.Username", log.username)
            .set("Application", "Unknown")
            .set("Location", "Monitoring")
            .set("Operation", "/apex/Checkout")
            .set("Request", "Application")
            .set("Status", "Success");
        let mut org = self.org.lock();
        let id = objects::insert(&mut org, OBJECT, log.key.into_iter().fold(record, Record::key));
        org.apex_bodies.insert(id.clone(), log.body);
        id
    }

    /// Removes a debug log, as any user can. Its body then draws a 404.
    pub fn delete_apex_log(&self, id: &str) {
        self.delete(OBJECT, id);
        self.org.lock().apex_bodies.remove(id);
    }
}

pub(super) fn download(org: &mut Org, id: &str, now: Timestamp) -> Result<Reply, ApiError> {
    let id = canonical(id).ok_or_else(ApiError::not_found)?;
    if !org.table_mut(OBJECT).rows.iter().any(|row| row.id == id && row.visible_from <= now) {
        return Err(ApiError::not_found());
    }
    let reply = Reply::new(200, "text/plain", org.apex_bodies[&id].clone());
    org.usage.downloads.push(id);
    Ok(Reply { framing: org.settings.download_framing, ..reply })
}
