//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand};
use tidemark_core::time::parse_duration;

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
