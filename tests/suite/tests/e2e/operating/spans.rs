//! A backfill or an audit in spans, round by round, as the state machine would invoke them.

use serde_json::json;
use tidemark_core::operate::{Round, Span, SpanState};
use tidemark_standins::loki::Settings;
use tidemark_standins::{Fault, Request, any_request};
use tidemark_tests::world::{AMPLE, World, days, hours, secs};

use super::operator::{Crm, Says};
use crate::elf::{Files, is_download_of, logins, source};

fn cut(world: &World, source: &str, count: u32) -> Vec<Span> {
    let whole = Span { since: Some(world.now()), ..Span::new(source, None, world.hour(45), Some(world.hour(5))) };
    world.call(async |app, config| app.cut_into_spans(config, whole, count).await).unwrap()
}

fn backfill(world: &World, span: Span) -> Round {
    world.call(async |app, config| Box::pin(app.backfill_span(config, span, world.now() + AMPLE)).await).unwrap()
}

fn audit(world: &World, span: Span) -> Round {
    world.call(async |app, config| Box::pin(app.audit_span(config, span, world.now() + AMPLE)).await).unwrap()
}

#[test]
fn spans_share_lokis_streams_and_wait_for_them() {
    let types = ["API", "ApexCallout", "Dashboard", "Login", "Logout", "Report", "RestApi", "URI"];
    let mut world = World::new(&source(&format!("event_types: {types:?}")));
    world.config["loki"]["max_catch_up_streams"] = json!(160);
    world.loki.configure(|settings: &mut Settings| settings.max_streams = 160);
    let files = Vec::from_iter((6..=45).flat_map(|hours_ago| types.map(|name| world.add_hourly(name, hours_ago, 1))));
    let (mut spans, mut pauses) = (cut(&world, "elf", 4), 0);
    assert_eq!(spans.len(), 4);

    while !spans.is_empty() {
        let rounds = Vec::from_iter(spans.into_iter().map(|span| backfill(&world, span)));
        assert!(rounds.iter().all(|round| round.next.failures == 0 && round.state != SpanState::Failed), "{rounds:?}");
        pauses += rounds.iter().filter(|round| round.why.contains("max_catch_up_streams")).count();
        world.advance(secs(rounds.iter().map(|round| round.wait_seconds as i64).max().unwrap()));
        spans = rounds.into_iter().filter(|round| round.state == SpanState::More).map(|round| round.next).collect();
    }

    assert!(pauses > 0);
    world.assert_delivered_once(&Vec::from_iter(&files));
}

#[test]
fn a_span_waits_at_the_api_reserve_and_gives_up_only_on_what_keeps_failing() {
    let mut world = World::new(&logins(""));
    world.add_hourly("Login", 20, 1);
    world.salesforce.configure(|settings| settings.daily_api_limit = 1);
    world.config["orgs"]["prod"]["api_reserve"] = json!(50);
    let span = cut(&world, "elf", 1).remove(0);

    let paused = backfill(&world, span.clone());
    assert_eq!((paused.state, paused.wait_seconds, paused.next.failures), (SpanState::More, 32 * 60, 0), "{paused:?}");

    world.salesforce.configure(|settings| settings.daily_api_limit = 100_000);
    world.salesforce.traffic().fault_every(any_request, Fault::status(400, "no"));
    let next = |round: &Round| (round.state == SpanState::More).then(|| backfill(&world, round.next.clone()));
    let rounds = Vec::from_iter(std::iter::successors(Some(backfill(&world, span)), next).take(20));
    assert!(rounds.len() == 7 && rounds[6].state == SpanState::Failed && rounds[6].why.contains("400"), "{rounds:?}");
}

#[test]
fn an_audit_goes_on_from_its_stored_results_and_a_new_one_looks_again() {
    let world = World::new(&logins("lookback: 2d"));
    world.loki.configure(|settings| settings.query_ingesters_within = days(30));
    (6..=45).step_by(13).for_each(|hours_ago| _ = world.add_hourly("Login", hours_ago, 2));
    world.run();
    world.advance(hours(3));
    let span = cut(&world, "elf", 1).remove(0);
    let outage = world.loki.traffic().fault_every(|it| it.uri().path().contains("query"), Fault::status(500, "down"));
    let failed = audit(&world, span.clone());
    assert_eq!((failed.state, failed.next.failures), (SpanState::More, 1), "{failed:?}");
    outage.remove();

    assert_eq!(audit(&world, failed.next).state, SpanState::Done);

    let downloads = world.salesforce.usage().api_calls;
    assert_eq!(audit(&world, span.clone()).state, SpanState::Done);
    assert_eq!(world.salesforce.usage().api_calls, downloads);
    world.advance(hours(1));
    assert_eq!(audit(&world, Span { since: None, ..span }).state, SpanState::Done);
    assert!(world.salesforce.usage().api_calls > downloads);
}

#[test]
fn an_hour_that_outlasts_every_round_is_left_unchecked_and_the_rest_is_audited() {
    let world = World::new(&logins("lookback: 2d"));
    world.loki.configure(|settings| settings.query_ingesters_within = days(30));
    let (slow, _) = (world.add_hourly("Login", 44, 2), world.add_hourly("Login", 10, 2));
    world.run();
    world.advance(hours(3));
    let (first, clock, is_slow) = (cut(&world, "elf", 1).remove(0), world.clock().clone(), is_download_of(&slow.id));
    let first = Span { from: first.from - hours(3), ..first };
    let takes_a_round = move |request: &Request| {
        is_slow(request) && {
            clock.advance(AMPLE - secs(30));
            false
        }
    };
    world.salesforce.traffic().fault_every(takes_a_round, Fault::lose_reply());

    let next = |round: &Round| (round.state == SpanState::More).then(|| audit(&world, round.next.clone()));
    let rounds = Vec::from_iter(std::iter::successors(Some(audit(&world, first.clone())), next).take(30));

    assert_eq!(rounds.last().unwrap().state, SpanState::Done, "{rounds:?}");
    let feed =
        world.call(async |app, config| app.audit_progress(config, &first, &first).await).unwrap().audit.feeds.remove(0);
    assert!(feed.verdict.as_str() == "unchecked" && feed.counts.in_loki == Some(2), "{feed:?}");
}

#[test]
fn a_source_that_is_not_asked_by_range_has_one_span_and_the_command_needs_a_deployment() {
    let mut world = World::in_real_time(&logins(""));
    let _crm = Crm::join(&mut world);

    assert_eq!(cut(&world, "crm", 4).len(), 1);
    world.cli(&["backfill", "elf", "--from", "2d", "--remote"]).assert_status(2).says(&["cli_environment"]);
}
