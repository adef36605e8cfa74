//! The jump guard: how far the marks of a feed's records may take its cursor.

use serde::{Deserialize, Serialize};

use super::advance::{Limits, Refusal, advance, is_in_the_future};
use super::{Feed, Steps};
use crate::model::Mark;
use crate::storage::checkpoint::Hold;
use crate::config::{SourceConfig, SourceKind};
use crate::shape::Edit;
use crate::model::without_values;

/// The highest are forgotten beyond this, which only keeps the cursor lower until the next poll.
const MOST_RUNS: usize = 16;

/// The marks that have been delivered and not yet passed, as runs with no jump inside them.
/// It does not grow with the records, so a cursor can carry it through a window in any order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trail(Vec<(Mark, Mark)>);

impl Trail {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_a_jump(&self) -> bool {
        self.0.len() > 1
    }
}

/// What the checkpoint says about jumps.
#[derive(Clone)]
pub(super) struct JumpRules {
    pub limits: Limits,
    pub dismissed: Vec<(Mark, Mark)>,
}

impl<F: Feed + ?Sized> Steps<'_, F> {
    /// Whether a time is too far ahead ever to be waited for.
    pub fn is_in_the_future(&self, mark: Mark) -> bool {
        is_in_the_future(mark, self.jumps.limits.now)
    }

    /// Adds the marks of records that have been handed over.
    pub fn extend_trail(&self, trail: &mut Trail, marks: impl IntoIterator<Item = Mark>) {
        let mut runs = std::mem::take(&mut trail.0);
        runs.extend(marks.into_iter().map(|mark| (mark, mark)));
        runs.sort_unstable();
        for (first, last) in runs {
            let joins = |(_, end): &&mut (Mark, Mark)| {
                first <= *end || self.is_in_the_future(*end) || advance(*end, first, self.jumps.limits).is_ok()
            };
            if let Some((_, end)) = trail.0.last_mut().filter(joins) {
                *end = last.max(*end);
            } else if trail.0.len() < MOST_RUNS {
                trail.0.push((first, last));
            }
        }
    }

    /// The highest plausible mark from `from` on, given that the trail has every mark up to there. What lies
    /// beyond a jump stays in the trail, and holds the feed. The step from the configured start is free.
    pub fn follow_trail(&mut self, trail: &mut Trail, mut from: Mark, is_start: bool) -> Mark {
        let mut limits = Limits { max_jump: self.jumps.limits.max_jump.filter(|_| !is_start), ..self.jumps.limits };
        while let Some(&(first, last)) = trail.0.first()
            && (first <= from || advance(from, first, limits).is_ok())
        {
            (from, limits) = (from.max(last), self.jumps.limits);
            trail.0.remove(0);
        }
        let is_dismissed =
            |(first, last): (Mark, Mark)| self.jumps.dismissed.iter().any(|(a, b)| *a <= first && last <= *b);
        if let Some(&(refused, through)) = trail.0.iter().find(|run| !is_dismissed(**run))
            && let Err(refusal) = advance(from, refused, limits)
        {
            self.change.flags.hold =
                Some(Hold { refused, through, detail: self.run.source.describe(refusal, from, refused) });
        }
        from
    }

    /// Notes that the source gave a mark behind the cursor, which stays where it is.
    pub fn refuse_backwards(&self, from: Mark, to: Mark) {
        tracing::warn!(key = self.key, "{}", self.run.source.describe(Refusal::Backwards, from, to));
    }
}

impl SourceConfig {
    /// Whether a mark is a value that the transforms hide.
    pub fn hides_marks(&self) -> bool {
        !self.edits_of_marks().is_empty()
    }

    /// A mark for an error or a log. A hashed number is shown by its pseudonym, which finds its entry.
    pub fn show_mark(&self, mark: Mark) -> String {
        let pseudonym = match (&self.edits_of_marks()[..], mark) {
            ([], _) | (_, Mark::Opaque) => return mark.to_string(),
            ([hash @ Edit::Hash(_)], Mark::Integer(number)) => hash.apply(number.to_string().into()),
            _ => None,
        };
        pseudonym.map_or_else(|| "a hidden value".to_owned(), |text| format!("the value hashed as {text}"))
    }

    pub(super) fn describe(&self, refusal: Refusal, from: Mark, to: Mark) -> String {
        if !self.hides_marks() {
            return refusal.describe(from, to);
        }
        format!("refused to advance from {} to {}: {refusal}", self.show_mark(from), self.show_mark(to))
    }

    /// A cursor, or an error that may quote one. It may hold the mark or the key of the last record read.
    pub(super) fn quote_cursor(&self, text: &str) -> String {
        let hides = |field| self.shape("").edits_reaching(field).next().is_some();
        match self.kind {
            SourceKind::Http(_) if self.hides_marks() => text.replace(|it: char| it.is_ascii_digit(), "#"),
            SourceKind::Objects(_) | SourceKind::ApexLog(_) if hides("Id") || hides("EventIdentifier") => {
                without_values(text)
            }
            _ => text.to_owned(),
        }
    }

    fn edits_of_marks(&self) -> Vec<Edit> {
        let SourceKind::Http(api) = &self.kind else { return Vec::new() };
        let shape = self.shape("");
        api.mark_fields().iter().flat_map(|field| shape.edits_reaching(field)).cloned().collect()
    }
}
