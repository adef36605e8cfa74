//! The way from one page to the next.

use std::collections::HashSet;

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidemark_core::config::PagingType;
use tidemark_core::http::Page;
use tidemark_core::{Fault, Feed, Steps, Unreadable};

use crate::api::{Api, Ask};
use crate::page::{Items, Unparsed};

/// An API may pad its pages with empty ones, but not without end.
const MOST_EMPTY_PAGES: usize = 50;

/// A page after the first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Pointer {
    Url(String),
    Token(String),
    /// An offset, or a page's number.
    Number(u64),
}

impl Api {
    /// The request for a page. Every page repeats `window`, except that a link carries its own.
    pub(crate) fn ask_for(&self, pointer: Option<&Pointer>, mut window: Vec<(String, Value)>) -> Ask {
        let paging = &self.config.paging;
        let value = match (pointer, paging.r#type) {
            (Some(Pointer::Url(url)), _) => return Ask::Link(url.clone()),
            (Some(Pointer::Token(token)), _) => Some(token.as_str().into()),
            (_, PagingType::Offset | PagingType::Page) => Some(self.number_of(pointer).into()),
            _ => None,
        };
        window.extend(value.map(|value| (paging.param().to_owned(), value)));
        Ask::With(window)
    }

    fn number_of(&self, pointer: Option<&Pointer>) -> u64 {
        match (pointer, self.config.paging.r#type) {
            (Some(Pointer::Number(number)), _) => *number,
            (_, PagingType::Page) => self.config.paging.first_page.unwrap_or(1),
            _ => 0,
        }
    }

    /// The page after the one at `pointer`. Without `items`, only what can be known of an unreadable one.
    pub(crate) fn next(
        &self,
        (ask, pointer): (&Ask, Option<&Pointer>),
        reply: &Page,
        items: Option<&Items<'_>>,
    ) -> Result<Option<Pointer>, Fault> {
        let paging = &self.config.paging;
        let from_body = || items?.field(paging.from.as_deref());
        let count = items.map(|items| items.items.len() as u64);
        let has_more = items.and_then(|items| items.has_more(&self.config));
        let is_short = count.is_some_and(|count| count < paging.page_size.unwrap_or(1));
        let advanced = |by: u64| Pointer::Number(self.number_of(pointer).saturating_add(by));
        Ok(match paging.r#type {
            PagingType::LinkHeader => next_link(reply).map(|link| self.link(ask, link)).transpose()?.map(Pointer::Url),
            PagingType::NextUrl => from_body().map(|link| self.link(ask, &link)).transpose()?.map(Pointer::Url),
            PagingType::Token => from_body().map(|token| Pointer::Token(token.into_owned())),
            PagingType::Offset | PagingType::Page if is_short && has_more != Some(true) => None,
            PagingType::Offset => count.or(paging.page_size).map(advanced),
            PagingType::Page => Some(advanced(1)),
            PagingType::Watermark | PagingType::None => None,
        })
    }

    /// Reports a page that cannot be read. True if the engine has skipped to `beyond`.
    pub(crate) async fn report<F: Feed>(
        &self,
        page: (String, &Page),
        unparsed: Unparsed,
        beyond: Option<F::Cursor>,
        steps: &mut Steps<'_, F>,
    ) -> Result<bool, Fault> {
        steps.unreadable(unreadable(page, unparsed, beyond)).await
    }
}

pub(crate) fn unreadable<'a, Cursor>(
    (position, reply): (String, &Page),
    Unparsed { reason, blame }: Unparsed,
    beyond: Option<Cursor>,
) -> Unreadable<'a, Cursor> {
    let item = Unreadable::new(position.clone(), reason, blame);
    let bytes = tidemark_core::http::decoded(reply.body()).unwrap_or_else(|_| reply.body().clone());
    match beyond {
        Some(beyond) => item.skippable(beyond, position, futures::stream::iter([Ok(bytes)]).boxed()),
        None => item,
    }
}

/// Names a page for the skip rule. A token or a link may be long, so it is hashed.
pub(crate) fn position(window: &str, pointer: Option<&Pointer>) -> String {
    match pointer {
        None => format!("the first page from {window}"),
        Some(Pointer::Number(number)) => format!("page {number} from {window}"),
        Some(Pointer::Token(text) | Pointer::Url(text)) if text.len() <= 300 => format!("the page at {text}"),
        Some(Pointer::Token(text) | Pointer::Url(text)) => {
            format!("page {:x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
        }
    }
}

/// The target of `rel="next"`. A URL may hold commas and semicolons, so the header is cut at its angle brackets.
fn next_link(reply: &Page) -> Option<&str> {
    let headers = reply.headers().get_all(http::header::LINK).iter().filter_map(|value| value.to_str().ok());
    headers.flat_map(|header| header.split('<').skip(1)).find_map(|link| {
        let (url, params) = link.split_once('>')?;
        let mut relations = params
            .split([';', ','])
            .filter_map(|param| param.split_once('='))
            .filter(|(name, _)| name.trim().eq_ignore_ascii_case("rel"));
        relations.any(|(_, names)| names.split(['"', ' ']).any(|name| name.eq_ignore_ascii_case("next"))).then_some(url)
    })
}

/// Notices an API that goes round in circles.
#[derive(Default)]
pub(crate) struct Visited {
    pointers: HashSet<u64>,
    pages: HashSet<u64>,
    empty_in_a_row: usize,
}

impl Visited {
    /// Call it before following `next` from a page with these items.
    pub(crate) fn check(&mut self, items: &Items<'_>, next: &Pointer) -> Result<(), Fault> {
        if items.items.is_empty() {
            return self.check_pointer(next);
        }
        self.empty_in_a_row = 0;
        let is_new_page = self.pages.insert(items.digest());
        self.follow(next, is_new_page)
    }

    /// The same, from a page that gave nothing.
    pub(crate) fn check_pointer(&mut self, next: &Pointer) -> Result<(), Fault> {
        self.empty_in_a_row += 1;
        self.follow(next, self.empty_in_a_row <= MOST_EMPTY_PAGES)
    }

    fn follow(&mut self, next: &Pointer, is_sound: bool) -> Result<(), Fault> {
        if self.pointers.insert(xxhash_rust::xxh3::xxh3_64(format!("{next:?}").as_bytes())) && is_sound {
            return Ok(());
        }
        Err(Fault::Failed("the API's pages go round in a loop; check `paging` and the names of its parameters".into()))
    }
}
