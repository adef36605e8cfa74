//! Avro schemas, and the cache of them that a warm process keeps.

use std::collections::BTreeMap;
use std::sync::Arc;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use parking_lot::Mutex;
use serde_json::Value;
use tidemark_salesforce::LevelSignal;

use crate::bitmaps::FieldNames;

/// An event is at most 1 MB. Without a limit, one wrong length could ask for more memory than the function has.
const MOST_BYTES_DECODED: usize = 16 << 20;
const MOST_KEPT: usize = 256;

pub(crate) struct Schema {
    avro: apache_avro::Schema,
    pub field_names: FieldNames,
    pub level_signals: Vec<(String, LevelSignal)>,
}

impl Schema {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        apache_avro::util::max_allocation_bytes(MOST_BYTES_DECODED);
        let mut json: Value = serde_json::from_str(text).map_err(|error| format!("its schema is not JSON: {error}"))?;
        keep_only_layout(&mut json);
        let field_names = FieldNames::of(&json);
        let avro = apache_avro::Schema::parse(json).map_err(|error| format!("its schema is not Avro: {error}"))?;
        let signal = |name: &str| Some((name.to_owned(), LevelSignal::in_field(name.trim_end_matches("__c"))?));
        Ok(Self { avro, level_signals: field_names.top_level().filter_map(signal).collect(), field_names })
    }

    pub(crate) fn read(&self, mut payload: &[u8]) -> Result<Avro, String> {
        let read = GenericDatumReader::builder(&self.avro).build().and_then(|reader| reader.read_value(&mut payload));
        // Not Avro's message, which may quote a value that is to be redacted.
        read.ok().filter(|_| payload.is_empty()).ok_or_else(|| "its payload does not fit its schema".to_owned())
    }
}

/// Neither key changes the bytes. A default of the wrong type would fail the schema, and a logical type would
/// change a value from what Salesforce sent.
fn keep_only_layout(schema: &mut Value) {
    match schema {
        Value::Object(members) => {
            members.retain(|key, _| key != "default" && key != "logicalType");
            members.values_mut().for_each(keep_only_layout);
        }
        Value::Array(items) => items.iter_mut().for_each(keep_only_layout),
        _ => {}
    }
}

/// An org's name and a schema's id.
type Key = (String, String);

/// An id is a fingerprint, so an entry never goes stale. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Schemas(Arc<Mutex<BTreeMap<Key, Arc<Schema>>>>);

impl Schemas {
    pub(crate) fn get(&self, org: &str, id: &str) -> Option<Arc<Schema>> {
        self.0.lock().get(&(org.to_owned(), id.to_owned())).cloned()
    }

    pub(crate) fn keep(&self, org: &str, id: &str, schema: Schema) -> Arc<Schema> {
        let (mut kept, schema) = (self.0.lock(), Arc::new(schema));
        if kept.len() >= MOST_KEPT {
            kept.clear();
        }
        kept.insert((org.to_owned(), id.to_owned()), schema.clone());
        schema
    }
}
