//! `tidemark backfill --remote`.

use serde_json::json;
use tidemark_core::config::Config;
use tidemark_core::engine::App;
use tidemark_core::model::{Error, counted};
use tidemark_core::operate::{BackfillProgress, Span};
use tidemark_core::source::{History, Words};

use crate::args::Backfill;
use crate::commands::Exit;
use crate::commands::remote::Request;
use crate::output::Report;

pub(super) async fn backfill(
    app: &App,
    config: &Config,
    args: &Backfill,
    (words, history): (Words, History),
    mut notes: Vec<String>,
) -> Result<Exit, Error> {
    let whole = Span { scan: args.scan, ..Span::new(&args.source, args.feed.as_deref(), history.from, history.to) };
    let (is_repeatable, spans) = (!words.have_a_duration(), args.remote.spans);
    let request = Request { job: "backfill", words: words.to_string(), is_repeatable, whole, spans };
    let execution = request.start(app, config).await?;
    let of_each = async || {
        let of_span = async |span: &Span| app.backfill_progress(config, &span.event(), span.history()?).await;
        futures::future::try_join_all(execution.spans.iter().map(of_span)).await
    };

    let has_ended = execution.follow(app, async || Ok(in_words(&of_each().await?))).await?;

    let spans = of_each().await?;
    let is_complete = has_ended && spans.iter().all(|span| span.is_complete);
    let (delivered, quarantined) = totals(&spans);
    let owed: u64 = spans.iter().map(|span| span.owed).sum();
    let has_lost = notes.is_empty() && spans.iter().any(|span| !span.gaps.is_empty());
    notes.extend(spans.into_iter().flat_map(|span| span.gaps));
    if args.json {
        let (from, to) = (execution.spans.first().map(|it| it.from), execution.spans.last().and_then(|it| it.to));
        Report::Stdout.json(&json!({
            "source": args.source, "delivered": delivered, "quarantined": quarantined, "from": from, "to": to,
            "owed": owed, "complete": is_complete, "notes": notes,
        }));
    } else {
        notes.iter().for_each(|note| Report::Stdout.wrapped("", note));
        super::say_what_is_owed(Report::Stdout, &args.source, owed);
        is_complete.then(|| Report::Stdout.line("The backfill is complete."));
    }
    Ok(Exit::trouble_if(!is_complete || has_lost || quarantined > 0))
}

fn totals(spans: &[BackfillProgress]) -> (u64, u64) {
    (spans.iter().map(|span| span.delivered).sum(), spans.iter().map(|span| span.quarantined).sum())
}

fn in_words(spans: &[BackfillProgress]) -> String {
    let (done, (delivered, quarantined)) = (spans.iter().filter(|span| span.is_complete).count(), totals(spans));
    let (all, records) = (counted(spans.len() as u64, "span"), counted(delivered, "record"));
    let hindrance = spans.iter().find_map(|span| span.hindrance.as_ref()).map(|why| format!(" {why}"));
    format!("{done} of {all} done: {records} delivered, {quarantined} quarantined.{}", hindrance.unwrap_or_default())
}
