//! Gzip, for a stream and for a whole body.

use std::io;

use async_compression::tokio::bufread::GzipDecoder;
use bytes::Bytes;
use futures::FutureExt;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncReadExt};

pub(crate) const MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Tells it by the first bytes, since a header may be missing or wrong.
pub fn is_gzip(start: &[u8]) -> bool {
    start.starts_with(&MAGIC)
}

pub(super) fn unpacking(input: impl AsyncBufRead) -> impl AsyncRead {
    let mut decoder = GzipDecoder::new(input);
    decoder.multiple_members(true);
    decoder
}

pub(crate) fn unpacked(body: &[u8], limit: usize) -> io::Result<Bytes> {
    read_whole(unpacking(body), limit)
}

/// Reads a decoder over bytes that are all there, and stops one byte past `limit`.
pub(crate) fn read_whole(decoder: impl AsyncRead, limit: usize) -> io::Result<Bytes> {
    let mut plain = Vec::new();
    let read = std::pin::pin!(decoder.take(limit as u64 + 1)).read_to_end(&mut plain).now_or_never();
    read.unwrap_or_else(|| Err(io::ErrorKind::WouldBlock.into())).map(|_| plain.into())
}
