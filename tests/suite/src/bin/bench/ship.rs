//! One measured `tidemark run`, with no checkpoint and an empty Loki.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};
use tidemark_standins::loki::{self, Keep, is_push};
use tidemark_standins::middle::p256_key;
use tidemark_standins::{Fault, Loki, Salesforce, system_clock};
use tidemark_tests::process::binary;

use crate::meter::{self, Cost};
use crate::{Result, tls};

pub(crate) const CONFIG: &str = "tidemark.yaml";

pub(crate) fn program() -> PathBuf {
    env::var_os("TIDEMARK_BENCH_BINARY").map_or_else(|| binary("tidemark"), PathBuf::from)
}

/// The `orgs:` block for a stand-in that is served at `url`.
pub(crate) fn orgs(salesforce: &Salesforce, url: &str) -> Value {
    let org = salesforce.settings();
    json!({"bench": {"login_url": url, "client_id": org.client_id, "client_secret": org.client_secret}})
}

/// Fails unless exactly `rows` entries arrive. Loki takes `distance` to answer each push.
pub(crate) fn measure(orgs: &Value, source: &Value, rows: u64, distance: Duration) -> Result<Cost> {
    measure_in(tempfile::tempdir()?.path(), (orgs, source, false), rows, distance)
}

/// The same, with the config and all that is stored in `folder`, and perhaps a signed archive.
pub(crate) fn measure_in(
    folder: &Path,
    setting: (&Value, &Value, bool),
    rows: u64,
    distance: Duration,
) -> Result<Cost> {
    let loki = counting_loki();
    loki.traffic().fault_every(is_push, Fault::delay(distance));
    measure_to((&loki, &loki.serve().url()), folder, setting, rows)
}

pub(crate) fn counting_loki() -> Loki {
    Loki::with_settings(system_clock(), loki::Settings { keep: Keep::Counts, ..loki::Settings::without_rate_limits() })
}

/// The same, to a Loki that is given with its URL.
pub(crate) fn measure_to(
    (loki, url): (&Loki, &str),
    folder: &Path,
    (orgs, source, has_archive): (&Value, &Value, bool),
    rows: u64,
) -> Result<Cost> {
    let mut config = json!({
        "state": folder.join("state"),
        "quarantine": folder.join("quarantine"),
        "loki": {"url": url},
        "orgs": orgs,
        "sources": {"bench": source},
    });
    if url.starts_with("https:") {
        config["loki"]["tls"] = tls::trust();
    }
    if has_archive {
        config["archive"] = json!({"url": "archive", "signing_key": p256_key()});
    }
    let config_file = folder.join(CONFIG);
    fs::write(&config_file, config.to_string())?;

    let cost = meter::measure(program(), &["run".as_ref(), "--config".as_ref(), config_file.as_ref()])?;
    let (received, stored) = (loki.received_count(), loki.stored_count());
    if (received, stored) != (rows, rows) {
        return Err(format!("of {rows} rows, Loki received {received} and stored {stored}").into());
    }
    Ok(cost)
}
