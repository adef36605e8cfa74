//! The one suite that every preset passes.

use std::collections::BTreeSet;

use serde_json::json;
use tidemark_core::config::Preset;
use tidemark_core::engine::Outcome;
use tidemark_core::model::audit::Verdict;
use tidemark_core::operate::Flag;
use tidemark_standins::Fault;
use tidemark_standins::loki::is_push;
use tidemark_standins::saas::Product;
use tidemark_tests::world::{Outcomes, days, hours, mins, secs};

use super::account::{Account, SOURCE, for_each};
use super::cases::{cases, products, source};
use crate::archive::Archived;
use crate::audit::{Auditing, Judged};
use crate::elf::Files;

#[test]
fn every_preset_has_a_stand_in() {
    let tested =
        BTreeSet::from_iter(Product::ALL.map(|product| source(product, "")["preset"].as_str().unwrap().to_owned()));
    assert_eq!(Vec::from_iter(tested), Vec::from_iter(Preset::names()));
    assert_eq!(Preset::names().count(), 26);
}

#[test]
fn several_pages_with_ties_and_twins_on_their_edges_arrive_once_and_within_the_rate_limit() {
    for_each(cases(), |case| {
        let account = Account::new(*case);
        account.add_pages(2);

        assert_eq!(account.poll_after(secs(0)), case.page() * 2 + 10);
        assert_eq!([account.poll_after(mins(5)), account.poll_after(hours(2))], [0, 0]);

        account.assert_flawless();
        assert!(account.requests().iter().all(|request| request.status < 300));
    });
}

#[test]
fn after_empty_polls_an_event_arrives_at_the_next_with_its_own_time_and_labels() {
    for_each(cases(), |case| {
        let account = Account::new(*case);
        assert_eq!([account.poll_after(secs(0)), account.poll_after(mins(5))], [0, 0]);

        for _ in 0..2 {
            account.advance(mins(1));
            let time = account.now();
            account.add(1, secs(0), secs(0));
            // Only Duo holds events back.
            assert_eq!(account.poll_after(if case.product == Product::Duo { secs(121) } else { secs(2) }), 1);
            let entry = account.loki.entries().into_iter().max_by_key(|entry| entry.timestamp).unwrap();
            assert_eq!(entry.timestamp.as_second(), time.as_second());
            let is_named = !["", "auditevents"].contains(&case.stream);
            assert_eq!(entry.label("event_type"), Some(if is_named { case.stream } else { SOURCE }));
        }
        assert_eq!(
            [hours(1), hours(6), days(2), days(4)]
                .map(|pause| account.poll_after(pause / 2) + account.poll_after(pause / 2)),
            [0; 4]
        );
        account.assert_complete();
        account.assert_nothing_sent_twice();
        account.assert_asked_well();
    });
}

#[test]
fn a_token_that_expires_or_is_revoked_in_mid_pass_is_replaced() {
    let has_tokens = |case: &super::cases::Case| {
        let account = Account::new(*case);
        account.poll_after(secs(0));
        !account.saas.access_tokens().is_empty()
    };
    for_each(products().into_iter().filter(has_tokens), |case| {
        let account = Account::new(*case);
        account.add_pages(1);
        let saas = account.saas.clone();
        account.saas.traffic().before_nth(2, account.is_listing(), move || saas.revoke_access_tokens());

        account.poll_after(secs(0));
        account.poll_after(mins(1));
        assert_eq!(account.saas.access_tokens().len(), 2);
        account.add(3, secs(0), secs(0));
        account.poll_after(hours(23));

        assert_eq!(account.saas.access_tokens().len(), 3);
        account.assert_flawless();
    });
}

#[test]
fn throttling_in_the_vendors_own_words_fails_no_run_and_loses_nothing() {
    for_each(products(), |case| {
        let account = Account::new(*case);
        account.add_pages(if case.page() < 1000 { 3 } else { 1 });
        let calls = if case.product == Product::Microsoft365 { 20 } else { 1 };
        account.saas.limit_calls(calls, secs(30));
        let started = account.now();

        let replies = account.catch_up();
        account.poll_after(secs(0));

        replies.iter().for_each(|reply| _ = reply.assert_all(Outcome::OutOfTime));
        assert!(account.now() >= started + secs(29));
        account.assert_sound();
    });
}

#[test]
fn a_kill_in_mid_pass_loses_nothing_whether_or_not_the_vendor_still_knows_the_page() {
    let forgets = |case: &super::cases::Case| [false, true].map(|forgets| (*case, forgets));
    let all = products().iter().flat_map(forgets).collect::<Vec<_>>();
    for_each(all.into_iter().filter(|(case, forgets)| !forgets || case.product.cursors_expire()), |(case, forgets)| {
        let account = Account::new(*case);
        account.add_pages(2);
        let (clock, traffic) = (account.clock().clone(), account.saas.traffic());
        let slow = traffic.fault_every(account.is_listing(), Fault::alter(move |_| clock.advance(secs(2))));
        let silence = match case.product {
            // It has one page, so the run ends between Loki's taking that and the commit.
            Product::Tailscale => account.loki.traffic().fault_nth(1, is_push, Fault::never_reply()),
            Product::Microsoft365 => traffic.fault_nth(20, account.is_listing(), Fault::never_reply()),
            _ => traffic.fault_nth(3, account.is_listing(), Fault::never_reply()),
        };
        account.begin(mins(2)).until(|| silence.hits() == 1 && account.loki.stored_count() > 0).kill();
        assert!(account.loki.stored_count() < case.page() * 2 + 10 || case.product == Product::Tailscale);
        slow.remove();
        if *forgets {
            account.saas.expire_cursors();
        }
        account.add(5, secs(0), secs(1));

        account.poll_after(mins(20));

        account.assert_complete();
        assert!(account.flags().iter().all(|flag| *forgets && *flag == Flag::CursorReset), "{:?}", account.flags());
    });
}

