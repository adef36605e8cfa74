//! A push request's body, in either format.

use std::io::Read;

use bytes::Bytes;
use flate2::read::{DeflateDecoder, GzDecoder};
use jiff::Timestamp;
use prost::Message;
use serde::Deserialize;

use super::Refusal;
use super::labels::{self, Labels};
use crate::service::request::media_type;
use crate::{Request, RequestExt};

#[derive(Message)]
pub(super) struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    pub streams: Vec<WireStream>,
}

#[derive(Message)]
pub(super) struct WireStream {
    #[prost(string, tag = "1")]
    pub labels: String,
    #[prost(message, repeated, tag = "2")]
    pub entries: Vec<WireEntry>,
}

#[derive(Message)]
pub(super) struct WireEntry {
    #[prost(message, required, tag = "1")]
    pub time: WireTime,
    #[prost(string, tag = "2")]
    pub line: String,
    #[prost(message, repeated, tag = "3")]
    pub metadata: Vec<Pair>,
}

#[derive(Message)]
pub(super) struct WireTime {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

#[derive(Message)]
pub(super) struct Pair {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

impl WireTime {
    fn checked(&self) -> Option<Timestamp> {
        Timestamp::new(self.seconds, self.nanos).ok().filter(|_| (0..1_000_000_000).contains(&self.nanos))
    }
}

impl WireEntry {
    pub(super) fn timestamp(&self) -> Timestamp {
        self.time.checked().expect("checked when it was decoded")
    }

    pub(super) fn metadata_bytes(&self) -> usize {
        self.metadata.iter().map(|pair| pair.name.len() + pair.value.len()).sum()
    }

    /// What rate limits count.
    pub(super) fn billed_bytes(&self) -> usize {
        self.line.len() + self.metadata_bytes()
    }
}

#[derive(Deserialize)]
struct JsonRequest {
    #[serde(default)]
    streams: Vec<JsonStream>,
}

#[derive(Deserialize)]
struct JsonStream {
    stream: Labels,
    values: Vec<JsonEntry>,
}

#[derive(Deserialize)]
struct JsonEntry(String, String, #[serde(default)] Labels);

fn bad_request(error: impl ToString) -> Refusal {
    Refusal::new(400, error.to_string())
}

/// Gives the streams, and the body's size with all compression undone.
pub(super) fn decode(request: &Request, max_body_bytes: usize) -> Result<(Vec<WireStream>, usize), Refusal> {
    let size = request.body().len();
    if size > max_body_bytes {
        return Err(Refusal::new(413, format!("request body too large: {size} bytes, limit: {max_body_bytes} bytes")));
    }
    let body = match request.header("content-encoding") {
        None | Some("" | "snappy") => request.body().clone(),
        Some("gzip") => inflate(GzDecoder::new(&request.body()[..]))?,
        Some("deflate") => inflate(DeflateDecoder::new(&request.body()[..]))?,
        Some(other) => return Err(bad_request(format!("Content-Encoding {other:?} not supported"))),
    };
    match media_type(request) {
        Some("application/json") => Ok((from_json(&body)?, body.len())),
        Some("application/x-protobuf") => {
            let message = snap::raw::Decoder::new().decompress_vec(&body).map_err(bad_request)?;
            Ok((from_protobuf(&message)?, message.len()))
        }
        Some(other) => Err(bad_request(format!("Content-Type {other:?} not supported"))),
        None => Err(bad_request("mime: no media type")),
    }
}

fn inflate(mut decoder: impl Read) -> Result<Bytes, Refusal> {
    let mut plain = Vec::new();
    decoder.read_to_end(&mut plain).map_err(bad_request)?;
    Ok(plain.into())
}

fn from_protobuf(message: &[u8]) -> Result<Vec<WireStream>, Refusal> {
    let streams = PushRequest::decode(message).map_err(bad_request)?.streams;
    match streams.iter().flat_map(|stream| &stream.entries).find(|entry| entry.time.checked().is_none()) {
        Some(entry) => Err(bad_request(format!("timestamp: {:?} is out of range", entry.time))),
        None => Ok(streams),
    }
}

fn from_json(body: &[u8]) -> Result<Vec<WireStream>, Refusal> {
    let entry = |JsonEntry(time, line, metadata)| {
        let time: i64 = time.parse().map_err(bad_request)?;
        let time = WireTime { seconds: time.div_euclid(1_000_000_000), nanos: time.rem_euclid(1_000_000_000) as i32 };
        Ok(WireEntry { time, line, metadata: metadata.into_iter().map(|(name, value)| Pair { name, value }).collect() })
    };
    let stream = |JsonStream { stream, values }| {
        let entries = values.into_iter().map(entry).collect::<Result<_, Refusal>>()?;
        Ok(WireStream { labels: labels::format(&stream), entries })
    };
    serde_json::from_slice::<JsonRequest>(body).map_err(bad_request)?.streams.into_iter().map(stream).collect()
}
