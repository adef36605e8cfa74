//! Raising a flag that stays until it is acknowledged, and noting that for the history.

use std::time::Duration;

use serde_json::Value;

use super::change::Flags;
use super::lease::{LONGEST_NOTE, Lease};
use super::strikes::MOST_POSITIONS;
use super::{OWED_IN_VAIN, Position, Run, shown};
use crate::config::SourceConfig;
use crate::model::Mark;
use crate::model::time::show_duration;
use crate::net::Runtime;
use crate::source::{BoxedFeed, Side};
use crate::storage::checkpoint::Incident;
use crate::storage::history::Happening;

const LONGEST_VALUE: usize = 2000;

fn hash_of(position: &str) -> u32 {
    xxhash_rust::xxh3::xxh3_64(position.as_bytes()) as u32
}

impl Lease<'_> {
    pub(super) fn raise(&mut self, flags: Flags) {
        let checkpoint = &mut self.checkpoint;
        if flags.late_rows > 0 {
            let needed = flags.settle_window_needed.map(|needed| needed.as_secs() + 1);
            checkpoint.late_rows = checkpoint.late_rows.saturating_add(flags.late_rows);
            checkpoint.settle_window_needed = checkpoint.settle_window_needed.max(needed);
            let advice = needed.map_or_else(String::new, |needed| {
                format!("; a settle_window of {} would have caught them", show_duration(Duration::from_secs(needed)))
            });
            tracing::warn!(key = checkpoint.pk, rows = flags.late_rows, "the sweep delivered late rows{advice}");
        }
        if flags.quarantined > 0 {
            let before = checkpoint.quarantined;
            checkpoint.quarantined = before.saturating_add(flags.quarantined);
            self.note_count("quarantined", before..self.checkpoint.quarantined, flags.cause.as_deref());
        }
        if let Some(hold) = flags.hold {
            if self.checkpoint.held.as_ref().is_none_or(|held| held.refused != hold.refused) {
                tracing::warn!(key = self.checkpoint.pk, "held: {}", hold.detail);
                let refused = Some(self.run.source.show_mark(hold.refused));
                self.checkpoint.note(self.happening("held", Some(&hold.detail)).with_values(None, refused));
            }
            self.checkpoint.held = Some(hold);
        }
        if let Some(detail) = flags.gap {
            self.raise_gap(&detail);
        }
    }

    /// The count may be stored before the cursor is. A run that ends in between leaves the next to skip the same page.
    pub(super) fn count_skip(&mut self, position: &str) {
        let (before, ahead) = (self.checkpoint.pages_skipped.unwrap_or(0), &mut self.checkpoint.skips_ahead);
        if !ahead.contains(&hash_of(position)) {
            ahead.drain(..ahead.len().saturating_sub(MOST_POSITIONS - 1));
            ahead.push(hash_of(position));
        } else if before > self.checkpoint.pages_skipped_acked {
            return;
        }
        self.checkpoint.pages_skipped = Some(before.saturating_add(1));
        self.note_count("pages_skipped", before..before.saturating_add(1), Some(&format!("{position} was unreadable")));
    }

    pub(super) fn leave_skips_behind(&mut self, positions: &[String]) {
        let passed = Vec::from_iter(positions.iter().map(|position| hash_of(position)));
        self.checkpoint.skips_ahead.retain(|ahead| !passed.contains(ahead));
    }

    /// A total that rises again before the history has it is one incident, with the first cause.
    fn note_count(&mut self, flag: &str, totals: std::ops::Range<u64>, cause: Option<&str>) {
        let [old, new] = [totals.start, totals.end].map(|total| Some(total.to_string()));
        let is_open = |it: &&mut Happening| it.what == flag && it.new == old && self.counted.contains(&it.id);
        match self.checkpoint.unrecorded.iter_mut().rfind(is_open) {
            Some(earlier) => earlier.new = new,
            None => {
                let happening = self.happening(flag, cause).with_values(old, new);
                self.counted.push(happening.id.clone());
                self.checkpoint.note(happening);
            }
        }
    }

    pub(super) fn raise_gap(&mut self, detail: &str) {
        let earlier = self.checkpoint.gap.take();
        // Of a backfill's gaps, only this kind is a flag.
        let is_a_flag = |it: &Incident| Side::of(&self.checkpoint.pk).is_some() && it.detail.contains(OWED_IN_VAIN);
        let kept = earlier.clone().filter(|it| is_a_flag(it) && !detail.contains(OWED_IN_VAIN));
        let incident = self.incident("gap", detail, earlier, [None, None]);
        tracing::warn!(key = self.checkpoint.pk, detail = incident.detail, "gap: records may have been lost");
        self.checkpoint.gap = kept.or(Some(incident));
    }

    pub(super) fn raise_chain_broken(&mut self, detail: &str) {
        let earlier = self.checkpoint.chain_broken.take();
        tracing::warn!(key = self.checkpoint.pk, "chain_broken: {detail}");
        self.checkpoint.chain_broken = Some(self.incident("chain_broken", detail, earlier, [None, None]));
    }

    /// `fallback` is what will be tried next, or `None` for the configured start.
    pub(super) fn raise_cursor_reset(&mut self, rejected: &str, why: &str, fallback: Option<String>) {
        let Run { runtime, source, .. } = self.run;
        let quote = |text: &str| source.quote_cursor(&runtime.presentable(text.as_bytes(), 300));
        let (rejected, why, earlier) = (quote(rejected), quote(why), self.checkpoint.cursor_reset.take());
        tracing::warn!(key = self.checkpoint.pk, rejected, why, "cursor_reset: falling back from an unusable cursor");
        let detail = format!("rejected `{rejected}`: {why}");
        let values = [Some(rejected), fallback.or(Some("the configured start".to_owned()))];
        self.checkpoint.cursor_reset = Some(self.incident("cursor_reset", &detail, earlier, values));
    }

    /// For a whole checkpoint that has gone back.
    pub(super) fn raise_reset(&mut self, detail: &str) {
        tracing::warn!(key = self.checkpoint.pk, "cursor_reset: {detail}");
        let values = [None, self.checkpoint.cursor.as_ref().map(|cursor| self.position_in_words(cursor))];
        let incident = self.incident("cursor_reset", detail, None, values);
        // An earlier one may tell of a fall to the configured start, which `state recover` must not clear.
        self.checkpoint.cursor_reset.get_or_insert(incident);
    }

    /// For a cursor that was changed behind Tidemark's back.
    pub(super) fn note_edit(&mut self, edited: &Value) {
        let old = self.checkpoint.last_good.clone().map(|old| self.position_in_words(&old.into()));
        let happening = self.happening("edit", Some("a run found the cursor changed in the store"));
        let happening = Happening { who: "unknown".to_owned(), ..happening };
        self.checkpoint.note(happening.with_values(old, Some(self.position_in_words(edited))));
    }

    pub(super) fn position_in_words(&self, stored: &Value) -> String {
        position_in_words(self.run.runtime, self.run.source, self.feed, stored)
    }

    /// A feed that is stuck meets the `earlier` one again in each run, only older.
    fn incident(
        &mut self,
        flag: &str,
        detail: &str,
        earlier: Option<Incident>,
        values: [Option<String>; 2],
    ) -> Incident {
        let (happening, [old, new]) = (self.happening(flag, Some(detail)), values);
        let incident = Incident { at: happening.at, detail: happening.reason.clone().unwrap_or_default() };
        let words = |it: &Incident| {
            Vec::from_iter(it.detail.split(' ').filter(|it| !it.contains(char::is_numeric)).map(str::to_owned))
        };
        let is_stuck_at = |earlier: &Incident| Some(earlier.at) > self.checkpoint.last_success;
        if !earlier.is_some_and(|it| it.detail == incident.detail || is_stuck_at(&it) && words(&it) == words(&incident))
        {
            self.checkpoint.note(happening.with_values(old, new));
        }
        incident
    }

    pub(super) fn happening(&self, what: &str, cause: Option<&str>) -> Happening {
        happening(self.run.runtime, &self.checkpoint.pk, what, self.run.who, cause)
    }
}

pub(crate) fn happening(runtime: &Runtime, key: &str, what: &str, who: &str, reason: Option<&str>) -> Happening {
    let reason = reason.map(|reason| runtime.presentable(reason.as_bytes(), LONGEST_NOTE));
    let [key, what, who] = [key, what, who].map(str::to_owned);
    Happening { at: runtime.now(), key, what, who, old: None, new: None, reason, id: runtime.unique_id() }
}

/// A stored cursor as the history has it: its mark if it has one, and without any value that the transforms hide.
pub(crate) fn position_in_words(
    runtime: &Runtime,
    source: &SourceConfig,
    feed: Option<&BoxedFeed>,
    stored: &Value,
) -> String {
    match feed.and_then(|feed| Position::decode(feed, stored).ok()).map(|position| position.mark()) {
        Some(mark @ (Mark::Time(_) | Mark::Integer(_))) => source.show_mark(mark),
        _ if source.hides_values() => "a cursor that is not shown, since the transforms hide values".to_owned(),
        _ => runtime.presentable(shown(stored).as_bytes(), LONGEST_VALUE),
    }
}
