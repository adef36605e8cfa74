//! One source of each sort, with and without an archive.

use std::ops::Range;

use jiff::Timestamp;
use tidemark_core::model::audit::Verdict;
use tidemark_core::operate::{FeedAudit, Flag};
use tidemark_tests::world::{Outcomes, World, days, hours, mins};

use super::{Auditing, Judged};
use crate::archive::Archived;
use crate::elf::Files;
use crate::operating::lost_state::all_flags;
use crate::release::cases::{CASES, Case, Service};
use crate::release::frozen::for_each;
use crate::release::log::{Log, Record, backlog, shown};

fn every_case() -> impl Iterator<Item = &'static str> {
    CASES.iter().map(|case| case.name)
}

/// Whether it is swept by a time that a test can choose.
fn is_swept(name: &&str) -> bool {
    let case = Case::named(name);
    let is_listed_anew = matches!(case.service, Service::HourlyFiles | Service::DailyFiles);
    let is_by_token = name.starts_with("opaque") || ["okta", "onepassword"].contains(name);
    case.finds_late_records() && !is_listed_anew && !is_by_token && !name.contains("anomaly") && *name != "apex"
}

/// Has polled twelve records, and perhaps a twin. The span has them.
fn shipped(name: &str, has_archive: bool) -> (World, Log, Range<Timestamp>) {
    let (mut world, log) = Log::alone(name);
    if has_archive {
        world.add_archive();
    }
    log.add(&backlog(log.case, 1..=12, world.now()));
    let span = match log.case.service {
        Service::DailyFiles => world.day(1)..world.day(0),
        // Without a field for it, a document's time is that of its writing.
        _ => world.hour(3)..world.hour(-1),
    };
    world.poll_and_settle();
    (world, log, span)
}

fn is_found_mended_and_confirmed(name: &str, has_archive: bool) {
    let (world, _log, span) = shipped(name, has_archive);
    let (all, FeedAudit { key, counts, .. }) = (shown(&world), world.audit(&span).has(Verdict::Complete));
    let kept = Some(all.len() as u64);
    assert_eq!((counts.in_loki, counts.in_archive), (kept, kept.filter(|_| has_archive)));
    let victims = [2, all.len() - 1].map(|place| format!("record-{:03}", all[place]));
    assert_eq!(world.lose(&victims.each_ref().map(String::as_str)), 2);
    let (sent, cursors) = (world.loki.accepted_count(), world.checkpoints.cursor(&key));

    let found = world.audit(&span).has(Verdict::Missing);
    assert_eq!((found.counts.missing, all_flags(&world)), (2, vec![Flag::Missing]));
    assert_eq!(world.loki.accepted_count(), sent, "nothing is sent unasked");
    world.repair(&span).has(Verdict::Repaired);

    assert_eq!((shown(&world), world.loki.accepted_count()), (all.clone(), sent + 2));
    assert_eq!(world.checkpoints.cursor(&key), cursors);
    world.advance(hours(2));
    assert_eq!(world.run().assert_caught_up().delivered(), 0);
    assert_eq!(world.audit(&span).has(Verdict::Complete).counts, counts);
    assert_eq!(all_flags(&world), []);
    if has_archive {
        assert_eq!(world.assert_verifies().records, all.len() as u64, "the archive lacked none");
    }
}

#[test]
fn what_loki_has_lost_is_found_mended_and_confirmed() {
    for_each(every_case().filter(|name| !name.starts_with("opaque")), |it| is_found_mended_and_confirmed(it, false));
}

#[test]
fn an_api_that_takes_no_time_to_start_at_needs_an_archive() {
    let (world, _log, span) = shipped("opaque_keyed", false);

    world.audit(&span).is("unchecked:").because("there is no archive to stand in for it");
}

#[test]
fn the_archive_does_not_vouch_for_the_minutes_before_the_last_poll_since_the_clock_of_the_source_may_be_slow() {
    let (world, _log, span) = shipped("opaque_keyed", true);

    world.audit(&(span.start..world.now() - mins(1))).has(Verdict::Pending).because("no poll has caught up");
    world.audit(&(span.start..world.now() - mins(6))).has(Verdict::Complete);
}

#[test]
fn what_loki_has_lost_is_found_mended_and_confirmed_beside_an_archive() {
    for_each(every_case(), |name| is_found_mended_and_confirmed(name, true));
}

#[test]
fn the_schedule_mends_a_loss_once_and_is_otherwise_silent() {
    for_each(every_case(), |name| {
        let (world, _log, _) = shipped(name, true);
        let (all, sent) = (shown(&world), world.loki.accepted_count());
        world.lose(&[&format!("record-{:03}", all[2])]);

        let mut repaired = 0;
        for _ in 0..10 {
            world.advance(hours(6));
            world.run().assert_caught_up();
            repaired += world.audit_as_due().feeds.iter().map(|feed| feed.counts.repaired).sum::<u64>();
        }

        assert_eq!((repaired, shown(&world), world.loki.accepted_count()), (1, all, sent + 1));
        assert_eq!(all_flags(&world), []);
    });
}

#[test]
fn a_record_that_surfaces_after_every_sweep_is_found_and_sent_to_both_places() {
    for_each(every_case().filter(is_swept), |name| {
        let (world, log, span) = shipped(name, true);
        for _ in 0..4 {
            world.advance(days(1));
            world.run().assert_caught_up();
        }
        let late = (40..44).map(|number| Record::new(number, span.start + mins(number.into())));
        log.add(&Vec::from_iter(late));
        let before = shown(&world).len() as u64;
        assert_eq!(world.run().assert_caught_up().delivered(), 0);

        let found = world.repair(&span).has(Verdict::Repaired);

        let (late, all) = (found.late.unwrap(), shown(&world).len() as u64);
        assert_eq!(found.counts.at_source.unwrap() - found.counts.left_out.unwrap(), all);
        assert!(all > before && late.certain && late.records == all - before, "{late:?}");
        assert_eq!(world.assert_verifies().records, all);
        world.assert_nothing_sent_twice();
    });
}

#[test]
fn a_sweep_does_not_send_again_what_a_repair_has_sent() {
    for_each(every_case().filter(is_swept), |name| {
        let (world, log, span) = shipped(name, true);
        log.add(&Vec::from_iter((40..44).map(|number| Record::new(number, span.start + mins(number.into())))));

        world.repair(&span).has(Verdict::Repaired);

        for pause in [hours(6), days(3)] {
            world.advance(pause);
            assert_eq!(world.run().assert_caught_up().delivered(), 0);
        }
        world.assert_nothing_sent_twice();
    });
}
