//! Apex debug logs and their bodies.

use tidemark_core::engine::Outcome;
use tidemark_standins::loki::{Entry, is_push};
use tidemark_standins::salesforce::{ApexLog, api_error, is_apex_body, maintenance_page, user_id};
use tidemark_standins::{Fault, Framing, Reply, Request, RequestExt};
use tidemark_tests::world::{Outcomes, days, hours, mins, secs};

use super::faults::BUDGET;
use super::feed::{APEX, Feed, at, row};

fn is_body_of(id: &str) -> impl Fn(&Request) -> bool + Send + Sync + use<> {
    let end = format!("/{id}/Body");
    move |request| request.path().ends_with(&end)
}

/// In the order that a log query shows them.
fn lines(feed: &Feed) -> Vec<String> {
    feed.loki.entries().into_iter().map(|entry| entry.line).collect()
}

/// Numbered lines, with characters of several bytes wherever a cut may fall.
fn long_text(bytes: usize) -> String {
    let line = |number| format!("12:00:00.0 ({number})|USER_DEBUG|{}\n", "é€".repeat(20));
    (0..bytes / 125).map(line).collect()
}

#[test]
fn a_logs_text_is_the_line_at_the_time_that_its_transaction_began() {
    let feed = Feed::new(APEX, "metadata_fields: [Operation]");
    let text = "66.0 APEX_CODE,DEBUG\r\n11:30:00.1 (1)|USER_DEBUG|\"é\"\n";
    let id = feed.salesforce.add_apex_log(ApexLog::new(at("11:30:00"), text).lasting(secs(4)));

    assert_eq!(feed.run().assert_caught_up().keys(), ["debug"]);

    let [entry] = &feed.loki.entries()[..] else { panic!("there should be one entry") };
    assert_eq!((entry.line.as_str(), entry.timestamp.as_second()), (text, at("11:30:00").as_second()));
    assert_eq!((entry.label("source"), entry.label("org")), (Some("apexlog"), Some("prod")));
    assert_eq!((&*entry.metadata["Operation"], &entry.metadata["record_id"]), ("/apex/Checkout", &id));
}

#[test]
fn two_logs_with_the_same_text_and_time_are_both_shown() {
    let feed = Feed::new(APEX, "");
    feed.add(row("same", at("11:30:00")));
    feed.add(row("same", at("11:30:00")));

    feed.run().assert_caught_up();

    feed.assert_delivered_once(["same"; 2]);
}

