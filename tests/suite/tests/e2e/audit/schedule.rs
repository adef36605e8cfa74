//! The scheduled audit.

use serde_json::json;
use tidemark_core::model::audit::Verdict;
use tidemark_core::operate::{Audit, Flag};
use tidemark_standins::loki::{self, Reading};
use tidemark_standins::salesforce::is_download;
use tidemark_standins::{Fault, Reply};
use tidemark_tests::world::{Outcomes, World, days, hours, mins, secs};

use super::{Auditing, HISTORY, Judged, PEOPLE, add_logins, history, login, only, shipped};
use crate::archive::Archived;
use crate::elf::{Files, logins};
use crate::operating::operator::Operator;

fn records_in(audit: &Audit) -> u64 {
    audit.feeds.iter().filter_map(|feed| feed.counts.at_source).sum()
}

#[test]
fn each_hour_is_looked_at_once_at_each_age_for_one_call_and_one_query() {
    let (world, span) = shipped(|_| {});
    let mut ages = Vec::new();
    for _ in 0..60 {
        world.advance(hours(1));
        world.run().assert_caught_up();
        world.salesforce.reset_usage();
        let (queries, audit) = (world.loki.queries().len(), world.audit_as_due());

        assert!(audit.complete, "{audit:#?}");
        ages.extend((records_in(&audit) == 4).then(|| world.now().duration_since(span.end - hours(2))));
        let costs = (world.salesforce.usage().queries.len(), world.loki.queries().len() - queries);
        assert!(costs.0 <= 2 && costs.1 <= 3, "{costs:?}");
        assert!(world.audit_as_due().feeds.is_empty(), "nothing more is due");
    }
    assert_eq!(ages, [hours(6), days(2)]);
}

#[test]
fn a_late_record_is_repaired_and_flagged_until_a_later_look_finds_it() {
    let (world, span) = shipped(|world| world.sources = history("sweep_after: 1h"));
    let time = span.start + mins(90);
    world.salesforce.insert("LoginHistory", login("late", time).visible_from(time + hours(20)));
    assert!(world.live_through(42).is_empty());

    let found = only(world.live_through(1)).is("repaired: source 5, loki 4, missing 1, repaired 1");

    let late = found.late.unwrap();
    assert_eq!((late.records, late.certain, late.at_most_seconds, &*late.sweep_after), (1, true, 174_599, "2d1h"));
    let health = world.health_of(HISTORY);
    assert_eq!(health.flags, [Flag::Missing]);
    assert!(json!(health).to_string().contains("a `sweep_after` of 2d1h would have caught them"), "{health:?}");
    world.live_through(2);
    assert_eq!(world.flags(HISTORY), []);
    world.assert_nothing_sent_twice();
}

#[test]
fn a_record_that_is_erased_again_is_repaired_only_once_and_ack_ends_the_matter() {
    let (world, span) = shipped(|world| world.loki.drop_after_204(|entry| entry.line.contains("bob-2")));

    let found = world.live_through(12);

    assert_eq!(found.iter().map(|feed| feed.counts.repaired).max(), Some(1));
    assert!(found.iter().any(|feed| feed.reason.as_ref().is_some_and(|it| it.contains("repaired once before"))));
    assert_eq!((world.loki.dropped().len(), world.flags(HISTORY)), (2, vec![Flag::Missing]));
    assert_eq!(world.ack(HISTORY), ["missing"]);
    world.live_through(48);
    assert_eq!((world.loki.dropped().len(), world.flags(HISTORY)), (2, vec![]));
    world.loki.stop_dropping();
    world.repair(&span).has(Verdict::Repaired);
}

