//! From a page's bytes to records.

use http::HeaderMap;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tidemark_core::config::{CosmosConfig, SourceConfig};
use tidemark_core::decode::json::{Record, split_page};
use tidemark_core::model::time::read_time;
use tidemark_core::model::{Envelope, Fault};
use tidemark_core::source::Records;

/// The fields of which any one tells a document from its neighbours.
const NAMES: [&str; 4] = ["id", "_rid", "_etag", "_self"];
const WRITTEN: &str = "_ts";

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(rename = "Documents", borrow)]
    documents: Option<Vec<&'a RawValue>>,
    #[serde(rename = "_count", default)]
    count: Value,
    #[serde(default)]
    code: Value,
    #[serde(default)]
    message: Value,
    #[serde(default, alias = "Error")]
    error: Value,
    #[serde(default, alias = "Errors")]
    errors: Value,
}

/// Why nothing in a page can be used.
#[derive(Debug)]
pub(crate) struct Unparsable {
    pub reason: String,
    pub flaw: Flaw,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    Malformed,
    /// It may have been cut on its way.
    EndsEarly,
    /// The documents are not all among its bytes, so the quarantine could not keep them.
    Incomplete,
}

/// What the config says about a document's entry.
#[derive(Clone)]
pub(crate) struct Rules {
    pub timestamp_field: Option<String>,
    /// Those of [`NAMES`] that the transforms leave in the line.
    shown_names: Vec<&'static str>,
}

impl Rules {
    pub(crate) fn of(source: &SourceConfig, config: &CosmosConfig) -> Self {
        let shown_names = NAMES.into_iter().filter(|name| !source.erases(name)).collect();
        Self { timestamp_field: config.timestamp_field.clone(), shown_names }
    }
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
    pub(crate) fn parse(page: &'a [u8], headers: &HeaderMap) -> Result<Self, Unparsable> {
        let documents = Self::parse_body(page.strip_prefix("\u{feff}".as_bytes()).unwrap_or(page))?;
        let announced = headers.get("x-ms-item-count").and_then(|count| count.to_str().ok()?.parse().ok());
        check_count(announced.filter(|count| *count > documents.count()), documents.count()).map(|()| documents)
    }

    fn parse_body(page: &'a [u8]) -> Result<Self, Unparsable> {
        match Self::parse_sound(page) {
            Some(records) => Ok(Self { records, bad: Vec::new() }),
            None => Self::parse_one_by_one(page),
        }
    }