#[test]
fn users_takes_names_and_ids_and_no_other_users_body_is_fetched() {
    let (long, short) = (user_id("bob@org.example"), user_id("cy@org.example"));
    let feed = Feed::new(APEX, &format!(r#"users: ["o'ann@org.example", {long}, {}]"#, &short[..15]));
    let add = |time, users: [&str; 4]| {
        for user in users {
            feed.salesforce.add_apex_log(ApexLog::new(at(time), user).user(&format!("{user}@org.example")));
        }
    };
    add("11:30:00", ["o'ann", "bob", "cy", "other"]);
    feed.run().assert_caught_up();
    add("11:31:00", ["o'ann", "other", "other", "other"]);

    feed.poll_after(hours(2));

    let mut shown = lines(&feed);
    shown.sort();
    assert_eq!(shown, ["bob", "cy", "o'ann", "o'ann"]);
    assert_eq!(feed.salesforce.usage().downloads.len(), 4);
}

#[test]
fn a_long_transactions_log_is_not_missed_even_with_no_sweep() {
    let feed = Feed::new(APEX, "sweep_after: 0");
    feed.salesforce.add_apex_log(ApexLog::new(at("11:50:00"), "long").lasting(hours(3)));
    feed.salesforce.add_apex_log(ApexLog::new(at("12:10:00"), "short"));

    for _ in 0..8 {
        feed.poll_after(mins(30));
    }

    assert_eq!(lines(&feed), ["long", "short"]);
    feed.assert_nothing_sent_twice();
}

#[test]
fn a_sweep_fetches_only_the_bodies_that_it_lacks_and_a_quiet_poll_costs_one_call() {
    let feed = Feed::new(APEX, "");
    feed.add_many("log", 10, at("11:30:00"), secs(1));
    feed.run().assert_caught_up();
    feed.salesforce.reset_usage();
    feed.poll_after(mins(1));
    assert_eq!(feed.salesforce.usage().api_calls, 1);
    let late = feed.add(row("late", at("11:30:05")));

    feed.poll_after(hours(2));

    assert_eq!(feed.salesforce.usage().downloads, [late]);
}

#[test]
fn a_body_over_max_body_bytes_is_cut_and_marked_and_one_of_that_size_is_whole() {
    let feed = Feed::new(APEX, "max_body_bytes: 1000");
    feed.salesforce.add_apex_log(ApexLog::new(at("11:30:00"), "x".repeat(1000)));
    feed.salesforce.add_apex_log(ApexLog::new(at("11:31:00"), "€".repeat(100_000)));

    feed.run().assert_caught_up();

    let [whole, cut] = &lines(&feed)[..] else { panic!("there should be two entries") };
    assert_eq!(*whole, "x".repeat(1000));
    let note = cut.strip_prefix(&"€".repeat(333)).unwrap();
    assert!(note.contains("max_body_bytes") && note.contains("300000") && !note.contains(['€', '\u{fffd}']), "{note}");
}

#[test]
fn a_body_too_long_for_one_line_arrives_whole_as_ordered_parts() {
    for text in [long_text(20_000_000), "€".repeat(200_000)] {
        let feed = Feed::new(APEX, "");
        feed.salesforce.add_apex_log(ApexLog::new(at("11:30:00"), &*text));

        assert_eq!(feed.run().assert_caught_up().quarantined(), 0);

        let entries = feed.loki.entries();
        assert!(entries.len() > 2 && lines(&feed).concat() == text, "the parts do not join up to the text");
        assert!(entries.is_sorted_by(|a, b| a.timestamp < b.timestamp), "parts on one timestamp have no order");
        let numbers = |entry: &Entry| ["part", "parts"].map(|name| entry.metadata[name].parse::<usize>().unwrap());
        assert!(entries.iter().map(numbers).eq((1..=entries.len()).map(|part| [part, entries.len()])));
    }
}

#[test]
fn a_part_that_loki_did_not_get_is_sent_again_and_no_part_is_shown_twice() {
    let feed = Feed::new(APEX, "");
    let text = long_text(3_000_000);
    feed.salesforce.add_apex_log(ApexLog::new(at("11:30:00"), &*text));
    feed.loki.traffic().fault_nth(2, is_push, Fault::status(401, "no"));
    feed.run().assert_failed("401");

    feed.poll_after(mins(1));

    assert!(lines(&feed).concat() == text, "the parts do not join up to the text");
}

#[test]
fn an_empty_body_and_one_that_is_not_utf8_stop_nothing() {
    let feed = Feed::new(APEX, "");
    feed.salesforce.add_apex_log(ApexLog::new(at("11:30:00"), ""));
    feed.salesforce.add_apex_log(ApexLog::new(at("11:31:00"), b"a\xffb".to_vec()));

    feed.run().assert_caught_up();

    assert_eq!(lines(&feed), ["", "aÿb"]);
}

#[test]
fn after_one_503_or_401_on_a_body_it_arrives_on_the_next_try() {
    for reply in [maintenance_page(503), api_error(401, "INVALID_SESSION_ID", "Session expired or invalid")] {
        let feed = Feed::new(APEX, "");
        let logs = feed.add_many("log", 3, at("11:30:00"), secs(1));
        let refusal = feed.salesforce.traffic().fault_nth(2, is_apex_body, Fault::answer(reply));

        feed.run().assert_caught_up();

        assert_eq!(refusal.hits(), 1);
        feed.assert_delivered_once(logs);
    }
}

#[test]
fn a_body_that_keeps_failing_is_never_passed_over_and_holds_up_no_other() {
    for fault in [
        Fault::answer(maintenance_page(503)),
        Fault::answer(maintenance_page(200)),
        Fault::answer(api_error(500, "UNKNOWN_EXCEPTION", "An unexpected error occurred")),
        Fault::answer(api_error(200, "UNKNOWN_EXCEPTION", "An unexpected error occurred")),
        Fault::status(200, "<html><body>Please try again shortly.</body></html>"),
        Fault::status(200, ""),
        Fault::lose_reply(),
        Fault::cut_after(5),
        Fault::alter(|reply| (reply.framing, reply.body) = (Framing::CloseDelimited, "{\"Mar".into())),
    ] {
        let feed = Feed::new(APEX, "skip_after_failures: 2, skip_after: 1m");
        let id = feed.add(row("troubled", at("11:30:00")));
        feed.add(row("next", at("11:31:00")));
        let trouble = feed.salesforce.traffic().fault_every(is_body_of(&id), fault);
        for _ in 0..5 {
            feed.run().assert_failed(&id);
            feed.advance(mins(40));
        }
        feed.assert_shows(["next"]);
        trouble.remove();

        feed.run().assert_caught_up();
        feed.poll_after(hours(2));

        feed.assert_delivered_once(["troubled", "next"]);
        feed.assert_no_flag();
    }
}

#[test]
fn an_outage_of_every_body_keeps_the_checkpoint_small_and_loses_nothing() {
    let feed = Feed::new(APEX, "");
    let logs = feed.add_many("log", 200, at("11:30:00"), secs(1));
    let refusal = Fault::answer(api_error(400, "UNKNOWN_EXCEPTION", &"An unexpected error occurred. ".repeat(40)));
    let outage = feed.salesforce.traffic().fault_every(is_apex_body, refusal);
    for _ in 0..3 {
        feed.run().assert_all(Outcome::Failed);
        assert!(feed.checkpoint().to_string().len() < 16 * 1024, "{}", feed.checkpoint());
        feed.advance(mins(1));
    }
    outage.remove();

    feed.run().assert_caught_up();
    feed.poll_after(hours(2));

    feed.assert_delivered_once(logs);
    assert_eq!(feed.late_rows(), 0);
}

#[test]
fn a_log_that_is_deleted_after_the_listing_is_recorded_and_passed() {
    let feed = Feed::new(APEX, "");
    let id = feed.salesforce.add_apex_log(ApexLog::new(at("11:30:00"), "secret"));
    feed.salesforce.add_apex_log(ApexLog::new(at("11:31:00"), "next"));
    let (org, doomed) = (feed.salesforce.clone(), id.clone());
    feed.salesforce.traffic().before_nth(1, is_apex_body, move || org.delete_apex_log(&doomed));

    feed.run().assert_caught_up();
    feed.poll_after(hours(2));

    let [record, next] = &lines(&feed)[..] else { panic!("there should be two entries") };
    assert!(record.contains(&id) && record.contains("deleted") && next == "next", "{record}");
    feed.assert_nothing_sent_twice();
}

#[test]
fn a_log_that_is_deleted_while_its_body_waits_for_another_try_is_recorded_and_passed() {
    let feed = Feed::new(APEX, "");
    let id = feed.add(row("doomed", at("11:30:00")));
    let outage = feed.salesforce.traffic().fault_every(is_apex_body, Fault::answer(maintenance_page(503)));
    feed.run().assert_failed(&id);
    outage.remove();
    feed.salesforce.delete_apex_log(&id);

    feed.poll_after(mins(1));

    let [record] = &lines(&feed)[..] else { panic!("there should be one entry") };
    assert!(record.contains(&id) && record.contains("deleted"), "{record}");
    feed.assert_no_flag();
}

#[test]
fn after_a_deadline_among_the_logs_of_one_second_no_delivered_body_is_fetched_again() {
    let feed = Feed::new(APEX, "");
    let logs = feed.add_many("log", 40, at("11:30:00"), secs(0));
    let clock = feed.clock().clone();
    feed.salesforce.traffic().fault_every(is_apex_body, Fault::alter(move |_| clock.advance(secs(4))));

    let unfinished_runs = (0..40).position(|_| {
        let delivered: Vec<_> = feed.loki.entries().iter().map(|entry| entry.metadata["record_id"].clone()).collect();
        feed.salesforce.reset_usage();
        let outcome = feed.begin(BUDGET).finish().feeds[0].outcome;
        assert!(feed.salesforce.usage().downloads.iter().all(|id| !delivered.contains(id)));
        outcome == Outcome::CaughtUp
    });

    assert!(unfinished_runs.is_some_and(|runs| runs > 0), "{unfinished_runs:?}");
    feed.assert_delivered_once(logs);
}

#[test]
fn an_outage_longer_than_logs_are_kept_raises_gap() {
    let feed = Feed::new(APEX, "");
    feed.run().assert_caught_up();
    feed.add(row("left", feed.now() + days(8)));

    feed.poll_after(days(8) + hours(1));

    feed.assert_delivered_once(["left"]);
    assert!(feed.checkpoint()["gap"].is_object(), "{}", feed.checkpoint());
}

#[test]
fn a_body_is_read_in_its_declared_charset() {
    for (charset, bytes, text) in
        [("ISO-8859-1", &b"m\xfcller"[..], "müller"), ("Shift_JIS", b"\x93\xfa\x96\x7b", "日本")]
    {
        let feed = Feed::new(APEX, "");
        feed.salesforce.add_apex_log(ApexLog::new(at("11:30:00"), bytes.to_vec()));
        let reply = Reply::new(200, &format!("text/plain; charset={charset}"), bytes.to_vec());
        feed.salesforce.traffic().fault_every(is_apex_body, Fault::answer(reply));

        feed.run().assert_caught_up();

        assert_eq!(lines(&feed), [text]);
    }
}

#[test]
fn a_body_that_a_proxy_cut_and_framed_anew_is_fetched_again_and_flagged_if_it_stays_short() {
    for (cuts, line) in [(1, "the whole text"), (2, "the wh")] {
        let feed = Feed::new(APEX, "");
        feed.salesforce.add_apex_log(ApexLog::new(at("11:30:00"), "the whole text"));
        feed.salesforce.traffic().fault_next(cuts, is_apex_body, Fault::status(200, "the wh"));

        feed.run().assert_caught_up();

        assert_eq!(lines(&feed), [line]);
        assert_eq!(feed.checkpoint()["gap"].is_object(), cuts == 2);
    }
}
