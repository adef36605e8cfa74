//! Where a later page is: how a reply names it, and how it is asked for.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidemark_core::config::PagingType;
use tidemark_core::decode::json::text_of;
use tidemark_core::model::Fault;
use tidemark_core::net::header_text;

use super::signs::is_no_pointer;
use super::{Visit, link};
use crate::api::{Api, Ask};
use crate::decode::Items;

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
    /// The request for a page. Every page repeats `window`, except that a link or a lone token carries its own.
    pub(crate) fn ask_for(&self, pointer: Option<&Pointer>, mut window: Vec<(String, Value)>) -> Ask {
        let paging = &self.config.paging;
        let value = match (pointer, paging.r#type) {
            (Some(Pointer::Url(url)), _) => return Ask::Link(url.clone()),
            (Some(Pointer::Token(token)), _) if paging.alone => {
                return Ask::Alone(vec![(paging.param().to_owned(), token.as_str().into())]);
            }
            (Some(Pointer::Token(token)), _) => Some(token.as_str().into()),
            (_, PagingType::Offset | PagingType::Page) => Some(self.number_of(pointer).into()),
            _ => None,
        };
        window.extend(value.map(|value| (paging.param().to_owned(), value)));
        Ask::With(window)
    }

    pub(crate) fn number_of(&self, pointer: Option<&Pointer>) -> u64 {
        match (pointer, self.config.paging.r#type) {
            (Some(Pointer::Number(number)), _) => *number,
            (_, PagingType::Page) => self.config.paging.first_page.unwrap_or(1),
            _ => 0,
        }
    }

    /// The numbered page after one of `count` items.
    pub(super) fn number_after(&self, pointer: Option<&Pointer>, count: u64) -> Pointer {
        let step = if self.config.paging.r#type == PagingType::Offset { count } else { 1 };
        Pointer::Number(self.number_of(pointer).saturating_add(step))
    }

    /// The link or the token that the config follows, if the reply has one.
    pub(crate) fn pointer_in(&self, visit: &Visit<'_>, page: Option<&Items<'_>>) -> Result<Option<Pointer>, Fault> {
        let paging = &self.config.paging;
        let headers = paging.header.iter().filter_map(|name| header_text(visit.reply.headers(), name.as_str()));
        let in_a_header = headers.map(|text| text.trim().to_owned()).find(|text| !is_no_pointer(text));
        let named = || match (in_a_header, page) {
            (None, Some(page)) => self.token_in(page, &paging.from),
            (found, _) => Ok(found),
        };
        let link = match paging.r#type {
            PagingType::LinkHeader => {
                link::target(visit.reply.headers(), "next", self.url(visit.ask)?).map_err(Fault::Failed)?
            }
            PagingType::NextUrl => named()?,
            PagingType::Token => return Ok(named()?.map(|token| Pointer::Token(self.storable_token(&token)))),
            _ => None,
        };
        link.map(|link| self.link(visit.ask, &link).map(Pointer::Url)).transpose()
    }

    /// The first of these fields of the body that holds a token.
    pub(super) fn token_in(&self, page: &Items<'_>, fields: &[String]) -> Result<Option<String>, Fault> {
        // A count that runs down may end at 0, and still have a page there.
        let has_more = page.has_more(&self.config) == Some(true) && self.config.paging.r#type == PagingType::Token;
        let is_token = |value: &&str| !is_no_pointer(value) || has_more && text_of(value) == "0";
        match fields.iter().find_map(|field| Some((field, page.surround.raw(field).filter(is_token)?))) {
            Some((field, value))
                if value == "true" || value.starts_with('{') && self.config.paging.r#type.is_by_url() =>
            {
                Err(Fault::Failed(format!("`{field}` holds no token or link; check `paging.from`")))
            }
            found => Ok(found.map(|(_, value)| text_of(value).into_owned())),
        }
    }

    /// The page after one that cannot be read, where that is known without it.
    pub(crate) fn beyond(&self, visit: &Visit<'_>) -> Result<Option<Pointer>, Fault> {
        let paging = &self.config.paging;
        Ok(match (paging.r#type, paging.page_size) {
            (PagingType::Page, _) => Some(self.number_after(visit.pointer, 0)),
            // If the API keeps to a smaller size, the step would pass items that were never on the page.
            (PagingType::Offset, Some(size)) if visit.largest == size => Some(self.number_after(visit.pointer, size)),
            _ => self.pointer_in(visit, None)?,
        })
    }

    /// Names a page for the skip rule and its messages. A token or a link may be long, or hold a hidden value.
    pub(crate) fn position(&self, window: &str, pointer: Option<&Pointer>) -> String {
        let hash = |text: &str| xxhash_rust::xxh3::xxh3_64(text.as_bytes());
        match pointer {
            None => format!("the first page from {window}"),
            Some(Pointer::Number(number)) => format!("page {number} from {window}"),
            // Enough to tell a page from its neighbours, and too little to single out a guess.
            Some(Pointer::Token(text) | Pointer::Url(text)) if !self.may_quote => {
                format!("the page tagged {:04x}", hash(text) as u16)
            }
            Some(Pointer::Token(text) | Pointer::Url(text)) if text.len() <= 300 => format!("the page at {text}"),
            Some(Pointer::Token(text) | Pointer::Url(text)) => format!("page {:x}", hash(text)),
        }
    }

    /// A stored pointer, with no secret in it.
    pub(crate) fn cleaned(&self, pointer: Pointer) -> Pointer {
        match pointer {
            Pointer::Url(link) => Pointer::Url(self.cleaned_link(&link)),
            Pointer::Token(token) => Pointer::Token(self.storable_token(&token)),
            number => number,
        }
    }
}
