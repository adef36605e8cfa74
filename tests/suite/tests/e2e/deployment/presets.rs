//! How the module reads presets, their inputs and their streams.

use serde_json::json;
use tidemark_core::config::Preset;

use super::needs::{assert_refused, needs};

const LOKI: &str = "loki: {url: 'https://loki.example.com'}";

#[test]
fn every_presets_example_is_deployed_with_its_secrets_granted_and_a_stream_can_have_a_schedule() {
    let examples = Preset::names().map(|name| Preset::named(name).unwrap().example()).collect::<String>();
    let examples = examples.replace("${file:", "${").replace("${", "${aws-sm:");
    let config = examples.lines().fold(format!("{LOKI}\nsources:\n"), |text, line| format!("{text}  {line}\n"));

    let needs = needs(&config, json!({"feed_schedules": {"entra:sign_ins": "1m"}}));

    assert_eq!(needs["functions"]["http"]["secrets"].as_array().unwrap().len(), config.matches("${").count());
    assert_eq!(needs["functions"]["monitor"]["secrets"], json!([]));
    assert!(needs["schedules"].as_object().unwrap().keys().any(|name| name.starts_with("feed-entra-sign_ins")));
}

#[test]
fn slips_in_presets_and_inputs_and_literal_secrets_fail_the_plan() {
    let config = format!(
        "{LOKI}
sources:
  a: {{type: http, preset: githb_audit, token: '${{aws-sm:a}}'}}
  b: {{type: http, preset: entra, with: {{tenant_id: t, client_id: c, client_secret: hunter2}}, streams: [signins]}}
  c: {{type: http, preset: zoom, with: {{client_id: c, client_secret: '${{aws-sm:c}}', acount_id: a}}}}
  d: {{type: http, preset: duo, url: 'https://a', with: {{integration_key: DI123, secret_key: '${{aws-sm:d}}'}}}}
  e:
    type: http
    url: https://a
    with: {{good: '${{aws-sm:e}}', bad: hunter2, idle: x}}
    headers: {{X-Key: '{{{{good}}}}', X-Token: '{{{{bad}}}}', X-Team: '{{{{team}}}}'}}
    hmac: {{key: hunter2}}
    oauth2: {{refresh_token: hunter2, jwt: {{private_key: hunter2}}, fields: {{password: hunter2, realm: r}}}}
    streams: [one, {{name: two, token: hunter2, sweep_after: '${{aws-ssm:s}}'}}]
  f: {{type: http, preset: 1password, token: '${{aws-sm:f}}', streams: [{{name: itemusage, lookback: 1h}}]}}
  g:
    type: http
    url: https://a
    with: {{my-login: {{user: '${{aws-sm:g}}', password: hunter2}}, api_key:hunter2}}
    headers: {{X-Key: '{{{{my-login.password}}}}'}}
    hmac: {{key: '${{aws-sm:g}}', headers: {{X-Token: hunter2, X-Sig: 'v1={{signature}}'}}}}
  h: {{type: http, preset: zoom, with: {{client_id: c, client_secret: '${{aws-sm:c}}'}}, oauth2: {{scope: s}}}}"
    );
    let literal = "this is a literal secret";

    let refusal = assert_refused(
        &config,
        json!({"feed_schedules": {"e:two": "1m", "f:itemusages": "1m"}}),
        &[
            ("sources.a.preset", "github_audit"),
            ("sources.b.with.client_secret", literal),
            ("sources.b.streams", "no stream `signins`"),
            ("sources.c.with.acount_id", "account_id"),
            ("sources.c.with", "add account_id"),
            ("sources.e.with.idle", "no such input"),
            ("sources.e.with", "`team` is missing"),
            ("sources.e.headers.X-Token", literal),
            ("sources.e.hmac.key", literal),
            ("sources.e.oauth2.refresh_token", literal),
            ("sources.e.oauth2.jwt.private_key", literal),
            ("sources.e.oauth2.fields.password", literal),
            ("sources.e.streams.1.token", literal),
            ("sources.e.streams.1.sweep_after", "plain durations"),
            ("sources.f.streams", "no stream `itemusage`"),
            ("sources.g.with.my-login.password", literal),
            ("sources.g.with.api_key", "no such input"),
            ("sources.g.headers.X-Key", literal),
            ("sources.g.hmac.headers.X-Token", literal),
            ("sources.h.with", "add account_id"),
            ("feed_schedules[\"f:itemusages\"]", "no such feed"),
        ],
    );

    assert!(!refusal.contains("hunter2"), "{refusal}");
}
