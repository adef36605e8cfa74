//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand};
use jiff::tz::TimeZone;
use tidemark_core::model::time::parse_duration;
use tidemark_eventlogfile::DateOrder;

use crate::candidates::{keys, presets, sources};

const TIME: &str = "A time is RFC 3339, a date in UTC, or how long ago, such as 2d.";
const KEYS: &str = "A feed's key, a glob such as 'elf:*', or a source's name";

/// Ships audit and event logs to Grafana Loki, an archive and OTLP.
#[derive(Parser)]
#[command(name = "tidemark", version)]
#[command(after_help = examples(&["init", "preview elf", "run"])
    + "\n\nExit status: 0 fine, 1 a feed failed or is held or flagged, 2 bad usage or config.")]
pub(crate) struct Args {
    /// The config: a path or s3://bucket/key [default: $TIDEMARK_CONFIG, else ./tidemark.yaml]
    #[arg(long, short, global = true, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    pub config: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Poll once with the functions' own code, or again and again
    #[command(after_help = examples(&["run", "run elf --feed Login --budget 2h", "run --watch --listen 127.0.0.1:9464"]))]
    Run(Run),
    /// Try a source: show its requests, pages and entries, and store and send nothing
    #[command(after_help = examples(&["preview okta", "preview elf --feed Login --limit 1 --json"]))]
    Preview(Preview),
    /// Send saved files: Salesforce's CSVs, or an API's JSON. With no config, print their entries
    #[command(after_help = examples(&[
        "ship Login.csv API.csv.gz",
        "ship LoginHistory.csv --timezone Europe/London --date-order dmy",
        "ship --source okta system-log.json",
    ]))]
    Ship(Ship),
    /// Validate the config, without the network
    #[command(after_help = examples(&["check --config production.yaml"]))]
    Check,
    /// Show each feed's health, as the monitor sees it, and how to mend it
    #[command(after_help = examples(&["status", "status elf --json"]))]
    Status {
        /// Only this source's feeds
        #[arg(add = sources())]
        source: Option<String>,
        /// Print the monitor's reply
        #[arg(long)]
        json: bool,
    },
    /// Run the monitor once: show what `status` does, and send the health lines to Loki
    #[command(after_help = examples(&["monitor"]))]
    Monitor {
        /// Print the monitor's reply
        #[arg(long)]
        json: bool,
    },
    /// Read and repair checkpoints
    #[command(subcommand, after_help = examples(&["state show", "state set elf:Login 6h"]))]
    State(State),
    /// See and replay what could not be delivered
    #[command(subcommand, after_help = examples(&["quarantine list", "quarantine replay"]))]
    Quarantine(Quarantine),
    /// Check the archive, and send from it
    #[command(subcommand, after_help = examples(&["archive verify", "archive restore --from 2d"]))]
    Archive(Archive),
    /// Read the sources again, and look for each record in Loki, the archive and the quarantine
    #[command(after_help = examples(&["audit --from 2d", "audit elf --from 7d --repair", "audit --from 90d --report audit.html"])
        + "\n\n" + TIME)]
    Audit(Audit),
    /// Print what a user or an address did, in order of time, from the archive or else from Loki
    #[command(after_help = examples(&["export --from 7d --user ann@example.com --format csv > ann.csv", "export okta --from 2d --ip 203.0.113.7"])
        + "\n\n" + TIME)]
    Export(Export),
    /// Ship a source's history, on checkpoints of its own
    #[command(after_help = examples(&["backfill elf --from 7d --dry-run", "backfill elf --from 2026-07-01 --to 2026-07-03"])
        + "\n\n" + TIME)]
    Backfill(Backfill),
    /// Check the store, the quarantine, the destinations and the sources, live
    #[command(after_help = examples(&["doctor", "doctor okta"]))]
    Doctor {
        /// Only this source, and its org
        #[arg(add = sources())]
        source: Option<String>,
    },
    /// Convert another program's config and checkpoints
    #[command(subcommand, after_help = examples(&["import sf2loki config.yaml"]))]
    Import(Import),
    /// Write a starter config
    #[command(after_help = examples(&["init", "init --preset entra"]))]
    Init {
        /// For this known API, in place of Salesforce
        #[arg(long, value_name = "NAME", add = presets())]
        preset: Option<String>,
    },
    /// List the known APIs, or show how to set one up
    #[command(after_help = examples(&["presets", "presets google_workspace"]))]
    Presets {
        /// Show this one's set-up, a config to paste, and its definition
        #[arg(add = presets())]
        name: Option<String>,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the config's JSON Schema
    #[command(after_help = examples(&["schema > tidemark.schema.json"]))]
    Schema,
    /// Print a shell's completion script, which also offers the config's sources
    #[command(after_help = examples(&["completions bash > ~/.local/share/bash-completion/completions/tidemark"]))]
    Completions {
        /// The shell that is to load it
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub(crate) fn reason(&self) -> Option<String> {
        match self {
            Self::State(
                State::Set { why, .. }
                | State::Delete(Chosen { why, .. })
                | State::Confirm(Chosen { why, .. })
                | State::Ack(Chosen { why, .. })
                | State::Rename { why, .. }
                | State::Recover { why, .. },
            )
            | Self::Quarantine(Quarantine::Replay { why, .. })
            | Self::Archive(Archive::Restore(Restore { why, .. }))
            | Self::Audit(Audit { why, .. })
            | Self::Backfill(Backfill { why, .. }) => why.reason.clone(),
            _ => None,
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum State {
    /// Show checkpoints
    #[command(after_help = examples(&["state show 'elf:*'"]))]
    Show {
        #[arg(help = format!("{KEYS} [default: all]"), add = keys())]
        glob: Option<String>,
        /// Print every attribute, as JSON
        #[arg(long)]
        json: bool,
    },
    /// Move cursors, and say what will be sent again or passed over
    #[command(after_help = examples(&["state set elf 2d --reason 'Loki lost a day'", "state set crm 25"]) + "\n\n" + TIME)]
    Set {
        #[arg(help = KEYS, add = keys())]
        key: String,
        /// A time, an integer, a token, or a cursor in full
        #[arg(allow_hyphen_values = true)]
        value: String,
        #[command(flatten)]
        why: Why,
    },
    /// Remove checkpoints, so that a feed starts afresh or an orphan is forgotten
    #[command(after_help = examples(&["state delete old_crm --reason 'contract ended'"]))]
    Delete(Chosen),
    /// Accept a held jump, or that the same log is at a new address
    #[command(after_help = examples(&["state confirm crm --reason 'the vendor renumbered'"]))]
    Confirm(Chosen),
    /// Dismiss a held jump, start a broken chain anew, and clear the flags of past incidents and of orphans
    #[command(after_help = examples(&["state ack 'elf:*' --reason 'backfilled'"]))]
    Ack(Chosen),
    /// Move a source's checkpoints, ledger and quarantine to its new name
    #[command(after_help = examples(&["state rename crm sales"]))]
    Rename {
        /// The name that it had
        #[arg(add = sources())]
        old: String,
        /// The name that it is to have
        #[arg(add = sources())]
        new: String,
        #[command(flatten)]
        why: Why,
    },
    /// After a lost or restored table, put each cursor back to where the bucket shows that it had been
    #[command(after_help = examples(&["state recover"]))]
    Recover {
        /// The sources to recover [default: all]
        #[arg(value_name = "SOURCE", add = sources())]
        sources: Vec<String>,
        #[command(flatten)]
        why: Why,
    },
    /// Show every incident and every operator's act, oldest first
    #[command(after_help = examples(&["state history elf"]))]
    History {
        #[arg(help = format!("{KEYS} [default: all]"), add = keys())]
        glob: Option<String>,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Chosen {
    #[arg(required = true, value_name = "KEY", help = KEYS, add = keys())]
    pub keys: Vec<String>,
    #[command(flatten)]
    pub why: Why,
}

#[derive(clap::Args)]
pub(crate) struct Why {
    /// Why, for `state history`
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Quarantine {
    /// List what was set aside, and why
    #[command(after_help = examples(&["quarantine list"]))]
    List {
        /// Print the list as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print one object, decrypted
    #[command(after_help = examples(&["quarantine show 3f2a9c --raw"]))]
    Show {
        /// Its id from the list, or any unique start of that
        id: String,
        /// Print only the source's bytes, or the entries' lines
        #[arg(long)]
        raw: bool,
    },
    /// Send entries again under today's transforms and settings, and remove those that arrive
    #[command(after_help = examples(&["quarantine replay", "quarantine replay 3f2a9c"]))]
    Replay {
        /// The objects to send [default: all]
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        #[command(flatten)]
        why: Why,
    },
}

#[derive(Subcommand)]
pub(crate) enum Archive {
    /// Check every object against the chain of manifests, and name each one that is wrong
    #[command(after_help = examples(&["archive verify", "archive verify --public-key public.pem --since 2d"]) + "\n\n" + TIME)]
    Verify {
        #[command(flatten)]
        keys: SigningKeys,
        /// Only what was archived from this time on [default: all]
        #[arg(long, value_name = "TIME")]
        since: Option<String>,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Send a span of archived records to Loki or OTLP again, under today's transforms
    #[command(after_help = examples(&["archive restore --from 2d", "archive restore okta --from 2026-07-01 --to 2026-07-03"])
        + "\n\n" + TIME)]
    Restore(Restore),
    /// Print the public key that verifies the manifests
    #[command(after_help = examples(&["archive key > public.pem"]))]
    Key,
}

#[derive(clap::Args)]
pub(crate) struct Restore {
    /// The sources to restore [default: all]
    #[arg(value_name = "SOURCE", add = sources())]
    pub sources: Vec<String>,
    /// Where the span starts, by the records' own times
    #[arg(long, value_name = "TIME")]
    pub from: String,
    /// Where it ends, exclusive [default: no end]
    #[arg(long, value_name = "TIME")]
    pub to: Option<String>,
    /// Only to this destination [default: each that the config has]
    #[arg(long, value_parser = ["loki", "otlp"])]
    pub destination: Option<String>,
    /// When the key was added or changed: manifests from before then may lack its signature
    #[arg(long, value_name = "TIME")]
    pub unsigned_until: Option<String>,
    /// Go on where a restore has stopped, as it printed
    #[arg(long, value_name = "OBJECT:LINES")]
    pub after: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub why: Why,
}

#[derive(Subcommand)]
pub(crate) enum Import {
    /// Print the equivalent of an sf2loki config, and list what has none
    #[command(after_help = examples(&["import sf2loki config.yaml > tidemark.yaml"]))]
    Sf2loki {
        /// sf2loki's YAML file
        #[arg(value_name = "CONFIG")]
        file: PathBuf,
        /// Also load this state file into the store that --config names
        #[arg(long, value_name = "FILE")]
        state: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub(crate) struct Audit {
    /// The sources to audit [default: all]
    #[arg(value_name = "SOURCE", add = sources())]
    pub sources: Vec<String>,
    /// Only this feed
    #[arg(long, value_name = "FEED")]
    pub feed: Option<String>,
    /// Where the span starts
    #[arg(long, value_name = "TIME")]
    pub from: String,
    /// Where it ends, exclusive [default: as far as has been polled]
    #[arg(long, value_name = "TIME")]
    pub to: Option<String>,
    /// Send the records that are missing
    #[arg(long)]
    pub repair: bool,
    /// Print the result as a line of JSON
    #[arg(long)]
    pub json: bool,
    /// Write a page for an auditor, which also draws on the results of earlier audits
    #[arg(long, value_name = "FILE.html", conflicts_with = "remote")]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    pub why: Why,
    #[command(flatten, next_help_heading = "To verify the archive for the report")]
    pub keys: SigningKeys,
}

#[derive(clap::Args)]
pub(crate) struct Remote {
    /// Have the deployment's functions do the work side by side, and show how far they have come
    #[arg(long = "remote", id = "remote")]
    pub is_asked: bool,
    /// Into how many spans --remote cuts the time
    #[arg(long, value_name = "N", default_value = "4", requires = "remote",
        value_parser = clap::value_parser!(u32).range(1..=i64::from(tidemark_core::operate::MOST_SPANS)))]
    pub spans: u32,
}

#[derive(clap::Args)]
pub(crate) struct SigningKeys {
    /// The key that must have signed, in place of the config's; once for each that has been in use
    #[arg(long = "public-key", value_name = "FILE")]
    pub public_keys: Vec<PathBuf>,
    /// When the key was added or changed: manifests from before then may lack its signature
    #[arg(long, value_name = "TIME")]
    pub unsigned_until: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Backfill {
    /// The source to read
    #[arg(add = sources())]
    pub source: String,
    /// Where the range starts
    #[arg(long, value_name = "TIME")]
    pub from: String,
    /// Where it ends, exclusive [default: the present]
    #[arg(long, value_name = "TIME")]
    pub to: Option<String>,
    /// Only this feed of the source
    #[arg(long, value_name = "FEED", conflicts_with = "dry_run")]
    pub feed: Option<String>,
    /// Count what the range holds, and send and store nothing
    #[arg(long, conflicts_with = "remote")]
    pub dry_run: bool,
    /// Read an API that is not asked by a time from its first item, to find the range
    #[arg(long)]
    pub scan: bool,
    /// Stop after this long [default: when done]
    #[arg(long, value_parser = parse_budget, conflicts_with = "remote")]
    pub budget: Option<Duration>,
    #[command(flatten)]
    pub remote: Remote,
    /// Print the result as a line of JSON
    #[arg(long, conflicts_with = "dry_run")]
    pub json: bool,
    #[command(flatten)]
    pub why: Why,
}

#[derive(clap::Args)]
pub(crate) struct Run {
    /// The sources to poll [default: all]
    #[arg(value_name = "SOURCE", add = sources())]
    pub sources: Vec<String>,
    /// Poll only this feed of the source
    #[arg(long, value_name = "FEED")]
    pub feed: Option<String>,
    /// The time that each source may take, as a function's timeout would limit it
    #[arg(long, default_value = "14m", value_parser = parse_budget)]
    pub budget: Duration,
    /// Poll, monitor and audit, each on its schedule, until interrupted
    #[arg(long)]
    pub watch: bool,
    /// Serve /healthz and /metrics on this address and port
    #[arg(long, value_name = "ADDR", requires = "watch", value_parser = parse_address)]
    pub listen: Option<SocketAddr>,
    /// Print each source's reply as a line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Preview {
    /// The source to try
    #[arg(add = sources())]
    pub source: String,
    /// Only this feed of the source
    #[arg(long, value_name = "FEED")]
    pub feed: Option<String>,
    /// How many entries to show for each feed
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(..=10_000))]
    pub limit: u16,
    /// Print it as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Ship {
    /// The files to send
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// For a CSV: the event_type label [default: the EVENT_TYPE column]
    #[arg(long, value_name = "TYPE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub event_type: Option<String>,
    /// The source whose settings apply [default: the config's eventlogfile source, if it has just one]
    #[arg(long, add = sources())]
    pub source: Option<String>,
    /// For JSON: the stream of the source that the records are of
    #[arg(long, value_name = "STREAM", requires = "source")]
    pub feed: Option<String>,
    /// For a CSV from Setup: whether the day or the month comes first, if its dates do not show that
    #[arg(long, value_name = "dmy|mdy", value_parser = parse_date_order)]
    pub date_order: Option<DateOrder>,
    /// For a CSV from Setup: the zone of times that name none, such as Europe/London
    #[arg(long, value_name = "ZONE", value_parser = parse_zone)]
    pub timezone: Option<TimeZone>,
}

#[derive(clap::Args)]
pub(crate) struct Export {
    /// The sources to search [default: all]
    #[arg(value_name = "SOURCE", add = sources())]
    pub sources: Vec<String>,
    /// Where the span starts, by the records' own times
    #[arg(long, value_name = "TIME")]
    pub from: String,
    /// Where it ends, exclusive [default: the present]
    #[arg(long, value_name = "TIME")]
    pub to: Option<String>,
    /// Only this user's records: a name in any case, or an id. Give it in the clear even if it is hashed
    #[arg(long, value_name = "USER", allow_hyphen_values = true)]
    pub user: Option<String>,
    /// Only the records from this address
    #[arg(long, value_name = "ADDRESS")]
    pub ip: Option<String>,
    /// Lines as in the archive, or a table for a spreadsheet
    #[arg(long, value_enum, default_value = "ndjson")]
    pub format: Format,
    /// When the archive's key was added or changed: manifests from before then may lack its signature
    #[arg(long, value_name = "TIME")]
    pub unsigned_until: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Ndjson,
    Csv,
}

fn parse_date_order(text: &str) -> Result<DateOrder, &'static str> {
    match &*text.to_ascii_lowercase() {
        "dmy" => Ok(DateOrder::DayFirst),
        "mdy" => Ok(DateOrder::MonthFirst),
        _ => Err("use dmy if the day comes first, or mdy if the month does"),
    }
}

fn parse_zone(text: &str) -> Result<TimeZone, &'static str> {
    jiff::fmt::temporal::DateTimeParser::new()
        .parse_time_zone(text)
        .map_err(|_| "use a name such as Europe/London, UTC, or an offset such as +05:30")
}

fn examples(lines: &[&str]) -> String {
    let heading = if lines.len() > 1 { "Examples:" } else { "Example:" };
    lines.iter().fold(heading.to_owned(), |text, line| format!("{text}\n  tidemark {line}"))
}

fn parse_budget(text: &str) -> Result<Duration, String> {
    match parse_duration(text)? {
        Duration::ZERO => Err("a run needs some time; try 30s".to_owned()),
        budget if budget > Duration::from_hours(24) => {
            Err("a killed run keeps its lease for its whole budget; use 24h or less".to_owned())
        }
        budget => Ok(budget),
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let advice = "give an address and a port, such as 127.0.0.1:9464, or 0.0.0.0:9464 for every interface";
    text.replace("localhost", "127.0.0.1").parse().map_err(|_| advice)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn check(command: &clap::Command, path: &str) {
        for argument in command.get_arguments() {
            let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.starts_with(char::is_alphabetic), "{path} {argument:?} has no help");
        }
        let after = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = Vec::from_iter(after.lines().map(str::trim).filter(|line| line.starts_with(path)));
        assert!(!examples.is_empty(), "{path} has no example");
        for example in examples {
            let (command, mut is_quoted) = (example.split(" > ").next().unwrap(), false);
            let words = command.split(|character| {
                is_quoted ^= character == '\'';
                character == ' ' && !is_quoted
            });
            assert!(Args::try_parse_from(words).is_ok(), "{example}");
        }
        command.get_subcommands().for_each(|inner| check(inner, &format!("{path} {}", inner.get_name())));
    }

    #[test]
    fn each_argument_has_help_and_each_command_an_example_that_parses() {
        check(&Args::command(), "tidemark");
    }
}
