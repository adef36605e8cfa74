//! What a request proves itself with: a signature by the master key, or an Entra ID token.

use std::sync::OnceLock;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tidemark_core::config::{CosmosConfig, EntraConfig};
use tidemark_core::model::{Fault, Secret};
use tidemark_core::net::{Authenticator, Grant, Http, Tokens};
use url::form_urlencoded::byte_serialize;

pub(crate) enum Credentials {
    /// `None` if it is not base64.
    Key(Option<Box<hmac::Key>>),
    Entra {
        application: Box<Grant>,
        tokens: Tokens,
        /// A run replaces one token, so that a 401 from every range is not a login for every range.
        first_refused: OnceLock<Secret>,
    },
}

/// Good for one request.
pub(crate) struct Proof {
    kind: &'static str,
    value: Secret,
    pub date: String,
}

pub(crate) struct Signer<'a> {
    credentials: &'a Credentials,
    http: &'a Http,
    kind: &'a str,
    link: &'a str,
}

impl Authenticator for Signer<'_> {
    type Credential = Proof;

    async fn credential(&self) -> Result<Proof, Fault> {
        let date = http_date(self.http.signing_time());
        let (kind, value) = match self.credentials {
            Credentials::Key(None) => {
                return Err(Fault::Failed("`key` is not base64; copy it from the account's Keys page".into()));
            }
            Credentials::Key(Some(key)) => ("master", Secret::new(sign(key, self.kind, self.link, &date))),
            Credentials::Entra { application, tokens, first_refused } => {
                ("aad", tokens.get(self.http, application, first_refused.get()).await?.value)
            }
        };
        Ok(Proof { kind, value, date })
    }

    async fn renewed(&self, refused: &Proof) -> Result<Option<Proof>, Fault> {
        let Credentials::Entra { first_refused, .. } = self.credentials else { return Ok(None) };
        let is_the_first = *first_refused.get_or_init(|| refused.value.clone()) == refused.value;
        if is_the_first { self.credential().await.map(Some) } else { Ok(None) }
    }
}

impl Credentials {
    pub(crate) fn new(http: &Http, config: &CosmosConfig, tokens: Tokens) -> Self {
        if let Some(entra) = &config.entra {
            return Self::Entra {
                application: application(entra, config).into(),
                tokens,
                first_refused: OnceLock::new(),
            };
        }
        Self::Key(config.key.as_ref().and_then(|key| {
            http.hide(key);
            signing_key(key.expose()).map(Box::new)
        }))
    }

    /// For reading resources of type `kind` under `link`.
    pub(crate) fn signer<'a>(&'a self, http: &'a Http, kind: &'a str, link: &'a str) -> Signer<'a> {
        Signer { credentials: self, http, kind, link }
    }

    /// The remedy for a 401 or a 403.
    pub(crate) fn advice(&self) -> &'static str {
        match self {
            Self::Key(_) => "check `key`, that the account allows keys and this address, and this machine's clock",
            Self::Entra { .. } => {
                "check that the application has the role Cosmos DB Built-in Data Reader, the account's firewall, and \
                 that `entra.scope` is one that the account takes"
            }
        }
    }
}

impl Proof {
    /// The value of `Authorization`.
    pub(crate) fn header(&self) -> String {
        byte_serialize(format!("type={}&ver=1.0&sig={}", self.kind, self.value.expose()).as_bytes()).collect()
    }

    /// An error's body without this proof. A signature changes every second, too often for [`Http::hide`].
    pub(crate) fn removed_from(&self, body: &[u8]) -> String {
        let plain = self.value.expose();
        let forms = [plain.to_owned(), plain.replace('/', "\\/"), byte_serialize(plain.as_bytes()).collect()];
        forms.iter().fold(String::from_utf8_lossy(body).into_owned(), |text, form| text.replace(form, "[secret]"))
    }
}

pub(crate) fn http_date(time: jiff::Timestamp) -> String {
    time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()
}

fn application(entra: &EntraConfig, config: &CosmosConfig) -> Grant {
    let (token_url, scope) = (entra.token_url(config.endpoint()), entra.scope(config.endpoint()));
    Grant::of_client(token_url, entra.client_id.trim(), entra.client_secret.clone(), &scope)
}

fn signing_key(base64: &str) -> Option<hmac::Key> {
    Some(hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(base64.trim()).ok()?))
}

fn sign(key: &hmac::Key, kind: &str, link: &str, date: &str) -> String {
    let text = format!("get\n{kind}\n{link}\n{}\n\n", date.to_ascii_lowercase());
    BASE64_STANDARD.encode(hmac::sign(key, text.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_matches_the_published_vector() {
        let key = "dsZQi3KtZmCv1ljt3VNWNm7sQUF1y5rJfC6kv5JiwvW0EndXdDku/dkKBp8/ufDToSxLzR4y+O/0H/t4bQtVNw==";
        let signature = sign(&signing_key(key).unwrap(), "dbs", "dbs/ToDoList", "Thu, 27 Apr 2017 00:51:12 GMT");
        assert_eq!(signature, "c09PEVJrgp2uQRkr934kFbTqhByc7TVr3OHyqlu+c+c=");
        assert_eq!(
            Proof { kind: "master", value: Secret::new(signature), date: String::new() }.header(),
            "type%3Dmaster%26ver%3D1.0%26sig%3Dc09PEVJrgp2uQRkr934kFbTqhByc7TVr3OHyqlu%2Bc%2Bc%3D"
        );
    }
}
