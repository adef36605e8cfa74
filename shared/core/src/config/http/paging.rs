//! The `paging:` block of an `http` source.

use schemars::JsonSchema;
use serde::Deserialize;

use super::watermark::refuse_any;
use super::{Fields, HttpConfig, ItemOrder, MarkType};
use crate::config::error::{Problem, refuse};

/// How an `http` source asks for the next page.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// `watermark` asks again from the new mark. `none` takes one reply to hold everything.
    pub r#type: PagingType,
    /// For `next_url` and `token`: the body's field that holds it, or a list of which the first that is present counts.
    #[serde(default)]
    pub from: Fields,
    /// In place of `from`: the reply's header that holds it, or such a list.
    #[serde(default)]
    pub header: Fields,
    /// For a token that is an array: `json` sends it as one in a body, and `list` joins it with commas. Default `text`.
    #[serde(default)]
    pub token_as: TokenAs,
    /// The path that a request with a token goes to, if it is not the first request's.
    pub path: Option<String>,
    /// For `token`, `offset` and `page`: the parameter. Default `offset` or `page` for those two.
    param: Option<String>,
    /// For `page`: the number of the first. Default 1.
    pub first_page: Option<u64>,
    /// How many items a full page has, if the API keeps to that. After a full page, a shorter one is the last.
    pub page_size: Option<u64>,
    /// A field of the body that is false on the last page.
    pub more_field: Option<String>,
    /// A field of the body that counts the window's items. A poll that gets fewer fails.
    pub total_field: Option<String>,
    /// For `token`: true asks for a later page with its token, and no other parameter but a credential.
    #[serde(default)]
    pub alone: bool,
    /// True takes an empty page for the end, though it has a new token or link.
    #[serde(default)]
    pub ends_when_empty: bool,
    /// The most items that one query gives, over all its pages. The rest is asked for from the last mark. It needs `order: oldest_first`.
    pub max_rows: Option<u64>,
    /// True if no item is ever on two pages, so that identical ones with no id are all real.
    #[serde(default)]
    pub never_overlaps: bool,
    /// True if a later page may start beyond the time at which the one before ended. That instant is then asked for by itself.
    #[serde(default)]
    pub loses_ties: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TokenAs {
    #[default]
    Text,
    Json,
    List,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PagingType {
    #[default]
    Watermark,
    LinkHeader,
    NextUrl,
    Token,
    Offset,
    Page,
    None,
}

impl PagingType {
    pub fn is_by_url(self) -> bool {
        matches!(self, Self::LinkHeader | Self::NextUrl)
    }

    pub fn is_numbered(self) -> bool {
        matches!(self, Self::Offset | Self::Page)
    }
}

impl Paging {
    pub(super) fn none() -> Self {
        Self { r#type: PagingType::None, ..Self::default() }
    }

    pub fn param(&self) -> &str {
        self.param.as_deref().unwrap_or(if self.r#type == PagingType::Offset { "offset" } else { "page" })
    }

    pub(super) fn validate(&self, source: &HttpConfig) -> Result<(), Problem> {
        use PagingType::{NextUrl, Offset, Page, Token, Watermark};
        let (reads_body, has_param) =
            (matches!(self.r#type, NextUrl | Token), matches!(self.r#type, Token | Offset | Page));
        let advice = "name the body's field that leads to the next page, or its `header`";
        refuse(reads_body && self.from.is_empty() && self.header.is_empty(), "from", advice)?;
        let is_bad = self.header.iter().any(|name| http::HeaderName::try_from(name).is_err());
        refuse(is_bad, "header", "this is not the name of a header")?;
        let mark = &source.watermark;
        let is_token = mark.r#type == MarkType::Opaque && mark.from.is_some();
        let has_own_pages = !matches!(self.r#type, Watermark | PagingType::None);
        refuse(self.r#type == Token && self.param.is_none(), "param", "name the parameter that carries the token")?;
        refuse(self.page_size == Some(0), "page_size", "use 1 or more")?;
        let idle = [
            ("from", !self.from.is_empty() && !reads_body),
            ("header", !self.header.is_empty() && !reads_body),
            ("token_as", self.token_as != TokenAs::Text && self.r#type != Token && !is_token),
            ("path", self.path.is_some() && self.r#type != Token && !is_token),
            ("ends_when_empty", self.ends_when_empty && !is_token && (!has_own_pages || self.r#type.is_numbered())),
            ("max_rows", self.max_rows.is_some() && !has_own_pages),
            ("loses_ties", self.loses_ties && !has_own_pages),
            ("alone", self.alone && self.r#type != Token),
            ("param", self.param.is_some() && !has_param),
            ("first_page", self.first_page.is_some() && self.r#type != Page),
            ("page_size", self.page_size.is_some() && !matches!(self.r#type, Watermark | Offset | Page)),
            ("more_field", self.more_field.is_some() && self.r#type == PagingType::None),
        ];
        refuse_any(&idle, "with this type of paging")?;
        let can_ask_again = source.order == Some(ItemOrder::OldestFirst) && mark.param.is_some();
        let advice =
            "the rest is asked for from the last mark, so this needs `order: oldest_first` and `watermark.param`";
        refuse(self.max_rows.is_some() && !can_ask_again, "max_rows", advice)?;
        refuse(self.max_rows == Some(0), "max_rows", "use 1 or more")?;
        let can_narrow = mark.has_upper_bound() && mark.widening().is_zero();
        refuse(
            self.loses_ties && !can_narrow,
            "loses_ties",
            "one instant can be asked for only with both bounds, and no `margin`",
        )?;
        refuse_any(
            &[("total_field", self.total_field.is_some() && mark.r#type == MarkType::Opaque)],
            "with an opaque mark",
        )?;
        let advice = "an opaque token is itself the way to the next page; use `type: watermark`";
        refuse(is_token && !matches!(self.r#type, Watermark | PagingType::None), "type", advice)?;
        if self.r#type == Watermark && mark.r#type != MarkType::Opaque {
            let advice = "asking again from the new mark would pass the older pages of a newest-first API; set `paging` to its own type";
            refuse(source.order == Some(ItemOrder::NewestFirst), "type", advice)
                .map_err(|problem| problem.caused_by(&["order"]))?;
            refuse(
                mark.param.is_none(),
                "type",
                "asking again from the new mark needs `watermark.param`; add it, or set `paging: {type: none}`",
            )
            .map_err(|problem| problem.caused_by(&["watermark"]))?;
        }
        Ok(())
    }
}
