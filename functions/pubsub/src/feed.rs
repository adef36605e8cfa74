//! One topic: where a subscription starts, and what follows when one fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::config::PubSubConfig;
use tidemark_core::time::TimeExt;
use tidemark_core::{Fault, Feed, Mark, Opened, Steps};

use crate::api::Tries;
use crate::cursor::{Cursor, ReplayId};
use crate::drain::Drain;
use crate::error::Kind;
use crate::org::Org;

/// How far Salesforce's servers may disagree about the time.
pub(crate) const SKEW: Duration = Duration::from_mins(5);

pub(crate) struct TopicFeed {
    org: Arc<Org>,
    topic: String,
    /// Set when this run hands an id of unknown age back to the engine, which then polls from an earlier cursor.
    has_lost_its_place: AtomicBool,
}

impl TopicFeed {
    pub(crate) fn new(org: Arc<Org>, topic: &str) -> Self {
        Self { org, topic: topic.to_owned(), has_lost_its_place: AtomicBool::new(false) }
    }

    fn gap_before_earliest(&self, cursor: &Cursor, now: Timestamp) -> Option<String> {
        let of_unknown_age = "Salesforce refused a replay id of unknown age, so the events after it may have expired";
        cursor.gap_before_earliest(now).or_else(|| self.has_lost_its_place.load(Relaxed).then(|| of_unknown_age.into()))
    }
}

impl Feed for TopicFeed {
    type Cursor = Cursor;

    fn cursor_at(&self, position: &str) -> Result<Cursor, String> {
        if position.eq_ignore_ascii_case("earliest") {
            return Ok(Cursor::bare(None));
        }
        Ok(Cursor::bare(Some(ReplayId::try_from(position.to_owned())?)))
    }

    fn after_edit(&self, cursor: Cursor) -> Cursor {
        Cursor::bare(cursor.replay_id)
    }

    fn start(&self, first_run: Timestamp) -> Cursor {
        Cursor::start(first_run)
    }

    fn mark(&self, _: &Cursor) -> Mark {
        Mark::Opaque
    }

    fn may_refuse_cursor(&self) -> bool {
        true
    }

    async fn open(&self, _: Option<&Cursor>) -> Result<Opened, Fault> {
        // A subscription to a quiet topic gets no answer at all, and nor does one to a server that is out of reach.
        self.org.api.topic(&self.topic).await?;
        self.org.api.client.opened(self.org.now().await?, PubSubConfig::event_type(&self.topic)).await
    }

    async fn poll(&self, mut cursor: Cursor, steps: &mut Steps<'_, Self>) -> Result<(), Fault> {
        let (api, now) = (&self.org.api, steps.now());
        cursor.forget_times_after(now.plus(SKEW));
        steps.remember("events");
        let (mut drain, mut tries, mut has_rewound) = (Drain::new(&self.org, cursor), Tries::default(), false);
        loop {
            let from = drain.cursor.replay_id.clone();
            if from.is_none()
                && let Some(detail) = self.gap_before_earliest(&drain.cursor, now)
            {
                steps.gap(detail);
            }
            let access = api.client.access(None).await?;
            let subscription = api.subscribe(&access, &self.topic, from.as_ref().map(ReplayId::bytes)).await?;
            let Err(error) = drain.until_caught_up(subscription, steps).await else { return Ok(()) };
            if drain.cursor.replay_id != from {
                tries = Tries::default();
            }
            if error.kind != Kind::ReplayIdRefused || from.is_none() || has_rewound {
                api.recover(error, &access, &mut tries).await?;
            } else if drain.cursor.read_through().is_none() && drain.cursor.replay_id == from {
                self.has_lost_its_place.store(true, Relaxed);
                return Err(Fault::CursorRefused("Salesforce does not know this replay id, or no longer".to_owned()));
            } else {
                tracing::info!(topic = self.topic, "the replay id was refused; reading from the earliest event");
                drain.cursor.rewind_to_earliest(now);
                has_rewound = true;
            }
        }
    }
}