    fn parse_sound(page: &'a [u8]) -> Option<Vec<Record<'a>>> {
        let (documents, surround) = split_page(page, "Documents")?;
        documents_of(&surround, documents.len()).ok()?;
        documents.into_iter().map(|document| document.into_record().ok()).collect()
    }

    fn parse_one_by_one(page: &'a [u8]) -> Result<Self, Unparsable> {
        // Each byte that is not UTF-8 is masked, so that offsets in the copy hold for the page.
        let mut masked = String::with_capacity(page.len());
        for chunk in page.utf8_chunks() {
            masked.push_str(chunk.valid());
            masked.extend(chunk.invalid().iter().map(|_| '?'));
        }
        let mut documents = Self { records: Vec::new(), bad: Vec::new() };
        for raw in documents_of(&masked, 0)? {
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
        self.records.iter().find_map(|record| time_in(record, WRITTEN))
    }

    /// Whether any has a time in `field`. `None` if there is no record to tell by.
    pub(crate) fn have_time_in(&self, field: &str) -> Option<bool> {
        (!self.records.is_empty()).then(|| self.records.iter().any(|record| time_in(record, field).is_some()))
    }

    /// The fields in which the first has a time, two levels deep.
    pub(crate) fn time_fields(&self) -> Vec<String> {
        let Some(record) = self.records.first() else { return Vec::new() };
        let with_inner = |(name, value): (&str, &str)| {
            let inner = Record::parse(value).ok();
            let paths = inner.iter().flat_map(Record::members).map(|(inner, _)| format!("{name}.{inner}"));
            paths.chain([name.to_owned()]).collect::<Vec<_>>()
        };
        record.members().flat_map(with_inner).filter(|field| time_in(record, field).is_some()).collect()
    }

    /// `undated` is the time for a page in which no document has one.
    pub(crate) async fn hand_to(
        &self,
        reading: &mut Records<'_>,
        rules: &Rules,
        undated: Timestamp,
    ) -> Result<(), Fault> {
        let page_time = self.time().unwrap_or(undated);
        for record in &self.records {
            let own_time = time_in(record, rules.timestamp_field.as_deref().unwrap_or(WRITTEN));
            let borrowed = own_time.or_else(|| time_in(record, WRITTEN)).unwrap_or(page_time);
            let envelope = Envelope::timed(record, own_time, borrowed);
            // The engine adds `_record` to a line that has lost its key, which it finds only without the quotes.
            let is_nameless = !rules.shown_names.iter().any(|name| record.raw(name).is_some());
            let rid = if is_nameless { record.text("_rid") } else { record.raw("_rid").map(Into::into) };
            // As JSON text, which spares unescaping the quotes of every `_etag`.
            let key = rid.as_deref().zip(record.raw("_etag"));
            reading.hand_over(key.map_or(envelope, |(rid, etag)| envelope.key(rid, etag)));
            reading.make_room().await?;
        }
        for (bytes, reason) in &self.bad {
            reading.misfits().bytes(bytes, page_time.as_millisecond(), reason);
            reading.make_room().await?;
        }
        Ok(())
    }
}

/// `cut_out` is how many the page had beside those that it still has.
fn documents_of(page: &str, cut_out: usize) -> Result<Vec<&RawValue>, Unparsable> {
    let incomplete = |reason: String| Unparsable { reason, flaw: Flaw::Incomplete };
    if page.trim().is_empty() {
        return Err(incomplete("the page is empty; check for a proxy that drops bodies".to_owned()));
    }
    let Reply { documents, count, code, message, error, errors } = serde_json::from_str(page).map_err(|error| {
        // A message about the page's shape would quote a value.
        let what = if error.is_data() { "it is not a list of `Documents`".to_owned() } else { error.to_string() };
        let flaw = if error.is_eof() { Flaw::EndsEarly } else { Flaw::Malformed };
        Unparsable { reason: format!("the page cannot be parsed: {what}"), flaw }
    })?;
    let is_fine = |code: &Value| *code == 200 || ["200", "OK", "Ok", "ok"].iter().any(|fine| code == fine);
    if says_something(&error) || says_something(&errors) || says_something(&code) && !is_fine(&code) {
        let said: Vec<_> = [code, message, error, errors].into_iter().filter(says_something).collect();
        return Err(incomplete(format!(
            "Cosmos DB answered 200 with an error: {:.300}",
            Value::from(said).to_string()
        )));
    }
    let documents = documents.ok_or_else(|| incomplete("the page has no `Documents`; check `endpoint`".to_owned()))?;
    let count = count.as_str().map_or_else(|| count.to_string(), str::to_owned).parse().ok();
    check_count(count, documents.len() + cut_out).map(|()| documents)
}

fn check_count(count: Option<usize>, held: usize) -> Result<(), Unparsable> {
    let Some(count) = count.filter(|count| *count != held) else { return Ok(()) };
    let flaw = if count > held { Flaw::Incomplete } else { Flaw::Malformed };
    Err(Unparsable { reason: format!("the page counts {count} documents and holds {held}"), flaw })
}

fn says_something(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(_) => *value != 0,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
    }
}

fn time_in(record: &Record<'_>, field: &str) -> Option<Timestamp> {
    read_time(&record.text(field)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(page: &str) -> Result<Documents<'_>, Unparsable> {
        Documents::parse(page.as_bytes(), &HeaderMap::new())
    }

    #[test]
    fn only_a_page_that_holds_what_it_counts_is_a_page() {
        for page in ["", "{}", "null", r#"{"Documents":{}}"#, r#"{"Documents":[],"_count":1}"#, r#"{"Documents":[]}x"#]
        {
            assert!(parse(page).is_err(), "{page}");
        }
        assert_eq!(parse(r#"{"Documents":[{},1]}"#).unwrap().count(), 2);
        assert_eq!(parse("\u{feff}{\"Documents\":[{}],\"_count\":-1,\"error\":null}").unwrap().count(), 1);
    }

    #[test]
    fn a_reason_quotes_no_value() {
        assert!(!parse(r#"{"Documents":"private"}"#).unwrap_err().reason.contains("private"));
    }
}