#[test]
fn events_that_surface_minutes_hours_or_a_day_late_arrive() {
    for_each(cases(), |case| {
        let account = Account::new(*case);
        let now = account.now();
        for (number, delay) in [(1, mins(7)), (2, hours(4)), (3, hours(30))] {
            account.add_as(number, now - mins(20) + secs(number as i64), |event| event.visible_from(now + delay));
        }
        account.add(3, mins(10), mins(1));

        for pause in [secs(0), mins(10), hours(1), hours(6), hours(20), hours(20), hours(20), hours(20), hours(20)] {
            account.poll_after(pause);
        }

        account.assert_flawless();
    });
}

#[test]
fn an_audit_finds_what_loki_has_lost_and_repairs_it_and_the_archive_has_all() {
    for_each(cases(), |case| {
        let mut account = Account::new(*case);
        account.add_archive();
        account.add(12, mins(30), secs(7));
        let span = account.hour(1)..account.hour(0);
        account.poll_and_settle();
        account.audit(&span).is("complete: source 12, archive 12, loki 12");

        assert_eq!(account.lose(&["probe-3-end", "probe-11-end"]), 2);

        assert_eq!(account.audit(&span).has(Verdict::Missing).counts.missing, 2);
        account.repair(&span).has(Verdict::Repaired);
        account.assert_complete();
        account.poll_after(hours(3));
        account.audit(&span).has(Verdict::Complete);
        account.assert_asked_well();
    });
}

#[test]
fn after_a_pause_longer_than_the_retention_a_feed_raises_gap_and_reads_what_is_left() {
    for_each(products().into_iter().filter(|case| case.product.days_kept().is_some()), |case| {
        let (mut account, kept) = (Account::new(*case), days(case.product.days_kept().unwrap()));
        account.add_archive();
        account.poll_after(secs(0));
        account.advance(kept + days(5));
        account.add(3, days(5), days(2));

        let replies = account.catch_up();

        replies.iter().for_each(|reply| _ = reply.assert_all(Outcome::OutOfTime));
        account.assert_complete();
        assert!(account.flags().contains(&Flag::Gap), "{:?}", account.flags());
        assert_eq!(account.saas.silent_mistakes().first(), None);
    });
}

#[test]
fn a_lookback_beyond_the_retention_is_no_gap() {
    for_each([Product::Entra, Product::Microsoft365, Product::Duo, Product::Zoom], |product| {
        let account = Account::of(*product).with(json!({"lookback": "400d"}));
        account.add(3, days(5), days(2));

        account.catch_up();

        account.assert_flawless();
    });
}

#[test]
fn a_failure_is_a_warning_and_a_success_is_not() {
    for_each(cases().into_iter().filter(|case| case.product.shows_failure(case.stream)), |case| {
        let account = Account::new(*case);
        account.add(1, mins(10), secs(0));
        account.add_as(2, account.now() - mins(9), |event| event.failed());

        account.poll_after(secs(0));

        let mut entries = account.loki.entries();
        entries.sort_by_key(|entry| entry.timestamp);
        assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.metadata["level"].as_str())), ["info", "warn"]);
    });
}

#[test]
fn each_entry_says_who_did_what_and_from_where_as_far_as_its_record_does() {
    for_each(cases(), |case| {
        let account = Account::new(*case);
        account.add_as(5, account.now() - mins(10), |event| event.failed());

        account.poll_after(secs(0));

        let entry = &account.loki.entries()[0];
        let own = |name| entry.metadata.get(name).map(String::as_str);
        assert!(
            own("action").is_some() && (own("user_id").or(own("user_name")).is_some() || case.stream == "telephony")
        );
        assert_eq!(own("source_ip"), Some("203.0.113.6").filter(|address| entry.line.contains(address)));
        assert_eq!(own("user_name") == Some("ann@example.com"), entry.line.contains("ann@example.com"));
        assert!(own("outcome") == Some("failure") || !case.product.shows_failure(case.stream));
    });
}

#[test]
fn a_saved_record_becomes_the_entry_that_its_poll_made() {
    for_each([Product::Okta, Product::Entra, Product::Microsoft365, Product::Confluence], |product| {
        let account = Account::of(*product);
        account.add(3, mins(10), mins(1));
        account.poll_after(secs(0));
        let polled = account.loki.entries();
        let path = account.write("saved", Vec::from_iter(polled.iter().map(|entry| &*entry.line)).join("\n"));

        let feed = |source: &_| tidemark_http::saved_json(&path, source, None);
        let report =
            account.call(async |app, config| app.ship(config, ("http", Some(SOURCE)), "saved", feed).await.unwrap());

        assert_eq!((report.delivered, account.loki.entries()), (3, polled));
    });
}
