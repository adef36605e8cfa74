//! One request for one slice's next page.

use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;
use tidemark_core::net::Page;

use crate::auth::http_date;
use crate::client::{Client, Resource};
use crate::cursor::{Cursor, Etag, Key};
use crate::layout::{KeyRange, Layout};

/// Cosmos DB finds a start time only to within this, so a read starts that much earlier.
const START_TIME_ERROR: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Read {
    pub range: KeyRange,
    pub slice: Key,
    end: String,
    pub etag: Option<Etag>,
    since: Option<Timestamp>,
    pub most_items: u32,
}

impl Read {
    /// Reads as much of the slice as lies in one range.
    pub(crate) fn new(cursor: &Cursor, layout: &Layout, slice: &Key, most_items: u32) -> Self {
        let range = layout.range_at(slice).clone();
        let end = cursor.end_of(slice).min(&range.max).to_owned();
        Self { range, slice: slice.clone(), end, etag: cursor.etag_at(slice), since: cursor.since, most_items }
    }

    /// The same in every run that makes this read, whatever the range's id and the page's size.
    pub(crate) fn position(&self, container: &str) -> String {
        let from = self.etag.as_ref().map_or_else(|| "its start".to_owned(), |etag| format!("etag {etag}"));
        format!("slice \"{}\" of {container} from {from}", self.slice)
    }

    /// The request, for a person to repeat.
    pub(crate) fn describe(&self, client: &Client) -> String {
        let headers: Vec<_> = self.headers().iter().map(|(name, value)| format!("{name}: {value}")).collect();
        format!("GET /{}/docs with {}", client.link, headers.join("; "))
    }

    pub(crate) async fn send(&self, client: &Client) -> Result<Page, Fault> {
        client.get(Resource::Documents, &self.headers()).await
    }

    pub(crate) fn has_start_time(&self) -> bool {
        self.since.is_some()
    }

    pub(crate) fn of_one_item(&self) -> Self {
        Self { most_items: 1, ..self.clone() }
    }

    pub(crate) fn after(self, etag: Etag) -> Self {
        Self { etag: Some(etag), ..self }
    }

    pub(crate) fn without_etag(self) -> Self {
        Self { etag: None, ..self }
    }

    pub(crate) fn without_start_time(self) -> Self {
        Self { since: None, ..self }
    }

    /// A read from "now", which gives no document and the range's newest etag.
    pub(crate) fn for_the_newest(&self) -> Self {
        Self { etag: Some(Etag::Verbatim("*".into())), ..self.of_one_item().without_start_time() }
    }

    fn headers(&self) -> Vec<(&'static str, String)> {
        let mut headers = vec![
            ("a-im", "Incremental feed".to_owned()),
            ("x-ms-documentdb-partitionkeyrangeid", self.range.id.to_string()),
            ("x-ms-max-item-count", self.most_items.to_string()),
        ];
        headers.extend(self.etag.as_ref().map(|etag| ("if-none-match", etag.to_string())));
        // Also beside an etag, since a merged range's times are out of order.
        let since = self.since.map(|since| since.minus(START_TIME_ERROR).max(Timestamp::UNIX_EPOCH));
        headers.extend(since.map(|since| ("if-modified-since", http_date(since))));
        if self.slice != self.range.min || *self.end != *self.range.max {
            headers.extend([
                ("x-ms-start-epk", self.slice.to_string()),
                ("x-ms-end-epk", self.end.clone()),
                ("x-ms-read-key-type", "EffectivePartitionKeyRange".to_owned()),
            ]);
        }
        headers
    }
}
