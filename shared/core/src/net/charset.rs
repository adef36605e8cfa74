//! A reply's body as text.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use futures::TryStreamExt;
use http::HeaderMap;
use tokio_util::io::StreamReader;

use super::{Response, header_text};
use crate::decode::text::keeping_every_byte;
use crate::decode::unpack::{UnpackError, Unpacker};

/// The `charset` that a reply declares.
pub fn charset(headers: &HeaderMap) -> Option<&'static Encoding> {
    let kind = header_text(headers, http::header::CONTENT_TYPE)?.to_ascii_lowercase();
    let label = kind.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="))?;
    Encoding::for_label_no_replacement(label.trim_matches('"').as_bytes())
}

/// The same, unless [`keeping_every_byte`] reads that one. Servers often put Latin-1's name on UTF-8.
fn declared(headers: &HeaderMap) -> Option<&'static Encoding> {
    charset(headers).filter(|it| ![UTF_8, WINDOWS_1252].contains(it))
}

/// A whole reply's body in UTF-8, with no byte order mark, and with no byte replaced by U+FFFD.
pub fn reply_in_utf8(headers: &HeaderMap, body: Bytes) -> Bytes {
    let (encoding, mark) = Encoding::for_bom(&body).unwrap_or((declared(headers).unwrap_or(UTF_8), 0));
    let body = body.slice(mark..);
    match encoding.decode_without_bom_handling_and_without_replacement(&body) {
        Some(Cow::Borrowed(_)) => body.clone(),
        Some(Cow::Owned(text)) => text.into(),
        None => keeping_every_byte(body.to_vec()).into(),
    }
}

/// The same for a reply that is too large to hold.
pub async fn stream_in_utf8(reply: Response) -> Result<Unpacker, UnpackError> {
    let declared = declared(reply.headers());
    Unpacker::open(StreamReader::new(reply.into_body().map_err(std::io::Error::other)), declared).await
}
