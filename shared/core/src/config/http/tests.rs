use crate::config::Config;

fn parse(settings: &str) -> Result<super::HttpConfig, String> {
    let text = format!("sources:\n  api: {{type: http, {settings}}}");
    let config = Config::parse("t.yaml", text.as_bytes()).map_err(|error| error.to_string())?;
    Ok(config.outline.sources[0].settings::<super::HttpSource>().unwrap().feeds().next().unwrap().1.clone())
}

#[test]
fn a_setting_that_could_never_fire_is_an_error() {
    let integer = "type: integer, from: id, param: since";
    let opaque = "type: opaque, from: next, param: after";
    let time = "type: timestamp, from: at, param: since";
    for (settings, key) in [
        (format!("watermark: {{{opaque}, max_jump: 5}}"), "watermark.max_jump"),
        (format!("watermark: {{{integer}, max_jump: 5m}}"), "watermark.max_jump"),
        (format!("watermark: {{{integer}}}"), "watermark.max_jump"),
        (format!("watermark: {{{integer}, max_jump: 0}}"), "watermark.max_jump"),
        (format!("watermark: {{{integer}, max_jump: 18446744073709551615}}"), "watermark.max_jump"),
        (format!("watermark: {{{integer}, max_jump: off, format: seconds}}"), "watermark.format"),
        (format!("watermark: {{{integer}, max_jump: off, start: x}}"), "watermark.start"),
        (format!("watermark: {{{time}, start: 0}}"), "watermark.start"),
        (format!("watermark: {{{time}, alone: true}}"), "watermark.alone"),
        (format!("watermark: {{{integer}, max_jump: 9}}, settle_window: 1m"), "settle_window"),
        (format!("watermark: {{{integer}, max_jump: 9}}, lookback: 1m"), "lookback"),
        (format!("watermark: {{{opaque}}}, sweep_after: 1m"), "sweep_after"),
        (format!("watermark: {{{time}}}, paging: {{type: link_header, param: p}}"), "paging.param"),
        (format!("watermark: {{{time}}}, paging: {{type: token, param: p}}"), "paging.from"),
        (format!("watermark: {{{time}, max_span: 1d}}"), "watermark.max_span"),
        (format!("watermark: {{{time}, until_param: to, max_span: 1s}}"), "watermark.max_span"),
        (format!("watermark: {{{time}}}, paging: {{type: offset, alone: true}}"), "paging.alone"),
        (format!("watermark: {{{opaque}}}, paging: {{type: watermark, total_field: n}}"), "paging.total_field"),
        (format!("watermark: {{{opaque}}}, timezone: UTC"), "timezone"),
        (format!("watermark: {{{time}}}, timezone: Mars/Olympus"), "timezone"),
        (format!("watermark: {{{time}}}, timestamp_format: yyyy-MM-dd"), "timestamp_format"),
        (format!("watermark: {{{time}}}, timestamp_format: '%H:%M'"), "timestamp_format"),
        (format!("watermark: {{{time}}}, id_field: []"), "id_field"),
        ("watermark: {type: integer, max_jump: 9, param: since}, id_field: [a, b]".to_owned(), "watermark.from"),
        (format!("watermark: {{{time}}}, order: newest_first"), "order"),
        (format!("watermark: {{{time}}}, body: {{a: 1}}"), "body"),
        (format!("watermark: {{{time}}}, token: abc, headers: {{authorization: x}}"), "token"),
    ] {
        let error = parse(&format!("url: 'https://a', items_field: items, {settings}")).unwrap_err();
        assert!(error.starts_with(&format!("t.yaml:2: sources.api.{key}: ")), "{settings}: {error}");
    }
}

#[test]
fn a_preset_needs_a_url_and_a_token_and_yields_to_any_key() {
    for preset in ["okta", "github_audit", "slack_audit", "1password", "cloudflare"] {
        parse(&format!("preset: {preset}, url: 'https://a', token: abc")).unwrap();
        assert!(parse(&format!("preset: {preset}, url: 'https://a'")).unwrap_err().contains("add `token`"));
    }
    let config = parse("preset: 1password, token: abc, body: {limit: 5, name: '5'}").unwrap();
    assert_eq!(config.url().as_str(), "https://events.1password.com/api/v2/auditevents");
    assert_eq!(serde_json::Value::from(config.body()), serde_json::json!({"limit": 5, "name": "5"}));
    assert!(parse("preset: okta, token: abc").unwrap_err().starts_with("t.yaml:2: sources.api: `url` is missing"));
}

