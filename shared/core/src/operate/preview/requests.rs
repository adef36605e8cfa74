//! Requests as they may be shown: with no secret, and no value that the transforms hide.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::config::{HttpConfig, SourceConfig};
use crate::model::time::parse_time;
use crate::net::{Aspect, Exchange, Request, Runtime, header_text};

const SECRET: &str = "[secret]";
const HIDDEN: &str = "[hidden]";
pub(super) const LONGEST_PART: usize = 4000;
/// The fields of a login form that are no credential.
const PUBLIC_IN_A_FORM: [&str; 5] = ["grant_type", "scope", "client_id", "audience", "resource"];
/// What stands between the words of a URL, a query or a body.
const SEPARATORS: &str = " /?&=,'\"(){}[]<>";

/// One request, and what the source made of the reply.
#[derive(Debug, Serialize)]
pub struct Asked {
    pub method: String,
    /// With its escapes taken off.
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub body: Option<String>,
    pub status: Option<u16>,
    pub error: Option<String>,
    pub records: u64,
    /// Of those, how many took a time that is not their own.
    pub records_without_time: u64,
    pub found: BTreeMap<Aspect, String>,
}

pub(super) struct Veil<'a> {
    runtime: &'a Runtime,
    source: &'a SourceConfig,
    /// The words of the requests that came before any record, and so cannot be from one.
    innocent: BTreeSet<String>,
    has_had_records: bool,
    /// The [`plain_words`] that the transforms have taken out of a record.
    hidden: BTreeSet<String>,
}

/// A small number or a time, in one spelling. A request may show these, unless a transform has hidden the same.
fn plain_word(word: &str) -> Option<String> {
    let is_a_count = (1..5).contains(&word.len()) && word.bytes().all(|it| it.is_ascii_digit());
    is_a_count.then(|| word.to_owned()).or_else(|| Some(parse_time(word).ok()?.to_string()))
}

pub(super) fn plain_words(json: &str) -> BTreeSet<String> {
    json.split(|it| SEPARATORS.contains(it)).filter_map(|word| plain_word(word.trim_start_matches(':'))).collect()
}

impl<'a> Veil<'a> {
    pub(super) fn new(runtime: &'a Runtime, source: &'a SourceConfig, hidden: BTreeSet<String>) -> Self {
        Self { runtime, source, innocent: BTreeSet::new(), has_had_records: false, hidden }
    }

    pub(super) fn over(mut self, exchanges: Vec<Exchange>) -> Vec<Asked> {
        let show = |Exchange { request, answer, found, records, timeless }| {
            let headers = request.headers().iter().map(|(name, value)| {
                let text = String::from_utf8_lossy(value.as_bytes());
                let is_secret = value.is_sensitive() || HttpConfig::may_be_credential(name.as_str(), &text);
                (name.to_string(), if is_secret { SECRET.to_owned() } else { self.shown(&text) })
            });
            let asked = Asked {
                method: request.method().to_string(),
                headers: headers.collect(),
                url: self.shown(&url_of(&request)),
                body: body_of(&request).map(|body| self.shown(&body)),
                status: answer.clone().and_then(Result::ok),
                error: answer.and_then(Result::err).map(|error| self.presentable(&error)),
                records,
                records_without_time: timeless,
                found: found.into_iter().map(|(aspect, how)| (aspect, self.presentable(&how))).collect(),
            };
            self.has_had_records |= records > 0 || asked.found.contains_key(&Aspect::Items);
            asked
        };
        exchanges.into_iter().map(show).collect()
    }

    fn presentable(&self, text: &str) -> String {
        self.runtime.presentable(text.as_bytes(), LONGEST_PART)
    }

    /// A later request may carry a value of a record, in any encoding.
    fn shown(&mut self, text: &str) -> String {
        let text = self.presentable(text);
        if !self.source.hides_values() {
            return text;
        }
        let (is_separator, mut shown) = (|character| SEPARATORS.contains(character), String::new());
        for piece in text.split_inclusive(is_separator) {
            let word = piece.trim_end_matches(is_separator);
            // A request to Salesforce carries only Ids and times, which have digits.
            let is_a_name = (piece.ends_with('=') || self.source.settings.org().is_some())
                && word.chars().all(|it| it.is_ascii_alphabetic() || "_.".contains(it));
            let plain = plain_word(word);
            let is_harmless = plain.as_ref().is_some_and(|it| !self.hidden.contains(it)) && !self.source.hides_marks();
            if !self.has_had_records {
                self.innocent.insert(word.to_owned());
            }
            let is_shown = word.len() < 2 && plain.is_none() || word == "secret" || is_a_name || is_harmless;
            shown += if is_shown || self.innocent.contains(word) { word } else { HIDDEN };
            shown += &piece[word.len()..];
        }
        shown
    }
}

fn url_of(request: &Request) -> String {
    let uri = request.uri();
    let origin = uri.scheme().zip(uri.authority()).map(|(scheme, authority)| format!("{scheme}://{authority}"));
    let segments = uri.path().split('/').map(|it| if HttpConfig::looks_like_a_key("", it) { SECRET } else { it });
    let query = uri.query().map(|query| format!("?{}", pairs_in(query.as_bytes(), HttpConfig::may_be_credential)));
    [origin.unwrap_or_default(), Vec::from_iter(segments).join("/"), query.unwrap_or_default()].concat()
}

fn body_of(request: &Request) -> Option<String> {
    let body = Some(request.body()).filter(|body| !body.is_empty())?;
    if header_text(request.headers(), "content-type").is_some_and(|it| it.contains("x-www-form-urlencoded")) {
        return Some(pairs_in(body, |name, _| !PUBLIC_IN_A_FORM.contains(&name)));
    }
    let json = serde_json::from_slice(body).map(|json| without_credentials("", json).to_string());
    Some(json.unwrap_or_else(|_| format!("{} bytes", body.len())))
}

fn pairs_in(encoded: &[u8], is_secret: fn(&str, &str) -> bool) -> String {
    let pairs = url::form_urlencoded::parse(encoded);
    let pairs = pairs.map(|(name, value)| format!("{name}={}", if is_secret(&name, &value) { SECRET } else { &value }));
    Vec::from_iter(pairs).join("&")
}

fn without_credentials(name: &str, value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| without_credentials(name, item)).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(name, it)| (name.clone(), without_credentials(&name, it))).collect()
        }
        Value::String(text) if HttpConfig::may_be_credential(name, &text) => SECRET.into(),
        other => other,
    }
}

/// A record may echo a credential, and a preview is often pasted elsewhere.
pub(super) fn without_secrets(runtime: &Runtime, entry: Value) -> Value {
    match entry {
        Value::Object(parts) => parts.into_iter().map(|(name, it)| (name, without_secrets(runtime, it))).collect(),
        Value::String(text) => String::from_utf8_lossy(&runtime.scrubber.for_show(text.as_bytes())).into(),
        other => other,
    }
}