#[test]
fn a_span_of_which_loki_has_nothing_waits_for_a_person() {
    let (world, span) = shipped(|_| {});
    world.loki.erase(|_| true);

    world.live_through(4).remove(0).is("missing: source 4, missing 4").because("Loki returns nothing at all");

    assert_eq!((world.loki.stored_count(), world.flags(HISTORY)), (0, vec![Flag::Missing]));
    world.repair(&span).has(Verdict::Repaired);
    world.live_through(3);
    assert_eq!((world.loki.stored_count(), world.flags(HISTORY)), (4, vec![]));
}

#[test]
fn with_repair_off_it_only_raises_the_flag_and_with_audit_off_it_does_nothing() {
    for (audit, flags) in [(json!({"repair": false, "after": "2h"}), vec![Flag::Missing]), (json!(false), vec![])] {
        let (world, _) = shipped(|world| world.config["audit"] = audit);
        world.lose(&["bob-2"]);

        world.live_through(8);

        assert_eq!(world.loki.queries().is_empty(), flags.is_empty());
        assert_eq!((world.loki.stored_count(), world.flags(HISTORY)), (3, flags));
    }
}

#[test]
fn it_resumes_across_its_deadline_and_skips_nothing() {
    let world = World::new(&logins("lookback: 30h"));
    let files = Vec::from_iter((8..28).map(|hours_ago| world.add_hourly("Login", hours_ago, 3)));
    world.poll_and_settle();
    world.lose(&[&files[0].rows.request_id(1), &files[19].rows.request_id(1)]);
    let clock = world.clock().clone();
    world.salesforce.traffic().fault_every(is_download, Fault::alter(move |_| clock.advance(secs(15))));

    let (mut runs, mut repaired) = (0, 0);
    while repaired < 2 {
        let deadline = world.now() + mins(3);
        let audit = world.call(async |app, config| app.audit_as_due(config, &["elf"], deadline).await).unwrap();
        assert!(world.now() < deadline && !audit.complete && runs < 30, "{audit:#?}");
        repaired +=
            audit.feeds.iter().filter(|it| it.counts.at_source.is_some()).map(|it| it.counts.repaired).sum::<u64>();
        runs += 1;
    }

    assert!(runs > 2);
    world.assert_shows(&Vec::from_iter(&files));
    // A push times out and is repeated if it is in flight while the downloads move the clock.
    assert!((62..=64).contains(&world.loki.accepted_count()), "only the two that were lost are sent again");
}

#[test]
fn a_span_that_could_not_be_read_is_looked_at_again() {
    let (world, _) = shipped(|_| {});
    world.lose(&["bob-2"]);
    let outage = world.loki.traffic().fault_every(loki::is_query, Fault::status(503, "no healthy upstream"));
    assert!(world.live_through(10).is_empty() && !world.audit_as_due().complete);
    assert!(json!(world.health_of(HISTORY)).to_string().contains("its last audit failed"));
    outage.remove();

    world.live_through(1);

    world.assert_shown("Browser", PEOPLE);
    assert!(!json!(world.health_of(HISTORY)).to_string().contains("its last audit failed"));
}

#[test]
fn it_leaves_the_api_reserve_alone_and_goes_on_when_there_is_room() {
    let (mut world, _) = shipped(|_| {});
    world.lose(&["bob-2"]);
    world.advance(hours(6));
    world.run().assert_caught_up();
    world.config["orgs"]["prod"]["api_reserve"] = json!(200);
    world.salesforce.configure(|settings| (settings.daily_api_limit, settings.api_calls_by_others) = (1000, 900));
    world.salesforce.reset_usage();

    let audit = world.audit_as_due();

    assert!(audit.feeds.iter().all(|feed| feed.verdict == Verdict::Pending) && !audit.complete, "{audit:#?}");
    assert!(world.salesforce.usage().api_calls <= 1);
    world.salesforce.restore_quota();
    world.audit_as_due();
    world.assert_shown("Browser", PEOPLE);
}