const ENTRA: &str = "preset: entra, with: {tenant_id: t, client_id: c";
const OWN: &str = "url: 'https://a', timestamp_field: at, watermark: {type: timestamp, param: since";

#[test]
fn a_slip_in_inputs_or_streams_names_its_key_and_the_remedy() {
    let google = "preset: google_workspace, with: {subject: s, service_account:";
    for (settings, key, words) in [
        (format!("{ENTRA}}}"), "with", "add `with.client_secret` or `with.certificate`"),
        ("preset: entra, with: {client_id: c, client_secret: s}".to_owned(), "with", "`tenant_id` is missing"),
        (format!("{ENTRA}, client_secrte: s}}"), "with.client_secrte", "did you mean `client_secret`"),
        (format!("{ENTRA}, client_secret: ''}}"), "with.client_secret", "this is empty"),
        (format!("{ENTRA}, client_secret: s, private_key: k}}"), "with.private_key", "keep one of them"),
        (format!("{ENTRA}, certificate: x}}"), "with", "`private_key` is missing"),
        (format!("{ENTRA}, certificate: x, private_key: hunter2}}"), "with.private_key", "not PEM text"),
        (format!("{ENTRA}, client_secret: s}}, token: t"), "token", "keep only one"),
        (format!("{ENTRA}, client_secret: s}}, streams: [signins]"), "streams.0", "did you mean `sign_ins`"),
        (format!("{ENTRA}, client_secret: s}}, streams: [sign_ins, SIGN_INS]"), "streams.1", "listed twice"),
        (format!("{ENTRA}, client_secret: s}}, streams: []"), "streams", "this is empty"),
        (format!("{ENTRA}, client_secret: s}}, streams: ['${{S}}']"), "streams.0", "write it out"),
        (
            format!("{ENTRA}, client_secret: s}}, streams: [{{name: sign_ins, pace: 1/1s}}]"),
            "streams.0.pace",
            "move it up",
        ),
        (format!("{ENTRA}, client_secret: s}}, streams: [{{name: sign_ins, lookbak: 1h}}]"), "streams.0", "`lookback`"),
        (format!("{ENTRA}, client_secret: s}}, url: 'https://a/v1.0/x'"), "url", "write only the origin"),
        (format!("{google} hunter2}}"), "with.service_account", "give the whole text of the file"),
        ("preset: duo, with: {integration_key: i, secret_key: s}".to_owned(), "", "`url` is missing"),
        ("preset: github_audit, token: t".to_owned(), "", "add `url` or `with.org` or `with.enterprise`"),
        ("preset: slack_audit, token: t, with: {team: x}".to_owned(), "with.team", "nothing uses this input"),
        ("preset: box, streams: [all]".to_owned(), "streams.0", "it reads one log"),
        (format!("{OWN}}}, with: {{a: 1}}, query: {{x: '{{{{a}}}}', y: '{{{{b}}}}'}}"), "with", "`b` is missing"),
        (format!("{ENTRA}, client_secret: s}}, streams: [{{name: signins, lookback: 1h}}]"), "streams.0", "`sign_ins`"),
        (format!("{ENTRA}, client_secret: '{{{{client_id}}}}'}}"), "with.client_secret", "cannot hold another"),
        (format!("{OWN}}}, streams: [one], query: {{x: '{{{{my-team}}}}'}}"), "with", "`my-team` is missing"),
        (format!("{OWN}}}, streams: [one, two]"), "streams", "would ask for the same"),
        (format!("{OWN}}}, streams: ['a:b']"), "streams.0", "letters, digits"),
    ] {
        let error = parse(&settings).unwrap_err();
        let place = format!("t.yaml:2: sources.api{}{key}: ", if key.is_empty() { "" } else { "." });
        assert!(
            error.starts_with(&place) && error.contains(words) && !error.contains("hunter2"),
            "{settings}: {error}"
        );
    }
}

