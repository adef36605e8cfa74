//! `tidemark audit --remote`.

use tidemark_core::config::Config;
use tidemark_core::engine::App;
use tidemark_core::model::{Error, counted};
use tidemark_core::operate::{Audit, AuditProgress, Inquiry, Span};
use tidemark_core::source::Words;

use crate::args;
use crate::commands::remote::Request;

/// `None` unless the work has ended.
pub(super) async fn audit(
    app: &App,
    config: &Config,
    inquiry: Inquiry<'_>,
    args: &args::Audit,
) -> Result<Option<Audit>, Error> {
    let (now, [source]) = (app.runtime().now(), inquiry.sources) else {
        return Err(Error::Usage("--remote audits one source at a time; name it".to_owned()));
    };
    let whole = Span::new(source, inquiry.feed, inquiry.from, Some(inquiry.to.unwrap_or(now)));
    let whole = Span { repair: args.repair, since: Some(now), ..whole };
    if whole.hours(now).is_empty() {
        return Err(Error::Usage("--remote audits whole hours, and none of these has ended; leave it out".to_owned()));
    }
    let words = Words::read(&args.from, args.to.as_deref(), now)?.to_string();
    let request = Request { job: "audit", words, is_repeatable: false, whole, spans: args.remote.spans };
    let execution = request.start(app, config).await?;
    let Some((first, last)) = execution.spans.first().zip(execution.spans.last()) else { return Ok(None) };
    let in_words = async || {
        let AuditProgress { audit, hours_done, hours } = app.audit_progress(config, first, last).await?;
        let missing = counted(audit.feeds.iter().map(|feed| feed.counts.missing).sum(), "record");
        Ok(format!("{}% audited: {missing} missing.", 100 * hours_done / hours.max(1)))
    };
    match execution.follow(app, in_words).await? {
        true => Ok(Some(app.audit_progress(config, first, last).await?.audit)),
        false => Ok(None),
    }
}
