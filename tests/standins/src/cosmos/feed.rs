//! One page of one range's change feed.

use std::ops::Range;

use super::container::{Change, KeyRange, parse_boundary};
use super::rest::{error, parse_date, range_of};
use super::{Account, FalseEtag};
use crate::{Reply, Request, RequestExt};

/// The service finds a start time only to within about five seconds. This one always errs to the side that loses.
const START_TIME_ERROR: i64 = 4;
const DEFAULT_PAGE: usize = 100;
const MERGE: u32 = 1;
const START_TIME_AFTER_MERGE: u32 = 2;

/// What a valid request asks for.
struct Question<'a> {
    range: &'a KeyRange,
    keys: Range<u32>,
    after_lsn: Option<u32>,
    after_second: Option<i64>,
    count: usize,
}

pub(super) fn read(account: &Account, request: &Request) -> Reply {
    question(account, request).map_or_else(|refusal| *refusal, |question| answer(account, &question))
}

fn bad_request(message: &str) -> Box<Reply> {
    error(400, 0, message).into()
}

fn question<'a>(account: &'a Account, request: &Request) -> Result<Question<'a>, Box<Reply>> {
    if request.header("a-im") != Some("Incremental feed") {
        return Err(bad_request("Only the latest-version change feed is served."));
    }
    let id = range_of(request).ok_or_else(|| bad_request("The change feed needs a partition key range id."))?;
    let range = account.container.ranges.iter().find(|range| range.id.to_string() == id).ok_or_else(gone)?;
    let capabilities = request.header("x-ms-cosmos-sdk-supportedcapabilities");
    let lacks = |bit| capabilities.and_then(|bits| bits.parse::<u32>().ok()).unwrap_or(0) & bit == 0;
    if range.has_merged && lacks(MERGE) {
        return Err(bad_request("This client does not support partition merge."));
    }
    let since = match request.header("if-modified-since") {
        None => None,
        Some(_) if account.settings.has_many_write_regions => {
            return Err(bad_request("StartTime/IfModifiedSince is not supported with multiple write locations."));
        }
        Some(_) if range.has_merged && lacks(START_TIME_AFTER_MERGE) => {
            return Err(bad_request("StartTime/IfModifiedSince is not currently supported with merged partitions."));
        }
        Some(date) => Some(parse_date(date).ok_or_else(|| bad_request("If-Modified-Since is not an RFC 1123 date."))?),
    };
    let after_lsn = match request.header("if-none-match") {
        None => None,
        Some("*") => Some(range.lsn),
        Some(etag) => {
            let lsn = etag.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')?.parse().ok());
            let is_taken = |lsn: &u32| *lsn <= range.lsn || account.settings.false_etag != FalseEtag::Refused;
            Some(lsn.filter(is_taken).ok_or_else(|| bad_request("Invalid continuation token."))?)
        }
    };
    let count = match request.header("x-ms-max-item-count").map(str::parse::<i64>) {
        None => DEFAULT_PAGE,
        Some(Ok(-1)) => usize::MAX,
        Some(Ok(count @ 1..)) => count as usize,
        Some(_) => return Err(bad_request("The page size is not valid.")),
    };
    // Only a merged range, whose times are out of order, heeds a start time beside an etag.
    let since = since.filter(|_| after_lsn.is_none() || range.has_merged);
    Ok(Question {
        range,
        keys: keys(range, request)?,
        after_lsn,
        after_second: since.map(|since| since.as_second() + START_TIME_ERROR),
        count: count.min(account.settings.largest_page),
    })
}

fn gone() -> Box<Reply> {
    error(410, 1002, "The requested partition key range is gone.").into()
}

fn keys(range: &KeyRange, request: &Request) -> Result<Range<u32>, Box<Reply>> {
    let keys = match ["x-ms-start-epk", "x-ms-end-epk", "x-ms-read-key-type"].map(|name| request.header(name)) {
        [None, None, None] => return Ok(range.keys.clone()),
        [Some(start), Some(end), Some("EffectivePartitionKeyRange")] => parse_boundary(start).zip(parse_boundary(end)),
        _ => None,
    };
    match keys.map(|(start, end)| start..end).filter(|keys| !keys.is_empty()) {
        None => Err(bad_request("The effective partition key range is not valid.")),
        Some(keys) if keys == range.keys => Err(bad_request("A whole range takes no effective partition keys.")),
        Some(keys) if keys.start < range.keys.start || keys.end > range.keys.end => Err(gone()),
        Some(keys) => Ok(keys),
    }
}

fn answer(account: &Account, question: &Question<'_>) -> Reply {
    let Question { range, keys, after_lsn, after_second, count } = question;
    let is_recent = |change: &Change| after_second.is_none_or(|second| i64::from(change.second) > second);
    let ahead = &range.changes[range.changes.partition_point(|change| change.lsn <= after_lsn.unwrap_or(0))..];
    let ahead = &ahead[ahead.iter().position(is_recent).unwrap_or(ahead.len())..];
    let Some(last) = ahead.get(count - 1).or(ahead.last()) else {
        let echoed = after_lsn.filter(|_| account.settings.false_etag == FalseEtag::Echoed);
        return Reply::empty(304).with_header("etag", &format!("\"{}\"", range.lsn.max(echoed.unwrap_or(0))));
    };
    if ahead.len().min(*count) > account.settings.largest_request {
        let reason = "The page size is too big to preserve items that belong to same transaction.";
        return error(400, 0, &format!("Message: {{\"Errors\":[\"{reason} Reduce page size and try again.\"]}}"));
    }
    // A transaction is never divided. Keys are filtered afterwards, so a page may be short or empty.
    let scanned = ahead.iter().take_while(|change| change.lsn <= last.lsn);
    let mut page = format!("{{\"_rid\":\"{}\",\"Documents\":[", account.container.rid()).into_bytes();
    let mut documents = 0;
    for change in scanned.filter(|change| keys.contains(&change.key) && is_recent(change)) {
        page.extend((documents > 0).then_some(b','));
        account.container.render(*change, &mut page);
        documents += 1;
    }
    page.extend(format!("],\"_count\":{documents}}}").bytes());
    Reply::new(200, "application/json", page)
        .with_header("etag", &format!("\"{}\"", last.lsn))
        .with_header("x-ms-item-count", &documents.to_string())
}
