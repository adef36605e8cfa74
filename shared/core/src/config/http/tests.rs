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
