//! What a reply's headers say about its body and its age, and whether it can be taken as whole.

use std::borrow::Cow;
use std::io;
use std::time::Duration;

use async_compression::tokio::bufread::{DeflateDecoder, ZlibDecoder};
use bytes::Bytes;
use http::header::{AGE, AsHeaderName, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, DATE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, StatusCode};
use jiff::Timestamp;

use super::{PAGE_LIMIT, Page};
use crate::decode::gzip::{self, is_gzip, read_whole};
use crate::model::time::TimeExt;

/// Servers also put a charset or `none` in `Content-Encoding`, which says nothing.
const COMPRESSIONS: [&str; 7] = ["gzip", "deflate", "br", "zstd", "compress", "dcb", "dcz"];

/// A header's first value, in UTF-8 or else in Latin-1. `to_str` would drop it for one byte outside ASCII.
pub fn header_text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<Cow<'_, str>> {
    headers.get(name).map(text_of)
}

pub(super) fn text_of(value: &HeaderValue) -> Cow<'_, str> {
    let bytes = value.as_bytes().trim_ascii();
    str::from_utf8(bytes).map_or_else(|_| encoding_rs::mem::decode_latin1(bytes), Cow::Borrowed)
}

/// The members of a header that is a list, in lower case.
fn members(headers: &HeaderMap, name: impl AsHeaderName) -> Vec<String> {
    let split = |value| text_of(value).split(',').map(|member| member.trim().to_lowercase()).collect::<Vec<_>>();
    headers.get_all(name).iter().flat_map(split).collect()
}

/// Whether a cut in this reply would show. Without a length or chunks, it looks like the end.
pub fn has_framing<B>(response: &http::Response<B>) -> bool {
    // A transfer coding overrules a length.
    let is_delimited = match members(response.headers(), TRANSFER_ENCODING).last() {
        Some(coding) => coding == "chunked",
        None => response.headers().contains_key(CONTENT_LENGTH),
    };
    is_delimited || response.version() > http::Version::HTTP_11
}

/// The server's clock when it made the reply. For one from a cache, that is before it was asked for.
pub fn date(headers: &HeaderMap) -> Option<Timestamp> {
    parse_date(&header_text(headers, DATE)?)
}

pub(super) fn parse_date(text: &str) -> Option<Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok()
}

/// How long a cache has held the reply.
pub(super) fn age(headers: &HeaderMap) -> Duration {
    Duration::from_secs(members(headers, AGE).first().and_then(|age| age.parse().ok()).unwrap_or(0))
}

/// Puts `Date` back where a cache has stamped an old reply with the present, which would vouch for a time that the
/// reply never saw. Other caches keep the origin's `Date`; the reading that is nearer to our clock decides.
pub(super) fn undo_restamping(headers: &mut HeaderMap, now: Timestamp) {
    let (Some(stamped), age) = (date(headers), age(headers)) else { return };
    let distance = |time: Timestamp| time.duration_since(now).abs();
    if distance(stamped) < distance(stamped.plus(age)) {
        let made = stamped.minus(age).max(Timestamp::UNIX_EPOCH).strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
        if let Ok(made) = HeaderValue::try_from(made) {
            headers.insert(DATE, made);
        }
    }
}

/// Whether a body is a web page, as a proxy or a maintenance screen sends.
pub fn is_html(body: &[u8]) -> bool {
    opening(body) == Some(b'<')
}

fn opening(body: &[u8]) -> Option<u8> {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start().first().copied()
}

/// A body, out of gzip if it is in it, or why it cannot be used.
pub fn decoded(body: &Bytes) -> Result<Bytes, String> {
    let mut plain = body.clone();
    if is_gzip(body) {
        plain = gzip::unpacked(body, PAGE_LIMIT).map_err(|error| format!("a reply is not valid gzip: {error}"))?;
    }
    if plain.len() > PAGE_LIMIT {
        return Err("a reply is over the limit of 64 MB for one page; ask for smaller pages".to_owned());
    }
    Ok(plain)
}

/// Whether only gzip shows that the connection ended before the body did.
pub(super) fn is_cut_unseen(reply: &Page) -> bool {
    let body = &reply.body()[..];
    if reply.status() != StatusCode::OK || has_framing(reply) || body.len() > PAGE_LIMIT {
        return false;
    }
    if !is_gzip(body) {
        return gzip::MAGIC.starts_with(body) && compressions(reply.headers()) == ["gzip"];
    }
    gzip::unpacked(body, PAGE_LIMIT).is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
}

/// In the order in which they were applied.
fn compressions(headers: &HeaderMap) -> Vec<&'static str> {
    let known = |coding: &String| COMPRESSIONS.into_iter().find(|name| *name == coding.trim_start_matches("x-"));
    members(headers, CONTENT_ENCODING).iter().filter_map(known).collect()
}

