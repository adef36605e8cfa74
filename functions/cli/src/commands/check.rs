use tidemark_core::model::Error;

use super::{Context, Exit};
use crate::output::Report;

pub(super) async fn check(context: &Context) -> Result<Exit, Error> {
    let config = context.config().await?;
    for warning in context.app.check(&config).await? {
        Report::Stderr.line(format_args!("warning: {warning}"));
    }
    Report::Stdout.line(format_args!("{} is valid. Sources: {}", context.origin(), config.source_names().join(", ")));
    Ok(Exit::Fine)
}
