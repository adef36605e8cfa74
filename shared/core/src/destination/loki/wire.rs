//! Loki's push format: protobuf inside raw snappy, one stream in each request.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use prost::Message;
use prost::encoding::{encode_varint, encoded_len_varint};

use crate::model::{Draft, Entry, Fault, Labels, selector};

/// Room at the start of a buffer for the tag and length of its stream.
const HEADER_ROOM: usize = 11;

/// A field's tag when a length follows, and when a varint does.
const fn sized(field: u8) -> u8 {
    field << 3 | 2
}
const fn varint(field: u8) -> u8 {
    field << 3
}

fn field_size(length: usize) -> usize {
    1 + encoded_len_varint(length as u64) + length
}

fn open_field(buffer: &mut Vec<u8>, field: u8, length: usize) {
    buffer.push(sized(field));
    encode_varint(length as u64, buffer);
}

fn write_field(buffer: &mut Vec<u8>, field: u8, bytes: &[u8]) {
    open_field(buffer, field, bytes.len());
    buffer.extend_from_slice(bytes);
}

/// A request that is being filled. Entries are written straight into it, with no message built first.
pub(crate) struct OpenPush {
    labels: Arc<Labels>,
    buffer: Vec<u8>,
    entries: usize,
}

impl OpenPush {
    /// `buffer` is only there for its capacity.
    pub(crate) fn new(labels: Arc<Labels>, mut buffer: Vec<u8>) -> Self {
        buffer.clear();
        buffer.resize(HEADER_ROOM, 0);
        write_field(&mut buffer, 1, selector(&labels).as_bytes());
        Self { labels, buffer, entries: 0 }
    }

    /// Adds an entry, unless that would take a request that has some over `limit`.
    pub(crate) fn add(&mut self, entry: Draft<'_>, limit: usize) -> bool {
        let (seconds, nanos) = (entry.time.as_second() as u64, i64::from(entry.time.subsec_nanosecond()) as u64);
        let time_size = 2 + encoded_len_varint(seconds) + encoded_len_varint(nanos);
        let size = field_size(time_size) + field_size(entry.line.len()) + entry.metadata.encoded().len();
        if self.entries > 0 && self.buffer.len() + field_size(size) > limit {
            return false;
        }
        let buffer = &mut self.buffer;
        open_field(buffer, 2, size);
        open_field(buffer, 1, time_size);
        for (field, number) in [(1, seconds), (2, nanos)] {
            buffer.push(varint(field));
            encode_varint(number, buffer);
        }
        write_field(buffer, 2, entry.line);
        buffer.extend_from_slice(entry.metadata.encoded());
        self.entries += 1;
        true
    }

    /// Also hands back the buffer, for the next request.
    pub(crate) fn seal(mut self, compressor: &mut Compressor) -> (Result<Push, Fault>, Vec<u8>) {
        let mut header = Vec::with_capacity(HEADER_ROOM);
        open_field(&mut header, 1, self.buffer.len() - HEADER_ROOM);
        let request = &mut self.buffer[HEADER_ROOM - header.len()..];
        request[..header.len()].copy_from_slice(&header);
        (compressor.push(self.labels, request, self.entries), self.buffer)
    }
}

pub(crate) struct Compressor {
    encoder: snap::raw::Encoder,
    scratch: Vec<u8>,
}

impl Default for Compressor {
    fn default() -> Self {
        Self { encoder: snap::raw::Encoder::new(), scratch: Vec::new() }
    }
}

impl Compressor {
    fn push(&mut self, labels: Arc<Labels>, request: &[u8], entries: usize) -> Result<Push, Fault> {
        self.scratch.resize(self.scratch.len().max(snap::raw::max_compress_len(request.len())), 0);
        let length = self.encoder.compress(request, &mut self.scratch).map_err(unusable)?;
        Ok(Push { labels, body: Bytes::copy_from_slice(&self.scratch[..length]), size: request.len(), entries })
    }
}

/// A request that is ready to send. Only its compressed form is kept.
pub(crate) struct Push {
    pub labels: Arc<Labels>,
    pub body: Bytes,
    /// Before compression.
    pub size: usize,
    pub entries: usize,
}

impl Push {
    fn stream(&self) -> Result<WireStream, Fault> {
        let request = snap::raw::Decoder::new().decompress_vec(&self.body).map_err(unusable)?;
        Ok(WireRequest::decode(&*request).map_err(unusable)?.stream)
    }

    pub(crate) fn halves(&self) -> Result<[Push; 2], Fault> {
        let mut first = self.stream()?;
        let second = WireStream { labels: first.labels.clone(), entries: first.entries.split_off(self.entries / 2) };
        let mut compressor = Compressor::default();
        let mut seal = |stream: WireStream| {
            let entries = stream.entries.len();
            compressor.push(self.labels.clone(), &WireRequest { stream }.encode_to_vec(), entries)
        };
        Ok([seal(first)?, seal(second)?])
    }

    pub(crate) fn to_entries(&self) -> Result<Vec<Entry>, Fault> {
        let entry = |entry: WireEntry| {
            Ok(Entry {
                timestamp: Timestamp::new(entry.time.seconds, entry.time.nanos).map_err(unusable)?,
                labels: (*self.labels).clone(),
                metadata: entry.metadata.into_iter().map(|pair| (pair.name, pair.value)).collect(),
                line: entry.line,
            })
        };
        self.stream()?.entries.into_iter().map(entry).collect()
    }
}

/// For a request whose labels need no escapes.
#[cfg(test)]
pub(crate) fn entries_in(body: Bytes) -> Vec<Entry> {
    let push = Push { labels: Arc::default(), body, size: 0, entries: 0 };
    let selector = push.stream().unwrap().labels.replace(['{', '}', '"'], "");
    let pairs = selector.split(", ").filter_map(|pair| pair.split_once('='));
    let labels = Arc::new(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect());
    Push { labels, ..push }.to_entries().unwrap()
}

fn unusable(error: impl std::fmt::Display) -> Fault {
    Fault::Failed(format!("a push to Loki could not be encoded: {error}"))
}

#[derive(Message)]
struct WireRequest {
    #[prost(message, required, tag = "1")]
    stream: WireStream,
}

#[derive(Message)]
struct WireStream {
    #[prost(string, tag = "1")]
    labels: String,
    #[prost(message, repeated, tag = "2")]
    entries: Vec<WireEntry>,
}

#[derive(Message)]
struct WireEntry {
    #[prost(message, required, tag = "1")]
    time: WireTime,
    #[prost(string, tag = "2")]
    line: String,
    #[prost(message, repeated, tag = "3")]
    metadata: Vec<WirePair>,
}

#[derive(Message)]
struct WireTime {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

#[derive(Message)]
struct WirePair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}