/// Leaves a body in at most the one layer of gzip that [`decoded`] takes off.
pub(super) fn undo_other_compressions(reply: &mut Page) -> Result<(), String> {
    for (layer, name) in compressions(reply.headers()).into_iter().enumerate().rev() {
        let body = &reply.body()[..];
        // A proxy may have unpacked it and left the header.
        let is_plain = || matches!(opening(body), None | Some(b'{' | b'[' | b'<')) && str::from_utf8(body).is_ok();
        let unpacked = match (name, is_gzip(body)) {
            (_, true) if layer > 0 => gzip::unpacked(body, PAGE_LIMIT),
            ("gzip", _) | (_, true) => continue,
            _ if is_plain() => continue,
            // Some servers leave out the wrapper that the standard asks for.
            ("deflate", _) => read_whole(ZlibDecoder::new(body), PAGE_LIMIT)
                .or_else(|_| read_whole(DeflateDecoder::new(body), PAGE_LIMIT)),
            _ => return Err(unasked_for(name)),
        };
        *reply.body_mut() = unpacked.map_err(|error| format!("a reply that is not valid {name}: {error}"))?;
    }
    Ok(())
}

/// Fails for a download that is packed in anything but one layer of gzip.
pub(super) fn require_gzip_at_most(headers: &HeaderMap) -> Result<(), String> {
    match compressions(headers)[..] {
        [] | ["gzip"] => Ok(()),
        ref others => Err(unasked_for(&others.join(", "))),
    }
}

fn unasked_for(compression: &str) -> String {
    let remedy = "remove any Accept-Encoding under `headers`, or stop a proxy from compressing replies";
    format!("a reply with `Content-Encoding: {compression}`, which cannot be decoded; {remedy}")
}

/// Fails for a 206, unless its range is all of the bytes, or counts items, as some APIs' pages do.
pub(super) fn require_whole<B>(reply: &http::Response<B>) -> Result<(), String> {
    let is_whole = |range: Cow<'_, str>| {
        let Some(bytes) = range.to_lowercase().strip_prefix("bytes").map(str::to_owned) else { return true };
        let numbers: Vec<_> = bytes.trim_matches([' ', '=']).split(['-', '/']).map(str::parse::<u64>).collect();
        matches!(numbers[..], [Ok(0), Ok(last), Ok(length)] if last.checked_add(1) == Some(length))
    };
    if reply.status() != StatusCode::PARTIAL_CONTENT
        || header_text(reply.headers(), CONTENT_RANGE).is_some_and(is_whole)
    {
        return Ok(());
    }
    Err("only a part of its reply (206); remove any Range under `headers`, or stop a proxy from asking for one".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(status: u16, headers: &[(&str, &[u8])]) -> Page {
        let builder = http::Response::builder().status(status);
        headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, *value)).body(Bytes::new()).unwrap()
    }

    #[test]
    fn only_chunks_or_a_length_in_force_frame_a_body() {
        assert!(has_framing(&reply(200, &[("transfer-encoding", b"gzip, Chunked")])));
        assert!(has_framing(&reply(200, &[("content-length", b"5")])));
        assert!(!has_framing(&reply(200, &[("transfer-encoding", b"identity"), ("content-length", b"5")])));
        assert!(!has_framing(&reply(200, &[])));
    }

    #[test]
    fn a_header_outside_ascii_is_read() {
        for bytes in ["Zürich".as_bytes(), b"Z\xfcrich"] {
            assert_eq!(header_text(reply(200, &[("team", bytes)]).headers(), "team").unwrap(), "Zürich");
        }
    }

    #[test]
    fn a_cached_reply_is_dated_when_it_was_made() {
        let now: Timestamp = "2026-07-01T12:00:00Z".parse().unwrap();
        for stamped in [b"Wed, 01 Jul 2026 11:50:00 GMT", b"Wed, 01 Jul 2026 12:00:00 GMT"] {
            let mut cached = reply(200, &[("date", stamped), ("age", b"600")]);
            undo_restamping(cached.headers_mut(), now);
            assert_eq!(date(cached.headers()), Some(now.minus(Duration::from_mins(10))));
        }
    }

    #[test]
    fn a_206_passes_only_with_every_byte_or_a_range_of_items() {
        for (range, passes) in
            [("bytes 0-9/10", true), ("items 0-24/90", true), ("bytes 0-8/10", false), ("bytes 0-9/*", false)]
        {
            assert_eq!(require_whole(&reply(206, &[("content-range", range.as_bytes())])).is_ok(), passes, "{range}");
        }
        assert!(require_whole(&reply(206, &[])).is_err());
    }
}
