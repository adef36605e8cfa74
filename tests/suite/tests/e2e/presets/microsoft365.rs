//! List, then fetch: the set-up call, and links that fail by themselves.

use serde_json::json;
use tidemark_core::operate::Flag;
use tidemark_standins::saas::{Product, Trap};
use tidemark_standins::{Fault, Reply, Request, RequestExt};
use tidemark_tests::world::{Outcomes, World, days, hours, mins, secs};

use super::account::{Account, SOURCE};
use super::cases::Case;

fn is_a_blob(request: &Request) -> bool {
    request.path().contains("/audit/")
}

fn count(account: &Account, part_of_path: &str) -> usize {
    account.requests().iter().filter(|request| request.path.contains(part_of_path)).count()
}

fn unsubscribed() -> Account {
    Account::unsubscribed(World::new(""), Case::of(Product::Microsoft365))
}

#[test]
fn the_first_run_starts_each_subscription_once_and_no_later_run_does() {
    let account = unsubscribed().with(json!({"streams": null}));

    assert_eq!(account.run().assert_caught_up().feeds.len(), 5);
    account.advance(mins(1));
    account.add(30, secs(0), secs(0));

    assert_eq!([account.poll_after(mins(5)), account.poll_after(mins(20))], [30, 0]);
    assert_eq!((count(&account, "/start"), count(&account, "/audit/")), (5, 2));
    account.assert_flawless();
}

#[test]
fn a_preview_starts_no_subscription() {
    let account = unsubscribed();

    let preview = account.call(async |app, config| app.preview(config, SOURCE, None, 3).await.unwrap());

    assert!(preview.feeds[0].error.as_ref().unwrap().contains("`tidemark run` switches it on"));
    assert_eq!(count(&account, "/start"), 0);
}

#[test]
fn a_start_that_has_no_effect_is_not_repeated_for_a_quarter_of_an_hour() {
    let account = unsubscribed();
    let refusal =
        account.saas.traffic().fault_every(|it| it.path().ends_with("/start"), Fault::status(403, "no consent"));

    account.run().assert_failed("no consent");
    account.advance(mins(5));
    account.run().assert_failed("is made again after");

    assert_eq!(refusal.hits(), 1);
    refusal.remove();
    account.poll_after(mins(11));
    assert_eq!(account.flags(), []);
}

#[test]
fn a_subscription_that_was_stopped_is_started_again_with_gap() {
    let account = Account::of(Product::Microsoft365);
    account.poll_after(secs(0));
    account.saas.play(Trap::SubscriptionDisabled);

    account.poll_after(mins(30));
    account.advance(mins(1));
    account.add(3, secs(0), secs(0));

    assert_eq!((account.poll_after(mins(5)), account.flags()), (3, vec![Flag::Gap]));
}

#[test]
fn a_blob_that_fails_holds_up_no_other_and_arrives_once_it_heals() {
    let account = Account::of(Product::Microsoft365);
    account.add(100, mins(30), secs(1));
    account.saas.play(Trap::BlobGarbled);

    let first = account.run().assert_failed("not the JSON that was expected").delivered();
    account.advance(mins(1));
    account.add(5, secs(0), secs(0));
    account.advance(mins(5));
    assert_eq!((first, account.run().assert_failed("/audit/").delivered()), (80, 5));
    account.saas.heal(Trap::BlobGarbled);

    assert_eq!([account.poll_after(mins(5)), account.poll_after(hours(2))], [20, 0]);
    account.assert_flawless();
}

#[test]
fn a_blob_that_keeps_failing_is_skipped_by_itself_kept_and_counted_once() {
    for trap in [Trap::BlobGarbled, Trap::MissingBlobListed] {
        let account = Account::of(Product::Microsoft365).with(json!({"skip_after_failures": 3}));
        account.add(100, mins(30), secs(1));
        account.saas.play(trap);

        assert_eq!(account.catch_up().len(), 2, "{trap:?}");
        for pause in [hours(1), hours(6), days(2)] {
            account.poll_after(pause);
        }

        assert_eq!(account.numbers().len(), if trap == Trap::BlobGarbled { 80 } else { 100 });
        assert_eq!(account.checkpoints.get("it:Audit.Exchange")["pages_skipped"], 1);
        let kept = account.quarantine.objects();
        assert!(kept.len() == 1 && kept[0].to_string().contains("/audit/"), "{kept:?}");
    }
}

