//! One request for one slice's next page, and what its reply means.

use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::Fault;
use tidemark_core::http::Page;
use tidemark_core::time::TimeExt;

use crate::client::{Client, Resource, header, http_date, substatus};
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

pub(crate) enum Answer {
    /// With the position beyond it.
    Page(Page, Option<Etag>),
    NothingNew(Option<Etag>),
    /// The range is moving or has gone. With the ranges as they are now, if they may have changed.
    AskAgain(Fault, Option<Layout>),
    EtagRefused(String),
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

    /// `setbacks` counts the times in a row that this slice has had to be asked for again.
    pub(crate) async fn send(&self, client: &Client, setbacks: u32) -> Result<Answer, Fault> {
        let reply = client.get(Resource::Documents, &self.headers()).await?;
        let etag = header(&reply, "etag").and_then(Etag::from_header);
        match (reply.status().as_u16(), substatus(&reply)) {
            (200, _) => Ok(Answer::Page(reply, etag)),
            (304, _) => Ok(Answer::NothingNew(etag)),
            (400, _) => self.explain_bad_request(client, client.refusal(&reply)).await,
            // A range that is migrating, a replica that lags, or a conflict: the range itself is still there.
            (410, Some(1008)) | (404, Some(1002)) | (449, _) if client.http.back_off(setbacks).await => {
                Ok(Answer::AskAgain(client.refusal(&reply), None))
            }
            (410, _) if client.http.back_off(setbacks).await => {
                Ok(Answer::AskAgain(client.refusal(&reply), Some(Layout::load(client).await?)))
            }
            _ => Err(client.refusal(&reply)),
        }
    }

    /// A refused etag has no status of its own, so this asks again without it.
    async fn explain_bad_request(&self, client: &Client, refusal: Fault) -> Result<Answer, Fault> {
        let plain = Self { etag: None, most_items: 1, ..self.clone() };
        if let Some(etag) = &self.etag
            && plain.is_served(client).await?
        {
            return Ok(Answer::EtagRefused(format!("range {} refuses the etag {etag}: {refusal}", self.range.id)));
        }
        if self.since.is_some() && (Self { since: None, ..plain }).is_served(client).await? {
            let advice = "this account takes no start time; set `start` and the cursor to `beginning`";
            return Err(Fault::Failed(format!("{refusal}; {advice}")));
        }
        Err(refusal)
    }

    async fn is_served(&self, client: &Client) -> Result<bool, Fault> {
        let reply = client.get(Resource::Documents, &self.headers()).await?;
        match reply.status().as_u16() {
            200 | 304 => Ok(true),
            400 => Ok(false),
            _ => Err(client.refusal(&reply)),
        }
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
