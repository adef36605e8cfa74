//! `cargo demo sandbox`: a shell in which the real `tidemark` command has an Okta and a Loki to talk to.

use std::collections::BTreeSet;
use std::env;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tidemark_standins::saas::{Event, Product, account};
use tidemark_standins::{Loki, Saas, loki, system_clock};

use crate::Result;

const EVENTS: u64 = 240;
const BETWEEN_EVENTS: SignedDuration = SignedDuration::from_mins(5);
/// The numbers of the events that Loki loses, so that the audit has something to find.
const LOST: [u64; 3] = [100, 101, 102];

pub(crate) fn open() -> Result<()> {
    let (okta, loki) = (okta().serve(), forgetful_loki().serve());
    // Not under /tmp, which some browsers may not read the report from.
    let folder = tempfile::Builder::new().prefix("sandbox-").tempdir_in(env::current_dir()?)?;
    println!("This is a new shell, in an empty folder. Follow docs/getting-started.md here.");
    println!("  OKTA_URL  {}  a stand-in with {EVENTS} logins; OKTA_TOKEN is set too", okta.url());
    println!("  LOKI_URL  {}  a stand-in that silently loses {} of them, once", loki.url(), LOST.len());
    println!("`exit` stops both, and removes {}.", folder.path().display());

    let mut shell = Command::new(env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into()));
    // These would lead the command to a real deployment's config and stores.
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("TIDEMARK_")) {
        shell.env_remove(name);
    }
    shell.envs([("OKTA_URL", okta.url()), ("OKTA_TOKEN", account::TOKEN.to_owned()), ("LOKI_URL", loki.url())]);
    shell.current_dir(&folder).status().map_err(|error| format!("cannot start the shell that SHELL names: {error}"))?;
    println!("The sandbox is closed.");
    Ok(())
}

fn okta() -> Saas {
    let (okta, now) = (Saas::new(system_clock(), Product::Okta), Timestamp::now());
    let login = |number: u64| {
        let event = Event::new(number, now - BETWEEN_EVENTS * (EVENTS - number + 1) as i32);
        if number.is_multiple_of(7) { event.failed() } else { event }
    };
    okta.add(Product::Okta.streams()[0], (1..=EVENTS).map(login));
    okta
}

/// Unlike a real one, it shows old entries at once, so that nobody has to wait for a flush.
fn forgetful_loki() -> Loki {
    let settings = loki::Settings { query_ingesters_within: SignedDuration::from_hours(7 * 24), ..Default::default() };
    let loki = Loki::with_settings(system_clock(), settings);
    let to_lose = Mutex::new(BTreeSet::from(LOST.map(|number| format!("probe-{number}-end"))));
    loki.drop_after_204(move |entry| {
        to_lose.lock().extract_if(.., |probe| entry.line.contains(probe.as_str())).next().is_some()
    });
    loki
}
