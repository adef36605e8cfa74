//! `tidemark import`.

use std::io::Read;
use std::path::Path;

use tidemark_core::model::Error;

use super::{Context, Exit};
use crate::args::Import;
use crate::import::{Converted, convert, seeds};
use crate::output::Report;

const ERR: Report = Report::Stderr;
const LARGEST_FILE: u64 = 16 << 20;

pub(super) async fn import(context: &Context, Import::Sf2loki { file, state }: Import) -> Result<Exit, Error> {
    let converted = convert(&file.display().to_string(), &read(&file)?)?;
    crate::output::verbatim(format!("{}\n", converted.yaml.trim_end()).as_bytes());
    converted.notes.iter().for_each(|note| ERR.line(format_args!("note: {note}")));
    if let Some(flaw) = &converted.flaw {
        let advice = format!("Mend it in {} and import again, or in the printed config", file.display());
        // With a state file, it is the config under --config that counts, and that may have been mended.
        if state.is_none() {
            return Err(Error::Usage(format!("{flaw}. {advice}")));
        }
        ERR.line(format_args!("warning: {flaw}. {advice}"));
    }
    if let Some(state) = state {
        load(context, &converted, &state).await?;
    }
    Ok(Exit::Fine)
}

async fn load(context: &Context, converted: &Converted, file: &Path) -> Result<(), Error> {
    let refused = |why: String| Error::Usage(format!("{}: {why}; no checkpoint was loaded", file.display()));
    let (seeds, notes) = seeds(&read(file)?, &converted.sources).map_err(refused)?;
    notes.iter().for_each(|note| ERR.line(format_args!("note: {note}")));
    let (app, config) = (&context.app, &context.config().await?);
    let mut wanted = Vec::new();
    for seed in &seeds {
        match (app.state_can_seed(config, &seed.key, &seed.cursor).await, &seed.origin) {
            (Ok(true), _) => wanted.push(seed),
            (Ok(false), Some(origin)) => {
                ERR.line(format_args!("note: {origin}: not loaded, since the config has no feed {}", seed.key));
            }
            (Ok(false), None) => {}
            (Err(Error::Usage(why)), _) => return Err(refused(why)),
            (Err(error), _) => return Err(error),
        }
    }
    for seed in &wanted {
        app.state_seed(config, &seed.key, &seed.cursor).await?;
        ERR.line(format_args!("loaded {}", seed.key));
    }
    if wanted.is_empty() {
        return Err(refused("it holds no position of any feed in the config; is it the right file?".to_owned()));
    }
    Ok(())
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= LARGEST_FILE => Ok(bytes),
        Ok(_) => Err(Error::Usage(format!("{} is over the limit of 16 MB; is it the right file?", path.display()))),
        Err(cause) => Err(Error::Usage(format!("cannot read {}: {cause}; check the path", path.display()))),
    }
}
