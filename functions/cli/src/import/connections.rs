//! The `salesforce` and `sink.loki` blocks.

use serde_json::{Map, Value, json};
use tidemark_core::config::needs_allow_http;

use super::block::{Block, Notes};

pub(super) fn org(mut old: Block<'_>) -> Result<Value, String> {
    let (login_url, environment) = match old.take("login_url") {
        Some(url) => (url, old.take("environment")),
        None => {
            let environment = old.decided("environment")?;
            let host = if environment.as_deref() == Some("sandbox") { "test" } else { "login" };
            (format!("https://{host}.salesforce.com").into(), environment.map(Value::from))
        }
    };
    let mut org = json!({"login_url": login_url});
    old.carry("client_id", &mut org, "client_id");
    let secret = match old.decided("auth_mode")?.as_deref() {
        None | Some("jwt_bearer") => {
            old.carry("username", &mut org, "username");
            "private_key"
        }
        Some("client_credentials") => "client_secret",
        Some(_) => return Err(old.error("auth_mode", "this takes jwt_bearer or client_credentials")),
    };
    let advice = format!("this is missing; set it or `{secret}_file`, or export the SF2LOKI_ variable that gives it");
    org[secret] = old.secret(secret)?.ok_or_else(|| old.error(secret, &advice))?;
    org["api_version"] = old.take("api_version").unwrap_or("60.0".into());
    org["environment"] = environment.unwrap_or("production".into());
    Ok(org)
}

/// The source for `salesforce.limits`, if that is enabled.
pub(super) fn limits(mut old: Block<'_>, org: &str) -> Result<Option<Value>, String> {
    let mut source = json!({"type": "limits", "org": org});
    old.carry("poll_interval", &mut source, "every");
    Ok(old.flag("enabled")?.unwrap_or(false).then_some(source))
}

pub(super) fn loki(mut old: Block<'_>) -> Result<Value, String> {
    let mut loki = json!({});
    old.carry("url", &mut loki, "url");
    match (old.secret("auth_token")?, old.take("tenant_id")) {
        (Some(token), Some(user)) => (loki["username"], loki["password"]) = (user, token),
        (Some(token), None) => {
            old.note("auth_token", "with no `tenant_id` to be the user, it is sent as a bearer token");
            loki["bearer_token"] = token;
        }
        (None, Some(tenant)) => loki["tenant"] = tenant,
        (None, None) => {}
    }
    // Dashboards and alerts select by these.
    loki["labels"] = json!({"job": "sf2loki", "service_name": "sf2loki"});
    match old.take("labels") {
        Some(Value::Object(labels)) => labels.into_iter().for_each(|(name, value)| loki["labels"][name] = value),
        Some(_) => return Err(old.error("labels", "this takes `name: value` lines; write them into the file")),
        None => {}
    }
    let mut batch = old.block("batch")?;
    match limit(&mut batch, "max_line_bytes") {
        Some(Value::Null) => batch.note("max_line_bytes", "lines cannot be unlimited; set `loki.max_line_bytes`"),
        Some(bytes) => loki["max_line_bytes"] = bytes,
        None => {}
    }
    let mut egress = old.block("egress")?;
    for (key, ours) in [("max_bytes_per_second", "max_bytes_per_second"), ("daily_byte_budget", "max_bytes_per_day")] {
        if let Some(bytes) = limit(&mut egress, key).filter(|bytes| !bytes.is_null()) {
            loki[ours] = bytes;
        }
    }
    if egress.decided("budget_action")?.is_some_and(|action| action != "pause") {
        egress.note(
            "budget_action",
            "Tidemark never drops to meet a budget: feeds pause, or with an `archive` the rest is owed",
        );
    }
    Ok(loki)
}

/// sf2loki sends a credential wherever it is told to, and Tidemark only where `allow_http` says so.
pub(super) fn allow_http_as_before(config: &mut Value, notes: &Notes) {
    let is_in_clear = |url: &Value| url.as_str().is_some_and(needs_allow_http);
    let allow = |block: &mut Value, path: &str| {
        block["allow_http"] = json!(true);
        let why = "is set, since a credential goes to an http:// URL, unencrypted; use https:// and remove it";
        notes.add(&format!("{path}.allow_http"), why);
    };
    let loki = &mut config["loki"];
    if is_in_clear(&loki["url"]) && ["password", "bearer_token"].iter().any(|key| loki.get(key).is_some()) {
        allow(loki, "loki");
    }
    let sources = config["sources"].as_object().cloned().unwrap_or_default();
    for (name, org) in config["orgs"].as_object_mut().into_iter().flatten() {
        let endpoints = sources.values().filter(|source| source["org"] == **name).map(|source| &source["endpoint"]);
        if endpoints.chain([&org["login_url"]]).any(is_in_clear) {
            allow(org, &format!("orgs.{name}"));
        }
    }
}

/// A whole number, or null for 0, which is no limit.
fn limit(block: &mut Block<'_>, key: &str) -> Option<Value> {
    let written = block.take(key)?;
    Some(match written.as_str().and_then(|text| text.replace('_', "").parse::<f64>().ok()) {
        Some(0.0) => Value::Null,
        Some(number) if number > 0.0 => (number.ceil() as u64).into(),
        _ => written,
    })
}

/// Says `environment` once, under `loki.labels`, unless the orgs differ in it.
pub(super) fn share_environment(orgs: &mut Map<String, Value>, loki: &mut Value) {
    let first = orgs.values().next().map(|org| org["environment"].clone()).unwrap_or_default();
    if loki["labels"].get("environment").is_none() {
        if orgs.values().any(|org| org["environment"] != first) {
            return;
        }
        loki["labels"]["environment"] = first;
    }
    for org in orgs.values_mut().filter_map(Value::as_object_mut) {
        org.shift_remove("environment");
    }
}
