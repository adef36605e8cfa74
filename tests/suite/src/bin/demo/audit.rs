//! The last scene: a loss that no poll can see.

use std::time::Duration;
use std::{env, fs};

use tidemark_core::model::audit::Verdict;
use tidemark_core::operate::{Audit, Inquiry};

use crate::Result;
use crate::stage::{MIDNIGHT, SOURCE, Stage};

/// Loki shows rows of an earlier hour only once it has flushed them.
const UNTIL_LOKI_SHOWS_ALL: Duration = Duration::from_mins(135);

pub(crate) async fn silent_loss(stage: &mut Stage) -> Result<()> {
    stage.narrator.scene("A silent loss");
    stage.narrator.say("Loki answers 204 to a push, and then drops some of its rows. The poll sees nothing wrong.");
    stage.publish_file("Login", 12, 140);
    stage.loki.drop_after_204(|entry| entry.timestamp.as_second() % 3600 / 60 == 30);
    stage.poll().await?;
    stage.loki.stop_dropping();
    stage.wait(UNTIL_LOKI_SHOWS_ALL).await?;

    stage
        .narrator
        .say("An audit reads the source again, and looks for each row in Loki. It runs on a schedule, or when asked.");
    stage.narrator.command(&format!("audit {SOURCE} --from 2026-07-01 --repair"));
    let inquiry = Inquiry { sources: &[SOURCE], feed: None, from: MIDNIGHT, to: None, repairs: true };
    let found = stage.app.audit(&stage.config, inquiry).await?;
    stage.narrator.arrivals_end();
    tell(stage, &found, Verdict::Repaired)?;
    stage.wait(UNTIL_LOKI_SHOWS_ALL).await?;

    stage.narrator.say("A later audit confirms the repair, and writes a page for an auditor.");
    stage.narrator.command("audit --from 2026-07-01 --report demo-report.html");
    let inquiry = Inquiry { sources: &stage.config.source_names(), repairs: false, ..inquiry };
    let evidence = stage.app.evidence(&stage.config, inquiry, Default::default()).await?;
    tell(stage, &evidence.audit, Verdict::Complete)?;
    let path = env::current_exe()?.with_file_name("demo-report.html");
    fs::write(&path, tidemark::report_page(&evidence))?;
    println!("   The report is in {}", path.display());
    Ok(())
}

/// The gravest verdict must be what the story says.
fn tell(stage: &Stage, audit: &Audit, expected: Verdict) -> Result<()> {
    for feed in &audit.feeds {
        let (key, verdict, counts) = (&feed.key, feed.verdict.as_str(), feed.counts);
        let [at_source, in_loki] = [counts.at_source, counts.in_loki].map(Option::unwrap_or_default);
        let places = format!("{at_source:>6} at the source {in_loki:>6} in Loki {:>2} missing", counts.missing);
        stage.narrator.output(&format!("{key:<12} {places}   {verdict}"));
    }
    match audit.feeds.iter().map(|feed| feed.verdict).max() == Some(expected) {
        true => Ok(()),
        false => Err(format!("the verdict should be {}: {:?}", expected.as_str(), audit.feeds).into()),
    }
}
