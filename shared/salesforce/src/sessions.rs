//! The logins that a warm process keeps, and when one poll replaces them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tidemark_core::config::OrgConfig;
use tidemark_core::model::Fault;
use tidemark_core::net::Http;

use crate::ApiError;
use crate::login::{Session, log_in};

/// The tokens of a warm process, by org. Salesforce blocks a user who logs in too often.
#[derive(Clone, Default)]
pub(crate) struct Sessions(Arc<Mutex<BTreeMap<String, Kept>>>);

struct Kept {
    /// A token is dropped when the config that it came from changes.
    config: OrgConfig,
    session: Arc<Session>,
}

/// A session, for an API that is not reached through [`crate::Client`].
pub struct Access(pub(crate) Arc<Session>);

impl Access {
    pub fn token(&self) -> &tidemark_core::model::Secret {
        &self.0.token
    }

    pub fn instance_url(&self) -> &url::Url {
        &self.0.instance_url
    }

    pub fn org_id(&self) -> &str {
        &self.0.org_id
    }
}

/// One org's logins, during one poll.
pub(crate) struct Logins {
    pub name: String,
    pub config: OrgConfig,
    pub http: Http,
    sessions: Sessions,
    /// Whether this poll has asked for a token. Held during a login, so that feeds share it.
    has_asked: tokio::sync::Mutex<bool>,
    /// Set by the first call that finds the org unusable, so that the other feeds do not ask again.
    unusable: Mutex<Option<Fault>>,
    logged_in_at: Mutex<Option<Timestamp>>,
}

impl Logins {
    pub(crate) fn new(name: &str, config: &OrgConfig, http: Http, sessions: Sessions) -> Self {
        let (has_asked, unusable, logged_in_at) = Default::default();
        Self { name: name.to_owned(), config: config.clone(), http, sessions, has_asked, unusable, logged_in_at }
    }

    /// Feeds that meet the same `expired` token share one new login.
    pub(crate) async fn session(&self, expired: Option<&Arc<Session>>) -> Result<Arc<Session>, ApiError> {
        let mut has_asked = self.has_asked.lock().await;
        if let Some(fault) = self.unusable.lock().clone() {
            return Err(ApiError::OrgUnusable(fault));
        }
        if let Some(session) = self.kept().filter(|kept| expired.is_none_or(|expired| !Arc::ptr_eq(expired, kept))) {
            return Ok(session);
        }
        self.sessions.0.lock().remove(&self.name);
        *has_asked = true;
        self.log_in().await.map_err(|fault| self.give_up(fault))
    }

    /// A session at another address than `old`'s, if the org has moved. A poll asks at most once.
    pub(crate) async fn after_move(&self, old: &Session) -> Option<Arc<Session>> {
        let mut has_asked = self.has_asked.lock().await;
        let session = if std::mem::replace(&mut *has_asked, true) { self.kept() } else { self.log_in().await.ok() };
        session.filter(|session| session.instance_url != old.instance_url)
    }

    /// Salesforce's clock, if this poll has logged in.
    pub(crate) fn logged_in_at(&self) -> Option<Timestamp> {
        *self.logged_in_at.lock()
    }

    pub(crate) fn give_up(&self, fault: Fault) -> ApiError {
        ApiError::OrgUnusable(self.unusable.lock().get_or_insert(fault).clone())
    }

    fn kept(&self) -> Option<Arc<Session>> {
        self.sessions
            .0
            .lock()
            .get(&self.name)
            .filter(|kept| kept.config == self.config)
            .map(|kept| kept.session.clone())
    }

    async fn log_in(&self) -> Result<Arc<Session>, Fault> {
        let session = Arc::new(log_in(&self.http, &self.config).await?);
        *self.logged_in_at.lock() = session.started;
        let kept = Kept { config: self.config.clone(), session: session.clone() };
        self.sessions.0.lock().insert(self.name.clone(), kept);
        Ok(session)
    }
}
