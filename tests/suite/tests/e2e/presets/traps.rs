//! What vendors do only now and then.

use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_core::operate::Flag;
use tidemark_standins::Fault;
use tidemark_standins::saas::Trap::{self, *};
use tidemark_standins::saas::{Doubt, Product};
use tidemark_tests::world::{Outcomes, days, hours, mins, secs};

use super::account::{Account, for_each};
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
