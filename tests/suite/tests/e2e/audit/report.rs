//! `tidemark audit --report`, and the stored results that it rests on.

use std::fs;
use std::ops::Range;
use std::process::Command;

use jiff::Timestamp;
use regex::Regex;
use serde_json::json;
use tidemark::report_page;
use tidemark_core::model::audit::Verdict;
use tidemark_core::operate::{Evidence, FeedAudit, Inquiry};
use tidemark_standins::Fault;
use tidemark_standins::loki::is_query;
use tidemark_standins::salesforce::is_download;
use tidemark_tests::world::{Finished, Outcomes, Storage, World, days, hours, mins};

use super::command::shipped_earlier;
use super::{Auditing, HISTORY, Judged, history, login, only, shipped};
use crate::archive::Archived;
use crate::deployment::tools::in_checkout;
use crate::elf::{Files, logins};
use crate::operating::operator::{Operator, Says};

fn page(world: &World) -> String {
    fs::read_to_string(world.folder().join("report.html")).unwrap()
}

#[track_caller]
fn assert_reads(page: &str, phrases: &[&str]) {
    let text = Regex::new(r"(?s)<style>.*?</style>|<[^>]*>").unwrap().replace_all(page, " ");
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "`{phrase}` is not in: {text}"));
}

#[test]
fn a_quarter_is_covered_after_the_source_and_loki_have_forgotten_it() {
    let mut world = World::since(days(125), &history(""));
    world.loki.configure(|loki| loki.retention = Some(days(30)));
    world.config["audit"] = json!({"after": "6h"});
    world.loki.drop_after_204(|entry| entry.line.contains("day-40-1"));
    let (from, mut ids) = (world.day(-1), Vec::new());
    for day in 0..94 {
        let add = |number| login(&format!("day-{day}-{number}"), world.day(-1) + mins(number));
        ids.extend([0, 1].map(|number| world.salesforce.insert("LoginHistory", add(number))));
        world.run().assert_caught_up();
        (!world.loki.dropped().is_empty()).then(|| world.loki.stop_dropping());
        world.advance(hours(3));
        world.audit_as_due();
        world.advance(hours(21));
    }
    world.poll_and_settle();
    world.audit_as_due();
    ids.iter().for_each(|id| world.salesforce.delete("LoginHistory", id));
    world.reach_the_present();
    world.salesforce.reset_usage();
    assert_eq!(world.loki.stored_count(), 0);
    let [from, to] = [from, from + days(92)].map(|time| time.to_string());

    let told = world.cli(&["audit", "--from", &from, "--to", &to, "--report", "report.html"]).assert_status(0);

    told.says(&["sf:LoginHistory 184 0 - 184 0 0 0 complete", "The report is in report.html."]);
    assert_reads(&page(&world), &["184", "epaired"]);
    assert_eq!(world.salesforce.usage().api_calls, 0);
}