#[test]
fn a_gateway_or_a_rate_limit_never_takes_the_place_of_a_blob_that_is_due_to_be_skipped() {
    for (status, said) in [(503, "unavailable"), (403, "You have exceeded a secondary rate limit.")] {
        let account = Account::of(Product::Microsoft365).with(json!({"skip_after_failures": 2, "skip_after": "1m"}));
        account.add(100, mins(30), secs(1));
        account.saas.play(Trap::BlobGarbled);
        account.run().assert_failed("not the JSON that was expected");
        account.saas.traffic().fault_every(is_a_blob, Fault::status(status, said));
        account.advance(mins(10));
        let asked = count(&account, "/audit/");

        account.run();

        assert!(count(&account, "/audit/") > asked && account.quarantine.objects().is_empty(), "{status}");
    }
}

#[test]
fn no_blob_is_skipped_while_all_fail() {
    let account = Account::of(Product::Microsoft365).with(json!({"skip_after_failures": 2}));
    account.add(100, mins(30), secs(1));
    let outage = account.saas.traffic().fault_every(is_a_blob, Fault::status(502, "bad gateway"));
    for _ in 0..8 {
        account.run().assert_failed("502");
        account.advance(mins(10));
    }
    outage.remove();

    account.catch_up();

    account.assert_flawless();
}

#[test]
fn an_expired_blob_that_is_still_listed_raises_gap_and_stops_nothing() {
    let account = Account::of(Product::Microsoft365);
    account.add(50, mins(30), secs(1));
    account.saas.play(Trap::ExpiredBlobListed);

    assert_eq!((account.poll_after(secs(0)), account.flags()), (50, vec![Flag::Gap]));
}

#[test]
fn records_that_a_mask_makes_alike_all_arrive_from_blobs_of_different_runs() {
    ["Id", "UserId"].into_iter().for_each(alike_records_arrive);
}

fn alike_records_arrive(masked: &str) {
    let hides = [json!({"action": "mask", "fields": [masked]})];
    let account = Account::of(Product::Microsoft365).with(json!({"transforms": hides}));
    let time = account.now() - mins(30);
    for _ in 0..3 {
        account.add_as(7, time, |event| event.visible_from(account.now() + mins(1)));
        assert_eq!(account.poll_after(mins(5)), 1);
    }

    assert_eq!(account.poll_after(hours(2)), 0);
    account.assert_flawless();
}

#[test]
fn a_record_with_a_hashed_field_is_the_same_in_any_blob_and_at_any_place_in_a_poll() {
    let hides = [json!({"action": "hash", "fields": ["Id", "UserId"], "salt": "a salt that is long enough"})];
    let account = Account::of(Product::Microsoft365).with(json!({"transforms": hides}));
    account.add(5, mins(30), secs(1));
    assert_eq!(account.poll_after(mins(5)), 5);

    account.saas.play(Trap::RepeatedEvents);
    account.add(2, secs(0), secs(0));

    assert_eq!([account.poll_after(mins(10)), account.poll_after(hours(2))], [2, 0]);
    account.assert_flawless();
}

#[test]
fn a_link_to_another_origin_gets_no_token() {
    let account = Account::of(Product::Microsoft365);
    account.add(5, mins(30), secs(1));
    let elsewhere = Fault::alter(|reply| reply.body = reply.body_text().replace("127.0.0.1", "localhost").into());
    account.saas.traffic().fault_every(|request| request.path().ends_with("/content"), elsewhere);

    account.run().assert_failed("another origin");

    assert_eq!(count(&account, "/audit/"), 0);
}

#[test]
fn a_blob_that_is_forbidden_empty_or_without_readable_times_holds_up_no_other() {
    let timeless = json!([{"Id": "a", "CreationTime": "soon"}, {"Id": "b", "CreationTime": "later"}]);
    for reply in [Reply::text(403, "denied"), Reply::text(204, ""), Reply::json(200, &timeless)] {
        let account = Account::of(Product::Microsoft365);
        account.add(100, mins(30), secs(1));
        account.saas.traffic().fault_next(1, is_a_blob, Fault::answer(reply));

        assert!(account.run().delivered() >= 80);

        account.poll_after(mins(5));
        account.assert_flawless();
    }
}
