//! What every kind of API does with a request for items: read parameters, and make tokens and links.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use url::form_urlencoded;

use super::items::{Items, Page, Place, Query};
use super::{Auth, Refusal, Settings};
use crate::service::request::media_type;
use crate::{Reply, Request, RequestExt};

/// One admitted request for items.
pub(super) struct Call<'a> {
    pub request: &'a Request,
    pub settings: &'a Settings,
    pub now: Timestamp,
    /// From the query, as strings, and from the body.
    pub params: BTreeMap<String, Value>,
    items: &'a Items,
    generation: u64,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        request: &'a Request,
        settings: &'a Settings,
        items: &'a Items,
        generation: u64,
        now: Timestamp,
    ) -> Result<Self, Refusal> {
        let mut given: Vec<_> = query_pairs(request).map(|(name, value)| (name, Value::String(value))).collect();
        if request.method() == Method::POST {
            if media_type(request) != Some("application/json") {
                return Err(Refusal(415, "send application/json".into()));
            }
            let body = serde_json::from_slice::<serde_json::Map<_, _>>(request.body());
            given.extend(body.map_err(|_| Refusal::bad_request("the body is not a JSON object"))?);
        }
        let mut params = BTreeMap::new();
        for (name, value) in given {
            if params.insert(name.clone(), value).is_some() {
                return Err(Refusal::bad_request(format!("`{name}` is given twice")));
            }
        }
        if let Auth::Query(name, _) = &settings.auth {
            params.remove(name);
        }
        Ok(Self { request, settings, now, params, items, generation })
    }

    pub(super) fn allow_only(&self, names: &[&str]) -> Result<(), Refusal> {
        let unknown = self.params.keys().find(|name| !names.contains(&name.as_str()));
        unknown.map_or(Ok(()), |name| Err(Refusal::bad_request(format!("unknown parameter `{name}`"))))
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        self.params.get(name).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }

    /// A parameter that must make sense to `read`, if it is there.
    pub(super) fn read<T>(&self, name: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>, Refusal> {
        let invalid = || Refusal::bad_request(format!("invalid `{name}`"));
        self.text(name).map(|text| read(&text).ok_or_else(invalid)).transpose()
    }

    /// The size of the page, when the parameter may be from 1 to `most`.
    pub(super) fn limit(&self, name: &str, usual: usize, most: usize) -> Result<usize, Refusal> {
        let asked = self.read(name, |text| text.parse().ok().filter(|limit| (1..=most).contains(limit)))?;
        Ok(asked.unwrap_or(usual).min(self.settings.page_size))
    }

    pub(super) fn select(&self, query: &Query) -> Page<'a> {
        self.items.select(query, self.now)
    }

    /// The time, in nanoseconds, of the oldest item that is left if items are kept for so many days.
    pub(super) fn horizon(&self, days: i64) -> i128 {
        (self.now - SignedDuration::from_hours(days * 24)).as_nanosecond()
    }

    /// A token that carries `note` along. It holds `+`, `/` and `=`, so a client must encode it.
    pub(super) fn token(&self, (key, serial): Place, note: &str) -> String {
        format!("c+/={}", STANDARD.encode(format!("{} {key} {serial} {note}", self.generation)))
    }

    /// The place and the note of the token in this parameter.
    pub(super) fn read_token(&self, name: &str) -> Result<Option<(Place, String)>, Refusal> {
        self.read(name, |token| {
            let text = String::from_utf8(STANDARD.decode(token.strip_prefix("c+/=")?).ok()?).ok()?;
            let [generation, key, serial, note] = text.splitn(4, ' ').collect::<Vec<_>>()[..] else { return None };
            let place = (key.parse().ok()?, serial.parse().ok()?);
            (generation.parse() == Ok(self.generation)).then(|| (place, note.to_owned()))
        })
    }

    pub(super) fn read_place(&self, name: &str) -> Result<Option<Place>, Refusal> {
        Ok(self.read_token(name)?.map(|(place, _)| place))
    }

    /// This request's URL with one parameter set, and those in `without` left out.
    pub(super) fn link(&self, name: &str, value: &str, without: &[&str]) -> String {
        let kept = query_pairs(self.request).filter(|(key, _)| key != name && !without.contains(&key.as_str()));
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).append_pair(name, value).finish();
        let own = || format!("http://{}", self.request.header("host").unwrap_or_default());
        format!("{}{}?{query}", self.settings.link_origin.clone().unwrap_or_else(own), self.request.path())
    }
}

fn query_pairs(request: &Request) -> impl Iterator<Item = (String, String)> {
    form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned()
}

/// Takes text, since a parsed value would lose digits.
pub(super) fn json_reply(body: String) -> Reply {
    Reply::new(200, "application/json", body)
}
