//! `tidemark init`.

use std::io::Write;

use tidemark_core::model::Error;

use super::{Context, Exit};
use crate::output::Report;

pub(super) fn init(context: &Context) -> Result<Exit, Error> {
    let path = context.origin();
    if path.starts_with("s3://") {
        return Err(Error::Usage("init writes a local file; name one with --config".to_owned()));
    }
    let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(include_bytes!("starter.yaml")));
    written.map_err(|error| {
        Error::Usage(format!("cannot create {path}: {error}; move it away, or name another with --config"))
    })?;
    Report::Stdout.line(format_args!(
        "Wrote {path}. Fill it in, then run `tidemark check`, `tidemark doctor` and `tidemark run`."
    ));
    Ok(Exit::Fine)
}
