//! Queries that are too much for Salesforce, and replies that are too much for us.

use tidemark_core::engine::Outcome;
use tidemark_core::net::PAGE_LIMIT;
use tidemark_standins::salesforce::{Record, api_error, is_query};
use tidemark_standins::{Ending, Fault, Request, RequestExt};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::faults::with_three_pages;
use super::feed::{APEX, BIG, CUSTOM, EVENT_LOG, EVERY_KIND, Feed, LOGIN_HISTORY, at, is_page};

const TOO_MANY_ROWS: [&str; 4] =
    ["QUERY_TIMEOUT", "OPERATION_TOO_LARGE", "NUMBER_OUTSIDE_VALID_RANGE", "REQUEST_RUNNING_TOO_LONG"];

fn refusals() -> impl Iterator<Item = Fault> {
    let coded = TOO_MANY_ROWS.into_iter().chain(["QUERY_TOO_COMPLICATED"]).map(|code| api_error(400, code, "too much"));
    coded.map(Fault::answer).chain([414, 431, 504].map(|status| Fault::status(status, "too much")))
}

fn key_to_change(feed: &Feed) -> &'static str {
    if feed.kind == APEX { "`users`" } else { "`fields`" }
}

#[test]
fn a_query_with_too_many_rows_is_made_lighter_whatever_salesforce_calls_that() {
    for code in TOO_MANY_ROWS {
        for (feed, rows) in with_three_pages() {
            feed.salesforce.configure(|settings| settings.widest_query = Some(mins(30)));
            let rename =
                Fault::alter(move |reply| reply.body = reply.body_text().replace("QUERY_TIMEOUT", code).into());
            feed.salesforce.traffic().fault_every(is_query, rename);

            feed.run().assert_caught_up();

            feed.assert_delivered_once(rows);
        }
    }
}

#[test]
fn a_query_that_cannot_be_made_light_enough_fails_and_names_the_key() {
    for refusal in refusals() {
        for (feed, _) in with_three_pages() {
            feed.salesforce.traffic().fault_every(is_query, refusal.clone());

            feed.run().assert_failed("too much").assert_failed(key_to_change(&feed));
        }
    }
}

#[test]
fn the_doctor_fails_on_the_query_that_a_poll_would_make() {
    for (kind, code) in
        [(LOGIN_HISTORY, "OPERATION_TOO_LARGE"), (BIG, "QUERY_TOO_COMPLICATED"), (APEX, "QUERY_TIMEOUT")]
    {
        let feed = Feed::in_real_time(kind, "");
        let is_sorted = |request: &Request| request.param("q").is_some_and(|soql| soql.contains("ORDER BY"));
        feed.salesforce.traffic().fault_every(is_sorted, Fault::answer(api_error(400, code, "too much")));

        let said = feed.cli(&["doctor"]).assert_status(1).stdout;

        assert!(said.contains(code) && said.contains(key_to_change(&feed)), "{said}");
    }
}

#[test]
fn a_query_that_gets_no_answer_in_time_is_made_lighter_even_by_short_runs() {
    for (kind, budget, silence) in
        EVERY_KIND.into_iter().flat_map(|kind| [(kind, mins(14), secs(126)), (kind, secs(60), secs(42))])
    {
        let feed = Feed::new(kind, "lookback: 3h, sweep_after: 0");
        feed.salesforce.configure(|settings| settings.widest_query = Some(hours(1)));
        let (rows, clock) = (feed.add_many("row", 10, at("10:00:00"), mins(5)), feed.clock().clone());
        let silent = Fault::alter(move |reply| {
            if reply.status == 400 {
                reply.ending = Ending::Silent;
                clock.advance(silence);
            }
        });
        feed.salesforce.traffic().fault_every(is_query, silent);

        assert!((0..12).any(|_| feed.begin(budget).finish().feeds[0].outcome == Outcome::CaughtUp));

        feed.assert_shows(rows);
    }
}

#[test]
fn two_thousand_rows_of_34_kb_arrive_in_smaller_batches() {
    let feed = Feed::new(CUSTOM, "transforms: [{action: drop_field, fields: [Detail__c]}]");
    let row = Record::at(at("11:30:00")).set("Detail__c", "x".repeat(34_000));
    let ids: Vec<String> = (0..2000).map(|_| feed.salesforce.insert(CUSTOM.object, row.clone())).collect();

    feed.run().assert_caught_up();

    feed.assert_shown("Id", ids);
    feed.assert_nothing_sent_twice();
}

#[test]
fn a_reply_that_is_too_large_is_made_smaller_though_the_batch_size_is_not_followed() {
    for kind in [LOGIN_HISTORY, BIG, EVENT_LOG] {
        let feed = Feed::new(kind, "lookback: 3h");
        feed.salesforce.configure(|settings| settings.follows_batch_size = false);
        let rows = feed.add_many("row", 300, at("09:00:00"), secs(20));
        let swell = Fault::alter(|reply| {
            if reply.body_text().matches("attributes").count() > 200 {
                reply.body = vec![b' '; PAGE_LIMIT + 1].into();
            }
        });
        let pages = feed.salesforce.traffic().fault_every(is_page, swell);

        feed.run().assert_caught_up();

        feed.assert_delivered_once(rows);
        assert!(pages.hits() > 3);
    }
}
