//! A Salesforce org: OAuth, the REST query API, EventLogFile, objects of each kind and ApexLog.

mod apex_log;
mod csv;
mod error;
mod event_log_file;
mod id;
mod oauth;
mod objects;
mod org;
mod paging;
mod rest;
mod schema;
mod settings;
mod soql;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

pub use self::apex_log::{ApexLog, user_id};
pub use self::csv::{CsvFixture, csv_file};
pub use self::error::{api_error, maintenance_page};
pub use self::event_log_file::{LogFile, Replacement, log_file_id};
pub use self::oauth::private_key_pem;
pub use self::objects::{DUMMY_ID, Object, Record, TieOrder};
use self::org::Org;
pub use self::org::{LoggedQuery, Usage};
pub use self::rest::{is_apex_body, is_describe, is_download, is_login, is_next_page, is_query};
pub use self::schema::FieldType;
pub use self::settings::Settings;
use crate::{Clock, Reply, Request, Server, Service, Traffic, serve};

/// A handle on one org. Clones share it.
#[derive(Clone)]
pub struct Salesforce {
    org: Arc<Mutex<Org>>,
    clock: Clock,
    traffic: Arc<Traffic>,
}

impl Salesforce {
    /// An org with default settings and no files.
    pub fn new(clock: Clock) -> Self {
        Self::with_settings(clock, Settings::default())
    }

    /// An org with no files.
    pub fn with_settings(true_clock: Clock, settings: Settings) -> Self {
        let org = Arc::new(Mutex::new(Org::new(settings)));
        let clock: Clock = Arc::new({
            let org = org.clone();
            move || true_clock() + org.lock().settings.clock_skew
        });
        Self { org, traffic: Arc::new(Traffic::new(clock.clone())), clock }
    }

    /// Serves this org on loopback.
    pub fn serve(&self) -> Server {
        serve(Arc::new(self.clone()))
    }

    /// The fault hooks and the request log.
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// The org's own time, skew included.
    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// The settings in force.
    pub fn settings(&self) -> Settings {
        self.org.lock().settings.clone()
    }

    /// Changes settings, from the next request on.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        let mut settings = self.settings();
        change(&mut settings);
        self.org.lock().apply(settings);
    }

    /// Ends every session, so that each token issued so far draws a 401.
    pub fn expire_tokens(&self) {
        self.org.lock().sessions.expire_all();
    }

    pub(crate) fn admits(&self, token: &str) -> bool {
        let now = self.now();
        self.org.lock().sessions.is_live(token, now)
    }

    /// Every access token issued so far, for tests that look for leaks.
    pub fn issued_tokens(&self) -> Vec<String> {
        self.org.lock().sessions.tokens()
    }

    /// Makes every `nextRecordsUrl` given out so far invalid.
    pub fn expire_locators(&self) {
        self.org.lock().locators.expire_all();
    }

    /// Lets other clients use up the daily API quota.
    pub fn exhaust_quota(&self) {
        self.configure(|settings| settings.api_calls_by_others = settings.daily_api_limit);
    }

    /// Undoes [`Self::exhaust_quota`].
    pub fn restore_quota(&self) {
        self.configure(|settings| settings.api_calls_by_others = 0);
    }

    /// What the org has done so far. Requests that a hook answered are only in [`Self::traffic`].
    pub fn usage(&self) -> Usage {
        self.org.lock().usage.clone()
    }

    /// Starts [`Self::usage`] again from nothing. Quotas are not affected.
    pub fn reset_usage(&self) {
        self.org.lock().usage = Usage::default();
    }
}

impl Service for Salesforce {
    fn handle(&self, request: Request) -> Reply {
        self.traffic.exchange(request, |request| {
            let now = self.now();
            rest::respond(&mut self.org.lock(), request, now)
        })
    }
}
