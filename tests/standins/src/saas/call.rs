//! One request, and what every vendor does with it: route it, read its parameters, and select rows.

use std::ops::Bound;

use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use url::form_urlencoded;

use super::log::{Order, Page, Row, Scan, SortKey, Window};
use super::refusal::{Checked, Refusal, require};
use super::time::days;
use super::vendors::Vendor;
use super::{Doubt, State, Trap};
use crate::service::request::media_type;
use crate::{Request, RequestExt};

pub(super) struct Call<'a> {
    pub request: &'a Request,
    pub vendor: &'static Vendor,
    pub state: &'a mut State,
    pub now: Timestamp,
    /// The decoded query.
    pub params: Vec<(String, String)>,
}

impl<'a> Call<'a> {
    pub(super) fn new(request: &'a Request, vendor: &'static Vendor, state: &'a mut State, now: Timestamp) -> Self {
        let query = request.uri().query().unwrap_or_default();
        Self { request, vendor, state, now, params: form_urlencoded::parse(query.as_bytes()).into_owned().collect() }
    }

    pub(super) fn flipped(&self, doubt: Doubt) -> bool {
        self.state.flipped.contains(&doubt)
    }

    /// Whether a trap that lasts is in force.
    pub(super) fn suffers(&self, trap: Trap) -> bool {
        self.state.armed.contains(&trap)
    }

    /// Springs the trap, if it is armed.
    pub(super) fn springs(&mut self, trap: Trap) -> bool {
        self.state.armed.remove(&trap)
    }

    /// Springs a trap that shuts callers out until `end`, and tells how much of that block is left.
    pub(super) fn block(&mut self, trap: Trap, end: Timestamp) -> Option<SignedDuration> {
        if self.springs(trap) {
            self.state.blocks.insert(trap, end);
        }
        self.state.blocks.get(&trap).map(|end| end.duration_since(self.now)).filter(SignedDuration::is_positive)
    }

    pub(super) fn describe(&self, what: &str) -> String {
        format!("{} {}: {what}", self.request.method(), self.request.uri())
    }

    /// Notes a mistake that the vendor does not point out.
    pub(super) fn overlook(&mut self, mistake: &str) {
        let line = self.describe(mistake);
        self.state.silent_mistakes.push(line);
    }

