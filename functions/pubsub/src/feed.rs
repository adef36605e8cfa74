//! One topic: where a subscription starts, and what follows when one fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::Timestamp;
use tidemark_core::config::PubSubConfig;
use tidemark_core::model::{Fault, Mark};
use tidemark_core::net::Authenticator;
use tidemark_core::source::{Declared, Feed, History, Opened, PositionKind, Range, RangeLimits, Reading};

use crate::api::{MOST_CREDITS, Tries};
use crate::connection::Connection;
use crate::cursor::Cursor;
use crate::drain::Drain;
use crate::error::Kind;
use crate::org::Org;
use crate::replay_id::ReplayId;

pub(crate) struct TopicFeed {
    org: Arc<Org>,
    topic: String,
    /// Its own, since events that wait for Loki fill the window that the calls of a connection share.
    connection: Connection,
    /// Set when this run hands an id of unknown age back to the engine, which then polls from an earlier cursor.
    has_lost_its_position: AtomicBool,
}

impl TopicFeed {
    pub(crate) fn new(org: Arc<Org>, topic: &str) -> Self {
        let connection = org.api.new_connection();
        Self { org, topic: topic.to_owned(), connection, has_lost_its_position: AtomicBool::new(false) }
    }

    fn of_another_org(&self, theirs: &str, ours: &str) -> Fault {
        let key = format!("{}:{}", self.org.source_name, self.topic);
        Fault::Failed(format!(
            "the replay id is from the org {theirs}, but the login is to {ours}; check `org` and its `login_url`, \
             or read this org from its start with `tidemark state set {key} earliest`"
        ))
    }
}

pub(crate) fn topic_limits() -> RangeLimits {
    RangeLimits {
        age: Some(PubSubConfig::RETENTION),
        length: None,
        reads_to_the_present: true,
        is_rationed: true,
        ..RangeLimits::default()
    }
}

impl Feed for TopicFeed {
    type Cursor = Cursor;

    fn declared(&self) -> Declared {
        Declared { gives_again: true, limits: topic_limits(), ..Declared::new(PositionKind::Token) }
    }

    fn cursor_at(&self, position: &str) -> Result<Cursor, String> {
        if position.eq_ignore_ascii_case("earliest") {
            return Ok(Cursor::bare(None));
        }
        Ok(Cursor::bare(Some(ReplayId::try_from(position.to_owned())?)))
    }

    fn after_edit(&self, cursor: Cursor, _replaced: Option<&Cursor>) -> Cursor {
        cursor.edited()
    }

    fn start(&self, first_run: Timestamp) -> Cursor {
        Cursor::start(first_run)
    }

    fn start_of(&self, history: History) -> Result<Cursor, String> {
        Ok(Cursor::start_of(history))
    }

    fn mark(&self, _: &Cursor) -> Mark {
        Mark::Opaque
    }

    async fn open(&self, _: Option<&Cursor>) -> Result<Opened, Fault> {
        // A subscription to a quiet topic gets no answer at all, and nor does one to a server that is out of reach.
        self.org.api.topic_over(&self.connection, &self.topic).await?;
        self.org.api.client.opened(self.org.now().await?, PubSubConfig::event_type(&self.topic)).await
    }

    async fn read(&self, range: &Range, mut cursor: Cursor, reading: &mut Reading<'_, Cursor>) -> Result<(), Fault> {
        let (api, now) = (&self.org.api, reading.now());
        cursor.forget_future_times(now);
        reading.resume_ranks(&cursor.ranks, true).await?;
        let (mut drain, mut tries) = (Drain::new(&self.org, cursor, range.history), Tries::default());
        let (mut credits, mut has_rewound) = (MOST_CREDITS, false);
        loop {
            let access = api.client.credential().await?;
            drain.cursor.tie_to(&access, now).map_err(|theirs| self.of_another_org(&theirs, access.org_id()))?;
            let from = drain.cursor.replay_id.clone();
            if from.is_none() {
                reading.ranks().restart();
            }
            if from.is_none() && self.has_lost_its_position.load(Relaxed) {
                reading.gap(
                    "Salesforce refused a replay id of unknown age, so the events after it may have expired".into(),
                );
            }
            let subscription = api.subscribe(&self.connection, &access, &self.topic, from.as_ref(), credits).await?;
            let Err(error) = drain.until_caught_up(subscription, reading).await else { return Ok(()) };
            if drain.cursor.replay_id != from {
                tries = Tries::default();
            }
            match error.kind {
                Kind::TooLarge if credits > 1 => credits = credits.div_ceil(10),
                Kind::ReplayIdRefused if from.is_some() && !has_rewound => {
                    if drain.cursor.read_through().is_none() && drain.cursor.replay_id == from {
                        self.has_lost_its_position.store(true, Relaxed);
                        return Err(Fault::CursorRefused(
                            "Salesforce does not know this replay id, or no longer".into(),
                        ));
                    }
                    tracing::info!(topic = self.topic, "the replay id was refused; reading from the earliest event");
                    drain.cursor.rewind_to_earliest(now);
                    has_rewound = true;
                }
                _ => {
                    api.recover(error, &access, &mut tries).await?;
                    // As in `open`: a connection that is still being made must not sound like a quiet topic.
                    api.topic_over(&self.connection, &self.topic).await?;
                }
            }
        }
    }
}
