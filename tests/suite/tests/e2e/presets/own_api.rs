//! The general keys, on an API that has no preset.

use serde_json::{Value, json};
use tidemark_standins::api::{Auth, Edge, Order, Paging, Settings, is_listing};
use tidemark_standins::{Fault, Reply, RequestExt};
use tidemark_tests::world::{Outcomes, Storage, mins, secs};

use crate::deployment::tools::in_checkout;
use crate::http_api::feed::{Feed, by_time};
use crate::operating::operator::Says;

const KEY: &str = "crm-key-81Vq";

fn bounded() -> Settings {
    Settings { until: Some(Edge::Exclusive), paging: Paging::Token, ..by_time() }
}

#[test]
fn the_tutorial_goes_as_it_is_written() {
    let auth = Auth::Header("authorization".into(), format!("Bearer {KEY}"));
    let feed =
        Feed::in_real_time(Storage::Folders, Settings { auth, order: Order::NewestFirst, page_size: 25, ..bounded() });
    feed.add(1..=60, mins(30), secs(1));
    let page = std::fs::read_to_string(in_checkout("docs/new-api.md")).unwrap();
    let blocks = |language: &str| {
        let starts = page.split(&format!("```{language}\n")).skip(1).map(str::to_owned).collect::<Vec<_>>();
        starts.into_iter().map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect::<Vec<_>>()
    };
    let mut configs = blocks("yaml");
    let finished = configs.remove(0).replace("https://crm.example.com", &feed.server.url());
    let (steps, mut lines) = (Vec::from_iter(configs.into_iter().zip(blocks("text"))), Vec::<String>::new());
    let command = |verb: &str| {
        let mut command = feed.command(&[verb, "crm", "--config", "own.yaml"]);
        tidemark_tests::world::Finished::of(command.env("CRM_TOKEN", KEY))
    };

    for (number, (yaml, output)) in (1..).zip(&steps) {
        for line in yaml.lines() {
            lines.retain(|earlier| earlier.split(':').next() != line.split(':').next());
            lines.push(line.replace("https://crm.example.com", &feed.server.url()));
        }
        feed.write("own.yaml", lines.join("\n"));
        let promised =
            Vec::from_iter(output.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
        let shown = command("preview").says(&Vec::from_iter(promised.iter().map(String::as_str)));
        shown.assert_status(i32::from(number < 4));
    }

    assert_eq!(lines.join("\n"), finished.trim_end(), "the steps lead to the config that the page opens with");
    assert_eq!((steps.len(), command("run").assert_status(0).json_lines().len()), (4, 60));
}

#[test]
fn streams_and_inputs_of_ones_own_make_feeds_with_their_own_requests_and_keys() {
    let streams = json!(["logins", {"name": "exports", "lookback": "10m", "level": [{"field": "id", "error": "2"}]}]);
    let keys = json!({"with": {"team": "blue & co"}, "headers": {"X-Log": "{{team}}/{{stream}}"}, "streams": streams});
    let feed = Feed::new(bounded()).with(keys);
    feed.add(1..=2, mins(15), mins(10));

    let reply = feed.run();

    let counts = Vec::from_iter(reply.assert_caught_up().feeds.iter().map(|feed| (&*feed.key, feed.delivered)));
    assert_eq!(counts, [("crm:exports", 1), ("crm:logins", 2)]);
    let errors = feed.loki.entries().into_iter().filter(|entry| entry.metadata["level"] == "error");
    assert_eq!(Vec::from_iter(errors.map(|entry| entry.label("event_type").unwrap().to_owned())), ["exports"]);
    assert!(feed.requests().iter().any(|request| request.headers["x-log"] == "blue & co/logins"));
}

#[test]
fn an_input_or_a_streams_key_that_a_reference_gives_is_a_secret() {
    let feed = Feed::new(bounded());
    let reference = |name: &str| format!("${{file:{}}}", feed.write(name, format!("{name}-Hx93kk")).display());
    let streams = json!([{"name": "logins", "headers": {"X-Two": reference("two")}}]);
    let keys = json!({"with": {"one": reference("one")}, "headers": {"X-One": "v {{one}}"}, "streams": streams});
    let feed = feed.with(keys);
    feed.api.traffic().intercept(|request| {
        Some(Fault::answer(Reply::text(400, format!("{:?}", ["x-one", "x-two"].map(|name| request.header(name))))))
    });

    feed.run().assert_failed(r#"[Some("v [secret]"), Some("[secret]")]"#);
}

#[test]
fn a_rule_makes_a_reply_with_a_good_status_throttle_pass_or_fail() {
    let rule = |state: &str, means: &str| json!({"field": "meta.state", "is": state, "means": means});
    let rules = json!([rule("slow*", "throttled"), rule("busy", "transient"), rule("broken", "failed")]);
    let said = |state: &str| Fault::answer(Reply::json(200, &json!({"data": {"items": []}, "meta": {"state": state}})));
    for (state, times, outcome) in [
        ("SLOW_DOWN", 2, Ok(3)),
        ("busy", 2, Ok(3)),
        ("busy", 9, Err("busy")),
        ("broken", 1, Err("broken")),
        ("slow", 9, Err("rate limit")),
    ] {
        let feed = Feed::new(bounded()).with(json!({"errors": rules}));
        feed.add(1..=3, mins(15), secs(1));
        feed.api.traffic().fault_next(times, is_listing, said(state));

        let reply = feed.run();

        match outcome {
            Ok(count) => assert_eq!(reply.assert_caught_up().delivered(), count),
            Err(words) => _ = reply.assert_failed(words),
        }
    }
}

#[test]
fn a_signature_goes_in_a_header_and_covers_the_body() {
    let hmac = json!({
        "key": "Jefe", "encoding": "base64", "message": "{body}",
        "headers": {"X-Signature": "v1={signature}", "X-At": "{seconds}"},
    });
    let feed = Feed::new(Settings { method: http::Method::POST, ..bounded() }).with(json!({"hmac": hmac}));

    feed.poll();

    let request = &feed.requests()[0];
    let key = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, b"Jefe");
    let tag = aws_lc_rs::hmac::sign(&key, request.body.as_ref().unwrap());
    assert_eq!(
        request.headers["x-signature"],
        format!("v1={}", base64::Engine::encode(&base64::prelude::BASE64_STANDARD, tag))
    );
    assert_eq!(request.headers["x-at"], feed.now().as_second().to_string());
}

#[test]
fn one_parameter_for_both_bounds_is_an_array_in_a_body_and_a_pattern_is_written_in_the_apis_zone() {
    let watermark = json!({"param": "range", "until_param": "range", "format": "%d.%m.%Y %H:%M:%S"});
    let feed = Feed::new(Settings { method: http::Method::POST, ..bounded() });
    let feed = feed.with(json!({"watermark": watermark, "timezone": "Europe/Berlin"}));
    feed.api.traffic().fault_every(is_listing, Fault::answer(Reply::json(200, &json!({"data": {"items": []}}))));

    feed.poll();

    let body: Value = serde_json::from_slice(feed.requests()[0].body.as_ref().unwrap()).unwrap();
    assert_eq!(body, json!({"range": ["01.07.2026 13:00:00", "01.07.2026 14:00:00"]}));
}

#[test]
fn a_member_of_an_input_is_a_secret_by_itself() {
    let feed = Feed::new(bounded());
    let file = format!("${{file:{}}}", feed.write("keys", r#"{"k": "one-Hx93kk"}"#).display());
    let with = json!({"text": file, "map": {"password": "two-Hx93kk"}});
    let feed = feed.with(json!({"with": with, "headers": {"X-One": "v {{text.k}}", "X-Two": "v {{map.password}}"}}));
    feed.api.traffic().intercept(|request| {
        let echo = format!("echo {:?}", ["x-one", "x-two"].map(|name| request.header(name)));
        Some(Fault::answer(Reply::text(400, echo)))
    });

    let shown = format!("{:?}", feed.run());

    assert!(shown.contains("echo") && !shown.contains("Hx93kk"), "{shown}");
}

#[test]
fn an_error_under_status_200_is_never_the_last_page() {
    let errors = json!([{"field": "reason", "is": "cursor_expired", "means": "stale_position"}]);
    let feed = Feed::new(bounded()).with(json!({"errors": errors, "items_optional": true}));
    feed.api.traffic().fault_every(is_listing, Fault::answer(Reply::json(200, &json!({"reason": "cursor_expired"}))));

    let shown = format!("{:?}", feed.run());

    assert!(shown.contains("cursor_expired"), "{shown}");
}

#[test]
fn a_signature_and_a_key_in_the_signed_headers_are_hidden_when_they_are_echoed() {
    let headers = json!({"X-Signature": "{signature}", "X-Api-Key": "key-Hx93kk"});
    let feed = Feed::new(bounded());
    let feed = feed.with(json!({"hmac": {"key": "Jefe", "message": "{path}", "username": "me", "headers": headers}}));
    feed.api.traffic().intercept(|request| {
        let echo = ["x-signature", "x-api-key", "authorization"].map(|name| request.header(name).unwrap().to_owned());
        Some(Fault::answer(Reply::text(400, echo.join(" "))))
    });

    feed.run().assert_failed("[secret] [secret] Basic [secret]");
}
