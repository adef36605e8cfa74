//! A reply's bytes as text.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::{DecoderResult, Encoding, UTF_8};
use http::header::CONTENT_TYPE;
use tidemark_core::net::{PAGE_LIMIT, Page, charset, decoded, header_text, is_html};

use super::Unparsed;

/// A byte that does not decode waits in the text as a private character from here on, so that it costs only its item.
const STRAY_BYTES: u32 = 0x10_FF00;

pub(crate) struct Text {
    /// `None` for a status that says that there is nothing. It is UTF-8.
    body: Result<Option<Bytes>, Unparsed>,
    /// Whether the media type is one of NDJSON's.
    pub(super) is_declared_lines: bool,
    /// A 202 promises an answer, and is none.
    pub(super) is_only_accepted: bool,
    has_stray_bytes: bool,
}

impl Text {
    pub(crate) fn of(reply: &Page) -> Self {
        let (encoding, mut has_stray_bytes) = (charset(reply.headers()).unwrap_or(UTF_8), false);
        let body = match decoded(reply.body()) {
            _ if matches!(reply.status().as_u16(), 204 | 304) => Ok(None),
            // Only its start was read, and a page is skipped only once it is kept whole.
            Err(reason) if reply.body().len() > PAGE_LIMIT => Err(Unparsed::never_skipped(reason)),
            Err(reason) => Err(Unparsed::broken(reason)),
            Ok(bytes) if is_html(&bytes) => {
                Err(Unparsed::never_skipped("the API answered with an HTML page; if that goes on, check `url`"))
            }
            Ok(bytes) => {
                let text;
                (text, _, has_stray_bytes) = encoding.decode(&bytes);
                Ok(Some(match text {
                    Cow::Borrowed(text) => bytes.slice_ref(text.as_bytes()),
                    Cow::Owned(text) if !has_stray_bytes => text.into(),
                    Cow::Owned(text) => {
                        drop(text);
                        with_stray_bytes(encoding, &bytes).into()
                    }
                }))
            }
        };
        let media_type = header_text(reply.headers(), CONTENT_TYPE).unwrap_or_default();
        let is_declared_lines = ["ndjson", "jsonl", "json-l"].iter().any(|name| media_type.contains(name));
        Self { body, is_declared_lines, is_only_accepted: reply.status() == 202, has_stray_bytes }
    }

    pub(super) fn body(&self) -> Result<Option<&str>, Unparsed> {
        let body = self.body.as_ref().map_err(Clone::clone)?;
        body.as_deref().map(str::from_utf8).transpose().map_err(|error| Unparsed::broken(error.to_string()))
    }

    /// Whether a part of the text has bytes that did not decode.
    pub(super) fn has_stray_bytes(&self, part: &str) -> bool {
        self.has_stray_bytes && part.chars().any(|character| u32::from(character) >= STRAY_BYTES)
    }
}

/// The text with its stray bytes as they came.
pub(crate) fn restored(text: &str) -> Vec<u8> {
    let bytes = |character: char| match u32::from(character).checked_sub(STRAY_BYTES) {
        Some(byte) => vec![byte as u8],
        None => String::from(character).into_bytes(),
    };
    text.chars().flat_map(bytes).collect()
}

fn with_stray_bytes(encoding: &'static Encoding, bytes: &[u8]) -> String {
    let (mut decoder, mut text, mut done) = (encoding.new_decoder(), String::new(), 0);
    // Small, since the decoder touches all of its room in each call.
    let mut piece = String::with_capacity(4096);
    loop {
        piece.clear();
        let (result, read) = decoder.decode_to_string_without_replacement(&bytes[done..], &mut piece, true);
        text.push_str(&piece);
        done += read;
        match result {
            DecoderResult::InputEmpty => return text,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(length, after) => {
                let end = done.saturating_sub(after.into());
                let stray = &bytes[end.saturating_sub(length.into())..end];
                text.extend(stray.iter().filter_map(|byte| char::from_u32(STRAY_BYTES + u32::from(*byte))));
            }
        }
    }
}
