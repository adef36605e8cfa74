//! The `tidemark` command: the functions' own handlers, from a terminal.

mod args;
mod candidates;
mod commands;
mod completions;
mod import;
mod output;
mod progress;
mod signals;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
pub use tidemark_audit::app;
use tidemark_core::net::Runtime;

pub use self::commands::report_page;
use self::commands::{Context, Exit};
use self::progress::Bars;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    completions::answer_if_asked();
    let args = args::Args::parse();
    let bars = Arc::new(Bars::new());
    let in_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let log_bars = bars.clone();
    let is_trial = matches!(args.command, args::Command::Preview(_) | args::Command::Doctor { .. });
    tidemark_core::logging::for_people(move || log_bars.log_writer(), in_colour, is_trial);

    let who =
        [whoami::username(), whoami::hostname()].map(|name| name.unwrap_or_else(|_| "unknown".to_owned())).join("@");
    let app = app(Runtime::system()).with_observer(bars.clone()).run_by(who, args.command.reason());
    let context = Context { app, origin: args.config, bars };
    let exit = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(executor) => executor.block_on(commands::execute(&context, args.command)),
        Err(error) => {
            output::error(format_args!("cannot start: {error}"));
            Exit::Trouble
        }
    };
    ExitCode::from(exit as u8)
}
