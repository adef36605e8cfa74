//! One module for each command.

mod archive;
mod audit;
mod backfill;
mod check;
mod doctor;
mod export;
mod import;
mod init;
mod presets;
mod preview;
mod quarantine;
mod remote;
mod run;
mod ship;
mod state;
mod status;
mod watch;

use std::io::IsTerminal;
use std::sync::Arc;

use tidemark_core::config::Config;
use tidemark_core::engine::App;
use tidemark_core::model::Error;
use tidemark_core::model::time::parse_moment;

pub use self::audit::report::page as report_page;
use crate::args::Command;
use crate::output::{self, Report};
use crate::progress::Bars;
use crate::signals::stoppable;

/// The exit status. Of several, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    Fine = 0,
    Trouble = 1,
    BadUsage = 2,
}

impl Exit {
    fn trouble_if(is_troubled: bool) -> Self {
        if is_troubled { Self::Trouble } else { Self::Fine }
    }

    /// Prints the error.
    fn after(error: Error) -> Self {
        output::error(&error);
        if matches!(error, Error::Storage(_)) { Self::Trouble } else { Self::BadUsage }
    }
}

pub(crate) struct Context {
    pub app: App,
    /// From `--config`.
    pub origin: Option<String>,
    pub bars: Arc<Bars>,
}

impl Context {
    fn named_origin(&self) -> Option<String> {
        self.origin.clone().or_else(Config::origin_from_environment)
    }

    fn origin(&self) -> String {
        self.named_origin().unwrap_or_else(|| Config::DEFAULT_ORIGIN.to_owned())
    }

    fn has_config(&self) -> bool {
        self.named_origin().is_some() || !matches!(std::fs::exists(Config::DEFAULT_ORIGIN), Ok(false))
    }

    /// As [`Self::origin`], but tells a new user how to get a config.
    fn origin_to_read(&self) -> Result<String, Error> {
        if self.has_config() {
            return Ok(self.origin());
        }
        let advice = "write one with `tidemark init`, or name yours with --config or TIDEMARK_CONFIG";
        Err(Error::Usage(format!("there is no {} in this folder; {advice}", Config::DEFAULT_ORIGIN)))
    }

    async fn config(&self) -> Result<Config, Error> {
        self.app.load_config(&self.origin_to_read()?).await
    }

    fn moment(&self, flag: &str, text: &str) -> Result<jiff::Timestamp, Error> {
        parse_moment(text, self.app.runtime().now()).map_err(|why| Error::Usage(format!("{flag} {text}: {why}")))
    }

    /// Where to report, for a command that delivers entries.
    fn report_beside(&self, config: &Config) -> Report {
        if !config.prints_entries() {
            return Report::Stdout;
        }
        if std::io::stdout().is_terminal() {
            self.bars.turn_off();
        }
        Report::Stderr
    }
}

/// Those that are `named`, or else all.
fn chosen_sources<'a>(config: &'a Config, named: &'a [String]) -> Result<Vec<&'a str>, Error> {
    config.require_some_source()?;
    let known = config.source_names();
    match named.iter().find(|name| !known.contains(&name.as_str())) {
        Some(unknown) => Err(config.no_such_source(unknown)),
        None if named.is_empty() => Ok(known),
        None => Ok(named.iter().map(String::as_str).collect()),
    }
}

pub(crate) async fn execute(context: &Context, command: Command) -> Exit {
    let result = match command {
        Command::Run(args) => stoppable(&context.app, run::run(context, args)).await,
        Command::Ship(args) => ship::ship(context, args).await,
        Command::Check => check::check(context).await,
        Command::Preview(args) => preview::preview(context, args).await,
        Command::Status { source, json } => status::status(context, source.as_deref(), json).await,
        Command::Monitor { json } => status::monitor(context, json).await,
        Command::State(command) => state::state(context, command).await,
        Command::Quarantine(command) => quarantine::quarantine(context, command).await,
        Command::Archive(command) => archive::archive(context, command).await,
        Command::Audit(args) => stoppable(&context.app, Box::pin(audit::audit(context, args))).await,
        Command::Backfill(args) if args.dry_run => backfill::backfill(context, args).await,
        Command::Backfill(args) => stoppable(&context.app, Box::pin(backfill::backfill(context, args))).await,
        Command::Export(args) => Box::pin(export::export(context, args)).await,
        Command::Doctor { source } => doctor::doctor(context, source.as_deref()).await,
        Command::Import(command) => import::import(context, command).await,
        Command::Init { preset } => init::init(context, preset.as_deref()),
        Command::Presets { name, json } => presets::presets(name.as_deref(), json),
        Command::Schema => {
            output::pretty(&tidemark_core::config::schema());
            Ok(Exit::Fine)
        }
        Command::Completions { shell } => {
            output::verbatim(&crate::completions::script(shell));
            Ok(Exit::Fine)
        }
    };
    result.unwrap_or_else(Exit::after)
}
