//! The container as one feed: how a poll opens, and how a cursor is fitted to the ranges of the day.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tidemark_core::config::CosmosStart;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Mark};
use tidemark_core::source::{Declared, Feed, History, Opened, PositionKind, Range, Reading};

use crate::answer::{Answer, Asking};
use crate::client::Client;
use crate::cursor::Cursor;
use crate::documents::Rules;
use crate::layout::Layout;
use crate::read::Read;
use crate::rotation::{READS_AT_ONCE, Rotation};

pub(crate) struct ChangeFeed {
    client: Arc<Client>,
    rules: Rules,
    /// Left by `open` for `poll`.
    layout: Mutex<Option<Layout>>,
    /// Whether this run has had an etag refused, which the cursor that it falls back to may hold too.
    is_wary: AtomicBool,
    /// Why an etag that the container itself gave no longer holds. Its past has changed, so no earlier etag holds either.
    lost_history: OnceLock<String>,
}

impl ChangeFeed {
    pub(crate) fn new(client: Arc<Client>, rules: Rules) -> Self {
        let (layout, is_wary, lost_history) = Default::default();
        Self { client, rules, layout, is_wary, lost_history }
    }

    /// Tries every etag before any slice moves, since the engine abandons only a cursor that has not moved.
    async fn check_etags(&self, cursor: &mut Cursor, layout: &Layout) -> Result<(), Fault> {
        let ranges = layout.ranges().len();
        if cursor.is_bare_etag() && ranges > 1 {
            let why = format!("an etag belongs to one range, and the container has {ranges}; use a time instead");
            return Err(Fault::CursorRefused(why));
        }
        let reads = cursor.etags.keys().map(|slice| Read::new(cursor, layout, slice, 1));
        let reads: Vec<_> = reads.filter(|read| read.etag.is_some()).collect();
        let asked = reads.len();
        let answers = futures::stream::iter(reads).map(|read| async move {
            Asking { client: &self.client, read: &read, setbacks: 0, is_etag_fresh: false }.next_page().await
        });
        let (mut answers, mut failures) = (answers.buffer_unordered(READS_AT_ONCE), Vec::new());
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(Answer::EtagRefused(why)) => return Err(Fault::CursorRefused(why)),
                Ok(Answer::AskAgain(fault, _)) | Err(fault) => failures.push(fault),
                Ok(_) => {}
            }
        }
        cursor.unchecked = !failures.is_empty();
        // Some ranges' failures must not hold up the others.
        let is_nothing_known = failures.len() == asked;
        failures.pop().filter(|_| is_nothing_known).map_or(Ok(()), Err)
    }

    async fn read_from(&self, mut cursor: Cursor, reading: &mut Reading<'_, Cursor>) -> Result<(), Fault> {
        let opened = self.layout.lock().take();
        let layout = match opened {
            Some(layout) => layout,
            None => Layout::load(&self.client).await?,
        };
        let is_same_container = cursor.container.as_ref().is_none_or(|container| *container == layout.container);
        let refusal = cursor.refused.as_deref().or(self.lost_history.get().map(String::as_str));
        if let Some(why) = refusal.filter(|_| is_same_container && cursor.etags.values().any(Option::is_some)) {
            return Err(Fault::CursorRefused(why.to_owned()));
        }
        if is_same_container && (cursor.unchecked || self.is_wary.load(Relaxed)) {
            self.check_etags(&mut cursor, &layout).await?;
        }
        Rotation::new(&self.client, &self.rules, layout, cursor).run(reading).await
    }
}

impl Feed for ChangeFeed {
    type Cursor = Cursor;

    fn declared(&self) -> Declared {
        Declared { can_skip: true, ..Declared::new(PositionKind::Token) }
    }

    fn cursor_at(&self, position: &str) -> Result<Cursor, String> {
        Cursor::at(position)
    }

    fn check(&self, cursor: Cursor) -> Result<Cursor, String> {
        cursor.checked()
    }

    fn after_edit(&self, cursor: Cursor, _replaced: Option<&Cursor>) -> Cursor {
        Cursor { unchecked: true, refused: None, is_edited: true, ..cursor }
    }

    /// Never the etag `*`, which would mean a later "now" for each range, and again after each failure.
    fn start(&self, first_run: Timestamp) -> Cursor {
        Cursor::starting((self.client.config.start == CosmosStart::Now).then_some(first_run))
    }

    /// The feed starts by when documents were written, which says nothing of a time that they give themselves.
    fn start_of(&self, history: History) -> Result<Cursor, String> {
        let day_before = history.is_audited.then(|| history.just_before().minus(std::time::Duration::from_hours(24)));
        let by_own_time = day_before.map(|time| time.max(Timestamp::UNIX_EPOCH));
        Ok(Cursor::starting(if self.rules.timestamp_field.is_none() { Some(history.from) } else { by_own_time }))
    }

    fn mark(&self, _: &Cursor) -> Mark {
        Mark::Opaque
    }

    fn start_time(&self, cursor: &Cursor) -> Option<Timestamp> {
        cursor.since
    }

    async fn open(&self, _from: Option<&Cursor>) -> Result<Opened, Fault> {
        let layout = Layout::load(&self.client).await?;
        let opened = Opened::new(layout.now, &self.client.config.container);
        *self.layout.lock() = Some(layout);
        Ok(opened)
    }

    async fn read(&self, _range: &Range, cursor: Cursor, reading: &mut Reading<'_, Cursor>) -> Result<(), Fault> {
        let is_edited = cursor.is_edited;
        let result = self.read_from(cursor, reading).await;
        if let Err(Fault::CursorRefused(why)) = &result {
            self.is_wary.store(true, Relaxed);
            if !is_edited {
                self.lost_history.get_or_init(|| why.clone());
            }
        }
        result
    }
}
