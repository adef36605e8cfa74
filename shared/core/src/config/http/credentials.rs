//! Which of an API's headers and parameters are credentials.

use serde_json::Value;

use super::HttpConfig;
use crate::model::Secret;
use crate::net::Hmac;

/// What a word of a name ends in, if its value is a credential.
const ENDINGS: &str = "auth authorization authentication token key secret password passwd passphrase pwd cookie sig \
    signature credential credentials jwt";
/// They end so too, and name a place in the list.
const POSITIONS: &str = "pagetoken nexttoken nextpagetoken continuationtoken synctoken startkey orderkey";
/// Anywhere in a name, these are enough to keep its value out of logs.
const SIGNS: [&str; 7] = ["auth", "token", "key", "secret", "pass", "cookie", "sig"];
const INNOCENT_WORDS: &str = "author authors keyword keywords assignee assigned design signin signup signal bypass";

impl HttpConfig {
    /// Whether the name, or a scheme before the value, says that this is a credential. Narrower than
    /// [`Self::secrets`], since a doubtful case must not fail a config.
    pub fn is_credential(name: &str, value: &str) -> bool {
        let is_a_sign = |word: &String| word == "pass" || ENDINGS.split_whitespace().any(|end| word.ends_with(end));
        // Azure Functions takes its key as `code`, where other APIs take a status or a country.
        let is_a_code = name.eq_ignore_ascii_case("code") && value.len() > 3 && !is_a_count(value);
        let has_scheme = ["Bearer ", "Basic "].iter().any(|scheme| value.starts_with(scheme));
        is_a_code || has_scheme || !is_a_flag(value) && telling_words(name).iter().any(is_a_sign)
    }

    /// Whether it may be a credential, by its name.
    pub fn may_be_credential(name: &str, value: &str) -> bool {
        let has_a_sign = |word: &String| SIGNS.iter().any(|sign| word.contains(sign));
        Self::is_credential(name, value)
            || !is_a_flag(value) && !is_a_count(value) && telling_words(name).iter().any(has_a_sign)
    }

    /// Long and random, under a name that is not an id's.
    pub(crate) fn looks_like_a_key(name: &str, value: &str) -> bool {
        let count = |is_of_kind: fn(&u8) -> bool| value.bytes().filter(is_of_kind).count();
        let kinds: [fn(&u8) -> bool; 3] = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
        let is_mixed = kinds.into_iter().all(|kind| count(kind) >= 3);
        let is_hex = value.len() >= 32 && count(u8::is_ascii_hexdigit) == value.len();
        let is_one_word = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte));
        value.len() >= 20 && is_one_word && (is_mixed || is_hex) && !name.to_ascii_lowercase().ends_with("id")
    }

    /// Each value that must not be shown or stored, with its name. One from a reference is hidden as it is read.
    pub fn secrets(&self) -> Vec<(String, Secret)> {
        let token_url = self.oauth2.iter().flat_map(|oauth2| oauth2.token_url.0.query_pairs().into_owned());
        let fields = self.oauth2.iter().flat_map(|oauth2| &oauth2.fields);
        let fields = fields.filter(|(name, value)| {
            Self::may_be_credential(name, value.expose()) || Self::looks_like_a_key(name, value.expose())
        });
        let sent = self.sent_values().into_iter().chain(token_url);
        let sent =
            sent.filter(|(name, value)| Self::may_be_credential(name, value) || Self::looks_like_a_key(name, value));
        let own = [("token", &self.token), ("password", &self.password)];
        let own = own.into_iter().filter_map(|(name, secret)| Some((name.to_owned(), secret.clone()?)));
        let others = fields.map(|(name, value)| (name.clone(), value.clone())).chain(self.secret_inputs.clone());
        sent.map(|(name, value)| (name, Secret::new(value))).chain(own).chain(others).collect()
    }

    pub(super) fn has_credential(&self) -> bool {
        self.token.is_some()
            || self.hmac.is_some()
            || !self.secret_inputs.is_empty()
            || self.password.is_some()
            || self.oauth2.is_some()
            || self.sent_values().iter().any(|(name, value)| Self::is_credential(name, value))
    }

    /// The headers, the parameters, and what `body` holds at any depth.
    fn sent_values(&self) -> Vec<(String, String)> {
        let written = self.headers.iter().chain(&self.query).map(|(name, it)| (name.clone(), it.expose().to_owned()));
        let in_body = self.body().into_iter().flat_map(|(name, value)| values_in(name, &value));
        let signed = self.hmac.iter().flat_map(Hmac::fixed_headers);
        written.chain(self.url.0.query_pairs().into_owned()).chain(in_body).chain(signed).collect()
    }
}

fn values_in(path: String, value: &Value) -> Vec<(String, String)> {
    match value {
        Value::String(text) => vec![(path, text.clone())],
        Value::Number(number) => vec![(path, number.to_string())],
        Value::Array(items) => items.iter().flat_map(|item| values_in(path.clone(), item)).collect(),
        Value::Object(members) => {
            members.iter().flat_map(|(name, it)| values_in(format!("{path}.{name}"), it)).collect()
        }
        Value::Null | Value::Bool(_) => Vec::new(),
    }
}

/// The words of a name, in lower case, but for those that only seem to tell of a credential.
fn telling_words(name: &str) -> Vec<String> {
    let name = name.to_ascii_lowercase();
    let words: Vec<_> = name.split(|character: char| !character.is_ascii_alphabetic()).collect();
    let is_among = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
    if name.starts_with("sort") || is_among(POSITIONS, &words.concat()) {
        return Vec::new();
    }
    words.into_iter().filter(|word| !is_among(INNOCENT_WORDS, word)).map(str::to_owned).collect()
}

fn is_a_flag(value: &str) -> bool {
    matches!(value, "true" | "false")
}

fn is_a_count(value: &str) -> bool {
    value.len() < 7 && value.bytes().all(|byte| byte.is_ascii_digit())
}
