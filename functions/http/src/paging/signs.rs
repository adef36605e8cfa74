//! What a reply says about further pages, in places that the config does not name.
//!
//! A sign is never followed for good. It only keeps a list from being taken for whole.

use http::header::CONTENT_RANGE;
use tidemark_core::decode::json::{Record, text_of};
use tidemark_core::net::header_text;
use url::Url;

use super::{Visit, link};
use crate::api::{Api, plain};
use crate::decode::{Field, Items, is_blank};

/// What may follow `next` in a name. `next_invoice` is no sign.
const WAYS: [&str; 18] = [
    "page",
    "url",
    "uri",
    "link",
    "href",
    "token",
    "cursor",
    "offset",
    "marker",
    "records",
    "results",
    "continuation",
    "key",
    "id",
    "start",
    "batch",
    "number",
    "path",
];
/// Many APIs send these on the last page too.
const MAYBE_WAYS: [&str; 9] = [
    "cursor",
    "after",
    "aftercursor",
    "endcursor",
    "pagetoken",
    "marker",
    "scrollid",
    "searchafter",
    "lastevaluatedkey",
];
const MORE_IF_TRUE: [&str; 12] = [
    "more",
    "hasmore",
    "hasnext",
    "hasnextpage",
    "hasmorepages",
    "hasmoreresults",
    "hasmoreitems",
    "moreresults",
    "moredata",
    "moredataavailable",
    "truncated",
    "istruncated",
];
const MORE_IF_FALSE: [&str; 6] = ["last", "islast", "lastpage", "islastpage", "done", "endofstream"];
const TOTALS: [&str; 7] = ["total", "totalcount", "totalresults", "totalsize", "totalitems", "totalrecords", "count"];
const PAGE_COUNTS: [&str; 4] = ["totalpages", "pagecount", "pages", "lastpage"];
const NOT_ONWARD: [&str; 8] = ["self", "first", "last", "prev", "current", "delta", "this", "request"];

/// A token or a link that may lead to another page.
pub(crate) struct Lead {
    /// Where it stands, for a message.
    pub place: String,
    pub value: String,
    pub is_link: bool,
    /// Whether its name says "next".
    pub is_sure: bool,
}

#[derive(Default)]
pub(crate) struct Signs {
    /// A flag such as `has_more`, and where it stands. `paging.more_field` takes its place.
    pub more: Option<(String, bool)>,
    /// The likeliest.
    pub lead: Option<Lead>,
    /// Whether a field such as `next` is there, and empty.
    has_dead_end: bool,
    total: Option<(String, u64)>,
    /// Where the reply counts more pages than one.
    pub more_pages: Option<String>,
    /// Where the reply links to a page 0.
    pub previous: Option<String>,
}

/// Whether a value in a pointer's place says that there is no pointer.
pub(super) fn is_no_pointer(value: &str) -> bool {
    is_blank(value)
        || ["-1", "null", "none", "nil", "false", "undefined"].contains(&&*text_of(value).to_ascii_lowercase())
}

fn is_to_page_0(link: &str) -> bool {
    link.split(['?', '&'])
        .any(|pair| pair.split_once('=').is_some_and(|(name, value)| name.contains("page") && value == "0"))
}

fn is_a_way(mut name: &str) -> bool {
    while let Some(rest) = WAYS.iter().find_map(|way| name.strip_prefix(way)) {
        name = rest;
    }
    name.is_empty()
}

