//! What a repair sends, where to, and beside what.

use std::collections::BTreeSet;

use serde_json::json;
use tidemark_core::model::audit::Verdict;
use tidemark_core::operate::Flag;
use tidemark_standins::Fault;
use tidemark_standins::api::{Paging, Settings};
use tidemark_standins::loki::is_push;
use tidemark_standins::salesforce::is_download;
use tidemark_tests::world::{AMPLE, Outcomes, Storage, World, days, hours, mins};

use super::{Auditing, HISTORY, Judged, PEOPLE, add_logins, history, login, shipped};
use crate::archive::Archived;
use crate::elf::{Files, logins};
use crate::http_api::feed::{Feed, by_time};
use crate::operating::lost_state::all_flags;
use crate::operating::operator::Operator;

#[test]
fn what_loki_drops_after_a_204_is_sent_again_as_it_was_in_either_storage() {
    for storage in Storage::BOTH {
        let world = World::new(&history("metadata_fields: [Browser]")).stored_in(storage);
        let span = world.last_hours(4);
        add_logins(&world, 3, &PEOPLE);
        world.loki.drop_after_204(|entry| entry.line.contains("bob-2"));
        world.poll_and_settle();
        world.loki.stop_dropping();

        let found = world.repair(&span).is("repaired: source 4, loki 3, missing 1, repaired 1");

        assert_eq!((found.late, &world.loki.entries()[1]), (None, &world.loki.dropped()[0]));
        assert_eq!(world.flags(HISTORY), [Flag::Missing], "only a later look confirms it");
        world.repair(&span).has(Verdict::Pending);
        world.poll_and_settle();
        world.repair(&span).has(Verdict::Complete);
        assert_eq!((all_flags(&world), world.loki.accepted_count()), (vec![], 5));
        let history = world.call(async |app, config| app.state_history(config, None).await).unwrap();
        assert_eq!(BTreeSet::from_iter(history.iter().map(|it| &*it.what)), ["missing", "repair"].into());
    }
}

#[test]
fn each_destination_gets_only_what_it_lacks() {
    let mut world = World::new(&history("sweep_after: 0"));
    world.add_archive();
    let (collector, _server) = crate::otlp::join(&mut world);
    let span = world.last_hours(4);
    add_logins(&world, 3, &PEOPLE);
    world.poll_and_settle();
    world.lose(&["bob-2"]);
    world.salesforce.insert("LoginHistory", login("late", world.hour(6) + mins(30)));

    world.repair(&span).is("repaired: source 5, archive 4, loki 3, missing 2, repaired 2").because("OTLP");

    let all = ["ann-1", "bob-2", "cy-3", "di-4", "late"];
    world.assert_shown("Browser", all);
    assert_eq!(world.archived_values("Browser"), all);
    assert_eq!((collector.logs().len(), world.loki.accepted_count()), (5, 6));
    world.assert_verifies();
    world.poll_and_settle();
    world.audit(&span).is("complete: source 5, archive 5, loki 5");
}

#[test]
fn a_late_item_that_shares_its_id_and_time_with_a_delivered_one_reaches_otlp() {
    let mut feed = Feed::new(Settings { paging: Paging::LinkHeader, ..by_time() }).with(json!({"lookback": "6h"}));
    let (collector, _server) = crate::otlp::join(&mut feed);
    let (span, time) = (feed.last_hours(4), feed.hour(3));
    let item = |name| json!({"id": 7, "created_at": time, "name": name});
    feed.add_json(2, time, item("on time"));
    feed.poll_and_settle();
    feed.add_json(1, time, item("late"));

    let found = feed.repair(&span).is("repaired: source 2, loki 1, missing 1, repaired 1");

    assert_eq!((collector.logs().len(), found.late.map(|late| late.records)), (2, Some(1)));
    assert_eq!(feed.poll_after(days(3)), 0);
}

#[test]
fn a_repair_that_loki_does_not_take_is_not_called_one() {
    let (world, span) = shipped(|_| {});
    world.lose(&["bob-2"]);
    let outage = world.take_loki_down();

    world.repair(&span).is("missing: source 4, loki 3, missing 1").because("the repair failed");
    outage.remove();
    world.advance(hours(3));

    world.repair(&span).has(Verdict::Repaired);
    world.assert_shown("Browser", PEOPLE);
}

