//! Shell completions. The script asks this program at each key press, so that it can offer what the config has then.

use clap::CommandFactory;
use clap_complete::engine::{ArgValueCandidates, CompletionCandidate};
use clap_complete::env::{CompleteEnv, Shells};
use tidemark_core::config::Config;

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

pub(crate) fn sources() -> ArgValueCandidates {
    ArgValueCandidates::new(|| candidates(|_, source| vec![source.to_owned()]))
}

pub(crate) fn keys() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        candidates(|config, source| {
            let feeds = config.named_keys(source).0.into_iter().filter(|key| key != source);
            [source.to_owned()].into_iter().chain(feeds).collect()
        })
    })
}

/// From the config that the line being typed would use, if that is a local file.
fn candidates(of_source: fn(&Config, &str) -> Vec<String>) -> Vec<CompletionCandidate> {
    let words = Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
    let after_flag = words.windows(2).find(|pair| matches!(&*pair[0], "-c" | "--config")).map(|pair| pair[1].clone());
    let named = after_flag.or_else(|| words.iter().find_map(|word| Some(word.strip_prefix("--config=")?.to_owned())));
    let origin = named.or_else(Config::origin_from_environment).unwrap_or_else(|| Config::DEFAULT_ORIGIN.to_owned());
    let Some(config) = Config::read_if_at_hand(&origin) else { return Vec::new() };
    config
        .source_names()
        .into_iter()
        .flat_map(|source| of_source(&config, source))
        .map(CompletionCandidate::new)
        .collect()
}
