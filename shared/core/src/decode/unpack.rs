//! A stream of bytes that may be gzip and in any charset, as pieces of plain text of bounded size.

use std::io;
use std::pin::Pin;

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncReadExt};

use super::gzip;
use crate::model::TransportError;

const PIECE: usize = 128 << 10;

/// Why a stream stopped before its end.
#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    /// The connection's fault, not the file's.
    #[error("the download was cut: {0}")]
    Transport(TransportError),
    #[error("its gzip stream ends early")]
    Truncated,
    #[error("{0}")]
    Damaged(io::Error),
}

impl From<io::Error> for UnpackError {
    fn from(error: io::Error) -> Self {
        match error.downcast::<TransportError>() {
            Ok(error) => Self::Transport(error),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Self::Truncated,
            Err(error) => Self::Damaged(error),
        }
    }
}

pub struct Unpacker {
    reader: Pin<Box<dyn AsyncRead + Send>>,
    is_gzip: bool,
    /// For anything but UTF-8.
    decoder: Option<encoding_rs::Decoder>,
    piece: Vec<u8>,
    text: String,
    length: u64,
}

impl Unpacker {
    pub async fn new(input: impl AsyncBufRead + Send + 'static) -> Result<Self, UnpackError> {
        Self::open(input, None).await
    }

    /// `declared` is the charset, unless the first bytes give another away.
    pub(crate) async fn open(
        input: impl AsyncBufRead + Send + 'static,
        declared: Option<&'static Encoding>,
    ) -> Result<Self, UnpackError> {
        let mut input = Box::pin(input);
        let magic = head(&mut input, gzip::MAGIC.len()).await?;
        let is_gzip = gzip::is_gzip(&magic);
        let input = io::Cursor::new(magic).chain(input);
        let mut plain: Pin<Box<dyn AsyncRead + Send>> =
            if is_gzip { Box::pin(gzip::unpacking(input)) } else { Box::pin(input) };
        let mut start = head(&mut plain, 4).await?;
        let (encoding, mark) = match crate::decode::text::sniff(&start) {
            (sniffed, 0) if sniffed == UTF_8 => (declared.unwrap_or(UTF_8), 0),
            sniffed => sniffed,
        };
        Ok(Self {
            reader: Box::pin(io::Cursor::new(start.split_off(mark)).chain(plain)),
            is_gzip,
            decoder: (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling()),
            piece: vec![0; PIECE],
            text: String::new(),
            length: mark as u64,
        })
    }

    /// The next piece, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<&[u8]>, UnpackError> {
        // A file that is all there never waits, and would keep the pushes and the deadline from their turn.
        tokio::task::yield_now().await;
        let length = self.reader.read(&mut self.piece).await?;
        self.length += length as u64;
        let piece = &self.piece[..length];
        let Some(decoder) = &mut self.decoder else { return Ok((length > 0).then_some(piece)) };
        self.text.clear();
        self.text.reserve(decoder.max_utf8_buffer_length(length).unwrap_or(PIECE * 2));
        let (result, _) = decoder.decode_to_string_without_replacement(piece, &mut self.text, length == 0);
        if result != DecoderResult::InputEmpty {
            return Err(UnpackError::Damaged(io::Error::other(format!(
                "it is not valid {}",
                decoder.encoding().name()
            ))));
        }
        if length == 0 {
            self.decoder = None;
        }
        Ok((length > 0).then_some(self.text.as_bytes()))
    }

    /// Whether reaching the end proves that nothing is missing, as gzip's checksum does.
    pub fn is_checksummed(&self) -> bool {
        self.is_gzip
    }

    /// The bytes read so far, after decompression.
    pub fn length(&self) -> u64 {
        self.length
    }
}

async fn head(reader: &mut (impl AsyncRead + Unpin), length: usize) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(length);
    reader.take(length as u64).read_to_end(&mut head).await?;
    Ok(head)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn gzip(text: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text).unwrap();
        encoder.finish().unwrap()
    }

    async fn unpack(bytes: Vec<u8>) -> Result<Vec<u8>, UnpackError> {
        let (mut unpacker, mut all) = (Unpacker::new(io::Cursor::new(bytes)).await?, Vec::new());
        while let Some(piece) = unpacker.next().await? {
            all.extend_from_slice(piece);
        }
        Ok(all)
    }

    #[tokio::test]
    async fn gzip_cut_anywhere_is_an_error() {
        let whole = gzip(b"one,two\nthree,four\n");
        for length in 2..whole.len() {
            assert!(unpack(whole[..length].to_vec()).await.is_err(), "cut at {length}");
        }
        assert_eq!(unpack([gzip(b"one\n"), gzip(b"two\n")].concat()).await.unwrap(), b"one\ntwo\n");
    }

    #[tokio::test]
    async fn utf16_inside_gzip_becomes_utf8() {
        let text: Vec<u8> = "\u{feff}é😀\n".encode_utf16().flat_map(u16::to_be_bytes).collect();
        assert_eq!(unpack(gzip(&text)).await.unwrap(), "é😀\n".as_bytes());
    }

    #[tokio::test]
    async fn utf16_with_half_a_character_is_an_error() {
        for bytes in [&b"\xff\xfea\0\0\xd8b\0"[..], b"\xff\xfea\0b"] {
            assert_eq!(unpack(bytes.to_vec()).await.unwrap_err().to_string(), "it is not valid UTF-16LE");
        }
    }
}