#[test]
fn what_has_grown_too_old_for_loki_is_not_called_repaired_and_can_be_acknowledged() {
    for has_archive in [false, true] {
        let (world, span) = shipped(|world| _ = has_archive.then(|| world.add_archive()));
        world.lose(&["bob-2"]);
        world.advance(days(8));
        world.run().assert_caught_up();

        let found = world.repair(&span).has(Verdict::Missing).because("`tidemark state ack` clears the flag");

        assert_eq!((found.counts.missing, found.counts.repaired), (1, 0));
        assert!(world.flags(HISTORY).contains(&Flag::Missing));
        world.call(async |app, config| app.state_ack(config, "sf").await).unwrap();
        assert!(!all_flags(&world).contains(&Flag::Missing));
    }
}

#[test]
fn it_runs_beside_a_poll_that_holds_the_lease_and_sends_none_of_that_polls_records() {
    for has_archive in [false, true] {
        let mut world = World::new(&logins(""));
        has_archive.then(|| world.add_archive());
        let (span, first) = (world.last_hours(4), world.add_hourly("Login", 3, 5));
        world.poll_and_settle();
        world.lose(&[&first.rows.request_id(2)]);
        let second = world.add_fresh("Login", 5, 4);
        world.advance(mins(20));
        let download = world.salesforce.traffic().fault_next(1, is_download, Fault::never_reply());
        let poll = world.begin(AMPLE).until(|| download.hits() == 1);

        let counts = world.repair(&span).has(Verdict::Repaired).counts;

        assert_eq!((counts.at_source, counts.repaired), (Some(9), 1));
        poll.kill();
        world.advance(AMPLE + mins(1));
        world.run().assert_caught_up();
        world.assert_shows(&[&first, &second]);
        assert_eq!(world.loki.accepted_count(), 10);
    }
}

#[test]
fn a_push_whose_poll_was_killed_is_not_missed_while_loki_hides_it() {
    let world = World::new(&logins(""));
    let span = world.hour(9)..world.hour(7);
    world.poll_and_settle();
    world.add_fresh("Login", 11, 5);
    world.advance(mins(20));
    let push = world.loki.traffic().fault_next(
        1,
        is_push,
        Fault::alter(|reply| reply.ending = tidemark_standins::Ending::Silent),
    );
    world.begin(mins(1)).until(|| push.hits() == 1).kill();

    world.repair(&span).has(Verdict::Pending);

    assert_eq!(world.loki.accepted_count(), 5);
}

#[test]
fn a_repair_that_stops_short_of_the_spans_end_does_not_call_the_span_repaired() {
    let (mut world, span) = shipped(|_| {});
    world.lose(&["bob-2"]);
    world.advance(days(3));
    world.run().assert_caught_up();
    world.config["orgs"]["prod"]["api_reserve"] = 200.into();
    let org = world.salesforce.clone();
    let use_up = move |_: &mut _| org.configure(|it| (it.daily_api_limit, it.api_calls_by_others) = (1000, 900));
    world.loki.traffic().fault_next(1, is_push, Fault::alter(use_up));

    let found = world.repair(&(span.start..world.hour(1))).has(Verdict::Pending).because("the source's limits");

    assert_eq!(found.counts.repaired, 1);
}

#[test]
fn what_a_repair_has_set_aside_stays_found_and_flagged_when_its_checkpoint_is_lost() {
    set_aside_and_lose_the_checkpoint(None);
}

#[test]
fn a_repair_that_failed_before_it_had_listed_the_quarantine_hides_no_flag() {
    set_aside_and_lose_the_checkpoint(Some(&["pk", "version", "write_id"]));
}

/// `kept` names what is left of the checkpoint.
fn set_aside_and_lose_the_checkpoint(kept: Option<&[&str]>) {
    let ((world, span), key) = (shipped(|_| {}), format!("repair/{HISTORY}"));
    world.lose(&["ann-1"]);
    world.loki.configure(|limits| limits.max_line_bytes = 10);
    world.repair(&span);
    world.loki.configure(|limits| limits.max_line_bytes = 10_000);
    let mut items = world.checkpoints.backup();
    items.retain(|item| item["pk"] != key || kept.is_some());
    for (item, kept) in items.iter_mut().filter(|item| item["pk"] == key).zip(kept) {
        item.as_object_mut().unwrap().retain(|name, _| kept.contains(&name.as_str()));
    }
    world.checkpoints.replace_all(&items);

    assert_eq!(world.flags(&key), [Flag::Quarantined]);
    world.audit(&span).is("complete: source 4, loki 3, quarantine 1");
    world.lose(&["bob-2"]);
    world.repair(&span).has(Verdict::Repaired);

    assert_eq!(world.flags(&key), [Flag::Quarantined]);
}
