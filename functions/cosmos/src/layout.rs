//! Which container bears the configured name, and which ranges it has just now.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tidemark_core::model::Fault;

use crate::client::{Client, Resource, header};
use crate::cursor::{END_OF_KEYS, Key, is_lower_bound};

/// A listing that is made during a split may not add up.
const LISTINGS: u32 = 3;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct KeyRange {
    pub id: Arc<str>,
    #[serde(rename = "minInclusive")]
    pub min: Key,
    #[serde(rename = "maxExclusive")]
    pub max: Key,
    parents: Option<Vec<Arc<str>>>,
}

#[derive(Debug)]
pub(crate) struct Layout {
    /// The container's `_rid`.
    pub container: Arc<str>,
    /// When the container was made or last changed.
    pub modified: Timestamp,
    /// The server's clock.
    pub now: Timestamp,
    /// In order. They cover every key, once.
    ranges: Vec<KeyRange>,
}

impl Layout {
    pub(crate) async fn load(client: &Client) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        struct Container {
            #[serde(rename = "_rid")]
            rid: Arc<str>,
            #[serde(rename = "_ts", default)]
            second: Value,
        }
        let reply = client.get(Resource::Container, &[]).await?;
        let Container { rid, second } = client.metadata(&reply)?;
        let now = tidemark_core::net::date(reply.headers()).unwrap_or_else(|| client.http.signing_time());
        let modified = second.as_i64().and_then(|second| Timestamp::from_second(second).ok()).unwrap_or_default();
        for earlier in 0..LISTINGS {
            if let Some(ranges) = tiling(list(client).await?) {
                return Ok(Self { container: rid, modified, now, ranges });
            }
            if earlier + 1 == LISTINGS || !client.http.back_off(earlier).await {
                break;
            }
        }
        let advice = "a split or a merge may be under way, and the next run will ask again";
        Err(Fault::Failed(format!("the ranges that Cosmos DB lists leave a hole or overlap; {advice}")))
    }

    pub(crate) fn ranges(&self) -> &[KeyRange] {
        &self.ranges
    }

    pub(crate) fn range_at(&self, key: &str) -> &KeyRange {
        // The first range starts at the empty key, so one always qualifies.
        &self.ranges[self.ranges.partition_point(|range| *range.min <= *key) - 1]
    }
}

async fn list(client: &Client) -> Result<Vec<KeyRange>, Fault> {
    #[derive(Deserialize)]
    struct Listing {
        #[serde(rename = "PartitionKeyRanges")]
        ranges: Vec<KeyRange>,
    }
    let (mut ranges, mut seen, mut continuation) = (Vec::new(), BTreeSet::new(), None);
    loop {
        let mut headers = vec![("x-ms-max-item-count", "1000".to_owned())];
        headers.extend(continuation.map(|token| ("x-ms-continuation", token)));
        let reply = client.get(Resource::Ranges, &headers).await?;
        ranges.extend(client.metadata::<Listing>(&reply)?.ranges);
        let Some(token) = header(&reply, "x-ms-continuation") else { return Ok(ranges) };
        if !seen.insert(token.to_owned()) {
            return Err(Fault::Failed("the list of ranges goes round in a circle; check for a caching proxy".into()));
        }
        continuation = Some(token.to_owned());
    }
}

/// The live ranges in order, if they cover every key once.
fn tiling(mut ranges: Vec<KeyRange>) -> Option<Vec<KeyRange>> {
    let retired: BTreeSet<_> = ranges.iter_mut().filter_map(|range| range.parents.take()).flatten().collect();
    ranges.retain(|range| !retired.contains(&range.id));
    ranges.sort_by(|a, b| a.min.cmp(&b.min));
    ranges.dedup_by(|a, b| a.id == b.id);
    let end = ranges.iter().try_fold("", |end, range| {
        (*range.min == *end && range.min < range.max && is_lower_bound(&range.min)).then_some(&*range.max)
    });
    (end == Some(END_OF_KEYS)).then_some(ranges)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live(ranges: &[(&str, &str, &str, &[&str])]) -> Option<String> {
        let ranges = ranges.iter().map(|&(id, min, max, parents)| {
            let parents = Some(parents.iter().map(|&parent| parent.into()).collect());
            KeyRange { id: id.into(), min: min.into(), max: max.into(), parents }
        });
        Some(tiling(ranges.collect())?.iter().map(|range| &*range.id).collect())
    }

    #[test]
    fn only_ranges_that_cover_every_key_once_are_taken() {
        assert_eq!(live(&[("0", "", "FF", &[]), ("2", "20", "FF", &["0"]), ("1", "", "20", &["0"])]).unwrap(), "12");
        assert_eq!(live(&[]), None);
        assert_eq!(live(&[("0", "", "FF", &[]), ("1", "", "20", &["0"])]), None);
        assert_eq!(live(&[("1", "", "30", &[]), ("2", "20", "FF", &[])]), None);
        assert_eq!(live(&[("1", "10", "FF", &[])]), None);
    }
}
