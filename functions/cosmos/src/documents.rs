//! From a page's bytes to records.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use tidemark_core::json::Record;
use tidemark_core::time::read_time;
use tidemark_core::{Facts, Feed, Steps};

#[derive(Deserialize)]
struct Envelope<Document> {
    #[serde(rename = "Documents")]
    documents: Vec<Document>,
    #[serde(rename = "_count")]
    count: Option<usize>,
}

/// Why nothing in a page can be used.
#[derive(Debug)]
pub(crate) struct Unparsable {
    pub reason: String,
    pub ends_early: bool,
}

/// One page's documents.
#[derive(Debug)]
pub(crate) struct Documents<'a> {
    records: Vec<Record<'a>>,
    /// With the reason why each is no record.
    bad: Vec<(&'a [u8], String)>,
}

impl<'a> Documents<'a> {
    /// A sound page is parsed once. Any other is parsed again, to tell bad documents from a bad page.
    pub(crate) fn parse(page: &'a [u8]) -> Result<Self, Unparsable> {
        let whole = str::from_utf8(page).ok().and_then(|text| documents_of::<Record<'a>>(text).ok());
        match whole.filter(|records| records.iter().all(|record| record.check_depth().is_ok())) {
            Some(records) => Ok(Self { records, bad: Vec::new() }),
            None => Self::parse_one_by_one(page),
        }
    }

    fn parse_one_by_one(page: &'a [u8]) -> Result<Self, Unparsable> {
        // Each byte that is not UTF-8 is masked, so that offsets in the copy hold for the page.
        let mut masked = String::with_capacity(page.len());
        for chunk in page.utf8_chunks() {
            masked.push_str(chunk.valid());
            masked.extend(chunk.invalid().iter().map(|_| '?'));
        }
        let mut documents = Self { records: Vec::new(), bad: Vec::new() };
        for raw in documents_of::<&RawValue>(&masked)? {
            let bytes = &page[raw.get().as_ptr().addr() - masked.as_ptr().addr()..][..raw.get().len()];
            match str::from_utf8(bytes).map_err(|_| "it is not UTF-8".to_owned()).and_then(Record::parse) {
                Ok(record) => documents.records.push(record),
                Err(why) => documents.bad.push((bytes, format!("a document cannot be read: {why}"))),
            }
        }
        Ok(documents)
    }

    pub(crate) fn count(&self) -> usize {
        self.records.len() + self.bad.len()
    }

    /// When the first was written.
    pub(crate) fn time(&self) -> Option<Timestamp> {
        self.records.iter().find_map(written)
    }

    /// `undated` is the time for a page in which no document has one.
    pub(crate) fn hand_to(&self, steps: &mut Steps<'_, impl Feed>, timestamp_field: Option<&str>, undated: Timestamp) {
        let page_time = self.time().unwrap_or(undated);
        steps.restart_ranks();
        for record in &self.records {
            let own_time = timestamp_field.and_then(|field| read_time(&record.text(field)?));
            let facts = Facts::at(own_time.or_else(|| written(record)).unwrap_or(page_time));
            // As JSON text, which spares unescaping the quotes of every `_etag`.
            let key = record.raw("_rid").zip(record.raw("_etag"));
            steps.record(record, key.map_or(facts, |(rid, etag)| facts.key(rid, etag)));
        }
        for (bytes, reason) in &self.bad {
            steps.bad_record(bytes, page_time.as_millisecond(), reason);
        }
    }
}

fn documents_of<'a, Document: Deserialize<'a>>(page: &'a str) -> Result<Vec<Document>, Unparsable> {
    let Envelope { documents, count } = serde_json::from_str(page).map_err(|error| {
        // A message about the page's shape would quote a value.
        let what = if error.is_data() { "it is not a list of `Documents`".to_owned() } else { error.to_string() };
        Unparsable { reason: format!("the page cannot be parsed: {what}"), ends_early: error.is_eof() }
    })?;
    match count.filter(|count| *count != documents.len()) {
        None => Ok(documents),
        Some(count) => {
            let reason = format!("the page counts {count} documents and holds {}", documents.len());
            Err(Unparsable { reason, ends_early: false })
        }
    }
}

fn written(record: &Record<'_>) -> Option<Timestamp> {
    let text = record.raw("_ts")?;
    text.parse().ok().map_or_else(|| read_time(text), |second| Timestamp::from_second(second).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_page_that_holds_what_it_counts_is_a_page() {
        for page in ["", "{}", "null", r#"{"Documents":{}}"#, r#"{"Documents":[],"_count":1}"#, r#"{"Documents":[]}x"#]
        {
            assert!(Documents::parse(page.as_bytes()).is_err(), "{page}");
        }
        assert_eq!(Documents::parse(br#"{"Documents":[{},1]}"#).unwrap().count(), 2);
    }

    #[test]
    fn a_reason_quotes_no_value() {
        assert!(!Documents::parse(br#"{"Documents":"private"}"#).unwrap_err().reason.contains("private"));
    }
}
