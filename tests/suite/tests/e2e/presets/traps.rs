//! What vendors do only now and then.

use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_core::operate::Flag;
use tidemark_standins::saas::Trap::{self, *};
use tidemark_standins::saas::{Doubt, Product};
use tidemark_standins::{Fault, Reply, Request, RequestExt};
use tidemark_tests::world::{Outcomes, days, hours, mins, secs};

use super::account::{Account, SOURCE, for_each};
use super::cases::{Case, products};

/// These have tests of their own, here, under `logins` or under `microsoft365`.
const APART: [Trap; 7] = [
    ExpiredBlobListed,
    MissingBlobListed,
    BlobGarbled,
    SubscriptionDisabled,
    RefreshTokenRotates,
    NonceRotates,
    DailyLimit,
];
const LASTING: [Trap; 7] = [
    NextPageUrlSpelling,
    PositionAsString,
    LimitLowered,
    HiddenRecords,
    TotalTooHigh,
    TiesLostAtPageEdge,
    ApiTokensRetired,
];

#[test]
fn each_trap_leaves_every_event_in_loki_once() {
    let each = |case: Case| case.product.traps().iter().filter(|it| !APART.contains(it)).map(move |trap| (case, *trap));
    for_each(products().into_iter().flat_map(each), |(case, trap)| {
        let account = Account::new(*case);
        account.saas.play(*trap);
        account.add_pages(if case.page() < 1000 { 2 } else { 1 });

        let before_it_passed = account.catch_up();
        account.poll_after(mins(5));
        account.poll_after(mins(70));

        assert_eq!(account.saas.is_armed(*trap), LASTING.contains(trap));
        assert_eq!(before_it_passed.len(), usize::from(matches!(trap, ErrorUnder200 | XmlErrorUnder200)));
        account.assert_flawless();
    });
}

#[test]
fn zoom_is_left_alone_until_its_daily_limit_is_over() {
    let account = Account::of(Product::Zoom);
    account.add(5, mins(30), secs(1));
    account.saas.play(DailyLimit);

    account.run().assert_failed("rate limit");

    assert_eq!(account.requests().iter().filter(|request| request.status == 429).count(), 1);
    assert_eq!(account.poll_after(hours(13)), 5);
}

#[test]
fn zoom_keeps_its_dates_over_midnight() {
    let account = Account::of(Product::Zoom);
    account.advance(hours(12) - secs(3));
    account.add_pages(3);
    let clock = account.clock().clone();
    account.saas.traffic().fault_every(account.is_listing(), Fault::alter(move |_| clock.advance(secs(2))));

    account.poll_after(secs(0));

    account.assert_flawless();
}

#[test]
fn workday_is_asked_again_from_the_last_row_of_a_query_that_reaches_its_cap() {
    for_each([&[][..], Product::Workday.doubts()], |doubts| {
        let account = Account::of(Product::Workday);
        doubts.iter().for_each(|doubt| account.saas.flip(*doubt));
        account.add(9_990, mins(50), secs(1) / 10);
        let (twin, time) = (account.next_number(), account.now() - mins(20));
        (0..20).for_each(|_| account.add_as(twin, time, |it| it));
        account.add(100, mins(19), secs(1));

        assert_eq!(account.poll_after(secs(0)), 10_110);

        account.assert_flawless();
    });
}

#[test]
fn more_ties_than_a_self_hosted_bitwarden_can_give_raise_gap_and_in_its_cloud_all_arrive() {
    for is_self_hosted in [false, true] {
        let account = Account::of(Product::Bitwarden);
        is_self_hosted.then(|| account.saas.play(TiesLostAtPageEdge));
        account.add(10, mins(30), secs(1));
        account.add(70, mins(20), secs(0));
        account.add(10, mins(10), secs(1));

        let delivered = account.poll_after(secs(0));

        assert_eq!((delivered, account.flags()), if is_self_hosted { (70, vec![Flag::Gap]) } else { (90, vec![]) });
    }
}

