//! The seeds in which the audit runs, records surface after every sweep, and Loki loses what it has answered for.

mod feats;
mod losses;
mod offers;
mod verdicts;

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tidemark_core::model::audit::Verdict;
use tidemark_core::operate::{Audit, Flag, Inquiry};

pub use self::feats::Feats;
pub(super) use self::losses::{drop_some, stream_of, watch_repairs};
pub(super) use self::offers::{Ages, Offer, Offers};
use self::verdicts::Before;
use super::leaks;
use super::names::original;
use super::process::Role;
use super::sources::Source;
use super::stage::{MINUTE, START};
use super::world::{AMPLE, Fate, World};

/// Before every record that Loki takes.
const LONG_AGO: Duration = Duration::from_hours(72);

/// One run of the audit function.
pub(super) async fn as_due(world: &World, source: &dyn Source, budget: Duration, fate: Fate, may_be_skewed: bool) {
    let (function, config) = (world.start(source, Role::Auditor, may_be_skewed), world.config());
    let (name, before, now) = (world.name_of(source), Before::take(world), function.app.runtime().now());
    function.process.note(|| format!("audits {name} at {now} for {budget:?}, {fate:?}"));
    let sources = [&*name];
    let run = function.app.audit_as_due(&config, &sources, now + budget);
    let audit = world.drive(&function.process, run, budget, fate).await;
    function.process.note(|| format!("ends with {audit:?}"));
    leaks::check(&world.stage, "an audit's reply", || format!("{audit:?}").into());
    if let Some(Ok(audit)) = audit {
        before.check(world, &audit).await;
    }
}

/// `tidemark audit`, which the operator ends if it takes long.
async fn by_hand(world: &World, source: &dyn Source, span: Range<Timestamp>, repairs: bool) -> Option<Audit> {
    let (function, config) = (world.start(source, Role::Auditor, false), world.config());
    let (name, before) = (world.name_of(source), Before::take(world));
    function.process.note(|| format!("audits {name} by hand for {span:?}, repairs: {repairs}"));
    let inquiry = Inquiry { sources: &[&name], feed: None, from: span.start, to: Some(span.end), repairs };
    let audit = world.drive(&function.process, function.app.audit(&config, inquiry), AMPLE, Fate::Undisturbed).await;
    function.process.note(|| format!("ends with {audit:?}"));
    leaks::check(&world.stage, "an audit's answer", || format!("{audit:?}").into());
    let audit = audit?.ok()?;
    before.check(world, &audit).await;
    world.stage.feats.lock().repaired_by_hand += audit.feeds.iter().map(|feed| feed.counts.repaired).sum::<u64>();
    Some(audit)
}

/// An operator audits any span, at any moment.
pub(super) async fn inquire(world: &World, source: &dyn Source) {
    let stage = &world.stage;
    let from = stage.now() - stage.length(MINUTE..=stage.pick(&[3, 12, 48]) * 60 * MINUTE);
    let to = stage.pick(&[stage.now(), from + stage.length(MINUTE..=600 * MINUTE)]);
    by_hand(world, source, from..to, stage.chance(30)).await;
}

/// Audits all time once more, for the sake of the verdicts.
pub(super) async fn look_back(world: &World) {
    for source in &world.sources {
        by_hand(world, &**source, START - LONG_AGO..world.stage.now(), false).await;
    }
}

/// The audit and its operator once the faults have stopped.
#[derive(Default)]
pub(super) struct Aftercare {
    /// Those whose flag the operator had dismissed, and has since seen to.
    made_good: BTreeSet<(String, Timestamp, Timestamp)>,
}

impl Aftercare {
    /// Runs the schedule, and repairs by hand only where `status` asks for it. Gives what is still wrong.
    pub(super) async fn round(&mut self, world: &World) -> Option<String> {
        for source in &world.sources {
            as_due(world, &**source, AMPLE, Fate::Undisturbed, false).await;
        }
        let mut trouble = None;
        for feed in world.checked_health().await.feeds {
            let Some(cause) = feed.causes.get(&Flag::Missing) else { continue };
            if cause.contains("`tidemark audit --repair`") {
                by_hand(world, source_of(world, &feed.key), span_in(cause), true).await;
            }
            // A look cannot get past a page that does not parse, and so confirms no repair.
            let is_blind = world.supply.has_poison && feed.pages_skipped.is_some();
            trouble = trouble.or((!is_blind).then(|| format!("{} is missing: {cause}", feed.key)));
        }
        // `state ack` clears every flag, and the schedule rightly takes that for giving the records up.
        for (key, audited) in checkpoints(world) {
            let spans: Vec<(Timestamp, Timestamp)> =
                serde_json::from_value(audited["dismissed"].clone()).unwrap_or_default();
            for (from, to) in spans {
                if self.made_good.contains(&(key.clone(), from, to)) {
                    continue;
                }
                let audit = by_hand(world, source_of(world, &key), from..to, true).await;
                if audit.is_some_and(|audit| audit.feeds.iter().all(|feed| feed.verdict < Verdict::Pending)) {
                    self.made_good.insert((key.clone(), from, to));
                } else {
                    trouble = Some(format!("{key} has no verdict for what was dismissed"));
                }
            }
        }
        trouble
    }
}

/// Whether the schedule means to look at some span again.
pub(super) fn has_open_spans(world: &World) -> bool {
    checkpoints(world).any(|(_, audited)| audited.get("open").is_some())
}

/// What the audit has noted, by the feed's key.
fn checkpoints(world: &World) -> impl Iterator<Item = (String, Value)> + use<> {
    let items = world.storage.items().into_iter();
    items.filter_map(|(key, mut item)| Some((key.strip_prefix("audit/")?.to_owned(), item.remove("audited")?)))
}

fn source_of<'a>(world: &'a World, key: &str) -> &'a dyn Source {
    let is_its = |source: &&dyn Source| original(key).split(':').next() == Some(source.name());
    world.sources.iter().map(|source| &**source).find(is_its).expect("a source")
}

fn span_in(cause: &str) -> Range<Timestamp> {
    let mut times = cause.split([' ', ';']).filter_map(|word| word.trim_end_matches('.').parse().ok());
    times.next().expect("a start")..times.next().expect("an end")
}
