//! Requests that are signed with a shared key.

use std::collections::BTreeMap;

use aws_lc_rs::{digest, hmac};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Request;
use crate::model::{Fault, Secret};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'~').remove(b'-');

/// The `hmac:` block.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hmac {
    /// The shared key, as text.
    pub(crate) key: Secret,
    /// Default `sha256`.
    #[serde(default)]
    algorithm: Algorithm,
    /// What is signed. `{method}`, `{host}`, `{path}`, `{query}`, `{sorted_query}`, `{body}`, `{body_hash}`, `{date}`, `{seconds}` and `{milliseconds}` are filled in for each try.
    pub(crate) message: String,
    /// How the signature is written. Default `hex`.
    #[serde(default)]
    encoding: Encoding,
    /// Headers to send, in which `{signature}` is filled in too.
    #[serde(default)]
    pub(crate) headers: BTreeMap<String, String>,
    /// Sends basic authentication with this name, and the signature as its password.
    pub(crate) username: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Algorithm {
    Sha1,
    #[default]
    Sha256,
    Sha512,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Encoding {
    #[default]
    Hex,
    Base64,
}

impl Hmac {
    /// Gives the signature in each form in which it is sent.
    pub fn sign(&self, request: &mut Request, now: Timestamp) -> Result<Vec<Secret>, Fault> {
        let part = |name: &str| self.part(name, request, now);
        let key = hmac::Key::new(self.algorithm(), self.key.expose().as_bytes());
        let tag = hmac::sign(&key, fill(&self.message, part).as_bytes());
        let signature = match self.encoding {
            Encoding::Hex => hex::encode(tag),
            Encoding::Base64 => BASE64_STANDARD.encode(tag),
        };
        let part = |name: &str| if name == "signature" { Some(signature.clone()) } else { part(name) };
        let written = self.headers.iter().map(|(name, it)| (name.as_str(), fill(it, part), it.contains("{signature}")));
        let pair = self.username.as_ref().map(|name| BASE64_STANDARD.encode(format!("{name}:{signature}")));
        let basic = pair.iter().map(|pair| (AUTHORIZATION.as_str(), format!("Basic {pair}"), true));
        for (name, value, is_secret) in Vec::from_iter(written.chain(basic)) {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) =
                header.ok_or_else(|| Fault::Failed(format!("`hmac.headers.{name}` is no valid header; correct it")))?;
            value.set_sensitive(is_secret);
            request.headers_mut().insert(name, value);
        }
        Ok(pair.into_iter().chain([signature]).map(Secret::new).collect())
    }

    /// Its headers that are the same in every request.
    pub(crate) fn fixed_headers(&self) -> impl Iterator<Item = (String, String)> {
        self.headers.clone().into_iter().filter(|(_, value)| !value.contains('{'))
    }

    /// The first `{name}` in a template that stands for nothing.
    pub(crate) fn unknown_part<'t>(&self, template: &'t str) -> Option<&'t str> {
        let names = template.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let is_of_a_name = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
        let is_a_name = |name: &&str| name.starts_with(char::is_alphabetic) && name.chars().all(is_of_a_name);
        names.filter(is_a_name).find(|name| self.part(name, &Request::default(), Timestamp::UNIX_EPOCH).is_none())
    }

    fn algorithm(&self) -> hmac::Algorithm {
        match self.algorithm {
            Algorithm::Sha1 => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            Algorithm::Sha256 => hmac::HMAC_SHA256,
            Algorithm::Sha512 => hmac::HMAC_SHA512,
        }
    }

    fn part(&self, name: &str, request: &Request, now: Timestamp) -> Option<String> {
        let (uri, query) = (request.uri(), request.uri().query().unwrap_or_default());
        Some(match name {
            "method" => request.method().to_string(),
            "host" => uri.authority().map(|host| host.as_str().to_ascii_lowercase()).unwrap_or_default(),
            "path" => uri.path().to_owned(),
            "query" => query.to_owned(),
            "sorted_query" => sorted(query),
            "body" => String::from_utf8_lossy(request.body()).into_owned(),
            "body_hash" => hex::encode(digest::digest(self.algorithm().digest_algorithm(), request.body())),
            "date" => now.strftime("%a, %d %b %Y %H:%M:%S -0000").to_string(),
            "seconds" => now.as_second().to_string(),
            "milliseconds" => now.as_millisecond().to_string(),
            _ => return None,
        })
    }
}

/// In one pass, so that a part which holds braces stays as it is.
fn fill(template: &str, part: impl Fn(&str) -> Option<String>) -> String {
    let mut pieces = template.split('{');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |filled, piece| {
        let known = piece.split_once('}').and_then(|(name, rest)| Some(part(name)? + rest));
        filled + &known.unwrap_or_else(|| format!("{{{piece}"))
    })
}

/// By name and then by value, each escaped as RFC 3986 has it.
fn sorted(query: &str) -> String {
    let escape = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
    let pairs = url::form_urlencoded::parse(query.as_bytes()).map(|(name, value)| [escape(&name), escape(&value)]);
    let mut pairs = Vec::from_iter(pairs);
    pairs.sort_unstable();
    Vec::from_iter(pairs.iter().map(|pair| pair.join("="))).join("&")
}
