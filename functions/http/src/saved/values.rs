//! The JSON values of a file, a piece at a time: those of its arrays, and those that stand by themselves.

use serde_json::value::RawValue;
use tidemark_core::decode::unpack::Unpacker;
use tidemark_core::model::Fault;
use tidemark_core::net::PAGE_LIMIT;

const PIECE: usize = 256 << 10;

pub(super) struct Values {
    input: Unpacker,
    /// What has been read, and has not yet made a whole value.
    rest: Vec<u8>,
    /// The line that it starts in.
    line: usize,
    is_in_an_array: bool,
    has_ended: bool,
}

pub(super) fn unreadable(error: impl std::fmt::Display) -> Fault {
    Fault::Failed(format!("cannot read the file: {error}"))
}

impl Values {
    pub(super) fn new(input: Unpacker) -> Self {
        Self { input, rest: Vec::new(), line: 1, is_in_an_array: false, has_ended: false }
    }

    pub(super) fn bytes_read(&self) -> u64 {
        self.input.length()
    }

    /// Never empty. `None` at the end.
    pub(super) async fn next_piece(&mut self) -> Result<Option<Vec<Box<RawValue>>>, Fault> {
        loop {
            // Doubling, so that a long value is not scanned again for each piece.
            let wanted = PIECE.max(self.rest.len() * 2);
            while !self.has_ended && self.rest.len() < wanted {
                let piece = self.input.next().await.map_err(unreadable)?;
                self.rest.extend_from_slice(piece.unwrap_or_default());
                self.has_ended = piece.is_none();
            }
            let values = self.take_whole_values()?;
            let (line, is_cut) = (self.line, self.is_in_an_array || !self.rest.is_empty());
            let trouble = match values.is_empty() {
                false => return Ok(Some(values)),
                true if self.has_ended && !is_cut => return Ok(None),
                true if self.has_ended => format!("the file is cut short in line {line} or after it; save it again"),
                true if self.rest.len() > PAGE_LIMIT => {
                    format!(
                        "the object in line {line} is over 64 MB; save its records as an array, or one on each line"
                    )
                }
                true => continue,
            };
            return Err(Fault::Failed(trouble));
        }
    }

    /// Those before a mistake come first, and the mistake with the next call.
    fn take_whole_values(&mut self) -> Result<Vec<Box<RawValue>>, Fault> {
        let (mut values, mut done) = (Vec::new(), 0);
        while let Some(byte) = self.rest.get(done) {
            match (byte, self.is_in_an_array) {
                (b' ' | b'\t' | b'\r' | b'\n' | b',', _) => done += 1,
                (b'[', false) | (b']', true) => (done, self.is_in_an_array) = (done + 1, !self.is_in_an_array),
                // Files that were joined repeat their byte order mark.
                _ if self.rest[done..].starts_with("\u{feff}".as_bytes()) => done += 3,
                _ => {
                    let mut stream = serde_json::Deserializer::from_slice(&self.rest[done..]).into_iter();
                    match stream.next() {
                        Some(Ok(value)) if *byte == b'{' || self.is_in_an_array => values.push(value),
                        Some(Err(error)) if error.is_eof() => break,
                        _ if !values.is_empty() || !self.has_ended && self.rest.len() - done < 3 => break,
                        other => return Err(self.mistake(done, other.and_then(Result::err))),
                    }
                    done += stream.byte_offset();
                }
            }
        }
        self.line += self.rest.drain(..done).filter(|byte| *byte == b'\n').count();
        Ok(values)
    }

    fn mistake(&self, at: usize, error: Option<serde_json::Error>) -> Fault {
        let before = self.rest[..at].iter().filter(|byte| **byte == b'\n').count();
        let line = self.line + before + error.as_ref().map_or(0, |error| error.line().saturating_sub(1));
        Fault::Failed(match error.filter(|error| error.to_string().contains("unicode code point")) {
            Some(_) => format!("line {line} is not in UTF-8; save the file in that encoding"),
            None => {
                format!("line {line} is not JSON; this source takes an array of objects, or an object on each line")
            }
        })
    }
}
