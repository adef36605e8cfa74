//! The objects under `data/`: how they are filled, named and read.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};

use bytes::{Buf, Bytes};
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::lines::{Lines, Partition, Record, Span};
use super::{Listed, sha256};
use crate::model::Fault;

pub(crate) const DATA: &str = "data/";
const EXTENSION: &str = ".json.gz";
const STAMP: &str = "%Y%m%dT%H%M%SZ";
/// Of an object's SHA-256, in its name.
const DIGITS: usize = 32;
/// A part stands behind `source=` or `feed=`, so even `..` is harmless.
const NEEDS_ENCODING: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// A file system takes 255 bytes in a name.
const LONGEST_PART: usize = 240;
/// Most of the gain of the default, at half its CPU.
const LEVEL: Compression = Compression::new(3);
/// An encoder takes a third of this by itself, and one commit may have records of thousands of days.
const WORTH_AN_ENCODER: usize = 1 << 20;

/// Those of one commit, while they fill.
#[derive(Default)]
pub(crate) struct Objects {
    open: Vec<Open>,
    places: BTreeMap<Partition, usize>,
    bytes: usize,
}

struct Open {
    event_type: String,
    span: Span,
    waiting: Vec<u8>,
    /// One gzip member for the whole object, since some readers stop after the first.
    encoder: Option<GzEncoder<Vec<u8>>>,
}

impl Objects {
    pub(crate) fn add(&mut self, lines: Lines) -> Result<(), Fault> {
        self.bytes += lines.bytes();
        for (partition, (text, span)) in lines.parts {
            let place = *self.places.entry(partition).or_insert_with_key(|(event_type, _)| {
                let event_type = event_type.to_string();
                self.open.push(Open { event_type, span: Span::EMPTY, waiting: Vec::new(), encoder: None });
                self.open.len() - 1
            });
            let object = &mut self.open[place];
            object.span.extend(span);
            match object.encoder.is_some() || object.waiting.len() + text.len() >= WORTH_AN_ENCODER {
                true => object.encoder()?.write_all(&text).map_err(cannot_compress)?,
                false => object.waiting.extend_from_slice(&text),
            }
        }
        Ok(())
    }

    /// Before compression.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many lines each has so far, in the order of the manifest.
    pub(crate) fn lines(&self) -> Vec<u64> {
        self.open.iter().map(|object| object.span.records).collect()
    }

    pub(crate) fn finish(self, source: &str, at: Timestamp) -> Result<Vec<(Listed, Bytes)>, Fault> {
        let finish = |mut object: Open| {
            object.encoder()?.try_finish().map_err(cannot_compress)?;
            let content = std::mem::take(object.encoder()?.get_mut());
            let (Span { records, first, last }, sha256) = (object.span, sha256(&content));
            let (folder, stamp) = (folder_of_day(source, &object.event_type, first), at.strftime(STAMP));
            let name = format!("{folder}{stamp}-{}{EXTENSION}", &sha256[..DIGITS]);
            Ok((Listed { name, sha256, bytes: content.len() as u64, records, first, last }, content.into()))
        };
        self.open.into_iter().map(finish).collect()
    }
}

impl Open {
    /// With all that was waiting written to it.
    fn encoder(&mut self) -> Result<&mut GzEncoder<Vec<u8>>, Fault> {
        let encoder = self.encoder.get_or_insert_with(|| GzEncoder::new(Vec::new(), LEVEL));
        encoder.write_all(&std::mem::take(&mut self.waiting)).map_err(cannot_compress)?;
        Ok(encoder)
    }
}

fn cannot_compress(error: std::io::Error) -> Fault {
    Fault::Failed(format!("an object for the archive cannot be compressed: {error}"))
}

pub(crate) fn folder_of_source(source: &str) -> String {
    format!("{DATA}source={}/", part(source))
}

pub(super) fn folder_of_day(source: &str, event_type: &str, time: Timestamp) -> String {
    format!("{}feed={}/dt={}/", folder_of_source(source), part(event_type), Offset::UTC.to_datetime(time).date())
}

fn part(name: &str) -> String {
    let encoded = |text: &str| utf8_percent_encode(text, NEEDS_ENCODING).to_string();
    match encoded(name) {
        whole if whole.len() <= LONGEST_PART => whole,
        _ => format!("{}-{}", encoded(&name[..name.floor_char_boundary(70)]), &sha256(name.as_bytes())[..16]),
    }
}

/// What an object's name says.
pub(crate) struct Place<'a> {
    /// Its source, feed and day.
    pub folder: &'a str,
    pub day: Date,
    pub written: Timestamp,
    digits: &'a str,
}

impl<'a> Place<'a> {
    /// `None` for a name that we would not write, which might lead out of `data/`.
    pub(crate) fn of(name: &'a str) -> Option<Self> {
        let (folder, file) = name.rsplit_once('/')?;
        let [source, feed, day] = Vec::from_iter(folder.strip_prefix(DATA)?.split('/')).try_into().ok()?;
        let (stamp, digits) = file.strip_suffix(EXTENSION)?.split_once('-')?;
        let written = Offset::UTC.to_timestamp(DateTime::strptime(STAMP, stamp).ok()?).ok()?;
        let is_ours = source.starts_with("source=") && feed.starts_with("feed=") && !name.contains(['\\', '\0']);
        let day = day.strip_prefix("dt=")?.parse().ok()?;
        (is_ours && digits.len() == DIGITS).then_some(Self { folder, day, written, digits })
    }
}

/// For an object whose whole hash no manifest has.
pub(crate) fn is_named_by(content: &[u8], name: &str) -> bool {
    Place::of(name).is_some_and(|place| sha256(content).starts_with(place.digits))
}

/// An error says why the rest cannot be read.
pub(crate) fn records_in(content: Bytes) -> impl Iterator<Item = Result<Record, String>> + Send {
    lines_in(content)
        .map(|line| serde_json::from_slice(&line?).map_err(|_| "it has a line that is no record".to_owned()))
}

pub(crate) fn lines_in(content: Bytes) -> impl Iterator<Item = Result<Vec<u8>, String>> + Send {
    let lines = BufReader::with_capacity(64 << 10, MultiGzDecoder::new(content.reader())).split(b'\n');
    lines.map(|line| line.map_err(|_| "it is not gzip".to_owned()))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::model::{Draft, Labels, Metadata};

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn any_name_and_time_stay_in_their_folder_and_any_line_reads_back(
            event_type in "[./\\\\%=+é\\x00 a]{0,300}",
            line in any::<String>(),
            nanos in Timestamp::MIN.as_nanosecond()..Timestamp::MAX.as_nanosecond(),
        ) {
            let labels = Arc::new(Labels::from([("event_type".to_owned(), event_type)]));
            let (time, metadata) = (Timestamp::from_nanosecond(nanos).unwrap(), Metadata::default());
            let (mut lines, mut objects) = (Lines::default(), Objects::default());
            lines.add(Draft { id: 7, time, labels: &labels, line: line.as_bytes(), metadata: &metadata, text_of: None });
            objects.add(lines).unwrap();

            let (listed, content) = objects.finish("..", Timestamp::UNIX_EPOCH).unwrap().remove(0);

            prop_assert!(is_named_by(&content, &listed.name), "{}", listed.name);
            prop_assert!(listed.name.split('/').all(|part| part.len() <= 255 && !part.starts_with('.')));
            let record = records_in(content).next().unwrap().unwrap();
            prop_assert_eq!(record.id(), 7);
            let entry = record.into_entry();
            prop_assert_eq!((entry.timestamp, &entry.labels, entry.line), (time, &*labels, line));
        }
    }
}
