//! An API whose ids start again below an integer mark has nothing above it, and so looks quiet.

use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Mark};

use super::Scan;
use crate::decode::{Items, Text};
use crate::ordered::cursor::At;

/// How often a quiet feed spends a request on it.
const EVERY: Duration = Duration::from_hours(1);

impl Scan<'_, '_> {
    /// After a whole read that started at `from`: fails if the item at the mark is gone, and newer ones lie below it.
    pub(super) async fn vet_ids(&mut self, from: Mark) -> Result<(), Fault> {
        let (feed, mark, now) = (self.feed, self.cursor.mark, self.reading.now());
        let can_tell = feed.watermark().param.is_some() && !feed.api.config.timestamp_field.is_empty();
        if feed.is_timed() || !can_tell || self.cursor.at != At::Item {
            return Ok(());
        }
        if let Some(vouched_at) = self.cursor.vouched_at.filter(|_| mark == from) {
            if now.elapsed_since(vouched_at) < EVERY {
                return Ok(());
            }
            let is_gone = !self.any_from(feed.position_to_ask(mark, true), |own, _| own >= mark).await?;
            if is_gone && self.any_from(Mark::Integer(0), |own, time| own < mark && time > Some(vouched_at)).await? {
                let cause = "the API's ids have started again below the cursor";
                // The failure ends by itself once they pass the cursor, and the flag does not.
                self.reading.gap(cause.to_owned());
                self.save().await?;
                return Err(Fault::Failed(format!("{cause}; run `tidemark state set {} 0`", feed.api.key())));
            }
        }
        self.cursor.vouched_at = Some(now);
        Ok(())
    }

    /// Whether the first page from `since` has an item with such a mark and time.
    async fn any_from(&self, since: Mark, is_such: impl Fn(Mark, Option<Timestamp>) -> bool) -> Result<bool, Fault> {
        let reply = self.feed.api.glance(&self.feed.first_page(since, None)).await?;
        let text = Text::of(&reply);
        let page = Items::parse(&text, &self.feed.api).ok().filter(|_| reply.status().is_success());
        Ok(page
            .iter()
            .flat_map(|page| page.items.iter())
            .any(|item| item.mark.is_some_and(|mark| is_such(mark, item.time()))))
    }
}
