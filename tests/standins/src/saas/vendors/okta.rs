//! Okta's System Log, read with an API token or by a service app that signs its logins.

use http::Method;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::Vendor;
use crate::api;
use crate::saas::account::CLIENT_ID;
use crate::saas::call::Call;
use crate::saas::log::Row;
use crate::saas::login::dpop;
use crate::saas::login::grant::Grant;
use crate::saas::meter::{Limit, X_RATE_LIMIT};
use crate::saas::refusal::{Answer, Refusal, ok};
use crate::saas::time::{days, rfc3339, written};
use crate::saas::{Trap, borrowed};

const OLDEST_SINCE: SignedDuration = days(180);

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    streams_with_status: &[""],
    traps: &[Trap::QueryTimeout, Trap::NonceRotates],
    days_kept: Some(90),
    cursors_expire: true,
    borrowed: Some(|row, _, _| borrowed::item(row, &write(row))),
    login_paths: || vec!["/oauth2/v1/token".into()],
    log_in,
    admit: |call| match call.credential("DPoP") {
        Some(token) => dpop::admit(call, token),
        None => call.admit_either_token("SSWS"),
    },
    serve,
    error: |refusal| {
        let code = refusal.code.unwrap_or(match refusal.status {
            401 => "E0000011",
            404 => "E0000007",
            429 => "E0000047",
            _ => "E0000001",
        });
        json!({"errorCode": code, "errorSummary": refusal.why, "errorLink": code, "errorCauses": []})
    },
    // The limit depends on the plan.
    limit: Limit::per_seconds(60, 60),
    rate_headers: |_, usage| usage.announce(X_RATE_LIMIT, usage.reset_second()),
    ..Vendor::USUAL
};

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::form(call)?;
    grant.allow("client_id", &[CLIENT_ID])?;
    let assertion = grant.client_assertion(call, &["RS256", "RS384", "RS512", "ES256"], 3600)?;
    assertion.check_key_id(false).map_err(|why| Refusal::oauth("invalid_client", why))?;
    // An attempt that ends in a challenge for a nonce uses its assertion up too.
    if assertion.text("jti").is_ok_and(|id| !call.state.logins.is_new_assertion(id)) {
        return Err(Refusal::oauth("invalid_client", "The client_assertion token has already been used."));
    }
    grant.expect("scope", &["okta.logs.read"])?;
    grant.finish()?;
    let key = dpop::key_for_login(call)?;
    let mut reply = call.issue_bound(3600, key);
    reply["scope"] = json!("okta.logs.read");
    ok(reply)
}

fn serve(call: &mut Call) -> Answer {
    call.route(Method::GET, &["/api/v1/logs"])?;
    if call.read("since", rfc3339)?.is_some_and(|since| since < call.now - OLDEST_SINCE) {
        return Err(
            Refusal::bad_request("The since parameter is over 180 days prior to the current day").code("E0000053")
        );
    }
    if call.springs(Trap::QueryTimeout) {
        return Err(Refusal::expected(500, "Your last request took too long to complete").code("E0000009"));
    }
    borrowed::list(call, 0, api::Vendor::Okta.settings())
}

fn write(row: &Row) -> Value {
    json!({
        "uuid": row.guid(),
        "published": written(row.time, 3),
        "eventType": "user.session.start",
        "version": "0",
        "severity": row.outcome("INFO", "WARN"),
        "displayMessage": row.probe(),
        "actor": {"id": format!("00u{}", row.user_id()), "type": "User", "alternateId": row.email()},
        "client": {"ipAddress": row.address()},
        "outcome": {
            "result": row.outcome("SUCCESS", "FAILURE"),
            "reason": row.outcome(None, Some("INVALID_CREDENTIALS")),
        },
    })
}