#[test]
fn it_holds_the_incidents_the_acts_and_the_verification_but_no_record_secret_or_request() {
    let world = shipped_earlier(Storage::Folders, |world| {
        world.add_archive();
        world.config["loki"]["bearer_token"] = json!("glc_secret");
    });
    world.lose(&["bob-2"]);
    let (position, reason) = (world.hour(0).to_string(), "<img src=x onerror=alert(1)>");
    world.cli(&["state", "set", HISTORY, &position, "--reason", reason]).assert_status(0);

    world.cli(&["audit", "--from", "1d", "--report", "report.html"]).assert_status(1).says(&["bob-2"]);

    let page = page(&world);
    assert_reads(&page, &["1 record is missing", "&lt;img src=x onerror=alert(1)&gt;", HISTORY]);
    let secret = world.salesforce.settings().client_secret;
    for unwanted in ["ann-1", "bob-2", "glc_secret", &secret, "<img", "<script", "<link", "url(", "http://", "https://"]
    {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
    let stored = Finished::of(Command::new("grep").args(["-rl", "bob-2"]).arg(world.folder().join("aside")));
    assert_eq!((stored.status, &*stored.stdout), (Some(1), ""), "nor does a stored result");
}

#[test]
fn results_in_the_first_format_are_read() {
    let frozen = in_checkout("tests/suite/fixtures/audits-v1");
    let copy = |from: &std::path::Path, to: &std::path::Path| {
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        Finished::of(Command::new("cp").arg("-r").arg(from).arg(to)).assert_status(0);
    };
    if std::env::var_os("FREEZE_AUDITS").is_some() {
        let (world, span) = shipped(|world| _ = super::add_logins(world, 2, &["later", "erased"]));
        world.lose(&["bob-2"]);
        world.repair(&span);
        world.advance(hours(3));
        world.lose(&["erased"]);
        world.audit(&span);
        copy(&world.folder().join("aside/audits"), &frozen);
    }
    let world = World::in_real_time(&history(""));
    copy(&frozen, &world.folder().join("aside/audits"));

    let span = ["--from", "2026-07-01T08:00:00Z", "--to", "2026-07-01T12:00:00Z"];
    let told = world.cli(&[&["audit", "--report", "report.html"][..], &span].concat()).assert_status(1);

    told.says(&["sf:LoginHistory 6 0 - 5 0 1 0 missing"]);
    assert_reads(&page(&world), &["1 record is missing", "epaired"]);
}

/// Of the first so many `sources`.
fn evidence(world: &World, span: &Range<Timestamp>, sources: usize) -> Evidence {
    let evidence = world.call(async |app, config| {
        let sources = &config.source_names()[..sources];
        let inquiry = Inquiry { sources, feed: None, from: span.start, to: Some(span.end), repairs: false };
        app.evidence(config, inquiry, Default::default()).await
    });
    evidence.unwrap()
}

fn reported(world: &World, span: &Range<Timestamp>) -> FeedAudit {
    only(evidence(world, span, 1).audit.feeds)
}

#[test]
fn a_stored_verdict_gives_way_to_a_look_that_finds_less_and_says_so_when_it_stands() {
    let (mut world, span) = shipped(|_| {});
    world.audit(&span).has(Verdict::Complete);
    let outage = world.loki.traffic().fault_every(is_query, Fault::status(503, "no healthy upstream"));
    assert_reads(&report_page(&evidence(&world, &span, 1)), &["For 4 hours it relies on what earlier audits found"]);
    outage.remove();

    world.lose(&["bob-2"]);
    world.sources = history("transforms: [{action: drop_row, match: {Browser: nobody}}]");

    reported(&world, &span).is("unchecked: source 4, loki 3");
}

#[test]
fn an_empty_hour_is_not_complete_once_it_has_a_file_that_cannot_be_read() {
    let world = World::new(&logins(""));
    let span = world.last_hours(2);
    world.poll_and_settle();
    world.audit(&span).is("complete:");
    world.add_fresh("Login", 4, 5);
    world.advance(hours(1));
    world.salesforce.traffic().fault_every(is_download, Fault::status(403, "closed"));

    reported(&world, &span).has(Verdict::Unchecked);
}

#[test]
fn a_loss_holds_against_a_look_at_part_of_its_hour_and_ends_with_one_that_finds_the_records() {
    let (mut world, span) = shipped(|_| {});
    world.lose(&["ann-1", "di-4"]);
    world.audit(&span);
    world.advance(mins(1));
    world.repair(&(span.start + mins(62)..span.end)).has(Verdict::Repaired);
    world.config["loki"]["retention"] = json!("1h");
    reported(&world, &span).is("missing: source 4, loki 2, missing 2");

    world.config["loki"]["retention"] = json!("30d");
    world.poll_and_settle();
    world.repair(&span).has(Verdict::Repaired);
    world.poll_and_settle();
    world.sources = history("transforms: [{action: hash, fields: [Browser], salt: pepper}]");

    reported(&world, &span).is("unchecked: source 4, loki 4");
}

#[test]
fn a_feed_that_has_left_the_config_keeps_its_row_and_one_that_was_not_asked_for_is_named() {
    let trail = "sf: {type: eventlog_objects, objects: [SetupAuditTrail]}";
    for sources in [trail, &trail.replace("sf:", "other:")] {
        let (mut world, span) = shipped(|_| {});
        world.lose(&["bob-2"]);
        world.audit(&span);
        world.sources = format!("{sources}\ndebug: {{type: apexlog}}");

        let (whole, part) = (evidence(&world, &span, 2), evidence(&world, &span, 1));

        let former = whole.audit.feeds.iter().find(|feed| feed.key == HISTORY).unwrap();
        former.clone().is("missing: source 4, loki 3, missing 1");
        assert_reads(&report_page(&part), &["not asked about 1 other log", "not asked about them: debug"]);
    }
}

#[test]
fn an_archive_that_fails_its_verification_is_told_and_an_earlier_key_can_be_given() {
    let mut world =
        shipped_earlier(Storage::Folders, |world| world.config["archive"] = json!({"url": world.archive()}));
    world.add_archive();
    world.salesforce.insert("LoginHistory", login("signed", world.now() - mins(1)));
    assert_eq!(world.run().delivered(), 1);
    let command = ["audit", "--from", "1d", "--report", "report.html"];

    world.cli(&command).assert_status(1).says(&["failed its verification"]);

    world.cli(&[&command[..], &["--unsigned-until", &world.hour(-1).to_string()]].concat()).assert_status(0);
    assert_reads(&page(&world), &["Verification found no fault"]);
}
