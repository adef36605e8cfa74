//! Query results in pages, behind locators.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value as Json, json};

use super::error::ApiError;
use super::id::record_id;
use super::settings::Settings;
use super::soql::Records;
use crate::{Request, RequestExt};

const LOCATOR_LIFETIME: SignedDuration = SignedDuration::from_hours(48);

/// A query's result as it was when the query ran: later changes do not show in later pages.
struct Snapshot {
    records: Records,
    page_size: usize,
    short_pages: bool,
    expiry: Timestamp,
}

impl Snapshot {
    fn page(&self, base: &str, locator: &str, start: usize) -> Json {
        let size = if self.short_pages { 1 + (start * 7 + 3) % self.page_size.div_ceil(2) } else { self.page_size };
        let end = self.records.len().min(start + size);
        let is_counted = self.records.is_counted || end - start == self.records.len();
        let total = if is_counted { json!(self.records.len()) } else { json!(-1) };
        let mut page = json!({ "totalSize": total, "done": end == self.records.len() });
        if end < self.records.len() {
            page["nextRecordsUrl"] = json!(format!("{base}/query/{locator}-{end}"));
        }
        page["records"] = self.records.to_json(start..end);
        page
    }
}

#[derive(Default)]
pub(super) struct Locators {
    open: BTreeMap<String, Snapshot>,
    issued: u64,
}

impl Locators {
    pub(super) fn first_page(
        &mut self,
        records: Records,
        request: &Request,
        settings: &Settings,
        base: &str,
        now: Timestamp,
    ) -> Json {
        let hint = request.header("sforce-query-options").and_then(|value| value.strip_prefix("batchSize="));
        let hint = hint
            .filter(|_| settings.follows_batch_size)
            .and_then(|size| size.parse().ok())
            .map_or(usize::MAX, |size: usize| size.clamp(200, 2000));
        let page_size = settings.page_size.min(hint).max(1);
        let snapshot =
            Snapshot { records, page_size, short_pages: settings.short_pages, expiry: now + LOCATOR_LIFETIME };
        self.issued += 1;
        let locator = record_id("01g", self.issued);
        let page = snapshot.page(base, &locator, 0);
        self.open.retain(|_, snapshot| now < snapshot.expiry);
        if page["done"] == false {
            self.open.insert(locator, snapshot);
        }
        page
    }

    /// `position` is the last segment of a `nextRecordsUrl`.
    pub(super) fn next_page(&self, position: &str, base: &str, now: Timestamp) -> Result<Json, ApiError> {
        let page = position.split_once('-').and_then(|(locator, start)| {
            let snapshot = self.open.get(locator).filter(|snapshot| now < snapshot.expiry)?;
            let start = start.parse().ok().filter(|&start| start < snapshot.records.len())?;
            Some(snapshot.page(base, locator, start))
        });
        page.ok_or_else(|| ApiError::new(400, "INVALID_QUERY_LOCATOR", "invalid query locator"))
    }

    pub(super) fn expire_all(&mut self) {
        self.open.clear();
    }
}
