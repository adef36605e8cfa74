//! The decoder: a reply's items, from JSON or NDJSON.

mod account;
mod complaint;
mod habits;
mod item;
mod list;
mod lookalikes;
mod names;
mod packed;
mod split;
mod surround;
mod text;

use std::cmp::Ordering;

use futures::StreamExt;
use tidemark_core::config::{HttpConfig, ReplyFormat};
use tidemark_core::decode::json::{Record, text_of};
use tidemark_core::model::Changes;
use tidemark_core::model::{Fault, Mark};
use tidemark_core::net::{Page, decoded};
use tidemark_core::source::{Blame, Unreadable};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::complaint::complaint;
pub(crate) use self::complaint::is_blank;
pub(crate) use self::habits::{Habits, Worth};
pub(crate) use self::item::{Item, OwnTime, key_of};
use self::list::List;
pub(crate) use self::list::Overlap;
pub(crate) use self::lookalikes::Lookalikes;
use self::names::{is_near, listed};
pub(crate) use self::packed::PackedMarks;
pub(crate) use self::split::is_item;
use self::split::{Layout, Split, split};
pub(crate) use self::surround::{Field, Surround};
pub(crate) use self::text::{Text, restored};
use crate::api::Api;

/// Why a reply with a good status has no items to give.
#[derive(Clone)]
pub(crate) struct Unparsed {
    reason: String,
    pub blame: Blame,
}

impl Unparsed {
    fn broken(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), blame: Blame::Item }
    }

    fn never_skipped(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), blame: Blame::Circumstances }
    }

    /// For the skip rule. `beyond` is where a skip would lead, if that is known.
    pub(crate) fn at<'a, Cursor>(
        self,
        position: String,
        reply: &Page,
        beyond: Option<Cursor>,
    ) -> Unreadable<'a, Cursor> {
        let item = Unreadable::new(position.clone(), self.reason, self.blame);
        let Some(beyond) = beyond else { return item };
        let bytes = decoded(reply.body()).unwrap_or_else(|_| reply.body().clone());
        item.skippable(beyond, position, futures::stream::iter([Ok(bytes)]).boxed())
    }
}

impl From<Unparsed> for Fault {
    fn from(unparsed: Unparsed) -> Self {
        Self::Failed(unparsed.reason)
    }
}

/// Which way the marks of a page run. A few may be out of place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Slope {
    Rising,
    Falling,
    Mixed,
    /// They are all one.
    Flat,
}

pub(crate) struct Items<'a> {
    pub items: List<'a>,
    pub surround: Surround,
    layout: Option<Layout>,
    /// A 200 with no body, which nothing declares to be NDJSON.
    is_blank: bool,
}

impl<'a> Items<'a> {
    pub(crate) fn parse(text: &'a Text, api: &'a Api) -> Result<Self, Unparsed> {
        let (config, body) = (&api.config, text.body()?);
        let Split { raws, others, surround, layout, lacks_items } =
            body.map(|body| split(body, config)).transpose()?.unwrap_or_default();
        let is_declared_lines = text.is_declared_lines || config.format == Some(ReplyFormat::Ndjson);
        let items = List::read(raws, others, text, config);
        let page = Self { items, surround, layout, is_blank: body.is_some() && layout.is_none() && !is_declared_lines };
        if api.http.is_previewed() {
            page.account_for(api);
        }
        if let Some((path, said)) = page.complaint(config) {
            let advice = if config.error_field.is_some() { "" } else { "; if that is no error, set `error_field`" };
            let said = if api.may_quote { format!(": {}", api.http.excerpt(said.as_bytes())) } else { String::new() };
            return Err(Unparsed::never_skipped(format!("the API reports an error in `{path}`{said}{advice}")));
        }
        if text.is_only_accepted && page.count() == 0 {
            return Err(Unparsed::never_skipped("the API answered 202 and no items, so it is not ready"));
        }
        if lacks_items { page.excuse_missing_items(api).map(|()| page) } else { Ok(page) }
    }

    /// Without a surround, an error comes in the place of the last item.
    fn complaint(&self, config: &HttpConfig) -> Option<(String, &str)> {
        if let Some(body) = self.surround.record() {
            return complaint(&body, config, self.count() > 0);
        }
        let can_tell =
            !(config.mark_fields().is_empty() && config.id_field.is_empty() && config.timestamp_field.is_empty());
        let last = self.items.last()?.record.as_ref().ok().filter(|last| can_tell && !is_item(last, config))?;
        complaint(last, config, false)
    }

    fn excuse_missing_items(&self, api: &Api) -> Result<(), Unparsed> {
        let (config, fields) = (&api.config, self.surround.fields());
        let names = listed(&fields, api);
        let has_items = |field: &&Field<'_>| {
            let is_meant = config.items_field.as_ref().is_some_and(|written| is_near(written, &field.path));
            serde_json::from_str::<Vec<Record<'_>>>(field.value)
                .is_ok_and(|all| all.iter().any(|it| is_meant || is_item(it, config)))
        };
        let is_surely_a_page = config.empty_page_has.as_ref().is_some_and(|field| self.surround.raw(field).is_some());
        Err(Unparsed::never_skipped(match (&config.items_field, fields.iter().find(has_items)) {
            (None, _) => format!("the reply is not an array; set `items_field` to one of: {names}"),
            (Some(field), Some(other)) => {
                format!("the reply has no `{field}`, but items in `{}`; check `items_field`", other.path)
            }
            (Some(_), None) if config.items_optional || is_surely_a_page => return Ok(()),
            (Some(field), None) => format!(
                "the reply has no `{field}`, only: {names}; check `items_field`, or set `items_optional` if the API leaves it out of an empty page"
            ),
        }))
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.is_blank
    }

    pub(crate) fn count(&self) -> u64 {
        self.items.count as u64
    }

    /// What `paging.more_field` says.
    pub(crate) fn has_more(&self, config: &HttpConfig) -> Option<bool> {
        match &*text_of(self.surround.raw(config.paging.more_field.as_ref()?)?).to_ascii_lowercase() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        }
    }

    /// What `paging.total_field` says.
    pub(crate) fn total(&self, config: &HttpConfig) -> Option<u64> {
        text_of(self.surround.raw(config.paging.total_field.as_ref()?)?).trim_end_matches(".0").parse().ok()
    }

    pub(crate) fn marks(&self) -> impl Iterator<Item = Mark> + Clone {
        self.items.marks()
    }

    pub(crate) fn slope(&self) -> Slope {
        let steps = |way| self.marks().zip(self.marks().skip(1)).filter(|(from, to)| to.cmp(from) == way).count();
        match (steps(Ordering::Greater), steps(Ordering::Less)) {
            (0, 0) => Slope::Flat,
            (up, down) if down > up => Slope::Falling,
            (up, down) if down * 4 <= up => Slope::Rising,
            _ => Slope::Mixed,
        }
    }

    /// One for each item, the same for the same item.
    pub(crate) fn digests<'s>(&'s self, api: &'s Api) -> impl Iterator<Item = u64> + 's {
        self.items.iter().map(|item| item.digest(api, changes(api)))
    }

    /// The same for the same items.
    pub(crate) fn digest(&self, api: &Api) -> u64 {
        let ends = [self.items.first.first(), self.items.last()]
            .into_iter()
            .flatten()
            .map(|item| item.digest(api, changes(api)));
        ends.fold(self.count(), |sum, item| xxh3_64_with_seed(&item.to_le_bytes(), sum))
    }
}

fn changes(api: &Api) -> Changes {
    api.changes.get().copied().unwrap_or(Changes::AreRecords)
}
