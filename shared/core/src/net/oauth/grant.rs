//! The request for a token.

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::{Assertion, SentAs};
use crate::model::{Fault, Secret};
use crate::net::{Http, Request, request};

/// What a token is asked for with.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub(crate) token_url: Url,
    /// By default it follows from the credentials.
    pub(crate) grant_type: Option<String>,
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<Secret>,
    pub(crate) refresh_token: Option<Secret>,
    pub(crate) assertion: Option<Assertion>,
    /// Further fields, such as `scope`.
    pub(crate) fields: Vec<(String, Secret)>,
    /// Sends the id and the secret as basic authentication, not in the body.
    pub(crate) as_basic_auth: bool,
    pub(crate) as_json: bool,
    pub(crate) uses_dpop: bool,
    /// Where the reply has the token, if not in `access_token`.
    pub(crate) token_field: Option<String>,
}

impl Grant {
    pub fn of_client(token_url: Url, client_id: &str, client_secret: Secret, scope: &str) -> Self {
        Self {
            token_url,
            grant_type: None,
            client_id: Some(client_id.to_owned()),
            client_secret: Some(client_secret),
            refresh_token: None,
            assertion: None,
            fields: vec![("scope".to_owned(), Secret::new(scope))],
            as_basic_auth: false,
            as_json: false,
            uses_dpop: false,
            token_field: None,
        }
    }

    pub fn token_url(&self) -> &Url {
        &self.token_url
    }

    fn grant_type(&self) -> Option<&str> {
        self.grant_type.as_deref().or(match self.assertion.as_ref().map(|assertion| assertion.sent_as) {
            _ if self.refresh_token.is_some() => Some("refresh_token"),
            Some(SentAs::Grant) => Some("urn:ietf:params:oauth:grant-type:jwt-bearer"),
            Some(SentAs::Bearer) => None,
            Some(SentAs::ClientAssertion) | None => Some("client_credentials"),
        })
    }

    pub(super) fn request(&self, http: &Http) -> Result<Request, Fault> {
        self.client_secret.iter().chain(&self.refresh_token).for_each(|secret| http.hide(secret));
        let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
        let mut pairs = Vec::from_iter(self.grant_type().map(|name| ("grant_type", name)));
        pairs.extend(self.fields.iter().map(|(name, value)| (name.as_str(), value.expose())));
        pairs.extend(self.refresh_token.iter().map(|token| ("refresh_token", token.expose())));
        match (&self.client_id, &self.client_secret) {
            (Some(id), Some(secret)) if self.as_basic_auth => {
                // RFC 6749, section 2.3.1.
                let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                headers.insert(AUTHORIZATION, http.basic_auth(&encode(id), &Secret::new(encode(secret.expose())))?);
            }
            (id, secret) => {
                pairs.extend(id.iter().map(|id| ("client_id", id.as_str())));
                pairs.extend(secret.iter().map(|secret| ("client_secret", secret.expose())));
            }
        }
        let signed =
            self.assertion.as_ref().map(|it| it.signed(http, self).map(|jwt| (it.sent_as, jwt))).transpose()?;
        match &signed {
            Some((SentAs::ClientAssertion, jwt)) => pairs.extend([
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", jwt.expose()),
            ]),
            Some((SentAs::Grant, jwt)) => pairs.push(("assertion", jwt.expose())),
            Some((SentAs::Bearer, jwt)) => headers.extend([(AUTHORIZATION, http.secret_header("Bearer ", jwt)?)]),
            None => {}
        }
        let (media_type, body) = match self.as_json {
            true => ("application/json", Value::from_iter(pairs).to_string()),
            false => {
                let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
                ("application/x-www-form-urlencoded", form)
            }
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        request(Method::POST, &self.token_url, headers, body.into())
    }

    /// What to check when it is refused.
    pub(super) fn advice(&self) -> &'static str {
        match self {
            Self { assertion: Some(_), .. } => {
                "check the token URL, the ids, the key, what the client has been granted, and this machine's clock"
            }
            Self { refresh_token: Some(_), .. } => {
                "check the token URL, the client's id and secret, and that the refresh token has not expired"
            }
            _ => "check the token URL, the client's id and secret, and the scope",
        }
    }
}
