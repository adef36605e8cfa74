//! The memory that one page of a JSON API takes, at the largest size that a page may have.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidemark_core::net::PAGE_LIMIT;
use tidemark_standins::{Reply, Request, Service, serve};

use crate::{Result, ship};

const RSS_TARGET_BYTES: u64 = 160_000_000;
/// A step and a prime. The multiples of the one visit every number below the other, in no order.
const SHUFFLE: (u64, u64) = (2_654_435, 4_999_999);

type ItemOf<'a> = &'a dyn Fn(u64) -> String;

/// Gives its page for the first request, and after that an empty one.
struct OnePage(parking_lot::Mutex<Option<Bytes>>);

impl Service for OnePage {
    fn handle(&self, _: Request) -> Reply {
        let mut reply = Reply::json(200, &json!([]));
        self.0.lock().take().into_iter().for_each(|page| reply.body = page.into());
        reply
    }
}

/// Prints a table, and gives the targets that were missed.
pub(crate) fn print() -> Result<Vec<String>> {
    let (now, padding) = (Timestamp::now() - SignedDuration::from_mins(10), "x".repeat(450));
    let long_ago = now - SignedDuration::from_hours(30 * 24);
    let wide = |time: Timestamp, id| format!(r#"{{"id":{id},"at":"{time}","text":"{padding}"}}"#);
    let (timed, keyed) = (json!({"id_field": "id", "timestamp_field": "at"}), json!({"id_field": "id"}));
    let cases: [(&str, &Value, bool, ItemOf<'_>); 5] = [
        ("items of 500 bytes", &timed, true, &|id| wide(now, id)),
        ("the same, too old for Loki", &timed, false, &|id| wide(long_ago, id)),
        ("items that are only an id", &keyed, true, &|id| format!(r#"{{"id":{id}}}"#)),
        ("the same, in no order", &keyed, true, &|id| format!(r#"{{"id":{}}}"#, id * SHUFFLE.0 % SHUFFLE.1)),
        ("the same, with no `id_field`", &json!({}), true, &|id| format!(r#"{{"id":{id}}}"#)),
    ];
    println!("\n| One page of 64 MB | Items | Peak RSS (MB) | CPU (s) |\n|---|---|---|---|");
    let mut misses = Vec::new();
    for (name, fields, is_timely, item) in cases {
        let (page, items) = page_of(item);
        let server = serve(Arc::new(OnePage(Some(page).into())));
        let watermark = json!({"type": "integer", "from": "id", "max_jump": SHUFFLE.1});
        let mut source =
            json!({"type": "http", "url": server.url(), "watermark": watermark, "paging": {"type": "none"}});
        fields.as_object().into_iter().flatten().for_each(|(key, value)| source[key] = value.clone());
        let cost = ship::measure(&json!({}), &source, if is_timely { items } else { 0 }, Duration::ZERO)?;
        println!("| {name} | {items} | {:.0} | {:.1} |", cost.peak_rss_bytes as f64 / 1e6, cost.cpu.as_secs_f64());
        misses.extend((cost.peak_rss_bytes > RSS_TARGET_BYTES).then(|| format!("a page of {name} took over 160 MB")));
    }
    Ok(misses)
}

fn page_of(item: ItemOf<'_>) -> (Bytes, u64) {
    let (mut page, mut items) = (String::new(), 0);
    while page.len() < PAGE_LIMIT - 1000 {
        items += 1;
        page.push(if page.is_empty() { '[' } else { ',' });
        page.push_str(&item(items));
    }
    ((page + "]").into(), items)
}
