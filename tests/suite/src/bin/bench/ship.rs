//! One measured `tidemark run`, with no checkpoint and an empty Loki.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};
use tidemark_standins::loki::{self, Keep, is_push};
use tidemark_standins::{Fault, Loki, Salesforce, system_clock};
use tidemark_tests::process::binary;

use crate::Result;
use crate::meter::{self, Cost};

/// The `orgs:` block for a stand-in that is served at `url`.
pub(crate) fn orgs(salesforce: &Salesforce, url: &str) -> Value {
    let org = salesforce.settings();
    json!({"bench": {"login_url": url, "client_id": org.client_id, "client_secret": org.client_secret}})
}

/// Fails unless exactly `rows` entries arrive. Loki takes `distance` to answer each push.
pub(crate) fn measure(orgs: &Value, source: &Value, rows: u64, distance: Duration) -> Result<Cost> {
    let counting = loki::Settings { keep: Keep::Counts, ..loki::Settings::without_rate_limits() };
    let loki = Loki::with_settings(system_clock(), counting);
    loki.traffic().fault_every(is_push, Fault::delay(distance));
    let (server, folder) = (loki.serve(), tempfile::tempdir()?);
    let config = json!({
        "state": folder.path().join("state"),
        "quarantine": folder.path().join("quarantine"),
        "loki": {"url": server.url()},
        "orgs": orgs,
        "sources": {"bench": source},
    });
    let config_file = folder.path().join("tidemark.yaml");
    fs::write(&config_file, config.to_string())?;

    let program = env::var_os("TIDEMARK_BENCH_BINARY").map_or_else(|| binary("tidemark"), PathBuf::from);
    let cost = meter::measure(program, &["run".as_ref(), "--config".as_ref(), config_file.as_ref()])?;
    let (received, stored) = (loki.received_count(), loki.stored_count());
    if (received, stored) != (rows, rows) {
        return Err(format!("of {rows} rows, Loki received {received} and stored {stored}").into());
    }
    Ok(cost)
}
