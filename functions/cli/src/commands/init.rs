//! `tidemark init`.

use std::io::Write;

use tidemark_core::config::Preset;
use tidemark_core::model::Error;

use super::presets::under_sources;
use super::{Context, Exit};
use crate::output::Report;

const STARTER: &str = include_str!("starter.yaml");

pub(super) fn init(context: &Context, preset: Option<&str>) -> Result<Exit, Error> {
    let path = context.origin();
    if path.starts_with("s3://") {
        return Err(Error::Usage("init writes a local file; name one with --config".to_owned()));
    }
    let starter = preset.map(Preset::named).transpose()?.map_or(STARTER.to_owned(), |preset| starter_for(&preset));
    let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(starter.as_bytes()));
    written.map_err(|error| {
        Error::Usage(format!("cannot create {path}: {error}; move it away, or name another with --config"))
    })?;
    // A preset's source has the preset's name.
    let source = preset.unwrap_or("elf");
    Report::Stdout.line(format_args!(
        "Wrote {path}. Fill it in, then run `tidemark check`, `tidemark preview {source}` and `tidemark run`."
    ));
    Ok(Exit::Fine)
}

/// The usual one, with this source in the place of Salesforce.
fn starter_for(preset: &Preset) -> String {
    let (shared, about) = (STARTER.split("orgs:\n").next().unwrap_or_default(), &preset.about);
    let comment = |lead: &str, text: &str| {
        let indent = format!("#{}", " ".repeat(lead.len() - 1));
        let options = textwrap::Options::new(110).initial_indent(lead).subsequent_indent(&indent).break_words(false);
        textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
    };
    let head = format!("{}: {}. `tidemark presets {}` says more.", about.title, about.logs, preset.name);
    let steps = (1..).zip(&about.setup).map(|(number, step)| comment(&format!("# {number}. "), step));
    let notes = about.notes.iter().map(|note| comment("# - ", note));
    [shared.to_owned(), comment("# ", &head)]
        .into_iter()
        .chain(steps)
        .chain(notes)
        .chain([under_sources(preset)])
        .collect()
}
