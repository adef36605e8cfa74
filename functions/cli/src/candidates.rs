//! The names that completion offers.

use clap_complete::engine::{ArgValueCandidates, CompletionCandidate};
use tidemark_core::config::{Config, Preset};

pub(crate) fn presets() -> ArgValueCandidates {
    ArgValueCandidates::new(|| Preset::names().map(CompletionCandidate::new).collect::<Vec<_>>())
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
