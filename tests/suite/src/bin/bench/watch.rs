//! The memory of `run --watch` over many polls, each of which delivers a record.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use jiff::Timestamp;
use serde_json::json;
use tidemark_standins::api::{EVENTS_PATH, Item, Paging, Settings};
use tidemark_standins::{Api, Loki, system_clock};
use tidemark_tests::process::{ChildGuard, command, peak_rss_bytes};

use crate::Result;

const POLLS: [u32; 3] = [1000, 5000, 10_000];
const POLLS_FOR_A_SCRAPE: u32 = 10;
/// Between the first of those and the last.
const MOST_GROWTH: u64 = 2 << 20;

/// Gives the target, if it was missed.
pub(crate) fn print() -> Result<Option<String>> {
    let api = Api::new(system_clock(), Settings { paging: Paging::LinkHeader, ..Settings::default() });
    let (loki, folder) = (Loki::new(system_clock()), tempfile::tempdir()?);
    let (api_server, loki_server, log) = (api.serve(), loki.serve(), folder.path().join("log"));
    let config = json!({
        "loki": {"url": loki_server.url()},
        "monitor": {"every": "1s"},
        "sources": {"crm": {
            "type": "http", "every": "1ms", "url": api_server.url() + EVENTS_PATH, "paging": {"type": "link_header"},
            "items_field": "data.items", "id_field": "id", "timestamp_field": "created_at",
            "watermark": {"type": "integer", "param": "since", "max_jump": 1000},
        }},
    });
    fs::write(folder.path().join("tidemark.yaml"), config.to_string())?;
    let mut watch = command("tidemark");
    watch.current_dir(folder.path()).args(["run", "--watch", "--listen", "127.0.0.1:0"]);
    let mut child = ChildGuard::spawn(watch.stdout(Stdio::piped()).stderr(fs::File::create(&log)?));

    let (reports, mut peaks) = (BufReader::new(child.stdout.take().ok_or("no output")?).lines(), Vec::new());
    for (poll, report) in (1..=POLLS[2]).zip(reports) {
        if !report?.contains("caught_up") {
            return Err(format!("poll {poll} failed: {}", fs::read_to_string(&log)?).into());
        }
        api.add(Item::new(poll, Timestamp::now()));
        if poll % POLLS_FOR_A_SCRAPE == 0 {
            scrape(&fs::read_to_string(&log)?)?;
        }
        peaks.extend(POLLS.contains(&poll).then(|| peak_rss_bytes(child.id())).flatten());
    }
    let [first, _, last] = peaks[..] else { return Err("the watch ended early".into()) };
    let figures = POLLS.iter().zip(&peaks).map(|(polls, bytes)| format!("{:.1} MB after {polls}", *bytes as f64 / 1e6));
    let (figures, entries) = (Vec::from_iter(figures).join(", "), loki.stored_count());
    println!("\nThe peak RSS of `run --watch`, by polls: {figures}. Loki got {entries} entries.");
    Ok((last > first + MOST_GROWTH).then(|| "the memory of `run --watch` grows".to_owned()))
}

fn scrape(log: &str) -> Result<()> {
    let address = log.split("on http://").nth(1).and_then(|rest| rest.lines().next()).ok_or("it does not listen")?;
    let (mut socket, mut reply) = (TcpStream::connect(address)?, String::new());
    write!(socket, "GET /metrics HTTP/1.1\r\nHost: here\r\nConnection: close\r\n\r\n")?;
    socket.read_to_string(&mut reply)?;
    if reply.contains("tidemark_store_up 1") { Ok(()) } else { Err(format!("a scrape gave {reply}").into()) }
}
