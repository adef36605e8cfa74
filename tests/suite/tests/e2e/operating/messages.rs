//! An error names the key that the user wrote.

use tidemark_core::config::Config;
use tidemark_tests::world::{Finished, World};

use super::operator::Says;

const ORG: &str = "orgs: {p: {login_url: 'https://a.my.salesforce.com', client_id: a, client_secret: b}}";
const API: &str = "type: http, url: 'https://a.invalid', timestamp_field: t, watermark: {type: timestamp, param: s}";

fn parse(top: &str, source: &str) -> Result<Config, String> {
    let org = if top.contains("orgs") { "" } else { ORG };
    Config::parse("t.yaml", format!("{org}\n{top}\nsources: {{s: {{{source}}}}}").as_bytes())
        .map_err(|it| it.to_string())
}

#[test]
fn a_config_error_names_a_key_that_is_in_the_file() {
    let (files, objects) = ("type: eventlogfile", "type: eventlog_objects");
    let loki = |keys: &str| format!("loki: {{url: 'https://loki.invalid', {keys}}}");
    let org = |keys: &str| format!("orgs: {{p: {{login_url: 'https://a.invalid', client_id: a, {keys}}}}}");
    let with_environment = org("client_secret: b, environment: prod") + "\n" + &loki("labels: {environment: x}");
    let preset = "type: http, preset: 1password, url: 'https://a.invalid', token: abcd";
    for (top, (kind, keys), expected) in [
        ("", (files, "labels: {team: security}"), "sources.s.labels.team: this takes a field"),
        ("", (files, "labels: {team: security}"), "use `loki.labels`"),
        ("", (files, "labels: {event.type: [a]}"), "sources.s.labels.event.type: this becomes the label `event_type`"),
        (
            &loki("labels: {A: x}"),
            (files, "event_types: [{name: Login, labels: {A: [b]}}]"),
            "s.event_types.0.labels.A:",
        ),
        (&with_environment, (files, ""), "orgs.p.environment:"),
        (&org("username: me"), (files, ""), "orgs.p.username:"),
        ("", (files, "sweep_after: 1x"), "sources.s.sweep_after: `1x`"),
        ("", (objects, "objects: [Login History]"), "sources.s.objects.0: "),
        ("", (objects, "objects: [{name: A, lables: {}}]"), "did you mean `labels`"),
        ("", (objects, "objects: [{nmae: A}]"), "unknown key `nmae`"),
        ("", ("typ: http", ""), "unknown key `typ`"),
        ("", (API, "password: x"), "sources.s.password:"),
        ("", (API, "order: newest_first"), "sources.s.order:"),
        ("", (API, "paging: {type: page, total_field: n}"), "sources.s.paging.total_field:"),
        ("", (API, "method: '${M}', evry: 5m"), "sources.s: unknown key `evry`"),
        ("", (API, "method: '${M}', body: {a: b}"), "sources.s.method: this decides"),
        ("", (API, "transforms: [{action: hash, fields: [a], salt: x, unsalted: true}]"), "transforms.0.unsalted:"),
        ("", (API, "oauth2: {token_url: 'http://a.invalid', client_id: a, client_secret: b}"), "s.oauth2.token_url:"),
        ("", (preset, "method: GET"), "sources.s.preset: it sets `body`"),
    ] {
        let error = parse(top, &format!("{kind}, {keys}")).err().unwrap_or_default();
        assert!(error.contains(expected), "{keys}: {error}");
    }
}

#[test]
fn a_reference_is_not_judged_by_what_stands_in_for_it() {
    for (top, source) in [
        ("", "type: eventlogfile, every: '${A}', stall_after: 20m"),
        ("", "type: eventlogfile, event_types: ['*', '${A}'], exclude: ['${B}']"),
        ("loki: {url: 'https://loki.invalid', max_line_bytes: '${A}'}", "type: eventlogfile"),
        ("", "type: http, preset: slack_audit, url: 'https://a.invalid', token: abcd, paging: {type: Token}"),
    ] {
        assert_eq!(parse(top, source).err(), None);
    }
}

#[test]
fn a_runs_error_names_the_key_or_the_variable_that_gave_the_place() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let world = World::new(&format!("s: {{{}}}", API.replace("https://a.invalid", &format!("http://{closed}"))));
    let error = world.run().feeds.remove(0).error.unwrap();
    assert!(error.contains("check `url`"), "{error}");

    let mut command = world.command(&["status"]);
    Finished::of(command.env("TIDEMARK_STATE", "tidemark.yaml/state")).assert_status(1).says(&["check TIDEMARK_STATE"]);
}