#[test]
fn a_refused_cursor_is_replaced_by_a_time_shortly_before_the_last_poll_and_not_by_the_feeds_start() {
    for_each([Product::Dropbox, Product::Atlassian], |product| {
        let account = Account::of(*product);
        account.add(5, mins(30), secs(1));
        for _ in 0..5 {
            account.poll_after(days(2));
        }
        let late = account.next_number();
        account.add_as(late, account.now() - hours(30), |event| event.visible_from(account.now() + mins(1)));
        account.saas.expire_cursors();

        account.advance(mins(5));
        let reply = account.run();

        assert_eq!((reply.assert_caught_up().delivered(), reply.quarantined()), (1, 0));
        assert_eq!(account.flags(), [Flag::CursorReset]);
    });
}

#[test]
fn a_start_that_the_api_refuses_as_too_old_is_moved_up_though_the_config_says_that_more_is_kept() {
    let account = Account::of(Product::Entra).with(json!({"retention": "90d"}));
    account.poll_after(secs(0));
    account.advance(days(40));
    account.add(3, days(5), days(2));

    account.run().assert_failed("if the next run finds so too");
    account.advance(mins(5));
    let replies = account.catch_up();

    replies.iter().for_each(|reply| _ = reply.assert_all(Outcome::OutOfTime));
    account.assert_complete();
    assert_eq!(account.flags(), [Flag::Gap]);
}

#[test]
fn atlassian_gives_a_late_event_at_the_next_poll_whichever_time_its_bounds_go_by() {
    for_each([&[][..], &[Doubt::BoundsFilterEventTime, Doubt::CursorEndsWithList]], |doubts| {
        let account = Account::of(Product::Atlassian);
        doubts.iter().for_each(|doubt| account.saas.flip(*doubt));
        account.add(3, mins(10), mins(1));
        account.add_as(4, account.now() - mins(50), |event| event.visible_from(account.now() + mins(1)));

        assert_eq!([account.poll_after(secs(0)), account.poll_after(mins(5))], [3, 1]);
    });
}

#[test]
fn a_refusal_of_old_windows_that_passes_moves_no_cursor() {
    let account = Account::of(Product::PagerDuty);
    account.poll_after(secs(0));
    account.advance(days(5));
    account.add(3, days(4), days(1));
    let limit = (account.now() - days(2)).to_string();
    let is_old = move |request: &Request| request.param("since").is_some_and(|since| since < limit);
    let refusal = account.saas.traffic().fault_every(is_old, Fault::status(403, "not now"));

    account.run().assert_failed("not now");
    refusal.remove();
    account.poll_after(mins(5));

    account.assert_flawless();
}

#[test]
fn an_empty_page_that_links_to_a_higher_offset_is_not_the_end() {
    let account = Account::of(Product::Confluence);
    account.add(3, mins(10), mins(1));
    // As if the first thousand records were hidden from this user.
    let hidden = json!({"results": [], "limit": 1000, "_links": {"next": "/rest/api/audit?start=1000"}});
    let row = json!({"creationDate": (account.now() - mins(20)).as_millisecond(), "description": "probe-9-end"});
    account.saas.traffic().intercept(move |request| {
        let page = match request.param("start").as_deref() {
            None | Some("0") => hidden.clone(),
            Some("1000") => json!({"results": [row], "limit": 1000}),
            Some(_) => json!({"results": [], "limit": 1000}),
        };
        Some(Fault::answer(Reply::json(200, &page)))
    });

    assert_eq!((account.poll_after(secs(0)), account.numbers()), (1, vec![9]));
}

#[test]
fn atlassian_may_leave_out_the_cursor_of_its_only_page() {
    let account = Account::of(Product::Atlassian);
    [Doubt::CursorEndsWithList, Doubt::EmptyItemsAbsent].into_iter().for_each(|doubt| account.saas.flip(doubt));
    account.add(3, mins(10), mins(1));

    assert_eq!([account.poll_after(secs(0)), account.poll_after(mins(5))], [3, 0]);
}

#[test]
fn a_time_that_is_set_beyond_the_retention_of_an_opaque_feed_raises_gap() {
    let account = Account::of(Product::Atlassian);
    account.poll_after(secs(0));

    account.call(async |app, config| app.state_set(config, SOURCE, "200d").await.unwrap());
    account.poll_after(mins(5));

    assert_eq!(account.flags(), [Flag::Gap]);
}
