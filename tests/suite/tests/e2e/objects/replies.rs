//! Replies that are odd, that contradict themselves, or that are not what they seem.

use serde_json::{Value, json};
use tidemark_core::engine::Outcome;
use tidemark_standins::salesforce::{api_error, is_describe, is_login, is_next_page, is_query};
use tidemark_standins::{Fault, Reply};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::faults::with_three_pages;
use super::feed::{ANOMALY, APEX, BIG, EVERY_KIND, Feed, LOGIN_HISTORY, OBJECTS, at, is_page, rewrite, row};

fn without(body: &mut Value, name: &str) {
    body.as_object_mut().unwrap().remove(name);
}

#[test]
fn a_reply_that_is_odd_but_shows_where_the_result_ends_is_read() {
    let oddities: [fn(&mut Value); 6] = [
        |body| body["totalSize"] = json!(-1),
        |body| body["totalSize"] = json!({"about": 1.5}),
        |body| without(body, "totalSize"),
        |body| body["done"] = json!(true),
        |body| body["nextRecordsUrl"] = body["nextRecordsUrl"].as_str().unwrap_or_default().into(),
        |body| body["errors"] = json!([]),
    ];
    for oddity in oddities {
        for (feed, rows) in with_three_pages() {
            let ties = feed.add_many("tied", 25, at("10:40:00"), secs(0));
            feed.salesforce.traffic().fault_every(is_page, rewrite(oddity));

            feed.run().assert_caught_up();

            feed.assert_delivered_once(rows.into_iter().chain(ties));
        }
    }
}

#[test]
fn a_reply_that_does_not_show_the_end_fails_the_poll_and_passes_no_row() {
    let stop_early = |body: &mut Value| without(body, "nextRecordsUrl");
    let faults = [
        (rewrite(stop_early), "unfinished"),
        (
            rewrite(move |body| ["done", "nextRecordsUrl"].into_iter().for_each(|name| without(body, name))),
            "unfinished",
        ),
        (rewrite(|body| without(body, "records")), "`records`"),
        (Fault::answer(api_error(200, "UNKNOWN_EXCEPTION", "not ready")), "not ready"),
        (Fault::answer(Reply::json(200, &json!({"error": "not ready", "done": true, "records": []}))), "not ready"),
        (Fault::answer(Reply::json(200, &json!({"totalSize": 30, "done": true, "records": []}))), "counted"),
    ];
    for (fault, words) in faults {
        for (feed, rows) in with_three_pages() {
            let outage = feed.salesforce.traffic().fault_every(is_query, fault.clone());
            feed.run().assert_failed(words);
            outage.remove();

            feed.poll_after(hours(4));

            feed.assert_delivered_once(rows);
        }
    }
}

#[test]
fn a_result_that_stops_short_of_its_count_is_read_to_its_end_in_smaller_ones() {
    for (feed, rows) in with_three_pages() {
        let stop_early = |body: &mut Value| {
            without(body, "nextRecordsUrl");
            body["done"] = json!(true);
        };
        feed.salesforce.traffic().fault_every(is_query, rewrite(stop_early));

        feed.run().assert_caught_up();

        feed.assert_delivered_once(rows);
    }
}

#[test]
fn a_row_that_is_counted_and_left_out_of_any_page_is_not_passed() {
    for (page_size, lost) in [(2000, "row14"), (10, "row4"), (10, "row14"), (10, "row24")] {
        // A Big Object's result of several pages has no count.
        for (feed, rows) in
            with_three_pages().filter(|(feed, _)| feed.kind != APEX && (feed.kind != BIG || page_size > 30))
        {
            feed.salesforce.configure(|settings| settings.page_size = page_size);
            let mark = feed.kind.mark;
            let leave_out =
                rewrite(move |body| body["records"].as_array_mut().unwrap().retain(|row| row[mark] != lost));
            let outage = feed.salesforce.traffic().fault_every(is_page, leave_out);
            feed.run().assert_all(Outcome::Failed);
            outage.remove();

            feed.run().assert_caught_up();

            feed.assert_shows(rows);
        }
    }
}

#[test]
fn pages_that_lead_round_in_a_circle_fail_the_poll() {
    let feed = Feed::new(LOGIN_HISTORY, "");
    let page = |next: &str| Reply::json(200, &json!({"done": false, "records": [], "nextRecordsUrl": next}));
    feed.salesforce.traffic().intercept(move |request| {
        let next = if request.uri().path().ends_with("a-1") { "b-1" } else { "a-1" };
        is_page(request).then(|| Fault::answer(page(&format!("/services/data/v65.0/query/{next}"))))
    });

    feed.run().assert_failed("no next page");
}

