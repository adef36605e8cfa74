//! Reads a query whose rows are sorted by time alone, from a server that may stop early without saying so.
//!
//! The rows of one instant come in no known order, so an instant is handed over only when a row of
//! another shows that it is complete. What is left at the end is for the caller to settle.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::value::RawValue;
use tidemark_core::Fault;
use tidemark_core::json::Record;
use tidemark_core::window::{Window, WindowReader};
use tidemark_salesforce::ApiError;
use tidemark_salesforce::keyset::time_in;

use crate::object::Object;

/// The finest step of these objects' times.
pub(crate) const TICK: Duration = Duration::from_millis(1);

pub(crate) trait InstantReader: WindowReader {
    fn object(&self) -> &Object;

    /// Whether rows at `later` may follow rows at `earlier`.
    fn may_follow(earlier: Timestamp, later: Timestamp) -> bool;

    fn hand_over(&self, record: &Record<'_>, instant: Timestamp, window: &mut Window<'_, '_, Self>);

    /// Says that every instant up to and including this one is complete.
    fn passed(
        &self,
        instant: Timestamp,
        window: &mut Window<'_, '_, Self>,
    ) -> impl Future<Output = Result<(), Fault>> + Send;
}

/// How a query ended.
pub(crate) enum End {
    /// Every row was handed over.
    Drained,
    /// The server may have stopped inside its last instant. A new query starts there.
    Doubtful,
    /// It gave nothing but this instant, or more than a page of it. None of its rows were handed over.
    Tie(Timestamp),
    Refused(ApiError),
}

pub(crate) fn parse(row: &str) -> Result<Record<'_>, Fault> {
    let mut record =
        Record::parse(row).map_err(|why| Fault::Failed(format!("Salesforce sent a strange row: {why}")))?;
    record.remove("attributes");
    Ok(record)
}

pub(crate) async fn read<R: InstantReader>(
    reader: &R,
    mut path: String,
    window: &mut Window<'_, '_, R>,
) -> Result<End, Fault> {
    let object = reader.object();
    // The rows of the last instant, from earlier pages.
    let (mut instant, mut carried): (Option<Timestamp>, Vec<String>) = (None, Vec::new());
    let (mut count, mut has_passed_one) = (0, false);
    loop {
        let page = match object.client.get(&path).await {
            Ok(page) => page,
            Err(error) => return Ok(End::Refused(error)),
        };
        let page = object.client.rows::<&RawValue>(&path, &page)?;
        count += page.records.len();
        let (mut held, mut complete): (Vec<(&str, Record<'_>)>, _) = (Vec::new(), None);
        for row in &page.records {
            let record = parse(row.get())?;
            let time = time_in(&record, object.time_field())?;
            if let Some(earlier) = instant.replace(time).filter(|earlier| *earlier != time) {
                if !R::may_follow(earlier, time) {
                    let field = object.time_field();
                    return Err(Fault::Failed(format!(
                        "Salesforce did not sort the rows by {field}, so none can be passed"
                    )));
                }
                release(reader, earlier, &mut carried, &mut held, window)?;
                complete = Some(earlier);
            }
            held.push((row.get(), record));
        }
        let is_whole = page.next.is_none() && object.is_surely_whole(count, page.total_size);
        if let Some(last) = instant.filter(|_| is_whole) {
            release(reader, last, &mut carried, &mut held, window)?;
            complete = Some(last);
        }
        if let Some(complete) = complete {
            reader.passed(complete, window).await?;
            has_passed_one = true;
        }
        let fills_a_page = complete.is_none() && held.len() > 1;
        carried.extend(held.into_iter().map(|(row, _)| row.to_owned()));
        match (page.next, instant) {
            (Some(_), Some(instant)) if fills_a_page => {
                object.is_surely_whole(count, 0);
                return Ok(End::Tie(instant));
            }
            (Some(next), _) => path = next,
            (None, _) if is_whole => return Ok(End::Drained),
            (None, Some(instant)) if !has_passed_one => return Ok(End::Tie(instant)),
            (None, Some(_)) => return Ok(End::Doubtful),
            (None, None) => return Err(Fault::Failed("Salesforce counted rows for a query, but sent none".to_owned())),
        }
    }
}

fn release<R: InstantReader>(
    reader: &R,
    instant: Timestamp,
    carried: &mut Vec<String>,
    held: &mut Vec<(&str, Record<'_>)>,
    window: &mut Window<'_, '_, R>,
) -> Result<(), Fault> {
    // Twins share their time.
    window.steps.restart_ranks();
    for row in carried.drain(..) {
        reader.hand_over(&parse(&row)?, instant, window);
    }
    held.drain(..).for_each(|(_, record)| reader.hand_over(&record, instant, window));
    Ok(())
}
