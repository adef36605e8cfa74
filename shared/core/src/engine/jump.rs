//! The jump guard: how far the marks of a feed's records may take its cursor.

use jiff::Timestamp;

use super::advance::{Limits, Refusal, advance, is_in_the_future};
use crate::config::SourceConfig;
use crate::model::{Mark, without_values};
use crate::shape::Edit;
use crate::source::PendingMarks;
use crate::storage::checkpoint::Hold;

/// The highest are forgotten beyond this, which only keeps the cursor lower until the next poll.
const MOST_RUNS: usize = 16;

pub(super) struct JumpGuard {
    limits: Limits,
    /// Runs of marks whose jumps an operator has dismissed.
    dismissed: Vec<(Mark, Mark)>,
    /// The highest mark that plausible steps have led to.
    followed: Option<Mark>,
}

impl JumpGuard {
    pub(super) fn new(limits: Limits, dismissed: Vec<(Mark, Mark)>) -> Self {
        Self { limits, dismissed, followed: None }
    }

    /// Judges every move of the cursor. Time that has been read up to the `horizon` is no jump.
    pub(super) fn check(&self, from: Mark, to: Mark, horizon: Timestamp, now: Timestamp) -> Result<(), Refusal> {
        let is_plausible = Some(to) <= self.followed || to <= Mark::Time(horizon);
        advance(from, to, Limits { now, max_jump: self.limits.max_jump.filter(|_| !is_plausible), ..self.limits })
    }

    pub(super) fn add(&self, pending: &mut PendingMarks, marks: impl Iterator<Item = Mark>) {
        let mut runs = std::mem::take(&mut pending.0);
        runs.extend(marks.map(|mark| (mark, mark)));
        runs.sort_unstable();
        for (first, last) in runs {
            let joins = |(_, end): &&mut (Mark, Mark)| {
                first <= *end || is_in_the_future(*end, self.limits.now) || advance(*end, first, self.limits).is_ok()
            };
            if let Some((_, end)) = pending.0.last_mut().filter(joins) {
                *end = last.max(*end);
            } else if pending.0.len() < MOST_RUNS {
                pending.0.push((first, last));
            }
        }
    }

    /// The highest plausible mark from `from` on, and the jump that lies beyond it.
    pub(super) fn follow(
        &mut self,
        pending: &mut PendingMarks,
        mut from: Mark,
        is_start: bool,
        source: &SourceConfig,
    ) -> (Mark, Option<Hold>) {
        let mut limits = Limits { max_jump: self.limits.max_jump.filter(|_| !is_start), ..self.limits };
        while let Some(&(first, last)) = pending.0.first()
            && (first <= from || advance(from, first, limits).is_ok())
        {
            (from, limits) = (from.max(last), self.limits);
            pending.0.remove(0);
        }
        self.followed = self.followed.max(Some(from));
        let is_dismissed = |(first, last): (Mark, Mark)| self.dismissed.iter().any(|(a, b)| *a <= first && last <= *b);
        let hold = pending.0.iter().find(|run| !is_dismissed(**run)).and_then(|&(refused, through)| {
            let refusal = advance(from, refused, limits).err()?;
            Some(Hold { refused, through, detail: source.describe(refusal, from, refused) })
        });
        (from, hold)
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
        match self.settings.keys_in_cursor().iter().copied().any(hides) {
            _ if self.hides_marks() => text.replace(|it: char| it.is_ascii_digit(), "#"),
            true => without_values(text),
            false => text.to_owned(),
        }
    }

    fn edits_of_marks(&self) -> Vec<Edit> {
        let shape = self.shape("");
        self.settings.mark_fields().iter().flat_map(|field| shape.edits_reaching(field)).cloned().collect()
    }
}