#[test]
fn a_row_that_is_out_of_order_across_two_pages_fails_the_poll() {
    let feed = Feed::new(ANOMALY, "");
    feed.salesforce.configure(|settings| settings.page_size = 2);
    feed.add_many("row", 4, at("11:30:00.1"), secs(1) / 10);
    let earlier = |body: &mut Value| body["records"][0]["CreatedDate"] = json!("2026-07-01T11:30:00.150+0000");
    feed.salesforce.traffic().fault_every(is_next_page, rewrite(earlier));

    feed.run().assert_failed("did not sort");
}

#[test]
fn ties_that_are_not_in_the_order_of_their_ids_are_resumed_by_the_ledger() {
    for kind in [LOGIN_HISTORY, APEX] {
        let feed = Feed::new(kind, "");
        feed.salesforce.configure(|settings| settings.page_size = 4);
        let rows = feed.add_many("row", 8, at("11:30:00"), secs(0));
        feed.salesforce.traffic().fault_next(
            1,
            is_query,
            rewrite(|body| body["records"].as_array_mut().unwrap().reverse()),
        );
        feed.salesforce.traffic().fault_next(1, is_next_page, Fault::status(400, "no"));
        feed.run().assert_failed("400");

        feed.run().assert_caught_up();

        feed.assert_delivered_once(rows);
    }
}

#[test]
fn odd_entries_in_a_describe_and_a_login_are_passed_over() {
    for kind in OBJECTS {
        let feed = Feed::new(kind, "lookback: 3h");
        feed.add(row("A", at("10:00:00")));
        let odd_fields = |body: &mut Value| {
            body["fields"][0]["type"] = Value::Null;
            body["fields"].as_array_mut().unwrap().extend([Value::Null, json!({"type": 7})]);
        };
        feed.salesforce.traffic().fault_every(is_describe, rewrite(odd_fields));
        feed.salesforce.traffic().fault_every(is_login, rewrite(|body| body["issued_at"] = json!([-1])));

        feed.run().assert_caught_up();

        feed.assert_delivered_once(["A"]);
    }
}

#[test]
fn rows_in_latin_1_keep_their_letters_whether_or_not_the_reply_says_so() {
    for (kind, charset) in OBJECTS.into_iter().flat_map(|kind| [(kind, "ISO-8859-1"), (kind, "UTF-8")]) {
        let feed = Feed::new(kind, "lookback: 3h");
        feed.add(row("müller", at("10:00:00")));
        feed.add(row("möller", at("10:00:01")));
        let in_latin_1 = Fault::alter(move |reply| {
            let bytes: Vec<u8> = reply.body_text().chars().map(|letter| letter as u8).collect();
            *reply = reply.clone().with_header("content-type", &format!("application/json;charset={charset}"));
            reply.body = bytes.into();
        });
        feed.salesforce.traffic().fault_every(is_page, in_latin_1);

        feed.run().assert_caught_up();

        feed.assert_delivered_once(["müller", "möller"]);
    }
}

#[test]
fn a_date_far_from_the_logins_fails_the_poll_and_moves_no_cursor() {
    for (kind, date) in EVERY_KIND.into_iter().flat_map(|kind| [(kind, "12:00:00"), (kind, "23:00:00")]) {
        let feed = Feed::new(kind, "sweep_after: 0");
        feed.run().assert_caught_up();
        feed.advance(hours(2));
        feed.add(row("new", feed.now() + mins(1)));
        let redate = Fault::alter(move |reply| {
            *reply = reply.clone().with_header("date", &format!("Wed, 01 Jul 2026 {date} GMT"))
        });
        let cache = feed.salesforce.traffic().fault_every(|request| !is_login(request), redate);
        feed.run().assert_failed("Date");
        cache.remove();

        feed.poll_after(hours(2));

        feed.assert_delivered_once(["new"]);
        feed.assert_no_flag();
    }
}

#[test]
fn a_clock_that_is_set_between_two_polls_costs_one_login() {
    let feed = Feed::new(LOGIN_HISTORY, "");
    feed.run().assert_caught_up();
    feed.salesforce.configure(|settings| settings.clock_skew = mins(30));

    feed.run().assert_caught_up();

    assert_eq!(feed.salesforce.usage().logins, 2);
}
