//! Reads a window oldest first, in the order of (time, Id). The last row read is the point to resume at,
//! so any number of rows may share a time.

use jiff::Timestamp;
use tidemark_core::Fault;
use tidemark_core::json::Record;
use tidemark_core::time::TimeExt;
use tidemark_core::window::{Window, WindowReader};

use crate::{ApiError, Client, Slices, soql};

/// A row, with the two fields that place it.
pub struct Keyed<'a> {
    pub record: Record<'a>,
    pub id: String,
    pub time: Timestamp,
}

impl<'a> Keyed<'a> {
    pub fn new(mut record: Record<'a>, time_field: &str) -> Result<Self, Fault> {
        let time = time_in(&record, time_field)?;
        let id = record.text("Id").ok_or_else(|| Fault::Failed("Salesforce sent a row with no Id".to_owned()))?;
        record.remove("attributes");
        Ok(Self { record, id: id.into_owned(), time })
    }
}

/// The time that a row was selected by.
pub fn time_in(record: &Record<'_>, field: &str) -> Result<Timestamp, Fault> {
    let time = record.text(field).and_then(|text| text.parse().ok());
    time.ok_or_else(|| Fault::Failed(format!("Salesforce sent a row with no time in {field}; check `timestamp_field`")))
}

/// A reader whose resume point is the Id of the last row, at the window's `from`.
pub trait KeysetReader: WindowReader<Resume = String, Notes: AsMut<Slices>> {
    fn client(&self) -> &Client;

    /// As replies spell it.
    fn time_field(&self) -> &str;

    /// The path of a query with these conditions and this ending, and its `LIMIT` if it needs one.
    fn query(&self, conditions: &str, order: &str, is_sweep: bool) -> (String, Option<usize>);

    /// Hands over one page. It may call [`passed`] on the way; that is done for its last row afterwards.
    /// `conditions` are those of the query.
    fn take(
        &self,
        rows: &[Keyed<'_>],
        conditions: &str,
        window: &mut Window<'_, '_, Self>,
    ) -> impl Future<Output = Result<(), Fault>> + Send;
}

/// Says that every row up to and including this one has been handed over.
pub async fn passed<R: KeysetReader>(row: &Keyed<'_>, window: &mut Window<'_, '_, R>) -> Result<(), Fault> {
    window.advance(row.time, Some(row.id.clone())).await
}

/// Implements [`WindowReader::read`].
pub async fn read<R: KeysetReader>(reader: &R, window: &mut Window<'_, '_, R>) -> Result<(), Fault> {
    loop {
        let from = window.from();
        let until = from.whole_second().plus(window.notes().as_mut().width()).min(window.until());
        let is_last = until == window.until();
        match read_slice(reader, until, window).await? {
            Err(error) => {
                window.notes().as_mut().narrow(error, from.whole_second(), until)?;
                window.save().await?;
            }
            Ok(Slice::HitLimit) => {}
            Ok(Slice::Drained) => {
                window.notes().as_mut().succeeded(is_last);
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

/// The inner error is Salesforce's answer to the query.
async fn read_slice<R: KeysetReader>(
    reader: &R,
    until: Timestamp,
    window: &mut Window<'_, '_, R>,
) -> Result<Result<Slice, ApiError>, Fault> {
    let (client, field, from) = (reader.client(), reader.time_field(), window.from());
    // A resume point is a row's own time, so it has a fraction only where the object keeps one.
    let start = if window.resume().is_some() { soql::instant(from) } else { soql::second(from) };
    let mut conditions = format!("{field} >= {start}");
    if !(window.is_open_ended() && until == window.until()) {
        conditions += &format!(" AND {field} < {}", soql::second(until));
    }
    if let Some(id) = window.resume() {
        conditions += &format!(" AND ({field} > {} OR Id > {})", soql::instant(from), soql::text(id));
    }
    let (mut path, limit) = reader.query(&conditions, &format!("ORDER BY {field} ASC, Id ASC"), window.is_sweep());
    let (start, mut count) = ((from, window.resume().cloned()), 0);
    loop {
        let page = match client.get(&path).await {
            Ok(page) => page,
            Err(error) => return Ok(Err(error)),
        };
        let page = client.rows::<Record<'_>>(&path, &page)?;
        count += page.records.len();
        let mut rows =
            page.records.into_iter().map(|record| Keyed::new(record, field)).collect::<Result<Vec<_>, _>>()?;
        if !rows.is_sorted_by_key(|row| row.time)
            || rows.first().is_some_and(|row| row.time < window.from().whole_second())
        {
            return Err(Fault::Failed(format!("Salesforce did not sort the rows by {field}; is this a Big Object?")));
        }
        let has_passed_the_end = rows.last().is_some_and(|row| row.time >= until);
        rows.retain(|row| (window.from()..until).contains(&row.time));
        reader.take(&rows, &conditions, window).await?;
        if let Some(last) = rows.last() {
            passed(last, window).await?;
        }
        match page.next.filter(|_| !has_passed_the_end) {
            Some(next) => path = next,
            None if has_passed_the_end || limit.is_none_or(|limit| count < limit) => return Ok(Ok(Slice::Drained)),
            None if start != (window.from(), window.resume().cloned()) => return Ok(Ok(Slice::HitLimit)),
            None => return Err(Fault::Failed("a full page held nothing new; name fewer `fields`".to_owned())),
        }
    }
}