fn says_next(name: &str) -> bool {
    let name = ["odata", "xms", "x"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    name.strip_prefix("next").or(name.strip_prefix("continuation")).is_some_and(is_a_way)
}

impl Signs {
    pub(crate) fn of(api: &Api, visit: &Visit<'_>, page: &Items<'_>) -> Self {
        let (mut signs, asked) = (Self::default(), api.url(visit.ask).ok());
        for field in page.surround.fields() {
            signs.note(&format!("`{}`", field.path), &field, asked.as_ref());
        }
        let headers = visit.reply.headers();
        for (name, value) in headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            let plain = plain(name.as_str().trim_start_matches("x-"));
            // A header is no part of the list unless its name says so.
            if says_next(&plain) || ["hasmore", "totalcount", "total", "totalpages"].contains(&&*plain) {
                let field = Field { path: String::new(), name: plain, parent: String::new(), value: &value };
                signs.note(&format!("the header `{name}`"), &field, asked.as_ref());
            }
        }
        // As PostgREST writes it: `0-24/143`.
        let range = header_text(headers, CONTENT_RANGE).filter(|range| !range.starts_with("bytes"));
        let ends = range.as_deref().and_then(|range| range.rsplit('-').next()?.split_once('/'));
        if let Some((Ok(last), Ok(total))) = ends.map(|(last, total)| (last.parse::<u64>(), total.parse::<u64>())) {
            signs.more = Some(("the header `content-range`".to_owned(), last.saturating_add(1) < total));
        }
        let (place, linked) =
            ("the `Link` header", |relation| link::target(headers, relation, api.url(visit.ask).ok()?).ok().flatten());
        if let Some(value) = linked("next") {
            signs.offer(Lead { place: place.to_owned(), value, is_link: true, is_sure: true });
        }
        signs.previous = signs.previous.or(linked("prev").filter(|link| is_to_page_0(link)).map(|_| place.to_owned()));
        signs.more.take_if(|_| api.config.paging.more_field.is_some());
        signs
    }

    pub(crate) fn say_more(&self) -> bool {
        matches!(self.more, Some((_, true)))
    }

    /// Where the reply counts more items than these. It may count more than the window's.
    pub(super) fn larger_total(&self, items: u64) -> Option<&str> {
        self.total.as_ref().filter(|(_, total)| *total > items).map(|(place, _)| &**place)
    }

    pub(crate) fn say_last(&self) -> bool {
        let is_dead_end = self.has_dead_end && self.lead.as_ref().is_none_or(|lead| !lead.is_sure);
        self.more.as_ref().map_or(is_dead_end, |(_, more)| !more)
    }

    fn note(&mut self, place: &str, field: &Field<'_>, asked: Option<&Url>) {
        let (name, value, text) = (field.name.as_str(), field.value, text_of(field.value));
        if let Ok(flag) = text.to_ascii_lowercase().parse::<bool>() {
            let is_more = MORE_IF_TRUE.contains(&name) || says_next(name);
            let more = is_more.then_some(flag).or(MORE_IF_FALSE.contains(&name).then_some(!flag));
            if let Some(more) = more.filter(|_| !self.say_more()) {
                self.more = Some((place.to_owned(), more));
            }
            return;
        }
        let is_named_next =
            says_next(name) || says_next(&field.parent) && (is_a_way(name) || MAYBE_WAYS.contains(&name));
        if is_no_pointer(value) {
            self.has_dead_end |= is_named_next;
        } else if value.starts_with('[') {
            // As `[{"rel": "next", "href": "..."}]`.
            let links = serde_json::from_str::<Vec<Record<'_>>>(value).unwrap_or_default();
            let next = links.iter().find(|link| link.text("rel").as_deref() == Some("next"));
            if let Some(url) = next.and_then(|link| link.text("href").or(link.text("url"))) {
                self.offer(Lead { place: place.to_owned(), value: url.into_owned(), is_link: true, is_sure: true });
            }
        } else if PAGE_COUNTS.contains(&name) && text.parse().is_ok_and(|pages: u64| pages > 1) {
            self.more_pages = Some(place.to_owned());
        } else if TOTALS.contains(&name.trim_start_matches("odata")) {
            let total = text.parse().ok().filter(|total| self.total.as_ref().is_none_or(|(_, other)| total > other));
            self.total = total.map(|total| (place.to_owned(), total)).or(self.total.take());
        } else if ["prev", "previous"].iter().any(|word| name.strip_prefix(word).is_some_and(is_a_way)) {
            self.previous = is_to_page_0(&text).then(|| place.to_owned()).or(self.previous.take());
        } else if !value.starts_with('{') {
            let is_link = ["http://", "https://", "/", "?"].iter().any(|start| text.starts_with(start));
            // Under any name, a link to this very list with other parameters is likely to be a page of it.
            let is_to_this_list = |asked: &Url| {
                let is_other =
                    |url: Url| url.path() == asked.path() && url.query().is_some() && url.query() != asked.query();
                is_link && asked.join(&text).is_ok_and(is_other)
            };
            let leads_back = [name, &field.parent].iter().any(|name| NOT_ONWARD.iter().any(|word| name.contains(word)));
            if is_named_next || MAYBE_WAYS.contains(&name) || !leads_back && asked.is_some_and(is_to_this_list) {
                self.offer(Lead { place: place.to_owned(), value: text.into_owned(), is_link, is_sure: is_named_next });
            }
        }
    }

    /// A link is better than a token, since it can be tried.
    fn offer(&mut self, lead: Lead) {
        if self.lead.as_ref().is_none_or(|best| (lead.is_sure, lead.is_link) > (best.is_sure, best.is_link)) {
            self.lead = Some(lead);
        }
    }
}
