//! What a feed has seen its API do, by which a later reply is judged.

use serde::{Deserialize, Serialize};
use tidemark_core::config::{HttpConfig, TimeFormat};
use tidemark_core::model::{Fault, Mark};

use super::Items;
use super::item::OwnTime;
use super::split::Layout;
use crate::api::Api;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Habits {
    /// Of an API that has no surround.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    layout: Option<Layout>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_readable_times: bool,
    /// Whether a zoneless time, read as UTC, has been too recent to be from a zone behind it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_on_utc: bool,
    /// Whether two items have had one integer mark.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_ties: bool,
    /// The setting by which a next page has been found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pages_by: Option<String>,
    /// The configured fields that an item has had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    fields: Vec<String>,
    /// Whether two pages of items without ids have had none in common, since two last overlapped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pages_lie_apart: bool,
    /// The `format` in which an empty window is known to be empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lists_in: Option<TimeFormat>,
    /// The `format` in which items from before the window are known to be no sign of a wrong unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overshoots_in: Option<TimeFormat>,
}

/// Whether a reply says anything about the items that the API has.
#[derive(PartialEq)]
pub(crate) enum Worth {
    Telling,
    /// An empty body, from an API that is not yet known to send NDJSON. A proxy may have sent it.
    Mute,
}

impl Habits {
    pub(crate) fn are_unknown(&self) -> bool {
        *self == Self::default()
    }

    /// Fails for a page that must not be taken, and learns from any other.
    pub(crate) fn vet(&mut self, page: &Items<'_>, api: &Api) -> Result<Worth, Fault> {
        let config = &api.config;
        page.vet_names(&mut self.fields, self.has_readable_times, api)?;
        if page.count() > 0 && config.other_unit().is_some() {
            self.lists_in = config.watermark.unit();
        }
        self.vet_times(page, config)?;
        let is_a_tie = |(one, next): (Mark, Mark)| one == next && matches!(one, Mark::Integer(_));
        self.has_ties |= page.marks().zip(page.marks().skip(1)).any(is_a_tie);
        if config.items_field.is_none() {
            self.layout = page.layout.or(self.layout);
        }
        match self.layout {
            _ if !page.is_blank || config.items_optional => Ok(Worth::Telling),
            Some(Layout::Lines) => Ok(Worth::Telling),
            Some(Layout::Json) => Err(Fault::Failed(
                "the reply is empty, where JSON was expected; if the API answers so when it has nothing, set `items_optional`"
                    .to_owned(),
            )),
            None => Ok(Worth::Mute),
        }
    }

    /// One bad time may be the item's own fault, once the feed has had a good one.
    fn vet_times(&mut self, page: &Items<'_>, config: &HttpConfig) -> Result<(), Fault> {
        let times = || page.items.iter().map(|item| item.time);
        if times().any(|time| matches!(time, OwnTime::Read(_))) {
            self.has_readable_times = true;
        } else if times().filter(|time| *time == OwnTime::Unreadable).count() > usize::from(self.has_readable_times) {
            let (key, fields) = match config.timestamp_field.is_empty() {
                true => (config.mark_key(), config.mark_fields()),
                false => ("timestamp_field", &*config.timestamp_field),
            };
            return Err(Fault::Failed(format!(
                "the times in `{}` cannot be read; set `timestamp_format` to their pattern, or check `{key}`",
                fields.join("`, `")
            )));
        }
        Ok(())
    }
}
