//! Shell completions. The script asks this program at each key press, so that it can offer what the config has then.

use clap::CommandFactory;
use clap_complete::env::{CompleteEnv, Shells};

use crate::args::Args;

const VARIABLE: &str = "TIDEMARK_COMPLETE";

/// Answers and exits, if it is the script that calls.
pub(crate) fn answer_if_asked() {
    CompleteEnv::with_factory(Args::command).var(VARIABLE).complete();
}

pub(crate) fn script(shell: clap_complete::Shell) -> Vec<u8> {
    let (mut script, shells) = (Vec::new(), Shells::builtins());
    if let Some(shell) = shells.completer(&shell.to_string()) {
        // Into memory, which cannot fail.
        _ = shell.write_registration(VARIABLE, "tidemark", "tidemark", "tidemark", &mut script);
    }
    let commands = Vec::from_iter(Args::command().get_subcommands().map(|it| it.get_name().to_owned())).join(", ");
    script.extend(format!("# Completes flags, source names, feed keys, and the commands:\n# {commands}\n").bytes());
    script
}
