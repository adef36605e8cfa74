//! Loki's ways to give a wrong answer.

use serde_json::{Value, json};
use tidemark_core::model::audit::Verdict;
use tidemark_standins::loki::{Auth, Entry, Reading, Settings, is_query};
use tidemark_standins::{Fault, Reply};
use tidemark_tests::world::{World, days, hours};

use super::{Auditing, HISTORY, Judged, shipped};
use crate::elf::{Files, logins};
use crate::operating::operator::Operator;

#[test]
fn every_limit_of_a_query_is_worked_within() {
    let lokis: [fn(&mut Settings); 6] = [
        |_| {},
        |loki| loki.shards = 3,
        |loki| loki.max_query_entries = 100,
        |loki| loki.max_reply_bytes = 100_000,
        |loki| loki.max_query_length = hours(1),
        |loki| loki.cache_results = true,
    ];
    for configure in lokis {
        let world = World::new(&logins(""));
        world.loki.configure(configure);
        let (span, files) = (world.last_hours(24), [20, 3].map(|hours_ago| world.add_hourly("Login", hours_ago, 1500)));
        world.poll_and_settle();
        world.lose(&[&files[0].rows.request_id(999), &files[1].rows.request_id(1499)]);

        world.repair(&span).is("repaired: source 3000, loki 2998, missing 2, repaired 2");
        world.advance(hours(2));

        world.audit(&span).is("complete: source 3000, loki 3000");
    }
}

#[test]
fn ties_on_a_pages_edge_are_all_seen_and_a_tie_that_cannot_be_paged_gives_no_verdict() {
    for (strangers, verdict) in [(7, Verdict::Complete), (40, Verdict::Unchecked)] {
        let (world, span) = shipped(|world| world.loki.configure(|loki| loki.max_query_entries = 16));
        for entry in world.loki.entries() {
            (0..strangers).for_each(|number| world.loki.plant(Entry { line: format!("{number}"), ..entry.clone() }));
        }

        world.repair(&span).has(verdict);

        assert_eq!((world.flags(HISTORY), world.loki.accepted_count()), (vec![], 4));
    }
}

#[test]
fn an_answer_that_may_lack_entries_is_no_evidence_of_a_loss() {
    let answers: [fn(&mut Value); 4] = [
        |body| *body = json!({}),
        |body| body["status"] = json!("error"),
        |body| body["data"] = json!({"resultType": "matrix", "result": []}),
        |body| (body["warnings"], body["data"]["result"]) = (json!(["a store did not answer"]), json!([])),
    ];
    for change in answers {
        let (world, span) = shipped(|_| {});
        let rewrite = move |reply: &mut Reply| {
            let mut body = serde_json::from_str(&reply.body_text()).unwrap();
            change(&mut body);
            reply.body = body.to_string().into();
        };
        world.loki.traffic().fault_every(is_query, Fault::alter(rewrite));

        world.repair(&span).has(Verdict::Unchecked).because("Loki could not be read");

        assert_eq!((world.flags(HISTORY), world.loki.accepted_count()), (vec![], 4));
    }
}

#[test]
fn a_query_that_is_throttled_or_times_out_is_tried_again() {
    for status in [429, 502, 504] {
        let (world, span) = shipped(|_| {});
        let hook = world.loki.traffic().fault_nth(2, is_query, Fault::status(status, "later"));

        world.audit(&span).is("complete: source 4, loki 4");

        assert_eq!(hook.hits(), 1);
    }
}

#[test]
fn reading_may_have_credentials_of_its_own_and_is_of_the_tenant() {
    let (world, span) = shipped(|world| {
        world.loki.configure(|loki| {
            (loki.auth, loki.require_tenant) = (Auth::Bearer("to-write".into()), true);
            loki.reading = Reading::As(Auth::Bearer("to-read".into()));
        });
        let loki = &mut world.config["loki"];
        (loki["bearer_token"], loki["tenant"]) = (json!("to-write"), json!("acme"));
        loki["read"] = json!({"bearer_token": "to-read"});
    });

    world.audit(&span).is("complete: source 4, loki 4");
}

#[test]
fn a_span_longer_than_a_query_may_be_is_audited_in_few_queries() {
    let (world, _) = shipped(|_| {});

    world.audit(&(world.hour(0) - days(29)..world.hour(1))).is("complete: source 4, loki 4");

    let queries = world.loki.queries();
    assert!(queries.len() <= 35 && queries.iter().all(|query| query.status == 200), "{}", queries.len());
}
