//! `tidemark doctor`.

use tidemark_core::model::Error;
use tidemark_core::source::{Finding, Verdict};
use tidemark_salesforce::examine_org;

use super::{Context, Exit};
use crate::output::Report;

pub(super) async fn doctor(context: &Context, only: Option<&str>) -> Result<Exit, Error> {
    let config = context.config().await?;
    config.require_some_source()?;
    if let Some(unknown) = only.filter(|name| !config.source_names().contains(name)) {
        return Err(config.no_such_source(unknown));
    }
    let mut failures = 0;
    let report = |subject: &str, finding: Finding| {
        let verdict = match finding.verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "warning",
            Verdict::Failed => "FAILED",
        };
        failures += usize::from(finding.verdict == Verdict::Failed);
        Report::Stdout.wrapped(&format!("{verdict:9}"), &format!("{subject}, {}: {}", finding.check, finding.detail));
    };
    context.app.doctor(&config, only, examine_org, report).await;
    Report::Stdout.blank();
    Report::Stdout.line(if failures == 0 { "No check failed.".to_owned() } else { format!("{failures} failed.") });
    Ok(Exit::trouble_if(failures > 0))
}