    pub(super) fn path(&self) -> &'a str {
        self.request.path()
    }

    pub(super) fn header(&self, name: &str) -> Option<&'a str> {
        self.request.header(name)
    }

    /// A request that came over no socket may name its host only in the URI.
    pub(super) fn host(&self) -> &'a str {
        self.header("host").or(self.request.uri().authority().map(|it| it.as_str())).unwrap_or("127.0.0.1")
    }

    pub(super) fn origin(&self) -> String {
        format!("{}://{}", self.request.uri().scheme_str().unwrap_or("http"), self.host())
    }

    /// Where the request arrived, without the query.
    pub(super) fn url(&self) -> String {
        self.origin() + self.path()
    }

    /// Which of the paths was asked for.
    pub(super) fn route(&self, method: Method, paths: &[impl AsRef<str>]) -> Checked<usize> {
        let index = paths.iter().position(|path| path.as_ref() == self.path());
        let index = index.ok_or_else(|| Refusal::wrong(404, "Not Found"))?;
        if self.request.method() == method { Ok(index) } else { Err(Refusal::wrong(405, format!("use {method}"))) }
    }

    /// Refuses other parameters, and any that comes twice without ending in `[]`.
    pub(super) fn allow_only(&self, names: &[&str]) -> Checked {
        self.params.iter().try_for_each(|(name, _)| {
            require(names.contains(&name.as_str()), &format!("unknown parameter `{name}`"))?;
            require(name.ends_with("[]") || self.texts(name).count() == 1, &format!("`{name}` is given twice"))
        })
    }

    pub(super) fn texts(&self, name: &str) -> impl Iterator<Item = &str> {
        self.params.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.params.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// A parameter that must make sense to `read`, if it is there.
    pub(super) fn read<T>(&self, name: &str, read: impl FnOnce(&str) -> Option<T>) -> Checked<Option<T>> {
        self.text(name).map(|text| read(text).ok_or_else(|| invalid(name))).transpose()
    }

    pub(super) fn required<T>(&self, name: &str, read: impl FnOnce(&str) -> Option<T>) -> Checked<T> {
        self.read(name, read)?.ok_or_else(|| Refusal::bad_request(format!("`{name}` is required")))
    }

    pub(super) fn count(&self, name: &str) -> Checked<Option<usize>> {
        self.read(name, |text| text.parse::<u32>().ok().map(|count| count as usize))
    }

    /// The size of the page, when the parameter may be from 1 to `most`.
    pub(super) fn page_size(&self, name: &str, usual: usize, most: usize) -> Checked<usize> {
        let size = self.count(name)?.unwrap_or(usual);
        match size {
            1.. if self.flipped(Doubt::PageSizeClamped) => Ok(size.min(most / 2)),
            _ if (1..=most).contains(&size) => Ok(size),
            _ => Err(Refusal::bad_request(format!("`{name}` must be from 1 to {most}"))),
        }
    }

    /// The order that a parameter asks for, given its words for oldest first and for newest first.
    pub(super) fn order(&self, name: &str, words: [&str; 2], usual: Order) -> Checked<Order> {
        let index = self.read(name, |text| words.iter().position(|word| *word == text))?;
        Ok(index.map_or(usual, |index| [Order::OldestFirst, Order::NewestFirst][index]))
    }

    /// The body of a POST that takes no query: a JSON object with no other keys than these.
    pub(super) fn json_body(&self, keys: &[&str]) -> Checked<Value> {
        self.allow_only(&[])?;
        require(media_type(self.request) == Some("application/json"), "send application/json")?;
        let body = serde_json::from_slice(self.request.body()).unwrap_or_default();
        only_keys(&body, keys)?;
        Ok(body)
    }

    /// This request's path and query, with one parameter set.
    pub(super) fn relative_link(&self, name: &str, value: &str) -> String {
        let kept = self.params.iter().filter(|(key, _)| key != name);
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("{}?{}", self.path(), query.extend_pairs(kept).append_pair(name, value).finish().replace("%24", "$"))
    }

    pub(super) fn link(&self, name: &str, value: &str) -> String {
        self.origin() + &self.relative_link(name, value)
    }

    /// The window between two bounds that are inclusive, unless a doubt says otherwise.
    pub(super) fn closed_window(&self, start: Option<Timestamp>, end: Option<Timestamp>) -> Window {
        (bound(start, !self.flipped(Doubt::StartIsExclusive)), bound(end, !self.flipped(Doubt::EndIsExclusive)))
    }

    /// The time of the oldest event that the vendor still has.
    pub(super) fn horizon(&self) -> Timestamp {
        self.vendor.days_kept.map_or(Timestamp::MIN, |kept| self.now - days(kept))
    }

    /// The rows that are stored and have not aged out.
    pub(super) fn rows(&self, scan: Scan) -> impl Iterator<Item = Row> {
        let (horizon, ids_repeat) = (self.horizon(), self.flipped(Doubt::IdsRepeat));
        let ages_from_storage = self.vendor.sort_key == SortKey::Storage;
        (self.state.log.scan(scan, self.now))
            .filter(move |row| horizon <= if ages_from_storage { row.stored } else { row.time })
            .map(move |row| if ids_repeat { Row { id: row.id.div_ceil(2), ..row } } else { row })
    }

    pub(super) fn page(&self, scan: Scan, size: usize) -> Page {
        Page::of(self.rows(scan), size)
    }

    /// Empties or halves a page that has rows, if such a trap is armed.
    pub(super) fn spoil(&mut self, page: &mut Page) {
        if !page.rows.is_empty() && self.springs(Trap::EmptyPage) {
            page.truncate(0);
        } else if page.rows.len() > 1 && self.springs(Trap::ShortPage) {
            page.truncate(page.rows.len() / 2);
        }
    }

    /// Puts the items in an object. An empty list may be null or left out, as doubts say.
    pub(super) fn with_items(&self, mut object: Value, key: &str, items: Value) -> Value {
        if items.as_array().is_some_and(|items| !items.is_empty()) {
            object[key] = items;
        } else if self.flipped(Doubt::EmptyItemsNull) {
            object[key] = Value::Null;
        } else if !self.flipped(Doubt::EmptyItemsAbsent) {
            object[key] = items;
        }
        object
    }
}

pub(super) fn invalid(name: &str) -> Refusal {
    Refusal::bad_request(format!("invalid `{name}`"))
}

pub(super) fn bound(time: Option<Timestamp>, is_inclusive: bool) -> Bound<Timestamp> {
    time.map_or(Bound::Unbounded, if is_inclusive { Bound::Included } else { Bound::Excluded })
}

pub(super) fn only_keys(object: &Value, keys: &[&str]) -> Checked {
    let object = object.as_object().ok_or_else(|| Refusal::bad_request("expected a JSON object"))?;
    object.keys().try_for_each(|key| require(keys.contains(&key.as_str()), &format!("unknown field `{key}`")))
}

/// A string in a JSON object that must make sense to `read`, if it is there.
pub(super) fn read_field<T>(object: &Value, key: &str, read: impl FnOnce(&str) -> Option<T>) -> Checked<Option<T>> {
    object.get(key).map(|value| value.as_str().and_then(read).ok_or_else(|| invalid(key))).transpose()
}
