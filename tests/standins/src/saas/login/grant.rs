//! A request to a token endpoint.

use std::collections::BTreeMap;

use http::Method;
use serde_json::{Map, Value};
use url::form_urlencoded;

use super::jwt::Jwt;
use crate::saas::account::{CLIENT_ID, CLIENT_SECRET};
use crate::saas::call::Call;
use crate::saas::refusal::{Checked, Refusal};
use crate::service::request::{form_value, media_type};

const FORM: &str = "application/x-www-form-urlencoded";
const CLIENT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// Where a vendor takes the client's id and secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::saas) enum Secret {
    InBody,
    AsBasic,
    EitherWay,
}

/// The fields of a request. Each check takes those that it reads, and [`Self::finish`] refuses what is left.
pub(in crate::saas) struct Grant(BTreeMap<String, String>);

fn malformed(why: impl Into<String>) -> Refusal {
    Refusal::oauth("invalid_request", why)
}

impl Grant {
    pub(in crate::saas) fn form(call: &Call) -> Checked<Self> {
        if !call.params.is_empty() || media_type(call.request) != Some(FORM) {
            return Err(malformed("the fields belong in a form"));
        }
        Self::form_or_query(call)
    }

    pub(in crate::saas) fn form_or_query(call: &Call) -> Checked<Self> {
        let body = call.request.body();
        if !body.is_empty() && media_type(call.request) != Some(FORM) {
            return Err(malformed("the body is not a form"));
        }
        Self::of(call, form_urlencoded::parse(body).into_owned().chain(call.params.clone()))
    }

    pub(in crate::saas) fn json(call: &Call) -> Checked<Self> {
        let is_json = call.params.is_empty() && media_type(call.request) == Some("application/json");
        let object = serde_json::from_slice::<Map<_, _>>(call.request.body()).ok().filter(|_| is_json);
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let object = object.ok_or_else(|| malformed("the fields belong in a JSON object"))?;
        Self::of(call, object.into_iter().map(|(name, value)| (name, text(value))))
    }

    pub(in crate::saas) fn json_or_form(call: &Call) -> Checked<Self> {
        if media_type(call.request) == Some(FORM) { Self::form(call) } else { Self::json(call) }
    }

    fn of(call: &Call, pairs: impl Iterator<Item = (String, String)>) -> Checked<Self> {
        if call.request.method() != Method::POST {
            return Err(malformed("use POST").with_status(405));
        }
        let mut fields = BTreeMap::new();
        for (name, value) in pairs {
            if fields.insert(name.clone(), value).is_some() {
                return Err(malformed(format!("`{name}` is given twice")));
            }
        }
        Ok(Self(fields))
    }

    pub(in crate::saas) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(in crate::saas) fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// The field must have one of these values.
    pub(in crate::saas) fn expect(&mut self, name: &str, values: &[&str]) -> Checked {
        if self.take(name).is_some_and(|value| values.contains(&value.as_str())) {
            return Ok(());
        }
        let error = match name {
            "grant_type" => "unsupported_grant_type",
            "scope" => "invalid_scope",
            "client_id" => "invalid_client",
            _ => "invalid_request",
        };
        Err(Refusal::oauth(error, format!("`{name}` must be one of {values:?}")))
    }

    /// As [`Self::expect`], but the field may be left out.
    pub(in crate::saas) fn allow(&mut self, name: &str, values: &[&str]) -> Checked {
        if self.get(name).is_some() { self.expect(name, values) } else { Ok(()) }
    }

    pub(in crate::saas) fn client(&mut self, call: &Call, secret: Secret) -> Checked {
        // RFC 6749 has the client form-encode its secret for Basic, and many do not.
        let decoded = |text: &str| form_value(format!("value={text}").as_bytes(), "value").unwrap_or_default();
        let id = self.take("client_id");
        // It also allows only one way to authenticate in a request.
        let is_known = match (call.basic(), self.take("client_secret")) {
            (None, Some(shown)) if secret != Secret::AsBasic => {
                id.as_deref() == Some(CLIENT_ID) && shown == CLIENT_SECRET
            }
            (Some((user, shown)), None) if secret != Secret::InBody => {
                let is_client = user == CLIENT_ID && id.is_none_or(|id| id == user);
                is_client && (shown == CLIENT_SECRET || decoded(&shown) == CLIENT_SECRET)
            }
            _ => false,
        };
        let why = "the client's id or secret is wrong, or in the wrong place";
        if is_known { Ok(()) } else { Err(Refusal::oauth("invalid_client", why)) }
    }

    pub(in crate::saas) fn client_credentials(&mut self, call: &Call, secret: Secret) -> Checked {
        self.expect("grant_type", &["client_credentials"])?;
        self.client(call, secret)
    }

    pub(in crate::saas) fn refresh(&mut self, call: &Call, secret: Secret) -> Checked {
        self.expect("grant_type", &["refresh_token"])?;
        self.client(call, secret)?;
        if self.take("refresh_token") != Some(call.state.logins.refresh_token()) {
            return Err(Refusal::oauth("invalid_grant", "the refresh token is wrong or has been replaced"));
        }
        Ok(())
    }

    /// An assertion of RFC 7523 in place of a secret, signed by one of these algorithms, and good for at most so long.
    pub(in crate::saas) fn client_assertion(&mut self, call: &Call, algorithms: &[&str], seconds: i64) -> Checked<Jwt> {
        self.expect("grant_type", &["client_credentials"])?;
        self.expect("client_assertion_type", &[CLIENT_ASSERTION])?;
        let text = self.take("client_assertion").unwrap_or_default();
        let check = || {
            let jwt = Jwt::signed_by_account(&text, algorithms)?;
            jwt.expect("iss", &[CLIENT_ID])?;
            jwt.expect("sub", &[CLIENT_ID])?;
            jwt.expect("aud", &[&call.url()])?;
            jwt.check_times(call.now, seconds)?;
            Ok(jwt)
        };
        check().map_err(|why: String| Refusal::oauth("invalid_client", why))
    }

    pub(in crate::saas) fn finish(self) -> Checked {
        self.0.keys().next().map_or(Ok(()), |name| Err(malformed(format!("unknown field `{name}`"))))
    }
}