#[test]
fn with_a_token_that_may_only_write_the_archive_is_still_audited_and_loki_once_it_can_be() {
    let (world, _) = shipped(|world| {
        world.add_archive();
        world.sources = history("sweep_after: 0");
        world.loki.configure(|loki| loki.reading = Reading::NoScope);
    });
    add_logins(&world, 5, &["late"]);

    world.live_through(6);

    assert_eq!((world.archived().len(), world.loki.stored_count(), world.flags(HISTORY)), (5, 5, vec![]));
    assert!(world.health().loki_unaudited.unwrap().contains("logs:read"));
    world.loki.configure(|loki| loki.reading = Reading::Allowed);
    world.live_through(1);
    assert_eq!(world.health().loki_unaudited, None);
}

#[test]
fn a_late_record_is_repaired_though_it_is_the_only_one_of_its_hour() {
    for has_archive in [false, true] {
        let (world, _) = shipped(|world| {
            world.sources = history("sweep_after: 1h");
            has_archive.then(|| world.add_archive());
        });
        add_logins(&world, 5, &["alone"]);

        world.live_through(7);

        assert_eq!((world.loki.stored_count(), world.flags(HISTORY)), (5, vec![]));
    }
}

#[test]
fn a_new_loss_in_an_acknowledged_hour_stays_flagged() {
    let (world, span) = shipped(|world| world.config["audit"] = json!({"repair": false}));
    world.lose(&["bob-2"]);
    world.audit(&span);
    world.ack(HISTORY);
    world.lose(&["cy-3"]);
    world.audit(&span);

    world.live_through(5);

    assert_eq!(world.flags(HISTORY), [Flag::Missing]);
}

#[test]
fn a_lost_checkpoint_of_the_audit_does_not_bring_an_erased_record_back_again() {
    let (world, _) = shipped(|world| world.loki.drop_after_204(|entry| entry.line.contains("bob-2")));
    world.live_through(6);
    let mut items = world.checkpoints.backup();
    items.retain(|item| item["pk"] == HISTORY);
    world.checkpoints.replace_all(&items);

    world.live_through(3);

    assert_eq!((world.loki.dropped().len(), world.flags(HISTORY)), (2, vec![Flag::Missing]));
}

#[test]
fn a_table_that_is_lost_during_a_run_does_not_make_it_forget_a_span_that_is_open() {
    let (world, _) = shipped(|world| world.config["audit"] = json!({"after": "6h"}));
    world.lose(&["bob-2"]);
    let closed = world.loki.traffic().fault_every(
        |request| loki::is_query(request) && request.uri().to_string().contains("LoginHistory"),
        Fault::status(400, "closed"),
    );
    world.live_through(8);
    closed.remove();
    let stored = world.folder().join("state/audit%2Fsf%3ALoginHistory.json");
    let lose = Fault::alter(move |reply| {
        std::fs::remove_file(&stored).unwrap();
        *reply = Reply::text(400, "closed");
    });
    world.loki.traffic().fault_next(1, loki::is_query, lose);
    world.audit_as_due();

    world.live_through(12);

    world.assert_shown("Browser", PEOPLE);
}

#[test]
fn a_lost_checkpoint_of_a_repair_does_not_make_its_records_missing_from_the_archive() {
    let (world, span) = shipped(Archived::add_archive);
    add_logins(&world, 5, &["late"]);
    world.repair(&span).has(Verdict::Repaired);
    let mut items = world.checkpoints.backup();
    items.retain(|item| item["pk"] == HISTORY);
    world.checkpoints.replace_all(&items);
    world.advance(hours(2));

    world.repair(&span).is("complete: source 5, archive 5, loki 5");
}

#[test]
fn a_secret_for_reading_that_cannot_be_had_shows_in_status_and_stops_no_poll() {
    let (world, _) = shipped(|world| world.config["loki"]["read"] = json!({"bearer_token": "${NEVER_SET}"}));

    world.live_through(4);

    assert!(world.health_of(HISTORY).notes.iter().any(|note| note.contains("NEVER_SET")));
}
