//! Reads a window oldest first, in the order of (time, Id). The last row read is the point to resume at,
//! so any number of rows may share a time.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::decode::json::{Element, Record};
use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;
use tidemark_core::source::window::{Window, WindowReader};

use crate::misfit::{self, DUMMY_ID};
use crate::{ApiError, Excess, Pages, Slices, soql};

/// The `LIMIT` after a reply that had too many rows even in small pages.
const FIRST_LIMIT: usize = 100;

/// How much has been read of the instant at the window's `from`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Resume {
    /// The rows up to this Id.
    After(String),
    /// The rows that were delivered, since their Ids put them in no order, or are hidden.
    Unordered { sent: u64 },
}

/// A row, with the two fields that place it.
pub struct Keyed<'a> {
    /// As Salesforce wrote it.
    pub row: &'a str,
    pub record: Record<'a>,
    pub id: Cow<'a, str>,
    pub time: Timestamp,
    /// Whether the rows of its query have been, so far.
    pub is_in_order_by_id: bool,
    /// How many rows of its query have had its time.
    tied: u64,
}

impl<'a> Keyed<'a> {
    /// The error is the row, and a reason for the quarantine.
    pub fn new(element: Element<'a>, time_field: &str) -> Result<Self, (&'a str, String)> {
        let row = element.text();
        let (record, time) = misfit::timed(element, time_field).map_err(|reason| (row, reason))?;
        let id = record.text("Id").filter(|id| !id.is_empty()).ok_or_else(|| (row, "a row has no Id".to_owned()))?;
        Ok(Self { row, record, id, time, is_in_order_by_id: true, tied: 1 })
    }

    /// The point just after it.
    fn resume(&self) -> Resume {
        if self.is_in_order_by_id { Resume::After(self.id.to_string()) } else { Resume::Unordered { sent: self.tied } }
    }

    pub fn has_own_id(&self) -> bool {
        self.id != DUMMY_ID
    }
}

/// A reader that resumes after a row, at the window's `from`.
pub trait KeysetReader: WindowReader<Resume = Resume, Notes: AsMut<Slices>> {
    /// The field that the cursor follows, as replies spell it.
    fn time_field(&self) -> &str;

    /// The `LIMIT` that Salesforce demands of this reader's query, if any.
    fn limit(&self, _is_reread: bool) -> Option<usize> {
        None
    }

    /// The query with these conditions and this ending.
    fn query(&self, conditions: &str, ending: &str, is_reread: bool) -> Pages<'_>;

