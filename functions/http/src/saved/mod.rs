//! An API's records on disk: an array, NDJSON, or whole replies. They become the entries that a poll would make.

mod values;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::value::RawValue;
use tidemark_core::config::{HttpConfig, HttpSource, SourceConfig};
use tidemark_core::decode::json::Record;
use tidemark_core::decode::unpack::Unpacker;
use tidemark_core::model::{Error, Fault, Mark, did_you_mean};
use tidemark_core::source::{BoxedFeed, Declared, Feed, Opened, PositionKind, Range, Reading};

use self::values::{Values, unreadable};
use crate::decode::{Item, is_item};
use crate::handover::hand_over_saved;

/// The feed of one file, which has records of the source's `stream`.
pub fn saved_json(path: &Path, source: &SourceConfig, stream: Option<&str>) -> Result<BoxedFeed, Error> {
    let feeds = Vec::from_iter(source.settings::<HttpSource>().into_iter().flat_map(HttpSource::feeds));
    let is_meant = |name: Option<&str>| match stream {
        Some(wanted) => source.is_called(&source.key(name), wanted),
        None => name.is_none() || feeds.len() == 1,
    };
    let Some((name, config)) = feeds.iter().find(|(name, _)| is_meant(*name)) else {
        let names = Vec::from_iter(feeds.iter().map(|(name, _)| name.unwrap_or(&source.name)));
        let hint = did_you_mean(stream.unwrap_or_default(), names.iter().copied());
        let names = names.join(", ");
        return Err(Error::Usage(format!("which stream is the file of{hint}? Choose one of {names} with --feed")));
    };
    let config = config.fetch.as_ref().map_or_else(|| (*config).clone(), |fetch| config.behind_a_link(fetch));
    Ok(BoxedFeed::new(SavedJson { path: path.to_owned(), event_type: name.unwrap_or(&source.name).to_owned(), config }))
}

struct SavedJson {
    path: PathBuf,
    event_type: String,
    config: HttpConfig,
}

impl SavedJson {
    /// A reply's items, or else the value itself.
    fn items_in<'a>(&self, value: &'a RawValue) -> Vec<&'a RawValue> {
        let of_a_reply = |field: &String| {
            let reply = Record::parse(value.get()).ok().filter(|record| !is_item(record, &self.config))?;
            serde_json::from_str::<Option<_>>(reply.raw(field)?).ok().map(Option::unwrap_or_default)
        };
        self.config.items_field.as_ref().and_then(of_a_reply).unwrap_or_else(|| vec![value])
    }

    fn timeless(&self) -> Fault {
        let config = &self.config;
        Fault::Failed(
            match if config.timestamp_field.is_empty() { config.mark_fields() } else { &config.timestamp_field } {
                [] => "the source does not say where a record has its time; set `timestamp_field`".to_owned(),
                fields => format!(
                    "no record at the top of the file has a readable time in `{}`; check --source and --feed, and the \
                 source's `timestamp_field` and `timestamp_format`",
                    fields.join("` or `")
                ),
            },
        )
    }
}

impl Feed for SavedJson {
    /// How many records have been handed over.
    type Cursor = u64;

    fn declared(&self) -> Declared {
        Declared::new(PositionKind::Own)
    }

    fn cursor_at(&self, _position: &str) -> Result<u64, String> {
        Err("a saved file is always read from its top".to_owned())
    }

    fn start(&self, _first_run: Timestamp) -> u64 {
        0
    }

    fn mark(&self, sent: &u64) -> Mark {
        Mark::Integer((*sent).into())
    }

    async fn open(&self, _from: Option<&u64>) -> Result<Opened, Fault> {
        Ok(Opened::new(Timestamp::UNIX_EPOCH, &self.event_type))
    }

    async fn read(&self, _range: &Range, mut sent: u64, reading: &mut Reading<'_, u64>) -> Result<(), Fault> {
        let file = tokio::fs::File::open(&self.path).await.map_err(unreadable)?;
        let length = file.metadata().await.map_err(unreadable)?.len();
        let input = Unpacker::new(tokio::io::BufReader::new(file)).await.map_err(unreadable)?;
        let length = if input.is_checksummed() { 0 } else { length };
        let (mut values, mut first_time, mut timeless) = (Values::new(input), None, 0);
        while let Some(piece) = values.next_piece().await? {
            let raws = Vec::from_iter(piece.iter().flat_map(|value| self.items_in(value)));
            let items = || raws.iter().map(|raw| Item::of_json(raw.get(), &self.config));
            first_time = first_time.or_else(|| items().find_map(|item| item.time()));
            for item in items() {
                hand_over_saved(&item, (&self.config, first_time.ok_or_else(|| self.timeless())?), reading);
                timeless += u64::from(item.is_record() && item.time().is_none());
                reading.make_room().await?;
            }
            sent += raws.len() as u64;
            reading.read_bytes(values.bytes_read(), length);
            reading.advance(sent).await?;
        }
        if let Some(first) = first_time.filter(|_| timeless > 0) {
            tracing::warn!(records = timeless, "records with no readable time were given the file's first, {first}");
        }
        Ok(())
    }
}