#[test]
fn a_key_for_logins_windows_or_manners_that_cannot_work_is_an_error() {
    let token = "paging: {type: token, header: X-Next, param: p";
    for (settings, key) in [
        (format!("{OWN}}}, pace: 100"), "pace"),
        (format!("{OWN}}}, pace: 0/1m"), "pace"),
        (format!("{OWN}, format: yyyy-MM-dd}}"), "watermark.format"),
        (format!("{OWN}, format: '%m-%d'}}"), "watermark.format"),
        (format!("{OWN}, format: '%F', until_param: to, max_span: 2d}}"), "watermark.max_span"),
        (format!("{OWN}, within_retention: true}}"), "watermark.within_retention"),
        (format!("{OWN}, restart_before: 1d}}"), "watermark.restart_before"),
        (format!("{OWN}}}, {token}, max_rows: 100}}"), "paging.max_rows"),
        (format!("{OWN}}}, {token}, loses_ties: true}}"), "paging.loses_ties"),
        (format!("{OWN}}}, paging: {{type: offset, token_as: list}}"), "paging.token_as"),
        (format!("{OWN}}}, {token}}}, fetch: {{from: link}}"), "fetch"),
        (format!("{OWN}}}, errors: [{{means: throttled}}]"), "errors.0.means"),
        (format!("{OWN}}}, errors: [{{status: 400, means: needs_setup}}]"), "errors.0.means"),
        (format!("{OWN}}}, query_in_links: nope"), "query_in_links"),
        (format!("{OWN}}}, token_header: X-Key"), "token_header"),
        (format!("{OWN}}}, hmac: {{key: k, message: '{{verb}}', username: u}}"), "hmac.message"),
        (format!("{OWN}}}, hmac: {{key: k, message: m, headers: {{A: b}}}}"), "hmac.headers"),
        (format!("{OWN}}}, hmac: {{key: k, message: '{{body-sha256}}', username: u}}"), "hmac.message"),
        (format!("{OWN}}}, hmac: {{key: k, message: m, headers: {{A B: '{{signature}}'}}}}"), "hmac.headers.A B"),
        (
            format!("{OWN}}}, token: t, hmac: {{key: k, message: m, headers: {{Authorization: '{{signature}}'}}}}"),
            "token",
        ),
        (format!("{ENTRA}, client_secret: s}}, oauth2: {{fields: {{grant_type: x}}}}"), "oauth2.fields.grant_type"),
        (format!("{OWN}}}, oauth2: {{token_url: 'https://a', client_id: c}}"), "oauth2"),
        (
            format!("{OWN}}}, oauth2: {{token_url: 'https://a', client_id: c, jwt: {{private_key: '{{}}'}}}}"),
            "oauth2.jwt.private_key",
        ),
    ] {
        let error = parse(&settings).unwrap_err();
        assert!(error.starts_with(&format!("t.yaml:2: sources.api.{key}: ")), "{settings}: {error}");
    }
}

#[test]
fn an_input_stays_one_segment_of_a_path_and_braces_stay_text_where_no_input_is_meant() {
    let config = parse("preset: gitlab, token: t, with: {group: ' a/b?c '}").unwrap();
    assert_eq!(config.url().as_str(), "https://gitlab.com/api/v4/groups/a%2Fb%3Fc/audit_events");
    let config = parse(&format!("{OWN}}}, query: {{q: '{{{{origin}}}} {{{{a}}}}'}}")).unwrap();
    assert_eq!(config.parameters(), [("q".to_owned(), "{{origin}} {{a}}".to_owned())]);
}

#[test]
fn a_value_that_is_glued_to_its_key_is_not_quoted() {
    let error = parse(&format!("{ENTRA}, client_secret:hunter2}}")).unwrap_err();
    assert_eq!(error, "t.yaml:2: put a space after `client_secret:`");
}

#[test]
fn a_secret_input_goes_over_no_plain_http() {
    let error = parse("preset: duo, url: 'http://a', with: {integration_key: i, secret_key: s}").unwrap_err();
    assert!(error.contains("allow_http"), "{error}");
}
