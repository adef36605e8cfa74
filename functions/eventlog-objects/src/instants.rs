//! Reads a query whose rows are sorted by time alone, from a server that may stop early without saying so.
//!
//! The rows of one instant come in no known order, so an instant is handed over only when a row of
//! another shows that it is complete. What is left at the end is for the caller to decide.

use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::decode::json::{Element, Record};
use tidemark_core::model::Fault;
use tidemark_core::source::window::{Window, WindowReader};
use tidemark_salesforce::{ApiError, Pages, Rows, misfit};

use crate::object::{Object, SMALLEST_CAP};

/// The finest step of these objects' times.
pub(crate) const TICK: Duration = Duration::from_millis(1);

pub(crate) trait InstantReader: WindowReader {
    fn object(&self) -> &Object;

    /// Whether rows at `later` may follow rows at `earlier`.
    fn may_follow(earlier: Timestamp, later: Timestamp) -> bool;

    fn hand_over(&self, records: &[Record<'_>], instant: Timestamp, window: &mut Window<'_, '_, Self>);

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

/// A page's rows that have a time. The others go to the quarantine.
pub(crate) fn timed<'a, R: InstantReader>(
    reader: &R,
    rows: Rows<'a>,
    window: &mut Window<'_, '_, R>,
) -> Vec<(&'a str, Record<'a>, Timestamp)> {
    let time = |row: Element<'a>| match (row.text(), misfit::timed(row, reader.object().time_field())) {
        (row, Ok((record, time))) => Some((row, record, time)),
        (row, Err(reason)) => {
            misfit::set_aside(row, &reason, window);
            None
        }
    };
    rows.into_iter().filter_map(time).collect()
}

/// The rows of a page that was asked for one instant.
pub(crate) fn all_at<'a, R: InstantReader>(
    reader: &R,
    instant: Timestamp,
    rows: Rows<'a>,
    window: &mut Window<'_, '_, R>,
) -> Result<Vec<Record<'a>>, Fault> {
    let check = |(_, record, time)| match time == instant {
        true => Ok(record),
        false => Err(Fault::Failed(format!(
            "asked for the rows of {instant}, Salesforce sent one of {time}; check `timestamp_field`"
        ))),
    };
    timed(reader, rows, window).into_iter().map(check).collect()
}

/// `span` is how much time the query covers.
pub(crate) async fn read<R: InstantReader>(
    reader: &R,
    mut pages: Pages<'_>,
    span: Duration,
    window: &mut Window<'_, '_, R>,
) -> Result<End, Fault> {
    let object = reader.object();
    // The rows of the last instant, from earlier pages.
    let (mut instant, mut carried): (Option<Timestamp>, Vec<String>) = (None, Vec::new());
    let mut has_passed_one = false;
    loop {
        let page = match pages.fetch().await {
            Ok(Some(page)) => page,
            Ok(None) => break,
            Err(error) => return Ok(End::Refused(error)),
        };
        // Rows that were counted and not sent may be any of them. Within one instant the caller sees to them.
        let rows = match if span.as_millis() > 1 { pages.rows(&page) } else { pages.rows_however_few(&page) } {
            Ok(rows) => rows,
            Err(error) => return Ok(End::Refused(error)),
        };
        let (mut held, mut complete): (Vec<(&str, Record<'_>)>, _) = (Vec::new(), None);
        let rows = timed(reader, rows, window);
        let is_sorted =
            rows.is_sorted_by(|(.., earlier), (.., later)| earlier == later || R::may_follow(*earlier, *later));
        for (row, record, time) in rows {
            if let Some(earlier) = instant.replace(time).filter(|earlier| *earlier != time) {
                if !R::may_follow(earlier, time) {
                    let field = object.time_field();
                    return Err(Fault::Failed(format!(
                        "Salesforce did not sort the rows by {field}, so none can be passed; check `timestamp_field`"
                    )));
                }
                release(reader, earlier, &mut carried, &mut held, window);
                complete = Some(earlier);
                if is_sorted && window.reading.is_full() {
                    reader.passed(earlier, window).await?;
                }
            }
            held.push((row, record));
        }
        let is_whole = object.is_surely_whole(&pages);
        if let Some(last) = instant.filter(|_| is_whole) {
            release(reader, last, &mut carried, &mut held, window);
            complete = Some(last);
        }
        if let Some(complete) = complete {
            reader.passed(complete, window).await?;
            has_passed_one = true;
        }
        match instant {
            _ if is_whole => return Ok(End::Drained),
            Some(instant) if complete.is_none() && held.len() > 1 && pages.next_path().is_some() => {
                return Ok(End::Tie(instant));
            }
            _ => carried.extend(held.into_iter().map(|(row, _)| row.to_owned())),
        }
    }
    match instant {
        Some(_) if has_passed_one => Ok(End::Doubtful),
        Some(instant) => Ok(End::Tie(instant)),
        None if pages.is_short() => {
            Err(Fault::Failed("Salesforce counted rows for a query, but did not send them".to_owned()))
        }
        None if pages.given() < SMALLEST_CAP => Ok(End::Drained),
        None => Err(Fault::Failed(format!("no row has a time in {}; check `timestamp_field`", object.time_field()))),
    }
}

fn release<R: InstantReader>(
    reader: &R,
    instant: Timestamp,
    carried: &mut Vec<String>,
    held: &mut Vec<(&str, Record<'_>)>,
    window: &mut Window<'_, '_, R>,
) {
    let earlier =
        carried.iter().filter_map(|row| misfit::timed(Element::parse(row)?, reader.object().time_field()).ok());
    let records: Vec<Record<'_>> =
        earlier.map(|(record, _)| record).chain(held.drain(..).map(|(_, record)| record)).collect();
    // Twins share their time.
    window.reading.ranks().restart();
    reader.hand_over(&records, instant, window);
    carried.clear();
}
