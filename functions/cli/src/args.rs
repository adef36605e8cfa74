//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand};
use jiff::Timestamp;
use tidemark_core::model::time::{parse_duration, parse_time};

/// Ships audit and event logs to Grafana Loki.
#[derive(Parser)]
#[command(name = "tidemark", version)]
#[command(after_help = "Exit status: 0 fine, 1 a feed failed or is held or flagged, 2 bad usage or config.")]
pub(crate) struct Args {
    /// The config: a path or s3://bucket/key [default: $TIDEMARK_CONFIG, else ./tidemark.yaml]
    #[arg(long, short, global = true, value_name = "FILE")]
    pub config: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Poll once, with the functions' own code
    Run(Run),
    /// Send saved EventLogFile CSVs, plain or gzip; with no config, print their entries
    Ship(Ship),
    /// Validate the config, without the network
    Check,
    /// Show each feed's health, as the monitor sees it, and how to mend it
    Status {
        /// Print the monitor's reply
        #[arg(long)]
        json: bool,
    },
    /// Read and repair checkpoints
    #[command(subcommand)]
    State(State),
    /// See and replay what could not be delivered
    #[command(subcommand)]
    Quarantine(Quarantine),
    /// Ship a source's history, on checkpoints of its own
    Backfill(Backfill),
    /// Check the store, the quarantine, Loki and every source, live
    Doctor,
    /// Convert another program's config and checkpoints
    #[command(subcommand)]
    Import(Import),
    /// Write a starter config
    Init,
    /// Print the config's JSON Schema
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub(crate) enum State {
    /// Show the checkpoints whose keys match
    Show {
        glob: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Move a feed's cursor to a time, an integer, a token or a full cursor
    Set {
        key: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a checkpoint, so that the feed starts afresh
    Delete { key: String },
    /// Accept a held jump, or that the same log is at a new address
    Confirm { key: String },
    /// Dismiss a held jump, and clear the flags of past incidents
    Ack { key: String },
}

#[derive(Subcommand)]
pub(crate) enum Quarantine {
    /// List what was set aside, and why
    List {
        #[arg(long)]
        json: bool,
    },
    /// Print one object, decrypted
    Show {
        id: String,
        /// Print only the source's bytes, or the entries' lines
        #[arg(long)]
        raw: bool,
    },
    /// Send entries again under today's transforms and Loki settings, and remove those that arrive
    Replay {
        /// [default: all]
        #[arg(value_name = "ID")]
        ids: Vec<String>,
    },
}

#[derive(Subcommand)]
pub(crate) enum Import {
    /// Print the equivalent of an sf2loki config, and list what has none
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
pub(crate) struct Backfill {
    pub source: String,
    /// A date or an RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    pub from: Timestamp,
    /// Exclusive [default: the present]
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    pub to: Option<Timestamp>,
    /// Only this feed of the source
    #[arg(long, value_name = "FEED", conflicts_with = "dry_run")]
    pub feed: Option<String>,
    /// Count the files, bytes and API calls, and send nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Stop after this long [default: when done]
    #[arg(long, value_parser = parse_budget)]
    pub budget: Option<Duration>,
    /// Print the result as a line of JSON
    #[arg(long, conflicts_with = "dry_run")]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Run {
    /// The sources to poll [default: all]
    #[arg(value_name = "SOURCE")]
    pub sources: Vec<String>,
    /// Poll only this feed of the source
    #[arg(long, value_name = "FEED")]
    pub feed: Option<String>,
    /// The time that each source may take, as a function's timeout would limit it
    #[arg(long, default_value = "14m", value_parser = parse_budget)]
    pub budget: Duration,
    /// Poll again and again, on each source's schedule, until interrupted
    #[arg(long)]
    pub watch: bool,
    /// Print each source's reply as a line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Ship {
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The event_type label [default: the EVENT_TYPE column]
    #[arg(long, value_name = "TYPE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub event_type: Option<String>,
    /// The source whose settings apply [default: the config's eventlogfile source, if it has just one]
    #[arg(long)]
    pub source: Option<String>,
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

/// A date is its midnight in UTC.
fn parse_moment(text: &str) -> Result<Timestamp, String> {
    parse_time(text).or_else(|why| parse_time(&format!("{text}T00:00:00Z")).map_err(|_| why))
}
