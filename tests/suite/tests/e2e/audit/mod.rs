//! The audit: by hand, on a schedule, and its report.

mod accounting;
mod changes;
mod command;
mod cost;
mod every_source;
mod files;
mod queries;
mod repairs;
mod report;
mod schedule;

use std::ops::Range;

use jiff::Timestamp;
use tidemark_core::model::audit::{Counts, Verdict};
use tidemark_core::operate::{Audit, FeedAudit, Inquiry};
use tidemark_standins::salesforce::Record;
use tidemark_tests::world::{AMPLE, Outcomes, World, hours, mins};

use crate::elf::Files;

/// The key of the feed that [`history`] polls.
const HISTORY: &str = "sf:LoginHistory";

pub(crate) trait Auditing {
    fn inquire(&self, span: Range<Timestamp>, repairs: bool) -> Audit;
    /// Of the only feed.
    fn audit(&self, span: &Range<Timestamp>) -> FeedAudit;
    fn repair(&self, span: &Range<Timestamp>) -> FeedAudit;
    /// One run of the schedule.
    fn audit_as_due(&self) -> Audit;
    /// Polls, and again when Loki shows all that the first poll sent.
    fn poll_and_settle(&self);
    /// Each hour brings a poll and a run of the schedule. Gives the replies in which something is missing.
    fn live_through(&self, count: i64) -> Vec<FeedAudit>;
    /// From then to the start of this hour.
    fn last_hours(&self, count: i64) -> Range<Timestamp>;
    /// Removes the entries that have one of these words in their line.
    fn lose(&self, words: &[&str]) -> usize;
}

impl Auditing for World {
    #[track_caller]
    fn inquire(&self, span: Range<Timestamp>, repairs: bool) -> Audit {
        let audit = self.call(async |app, config| {
            let sources = &config.source_names();
            app.audit(config, Inquiry { sources, feed: None, from: span.start, to: Some(span.end), repairs }).await
        });
        audit.unwrap()
    }

    #[track_caller]
    fn audit(&self, span: &Range<Timestamp>) -> FeedAudit {
        only(self.inquire(span.clone(), false).feeds)
    }

    #[track_caller]
    fn repair(&self, span: &Range<Timestamp>) -> FeedAudit {
        only(self.inquire(span.clone(), true).feeds)
    }

    #[track_caller]
    fn audit_as_due(&self) -> Audit {
        self.call(async |app, config| app.audit_as_due(config, &config.source_names(), self.now() + AMPLE).await)
            .unwrap()
    }

    #[track_caller]
    fn poll_and_settle(&self) {
        self.run().assert_caught_up();
        self.advance(hours(3));
        self.run().assert_caught_up();
    }

    #[track_caller]
    fn live_through(&self, count: i64) -> Vec<FeedAudit> {
        let mut lacking = Vec::new();
        for _ in 0..count {
            self.advance(hours(1));
            self.run().assert_caught_up();
            lacking.extend(self.audit_as_due().feeds.into_iter().filter(|feed| feed.counts.missing > 0));
        }
        lacking
    }

    fn last_hours(&self, count: i64) -> Range<Timestamp> {
        self.hour(count)..self.hour(0)
    }

    fn lose(&self, words: &[&str]) -> usize {
        self.loki.erase(|entry| words.iter().any(|word| entry.line.contains(word)))
    }
}

#[track_caller]
fn only(mut feeds: Vec<FeedAudit>) -> FeedAudit {
    assert_eq!(feeds.len(), 1, "{feeds:#?}");
    feeds.remove(0)
}

pub(crate) trait Judged: Sized {
    /// `summary` has the verdict and each count that is above 0, as in `missing: source 5, loki 4, missing 1`.
    fn is(self, summary: &str) -> Self;
    fn has(self, verdict: Verdict) -> Self;
    fn because(self, words: &str) -> Self;
}

impl Judged for FeedAudit {
    #[track_caller]
    fn is(self, summary: &str) -> Self {
        let Counts { at_source, left_out, in_archive, in_loki, in_quarantine, missing, repaired } = self.counts;
        let names = ["source", "left out", "archive", "loki", "quarantine", "missing", "repaired"];
        let counts = [at_source, left_out, in_archive, in_loki, in_quarantine, Some(missing), Some(repaired)];
        let show = |(name, count): (&str, Option<u64>)| Some(format!("{name} {}", count.filter(|it| *it > 0)?));
        let counts = Vec::from_iter(names.into_iter().zip(counts).filter_map(show)).join(", ");
        assert_eq!(format!("{}: {counts}", self.verdict.as_str()).trim_end(), summary, "{:?}", self.reason);
        self
    }

    #[track_caller]
    fn has(self, verdict: Verdict) -> Self {
        assert_eq!(self.verdict, verdict, "{:?}: {:?}", self.counts, self.reason);
        self
    }

    #[track_caller]
    fn because(self, words: &str) -> Self {
        assert!(self.reason.as_ref().is_some_and(|it| it.contains(words)), "{:?} lacks `{words}`", self.reason);
        self
    }
}

/// The source `sf`, with `settings` in YAML's flow style.
fn history(settings: &str) -> String {
    format!("sf: {{type: eventlog_objects, objects: [LoginHistory], lookback: 6h, {settings}}}")
}

fn login(name: &str, time: Timestamp) -> Record {
    Record::at(time).set("Browser", name)
}

/// Adds logins a minute apart, from the start of an hour on. Gives their Ids.
fn add_logins(world: &World, hours_ago: i64, names: &[&str]) -> Vec<String> {
    let add = |(minute, name): (i64, &&str)| {
        world.salesforce.insert("LoginHistory", login(name, world.hour(hours_ago) + mins(minute)))
    };
    (0..).zip(names).map(add).collect()
}

const PEOPLE: [&str; 4] = ["ann-1", "bob-2", "cy-3", "di-4"];

/// A world that has shipped [`PEOPLE`], and a span that has them.
fn shipped(prepare: impl FnOnce(&mut World)) -> (World, Range<Timestamp>) {
    let mut world = World::new(&history(""));
    prepare(&mut world);
    let span = world.last_hours(4);
    add_logins(&world, 3, &PEOPLE);
    world.poll_and_settle();
    (world, span)
}
