//! `fetch`: an API that lists links, behind which the records are.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fields, HttpConfig, MarkType, Method, Paging, PagingType, Watermark};
use crate::config::error::{Problem, refuse};

/// The `fetch:` block.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fetch {
    /// The listed item's field that holds its link.
    pub from: String,
    /// The dotted path of the array of records behind a link. Leave it out when the body is the array, or one record.
    items_field: Option<String>,
    /// A call that switches the list on.
    pub setup: Option<Setup>,
}

/// The `fetch.setup:` block.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    /// It is sent a POST with `query` and no body, at most once in 15 minutes.
    pub path: String,
}

impl HttpConfig {
    /// How the list is read: its items are known by their links, and have no time but their mark.
    pub fn of_the_list(&self, fetch: &Fetch) -> Self {
        Self { id_field: Fields::one(&fetch.from), timestamp_field: Fields::default(), ..self.clone() }
    }

    /// How the reply to a link is read.
    pub fn behind_a_link(&self, fetch: &Fetch) -> Self {
        Self {
            method: Method::Get,
            items_field: fetch.items_field.clone(),
            items_optional: false,
            empty_page_has: None,
            watermark: Watermark { from: None, ..self.watermark.clone() },
            paging: Paging::none(),
            ..self.clone()
        }
    }

    pub(super) fn validate_fetch(&self) -> Result<(), Problem> {
        let mark = &self.watermark;
        let is_windowed = mark.r#type == MarkType::Timestamp && mark.from.is_some() && mark.has_upper_bound();
        let advice =
            "the list is asked for by windows of time; give `watermark` the type `timestamp`, `from`, and both bounds";
        refuse(!is_windowed, "fetch", advice)?;
        refuse(
            self.timestamp_field.is_empty(),
            "fetch",
            "name the time of the records behind a link, in `timestamp_field`",
        )?;
        let advice = "set `paging` to the list's own type, or to `none` if one reply holds a whole window";
        refuse(self.paging.r#type == PagingType::Watermark, "fetch", advice)?;
        let idle = [
            ("order", self.order.is_some()),
            ("paging.max_rows", self.paging.max_rows.is_some()),
            ("paging.loses_ties", self.paging.loses_ties),
            ("watermark.max_jump", mark.max_jump().is_some()),
        ];
        idle.into_iter().try_for_each(|(key, is_set)| {
            refuse(is_set, "fetch", format!("`{key}` has no effect with this; remove it"))
        })
    }
}
