//! Where a vendor's behaviour is not known, a preset works either way.

use tidemark_standins::saas::Doubt;
use tidemark_tests::world::{days, hours, mins, secs};

use super::account::{Account, for_each};
use super::cases::{Case, cases, products};

/// Empty polls, events on the bounds of the windows, a late one, and an outage of many days.
fn holds(case: Case, doubts: &[Doubt], has_pages: bool) {
    let account = Account::new(case);
    doubts.iter().for_each(|doubt| account.saas.flip(*doubt));
    if has_pages {
        // With one id too, they would be one event.
        account.add_pages_with_twins(1, if doubts.contains(&Doubt::IdsRepeat) { 0 } else { 4 });
    }
    account.poll_after(secs(0));
    let late = account.next_number();
    account.add_as(late, account.now() - mins(15), |event| event.visible_from(account.now() + mins(3)));
    for pause in [secs(1), secs(1), mins(2), secs(1), mins(5)] {
        account.add(2, secs(0), secs(0));
        account.poll_after(pause);
    }
    // Across a midnight of UTC, and one of California.
    for _ in 0..3 {
        account.add(1, secs(0), secs(0));
        assert!(account.poll_after(hours(7)) > 0);
    }
    account.assert_flawless();

    let kept = case.product.days_kept().unwrap_or(60);
    account.advance(days(kept.min(45) - 3));
    account.add(3, days(3), days(1));
    account.catch_up();
    account.assert_complete();
    assert_eq!(account.saas.silent_mistakes().first(), None);
}

#[test]
fn each_doubt_by_itself() {
    let each = |case: Case| case.product.doubts().iter().map(move |doubt| (case, *doubt));
    for_each(products().into_iter().flat_map(each), |(case, doubt)| holds(*case, &[*doubt], case.page() <= 100));
}

#[test]
fn all_of_a_vendors_doubts_at_once() {
    for_each(cases(), |case| holds(*case, case.product.doubts(), true));
}

#[test]
fn throttling_in_each_of_its_doubtful_forms() {
    use Doubt::{NoRateHeaders, ResetInEpochSeconds, RetryAfterIsWhole, ThrottledAs403, ThrottledAs429};
    let is_of_throttling = |doubt: &&Doubt| {
        matches!(doubt, NoRateHeaders | ResetInEpochSeconds | RetryAfterIsWhole | ThrottledAs403 | ThrottledAs429)
    };
    let each = |case: Case| case.product.doubts().iter().filter(is_of_throttling).map(move |doubt| (case, *doubt));
    for_each(products().into_iter().flat_map(each), |(case, doubt)| {
        let account = Account::new(*case);
        account.saas.flip(*doubt);
        account.saas.limit_calls(2, secs(20));

        for _ in 0..4 {
            account.add(1, mins(3), secs(0));
            account.advance(secs(1));
            account.catch_up();
        }

        account.poll_after(hours(2));
        account.assert_sound();
    });
}