    /// Hands over one page. It may call [`passed`] on the way; that is done for its last row afterwards.
    /// `conditions` are those of the query.
    fn take(
        &self,
        rows: &[Keyed<'_>],
        conditions: &str,
        window: &mut Window<'_, '_, Self>,
    ) -> impl Future<Output = Result<(), Fault>> + Send;

    /// Keeps a row that has no time or no Id, with whatever the query left out of it.
    fn set_aside(
        &self,
        row: &str,
        reason: &str,
        window: &mut Window<'_, '_, Self>,
    ) -> impl Future<Output = Result<(), Fault>> + Send;
}

/// Says that every row up to and including this one has been handed over.
pub async fn passed<R: KeysetReader>(row: &Keyed<'_>, window: &mut Window<'_, '_, R>) -> Result<(), Fault> {
    let resume = if window.reading.hides_key("Id") { Resume::Unordered { sent: row.tied } } else { row.resume() };
    window.advance(row.time, Some(resume)).await
}

/// The last row that this run has passed. It can go on after that Id, even where the cursor may not hold one.
#[derive(Default)]
struct LastPassed(Option<(Timestamp, Resume)>);

impl LastPassed {
    fn resume<R: KeysetReader>(&self, window: &Window<'_, '_, R>) -> Option<Resume> {
        let own = self.0.as_ref().filter(|(time, _)| *time == window.from()).map(|(_, resume)| resume);
        window.resume().map(|stored| own.unwrap_or(stored).clone())
    }
}

/// The ending of every query.
pub fn order_by(time_field: &str) -> String {
    format!("ORDER BY {time_field} ASC, Id ASC")
}

/// Implements [`WindowReader::read`].
pub async fn read<R: KeysetReader>(reader: &R, window: &mut Window<'_, '_, R>) -> Result<(), Fault> {
    let (mut limit, mut last_passed) = (reader.limit(window.is_reread()), LastPassed::default());
    loop {
        let from = window.from();
        let until = from.whole_second().plus(window.notes().as_mut().width()).min(window.until());
        let is_last = until == window.until();
        match read_slice(reader, until, limit, &mut last_passed, window).await? {
            Err(error) if error.excess() == Some(Excess::Rows) && limit != Some(1) => {
                limit = Some(limit.map_or(FIRST_LIMIT, |limit| limit.div_ceil(4)));
            }
            Err(error) => {
                window.notes().as_mut().narrow(error, from.whole_second(), until)?;
                window.save().await?;
            }
            Ok(Slice::HitLimit) => {}
            Ok(Slice::Drained) => {
                // An unfinished reread still needs the width that it has found.
                let is_all_read = is_last && !window.has_more_after();
                window.notes().as_mut().succeeded(is_all_read);
                if is_last {
                    return Ok(());
                }
                window.advance(until, None).await?;
            }
        }
    }
}

enum Slice {
    Drained,
    HitLimit,
}

fn conditions<R: KeysetReader>(
    field: &str,
    until: Timestamp,
    resume: Option<&Resume>,
    window: &Window<'_, '_, R>,
) -> String {
    let from = window.from();
    // A resume point is a row's own time, so it has a fraction only where the object keeps one.
    let start = if resume.is_some() { soql::instant(from) } else { soql::second(from) };
    let mut conditions = format!("{field} >= {start}");
    if !(window.is_open_ended() && until == window.until()) {
        conditions += &format!(" AND {field} < {}", soql::second(until));
    }
    if let Some(Resume::After(id)) = resume {
        conditions += &format!(" AND ({field} > {} OR Id > {})", soql::instant(from), soql::text(id));
    }
    conditions
}

/// The inner error is Salesforce's answer to the query.
async fn read_slice<R: KeysetReader>(
    reader: &R,
    until: Timestamp,
    limit: Option<usize>,
    last_passed: &mut LastPassed,
    window: &mut Window<'_, '_, R>,
) -> Result<Result<Slice, ApiError>, Fault> {
    let (field, start) = (reader.time_field(), (window.from(), last_passed.resume(window)));
    if let Some(Resume::Unordered { .. }) = start.1 {
        window.expect_repeats_at(window.from()).await?;
        window.reading.ranks().restart();
    }
    let conditions = conditions(field, until, start.1.as_ref(), window);
    let ending = limit.map_or_else(|| order_by(field), |limit| format!("{} LIMIT {limit}", order_by(field)));
    let mut pages = reader.query(&conditions, &ending, window.is_reread()).limited_to(limit);
    let mut order = Sequence { time: window.from().whole_second(), id: String::new(), tied: 0, is_by_id: true };
    loop {
        let page = match pages.fetch().await {
            Ok(Some(page)) => page,
            Ok(None) => break,
            Err(error) => return Ok(Err(error)),
        };
        let page = match pages.rows(&page) {
            Ok(page) => page,
            Err(error) => return Ok(Err(error)),
        };
        let mut rows = Vec::with_capacity(page.len());
        for row in page {
            match Keyed::new(row, field) {
                Ok(row) => rows.push(order.place(row, field)?),
                Err((row, reason)) => reader.set_aside(row, &reason, window).await?,
            }
        }
        let has_passed_the_end = rows.last().is_some_and(|row| row.time >= until);
        rows.retain(|row| (window.from()..until).contains(&row.time));
        reader.take(&rows, &conditions, window).await?;
        if let Some(last) = rows.last() {
            passed(last, window).await?;
            last_passed.0 = Some((last.time, last.resume()));
        }
        if has_passed_the_end {
            return Ok(Ok(Slice::Drained));
        }
    }
    match limit {
        Some(limit) if pages.given() >= limit as u64 && start == (window.from(), last_passed.resume(window)) => {
            Err(Fault::Failed("a full page held nothing new; name fewer `fields`".to_owned()))
        }
        Some(limit) if pages.given() >= limit as u64 => Ok(Ok(Slice::HitLimit)),
        _ => Ok(Ok(Slice::Drained)),
    }
}

/// The rows of one query so far, to check that they come in the order that was asked for.
struct Sequence {
    time: Timestamp,
    id: String,
    /// How many rows have had this time.
    tied: u64,
    is_by_id: bool,
}

impl Sequence {
    fn place<'a>(&mut self, mut row: Keyed<'a>, field: &str) -> Result<Keyed<'a>, Fault> {
        if row.time < self.time {
            return Err(Fault::Failed(format!(
                "Salesforce did not sort the rows by {field}; check `timestamp_field`, or set `big_object: true`"
            )));
        }
        let is_tied = row.time == self.time;
        // Whether the server's order of Ids minds their case is not documented.
        let follows = || *row.id > *self.id || row.id != self.id && row.id.to_lowercase() >= self.id.to_lowercase();
        self.is_by_id &= row.has_own_id() && (!is_tied || follows());
        (self.time, self.tied) = (row.time, if is_tied { self.tied + 1 } else { 1 });
        (*row.id).clone_into(&mut self.id);
        (row.tied, row.is_in_order_by_id) = (self.tied, self.is_by_id);
        Ok(row)
    }
}
