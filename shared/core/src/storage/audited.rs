//! How far the audit of one feed has come, and what it must look at again. `docs/storage.md` describes the format.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Mark;

const MOST_OPEN: usize = 64;
const MOST_DISMISSED: usize = 64;
/// Starts each sentence of a [`Lack`]'s detail that says why records were not sent.
pub(crate) const NOT_SENT: &str = "Not sent: ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Audited {
    /// By age, as the config writes it: the time up to which the scheduled audit has looked.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reached: BTreeMap<String, Timestamp>,
    /// In order of time, and apart.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub open: Vec<Open>,
    /// Spans whose missing records an operator has given up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dismissed: Vec<(Timestamp, Timestamp)>,
    /// When a record was last found missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_found: Option<Timestamp>,
    /// The most hours that one look may take, since a longer one has outlasted a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub most_hours: Option<u32>,
    /// Whether a look at one hour reads a file of the whole day.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reads_days: bool,
    /// For an integer mark: where the cursor was at some times, so that a look need not start from the first item.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub landmarks: Vec<(Timestamp, Mark)>,
    /// Why Loki does not let the scheduled audit read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// Why its last look failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trouble: Option<String>,
}

/// A span that has no final verdict yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Open {
    pub from: Timestamp,
    pub to: Timestamp,
    pub looks: u32,
    pub last_look: Timestamp,
    /// Set while it raises `missing`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lack: Option<Lack>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lack {
    pub since: Timestamp,
    pub records: u64,
    /// How many of them have been sent.
    pub repaired: u64,
    /// Whether the look that found them could read Loki.
    pub with_loki: bool,
    /// How late they were, and why they were not sent.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

impl Open {
    pub(crate) fn overlaps(&self, span: &Range<Timestamp>) -> bool {
        self.from < span.end && span.start < self.to
    }

    fn absorb(&mut self, other: Self) {
        (self.from, self.to, self.looks) =
            (self.from.min(other.from), self.to.max(other.to), self.looks.min(other.looks));
        self.lack = self.lack.take().into_iter().chain(other.lack).reduce(|own, other| Lack {
            since: own.since.min(other.since),
            records: own.records.saturating_add(other.records),
            repaired: own.repaired.saturating_add(other.repaired),
            with_loki: own.with_loki || other.with_loki,
            detail: with_reasons_of(own.detail, &other.detail),
        });
    }
}

/// Each reason has a remedy of its own, so none may hide another.
fn with_reasons_of(mut detail: String, other: &str) -> String {
    for reason in other.split(NOT_SENT).skip(1).map(|reason| reason.trim_end_matches(". ")) {
        if !detail.contains(reason) {
            detail += &format!("{}{NOT_SENT}{reason}", if detail.is_empty() { "" } else { ". " });
        }
    }
    detail
}

impl Audited {
    /// Takes out what lies in `span`, and gives that. Of one that is split, each part keeps the whole count.
    pub(crate) fn close(&mut self, span: &Range<Timestamp>) -> Vec<Open> {
        let mut inside = Vec::from_iter(self.open.extract_if(.., |open| open.overlaps(span)));
        for open in &mut inside {
            let rests = [Open { to: span.start, ..open.clone() }, Open { from: span.end, ..open.clone() }];
            self.open.extend(rests.into_iter().filter(|rest| rest.from < rest.to));
            (open.from, open.to) = (open.from.max(span.start), open.to.min(span.end));
        }
        inside
    }

    /// Joins the nearest while there are too many for a checkpoint.
    pub(crate) fn tidy(&mut self) {
        self.open.sort_by_key(|open| open.from);
        while self.open.len() > MOST_OPEN {
            let joined = |index: &usize| self.open[*index].to.duration_since(self.open[index - 1].from);
            let Some(index) = (1..self.open.len()).min_by_key(joined) else { break };
            let next = self.open.remove(index);
            self.open[index - 1].absorb(next);
        }
    }

    /// False if nothing was flagged.
    pub(crate) fn dismiss(&mut self) -> bool {
        let flagged = Vec::from_iter(self.open.extract_if(.., |open| open.lack.is_some()));
        self.dismissed.extend(flagged.iter().map(|open| (open.from, open.to)));
        self.dismissed.drain(..self.dismissed.len().saturating_sub(MOST_DISMISSED));
        !flagged.is_empty()
    }

    pub(crate) fn has_dismissed(&self, span: &Range<Timestamp>) -> bool {
        self.dismissed.iter().any(|(from, to)| *from < span.end && span.start < *to)
    }

    /// Takes on what another checkpoint of the same feed has found.
    pub(crate) fn absorb(&mut self, other: &Self) {
        let own = std::mem::replace(self, other.clone());
        for open in own.open.into_iter().filter(|open| open.lack.is_some()) {
            self.close(&(open.from..open.to));
            self.open.push(open);
        }
        self.last_found = self.last_found.max(own.last_found);
        self.tidy();
    }

    /// The cause of `missing`.
    pub(crate) fn lack_in_words(&self) -> Option<String> {
        let mut flagged = self.open.iter().filter(|open| open.lack.is_some()).cloned();
        let mut all = flagged.next()?;
        flagged.for_each(|open| all.absorb(open));
        let (Open { from, to, .. }, Lack { records, repaired, detail, .. }) = (all.clone(), all.lack?);
        let what = if records == 1 { "1 record".to_owned() } else { format!("{records} records") };
        let sent = match repaired {
            0 => String::new(),
            _ => format!("; a repair has sent {repaired}, which a later look must find"),
        };
        let detail = if detail.is_empty() { detail } else { format!(". {detail}") };
        Some(format!("an audit found {what} missing between {from} and {to}{sent}{detail}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flag_gives_each_reason_why_records_were_not_sent_once() {
        let at = Timestamp::UNIX_EPOCH;
        let lacking = |detail: &str| {
            let lack = Lack { since: at, records: 1, repaired: 0, with_loki: true, detail: detail.to_owned() };
            Open { from: at, to: at, looks: 0, last_look: at, lack: Some(lack) }
        };
        let details = ["", "Not sent: gone", "1 surfaced late. Not sent: reshaped. Not sent: gone"];

        let words = Audited { open: details.map(lacking).into(), ..Audited::default() }.lack_in_words().unwrap();

        assert!(words.ends_with("Z. Not sent: gone. Not sent: reshaped"), "{words}");
    }
}
