//! Finds the event types behind `"*"`.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use tidemark_core::config::SourceSettings;
use tidemark_core::model::time::{TimeExt, parse_time};
use tidemark_core::model::{Fault, Mark};
use tidemark_core::source::{Declared, Feed, Opened, Range, Reading};

use crate::cursor::{Cursor, OldestFile};
use crate::expiry::flag_expired_files;
use crate::handover::start_of_daily_files;
use crate::listing::Org;

/// Its cursor says how far the org has been listed. A new type starts from there, however long ago that was.
pub(crate) struct Discovery {
    pub org: Arc<Org>,
}

impl Feed for Discovery {
    type Cursor = Cursor;

    fn declared(&self) -> Declared {
        self.org.declared()
    }

    fn cursor_at(&self, position: &str) -> Result<Cursor, String> {
        parse_time(position).map(Cursor::at)
    }

    fn check(&self, cursor: Cursor) -> Result<Cursor, String> {
        cursor.checked(self.org.config.reach())
    }

    fn start(&self, first_run: Timestamp) -> Cursor {
        Cursor::fresh(first_run.minus(self.org.config.lookback()), self.org.kinds())
    }

    fn mark(&self, cursor: &Cursor) -> Mark {
        Mark::Time(cursor.last_created)
    }

    async fn open(&self, from: Option<&Cursor>) -> Result<Opened, Fault> {
        let now = self.org.now(from.map(Cursor::since)).await?;
        self.org.client.opened(now, "*").await
    }

    async fn read(&self, range: &Range, mut cursor: Cursor, reading: &mut Reading<'_, Cursor>) -> Result<(), Fault> {
        let config = &self.org.config;
        if cursor.kinds.replace(self.org.kinds()).is_none() && cursor.has_been_polled() {
            cursor.list_from(start_of_daily_files(&self.org, &cursor));
        }
        let files = self.org.files(cursor.since(), |file| config.discovers(file.event_type())).await?;
        let http = &self.org.client.http;
        if http.is_previewed() {
            for file in self.org.files(cursor.since(), |_| true).await? {
                config
                    .exclusions(file.event_type())
                    .for_each(|(glob, is_met)| http.note_setting("exclude", glob, is_met));
            }
        }
        flag_expired_files(&self.org, &cursor, reading).await?;
        let misfits = self.org.misfits().await;
        let odd = misfits.iter().map(|misfit| &misfit.file).filter(|file| config.discovers(file.event_type()));
        for event_type in files.iter().chain(odd).map(|file| file.event_type()).collect::<BTreeSet<_>>() {
            reading.discovered(event_type, &cursor.for_new_type())?;
        }
        cursor.oldest = OldestFile::renewed(cursor.oldest, &self.org, reading.now()).await;
        cursor.move_to(range.times().end, config.reach(), &BTreeSet::new());
        reading.advance(cursor).await
    }
}
